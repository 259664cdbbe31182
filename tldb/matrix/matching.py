"""The join of two sparse matrices, through a compressed index of one of them."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tldb.matrix.algebra import Values
from tldb.matrix.packed import Pile, union
from tldb.matrix.resources import slices
from tldb.matrix.sparse import Shape, Sparse, checked, firsts, strides, weights_for

Names = tuple[str, ...]

_PIECE_MATCHES = 2**17  # stay in a core's cache while they are sorted
_PIECES_AT_ONCE = 32


class Index:
    """A matrix's elements in the order of some columns, and where those of each key start."""

    def __init__(self, matrix: Sparse, columns: Shape) -> None:
        self.order = (*columns, *(k for k in range(len(matrix.shape)) if k not in columns))
        ordered = matrix.projected(self.order)
        self.matrix = Sparse(matrix.algebra, ordered.shape, ordered.codes, ordered.values)  # no cycle of references
        self._span, count = math.prod(ordered.shape[len(columns) :]), math.prod(ordered.shape[: len(columns)])
        self._coded: dict[Shape, np.ndarray] = {}
        self._starts = self._lengths = None
        if count <= 32 * len(matrix) + 4096:
            matrix.algebra.resources.need(16 * count)
            self._lengths = matrix.algebra.resources.hold(np.bincount(ordered.codes // self._span, minlength=count))
            self._starts = matrix.algebra.resources.hold(self._lengths.cumsum() - self._lengths)

    def ranges(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each key's elements start, and how many they are."""
        if self._starts is not None and self._lengths is not None:
            return self._starts.take(keys), self._lengths.take(keys)
        least = keys * self._span
        starts = self.matrix.codes.searchsorted(least)
        return starts, self.matrix.codes.searchsorted(least + self._span) - starts

    def coded(self, weights: Shape) -> np.ndarray:
        """The weights are for the columns in their first order."""
        if weights not in self._coded:
            codes = self.matrix.coded(tuple(weights[k] for k in self.order))
            self._coded[weights] = self.matrix.algebra.resources.hold(codes)
        return self._coded[weights]


class Matching:
    """Which elements of two matrices agree on the variables that they share. Counting them is cheap."""

    def __init__(self, left: Sparse, left_names: Names, right: Sparse, right_names: Names) -> None:
        self._left, self._sides = left, (left_names, left.shape, right_names, right.shape)
        weights, columns = _shared(left_names, left.shape, right_names)
        if columns not in right.derived:
            right.derived[columns] = Index(right, columns)
        self._index: Index = right.derived[columns]
        self._starts, self._lengths = self._index.ranges(left.coded(weights))
        self._ends = self._lengths.cumsum()
        self.count = int(self._ends[-1])

    def result(self, names: Names) -> Sparse:
        """The matches, with only these variables."""
        left, algebra = self._left, self._left.algebra
        shape, left_weights, right_weights = _placed(*self._sides, names)
        own, other, other_values = left.coded(left_weights), self._index.coded(right_weights), self._index.matrix.values

        def matches(some: slice) -> Sparse:
            lengths, ends = self._lengths[some], self._ends[some]
            positions = (self._starts[some] + lengths - ends).repeat(lengths)
            positions += np.arange(ends[-1] - len(positions), ends[-1])
            codes = own[some].repeat(lengths)
            codes += other.take(positions)
            values: Values = None if left.values is None else left.values[some].repeat(lengths)
            if other_values is not None:
                found = other_values.take(positions)
                values = found if values is None else algebra.times(values, found, out=found)
            return Sparse.of(algebra, shape, codes, values)

        if self.count <= _PIECE_MATCHES:
            return matches(slice(None))
        starts = firsts((self._ends - self._lengths) // _PIECE_MATCHES).nonzero()[0].tolist()
        pieces, pile = list(map(slice, starts, [*starts[1:], len(left)])), Pile(ratio=1)
        for some in slices(len(pieces), _PIECES_AT_ONCE):
            pile.add(*algebra.resources.map(matches, pieces[some]))
        return union(pile.parts).sparse()


class _Placed(NamedTuple):
    shape: Shape
    left: Shape
    right: Shape


@lru_cache(4096)
def _shared(left: Names, shape: Shape, right: Names) -> tuple[Shape, Shape]:
    """The weights that give a left element's key, and the right columns that make it up."""
    shared = [name for name in right if name in left]
    return weights_for(tuple(map(left.index, shared)), shape), tuple(map(right.index, shared))


@lru_cache(4096)
def _placed(left: Names, left_shape: Shape, right: Names, right_shape: Shape, result: Names) -> _Placed:
    """The shape of a result, and what each side's columns count in its codes."""
    sizes = dict(zip((*left, *right), (*left_shape, *right_shape)))
    shape = checked(tuple(sizes[name] for name in result))
    steps = dict(zip(result, strides(shape)))
    own = tuple(steps.get(name, 0) for name in left)
    return _Placed(shape, own, tuple(0 if name in left else steps.get(name, 0) for name in right))
