"""A relation or tensor while a recursion adds to it: what it holds, and what of a round's result is new."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tldb.matrix.algebra import Algebra, Bits
from tldb.matrix.hashed import Hashed
from tldb.matrix.packed import Matrix, Packed, Pile, packed, without
from tldb.matrix.sparse import Shape, Sparse, weights_for

# A dense array is quicker to look things up in than a hash table, so it is worth some bytes more.
_FREE_BYTES, _BYTES_PER_ELEMENT = 2**20, 400
_SPARE_BYTES, _MOST_BYTES_PER_ELEMENT = 2**27, 24
_OPERAND_RATIO = 8  # each part of an operand costs a product of its own


class Dense:
    """A block with a row for every combination of keys."""

    def __init__(self, algebra: Algebra, shape: Shape, axis: int) -> None:
        self.algebra, self.shape, self.axis = algebra, shape, axis
        others = without(tuple(range(len(shape))), axis)
        self._keys = without(shape, axis)
        self._weights = weights_for((*others, axis), shape, (*self._keys, algebra.padded(shape[axis])))
        self._block = algebra.blank(math.prod(self._keys), algebra.words(shape[axis]))

    def absorb(self, found: Matrix) -> Matrix:
        if isinstance(found, Sparse):
            return found.taken(self.algebra.improve(self._block, found.coded(self._weights), found.values))
        new = packed(found, self.axis)

        def absorb(rows: slice) -> np.ndarray:
            places = new.keys.codes[rows]
            old = self._block.take(places, 0)
            better = self.algebra.better(new.block[rows], old)
            self._block[places] = self.algebra.plus(old, better, out=old)
            return better

        return new.rewritten(absorb, in_place=new.is_spare)

    def contents(self) -> Packed:
        """Not a copy, and with empty rows."""
        return Packed(self.shape, self.axis, Sparse(self.algebra, self._keys, np.arange(len(self._block))), self._block)


class Growing:
    def __init__(self, algebra: Algebra, shape: Shape) -> None:
        self._algebra, self._shape = algebra, shape
        self._seen: Dense | Hashed = Hashed(algebra, shape)
        self._settled = False  # on the axis along which a dense array is packed
        self._whole: Matrix | None = None  # as it was when a rule last asked for it
        self._recent = Pile(_OPERAND_RATIO)  # and what has been added since
        self.changes = 0  # elements that were added or improved

    @property
    def most_elements(self) -> int:
        return len(self._seen) if isinstance(self._seen, Hashed) else math.prod(self._shape)

    def absorb(self, found: Matrix) -> Matrix:
        """Take in a result, and give what it adds or improves."""
        self._reshape(found)
        new = self._seen.absorb(found)
        self.changes += len(new)
        if self._whole is not None and len(new):
            self._recent.add(new)
            if len(self._whole) < _OPERAND_RATIO * sum(map(len, self._recent.parts)):
                self._forget_parts()
        return new

    def parts(self) -> list[Matrix]:
        """All that it holds. The largest part is kept for several rounds, with the indexes that were made of it.

        That part may be the dense array itself. What it gains meanwhile is true too, so it does no harm.
        """
        if self._whole is None:
            whole = self.contents()
            self._whole = whole.listed() if isinstance(whole, Packed) and whole.is_thin else whole
        return [self._whole, *self._recent.parts] if len(self._whole) else []

    def contents(self) -> Matrix:
        contents = self._seen.contents()
        if isinstance(contents, Packed) and isinstance(self._algebra, Bits):
            contents.length = self.changes  # which spares counting
        return contents

    def can_be_dense(self, axis: int) -> bool:
        return self._is_dense(axis) or self._dense_bytes(axis) <= self._algebra.resources.free / 2

    def deserves_dense(self, axis: int, more: int = 0) -> bool:
        """Whether that would take memory in proportion to its elements, if so many more come."""
        modest = self._dense_bytes(axis) <= _SPARE_BYTES + _MOST_BYTES_PER_ELEMENT * (self.changes + more)
        return self._is_dense(axis) or (modest and self.can_be_dense(axis))

    def _is_dense(self, axis: int) -> bool:
        return isinstance(self._seen, Dense) and self._seen.axis == axis

    @contextmanager
    def rows(self, axis: int) -> Iterator[np.ndarray]:
        """The dense array, to add to."""
        self._settled, dense = True, self._dense(axis)
        before = len(self.contents())
        yield dense.contents().block
        self.changes += len(dense.contents()) - before
        self._forget_parts()

    def _reshape(self, found: Matrix) -> None:
        """Turn dense once that pays, with the rows as the first packed product gives them."""
        dense = isinstance(self._seen, Dense)
        if self._settled or not self._shape or (dense and isinstance(found, Sparse)):
            return
        axis = found.axis if isinstance(found, Packed) else len(self._shape) - 1
        pays = dense or self._dense_bytes(axis) <= _FREE_BYTES + _BYTES_PER_ELEMENT * (self.changes + len(found))
        if pays and self.deserves_dense(axis, len(found)):
            self._settled = isinstance(found, Packed)
            self._dense(axis)

    def _dense(self, axis: int) -> Dense:
        if not isinstance(self._seen, Dense) or self._seen.axis != axis:
            contents = self.contents()
            contents = contents.tidied() if isinstance(contents, Packed) else contents
            self._forget_parts()
            self._seen = Hashed(self._algebra, self._shape)  # frees the old one first
            self._seen = Dense(self._algebra, self._shape, axis)
            self._seen.absorb(contents)
        return self._seen

    def _forget_parts(self) -> None:
        self._whole, self._recent = None, Pile(_OPERAND_RATIO)

    def _dense_bytes(self, axis: int) -> int:
        return 8 * math.prod(without(self._shape, axis)) * self._algebra.words(self._shape[axis])
