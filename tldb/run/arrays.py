"""Relations and tensors as arrays with keys, and the way from those back to rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tldb.ir.module import Array, Signature
from tldb.plan.steps import Layout, dense_layout


@dataclass(frozen=True)
class Keyed:
    """What the tensor engine holds under a name."""

    layout: Layout
    keys: tuple[pa.Table, ...]  # of each group, sorted
    values: Any
    listed: Any = None

    @classmethod
    def given(cls, array: Array) -> Keyed:
        keys = tuple(pa.table([axis], ["key"]) for axis in array.keys)
        values = np.ones([len(axis) for axis in array.keys]) if array.values is None else array.values
        return cls(dense_layout(len(keys)), keys, values)

    def count(self) -> int:
        return int(self._mask().sum())

    def _mask(self) -> np.ndarray:
        return np.broadcast_to(True if self.listed is None else np.asarray(self.listed), self.values.shape)

    def rows(self, signature: Signature) -> pa.Table:
        """A row for each listed element."""
        values, listed = np.asarray(self.values), self._mask()
        positions = np.nonzero(listed) if values.ndim else ()
        columns: dict[int, pa.ChunkedArray] = {}
        for group, keys, rows in zip(self.layout, self.keys, positions):
            columns |= dict(zip(group, keys.take(from_numpy(rows)).columns))
        arrays = [columns[k] for k in range(len(columns))]
        if signature.value is not None or not arrays:
            whole = signature.value is None or signature.value.kind == "integer"
            arrays.append(from_numpy(values[listed].astype(np.int64 if whole else np.float64)))
        return pa.table(arrays, [f"c{k}" for k in range(len(arrays))])


def from_numpy(numbers: np.ndarray) -> pa.Array:
    """As `pa.array`, without the import of pandas that it would cause."""
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, buffer])


def as_numpy(numbers: pa.Array) -> np.ndarray:
    """As `to_numpy`, without the import of pandas that it would cause."""
    return np.from_dlpack(numbers)


def positions_in(axes: Sequence[pa.Array], keys: Sequence[pa.ChunkedArray]) -> tuple[np.ndarray, ...]:
    """Where on its axis each key of each column lies."""
    import pyarrow.compute as pc

    return tuple(pc.index_in(column.cast(axis.type), axis).to_numpy() for axis, column in zip(axes, keys))
