"""A hash table of codes, for a relation that is too thin for a dense array."""

from __future__ import annotations

import math

import numpy as np

from tldb.matrix.algebra import Algebra
from tldb.matrix.packed import Matrix
from tldb.matrix.resources import slices
from tldb.matrix.sparse import Shape, Sparse

_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
_PIECE = 2**16
_ROOMY_SLOTS = 2**22  # a smaller table is kept emptier, since every collision costs a round of calls


class Hashed:
    """Open addressing, with all the codes of a call probing in step."""

    def __init__(self, algebra: Algebra, shape: Shape) -> None:
        self._algebra, self._shape, self._count = algebra, shape, 0
        self._type = np.uint32 if math.prod(shape) < 2**32 else np.int64
        self._allocate(64)

    def __len__(self) -> int:
        return self._count

    def absorb(self, found: Matrix) -> Sparse:
        """Take in elements, and give those that are new or better."""
        elements = found.sparse()
        if len(elements) <= _PIECE:
            return elements.taken(self._insert(elements))
        new = [self._insert(elements.taken(some)) + some.start for some in slices(len(elements), _PIECE)]
        return elements.taken(np.concatenate(new))

    def contents(self) -> Sparse:
        return Sparse.of(self._algebra, self._shape, *self._entries())

    def _entries(self) -> tuple[np.ndarray, np.ndarray | None]:
        self._algebra.resources.need(16 * self._count)
        used = self._slots != 0
        codes = self._slots.compress(used).astype(np.int64)
        codes -= 1
        return codes, None if self._values is None else self._values.compress(used)

    def _allocate(self, slots: int) -> None:
        resources = self._algebra.resources
        resources.need(slots * np.dtype(self._type).itemsize)
        self._slots = resources.hold(np.zeros(slots, self._type))  # each a code plus 1
        self._values = self._algebra.blank(1, slots)[0] if self._algebra.cells_per_word == 1 else None
        self._room = slots // (4 if slots < _ROOMY_SLOTS else 2)

    def _insert(self, elements: Sparse) -> np.ndarray:
        if (needed := self._count + len(elements)) > self._room:
            codes, values = self._entries()
            self._allocate(2 ** (needed * (8 if needed < _ROOMY_SLOTS // 8 else 2)).bit_length())
            for some in slices(len(codes), _PIECE):
                self._place(codes[some], None if values is None else values[some])
            self._count = len(codes)
        return self._place(elements.codes, elements.values)

    def _place(self, codes: np.ndarray, values: np.ndarray | None) -> np.ndarray:
        """The positions of the codes that are new, or whose values are better."""
        mask = len(self._slots) - 1
        spread = codes.view(np.uint64) * _SPREAD
        spread ^= spread >> 29  # a multiple alone keeps the pattern of a grid of keys
        spread *= _SPREAD
        slots, marks = (spread >> (64 - mask.bit_length())).view(np.int64), (codes + 1).astype(self._type, copy=False)
        new, settled = self._claim(slots, marks)
        waiting, step = (~settled).nonzero()[0], 1
        while len(waiting):
            slots[waiting] = tried = (slots.take(waiting) + step) & mask
            new[waiting], settled = self._claim(tried, marks.take(waiting))
            waiting, step = waiting.compress(~settled), step + 1
        added = new.nonzero()[0]
        self._count += len(added)
        return added if self._values is None else self._algebra.improve(self._values, slots, values)

    def _claim(self, slots: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each slot was free, and whether it now holds the mark. Of several that want one, the last wins."""
        held = self._slots.take(slots)
        free = held == 0
        self._slots[slots] = held + marks * free
        return free, self._slots.take(slots) == marks
