"""Keys as consecutive numbers, and back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tldb.run.arrays import as_numpy, from_numpy

_CHEAPLY_SORTED = 100_000


@dataclass(frozen=True, eq=False)
class Numbering:
    keys: pa.Array  # with any NULL last
    is_sorted: bool = True

    @property
    def size(self) -> int:
        return max(len(self.keys), 1)

    def keys_at(self, numbers: np.ndarray) -> pa.Array:
        if self._integers is None:
            return self.keys.take(from_numpy(numbers))
        return from_numpy(self._integers.take(numbers))

    @cached_property
    def _integers(self) -> np.ndarray | None:
        return as_numpy(self.keys) if _is_plain(self.keys) else None


def numbered(columns: Sequence[pa.Array], ordered: bool) -> tuple[Numbering, list[np.ndarray]]:
    """One numbering for the keys in some columns of one type, and each column's numbers.

    They follow the keys' own order if that is asked for, or cheap.
    """
    ends = np.cumsum([len(column) for column in columns])
    if ends[-1] and all(map(_is_plain, columns)):
        keys = np.concatenate([as_numpy(column) for column in columns])
        least = keys.min()
        if (span := int(keys.max()) - int(least) + 1) <= min(8 * len(keys), np.iinfo(keys.dtype).max):
            offsets, present = (keys - least).astype(np.int64, copy=False), np.zeros(span, bool)
            present[offsets] = True
            numbers = offsets if present.all() else (present.cumsum() - 1).take(offsets)
            distinct = present.nonzero()[0].astype(keys.dtype) + least
            return Numbering(from_numpy(distinct)), np.split(numbers, ends[:-1])
    import pyarrow.compute as pc

    encoded = pc.dictionary_encode(pa.concat_arrays(columns), null_encoding="encode")
    if len(encoded.dictionary) > _CHEAPLY_SORTED and not ordered and not encoded.dictionary.null_count:
        return Numbering(encoded.dictionary, is_sorted=False), np.split(
            as_numpy(encoded.indices).astype(np.int64), ends[:-1]
        )
    order = pc.array_sort_indices(encoded.dictionary)
    ranks = np.empty(len(order), np.int64)
    ranks[as_numpy(order)] = np.arange(len(order))
    return Numbering(encoded.dictionary.take(order)), np.split(ranks.take(as_numpy(encoded.indices)), ends[:-1])


def _is_plain(column: pa.Array) -> bool:
    return pa.types.is_integer(column.type) and not column.null_count
