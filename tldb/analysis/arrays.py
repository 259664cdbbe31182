"""Tensors that the program spells out, as arrays whose axes are sorted by key."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tldb.ir.module import Array
from tldb.ir.types import INTEGER, of_value
from tldb.syntax.statements import Elements


def positions(size: int) -> pa.Array:
    """The keys of an axis that is only a size."""
    return pa.Array.from_buffers(pa.int64(), size, [None, pa.py_buffer(np.arange(size, dtype=np.int64))])


def is_positions(keys: pa.Array) -> bool:
    return bool(keys.equals(positions(len(keys))))


def spelled_array(name: str, elements: Elements) -> Array:
    values, keys, types = elements.values, [], []
    for axis, written in enumerate(elements.keys):
        if written is None:
            keys.append(positions(values.shape[axis]))
            types.append(INTEGER)
        else:
            order = _sorting_order(written)
            values = values.take(order, axis)
            keys.append(pa.array([written[k] for k in order]))
            types.append(of_value(written[0]))
    return Array(name, tuple(keys), tuple(types), values)


def _sorting_order(keys: Sequence) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__)
