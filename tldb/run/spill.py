"""Keeps grounded data in memory up to an allowance, and the rest in temporary files that are mapped into it.

The files have no names, so they go when their arrays do, however the process ends.
"""

from __future__ import annotations

import math
import mmap
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa

from tldb.errors import Error

_NEVER_SPILLED = 2**16  # bytes
_ZEROS = bytes(2**20)


class Spill:
    def __init__(self, allowance: float) -> None:
        self._left = allowance

    def table(self, batches: Iterable[pa.RecordBatch], schema: pa.Schema, kept: bool) -> pa.Table:
        """Unless it is `kept`, it does not count against the allowance for long."""
        held, size, rest = [], 0, iter(batches)
        for batch in rest:
            held.append(batch)
            if not self._fits(size := size + batch.nbytes):
                with _temporary_file() as file:
                    with pa.ipc.new_stream(file, schema) as writer:
                        for part in chain(held, rest):
                            writer.write_batch(part)
                    return pa.ipc.open_stream(pa.py_buffer(_mapped(file))).read_all()
        self._left -= size * kept
        return pa.Table.from_batches(held, schema)

    def zeros(self, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if self._fits(size):
            self._left -= size
            return np.zeros(shape, dtype)
        with _temporary_file() as file:
            for _ in range(0, size, len(_ZEROS)):  # a full disk is an error here, and would be a crash later
                file.write(_ZEROS)
            return np.ndarray(shape, dtype, _mapped(file))

    def _fits(self, size: int) -> bool:
        return size <= max(self._left, _NEVER_SPILLED)


@contextmanager
def _temporary_file() -> Iterator[IO[bytes]]:
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        message = f"the grounded data fits neither in memory nor in a temporary file: {error.strerror or error}"
        raise Error(message, hint="set TMPDIR to a folder with more room") from error


def _mapped(file: IO[bytes]) -> mmap.mmap:
    file.flush()
    return mmap.mmap(file.fileno(), 0)
