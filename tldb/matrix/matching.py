"""The join of two sparse matrices, through a compressed index of one of them."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tldb.matrix.algebra import Values
from tldb.matrix.packed import Pile, union
from tldb.matrix.resources import by_load, slices
from tldb.matrix.sparse import Shape, Sparse, checked, strides, weights_for

Names = tuple[str, ...]

_PIECE_MATCHES = 2**17  # stay in a core's cache while they are sorted
_PIECE_PROBES, _SAMPLE = 2**16, 2**13
_PIECES_AT_ONCE = 32
_SCANS_FOR_AN_INDEX = 2


class Index:
    """A matrix's elements in the order of some columns, and where those of each key start."""

    def __init__(self, matrix: Sparse, columns: Shape, probes: int) -> None:
        self.order = (*columns, *(k for k in range(len(matrix.shape)) if k not in columns))
        ordered = matrix.projected(self.order)
        self.matrix = Sparse(matrix.algebra, ordered.shape, ordered.codes, ordered.values)  # no cycle of references
        self._span, count = math.prod(ordered.shape[len(columns) :]), math.prod(ordered.shape[: len(columns)])
        self._coded: dict[Shape, np.ndarray] = {}
        self._starts = self._lengths = None
        if count <= 8 * len(matrix) + 32 * probes + 2**16:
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
        """The right matrix is the one that is likely to be joined again."""
        weights, columns = _shared(left_names, left.shape, right_names)
        if columns not in right.derived and _is_better_scanned(right, columns, len(left)):
            left, left_names, right, right_names = right, right_names, left, left_names
            weights, columns = _shared(left_names, left.shape, right_names)
        if columns not in right.derived:
            right.derived[columns] = Index(right, columns, probes=len(left))
        self._left, self._sides, self._weights = left, (left_names, left.shape, right_names, right.shape), weights
        self._index: Index = right.derived[columns]
        self._stride = 1 if len(left) <= _PIECE_PROBES else len(left) // _SAMPLE
        self._sampled = self._probed(left if self._stride == 1 else left.taken(slice(None, None, self._stride)))
        self.count = int(self._sampled.ends[-1]) * self._stride

    def result(self, names: Names) -> Sparse:
        """The matches, with only these variables."""
        left, resources = self._left, self._left.algebra.resources
        placed = _placed(*self._sides, names)
        other = self._index.coded(placed.right)

        def matches(piece: tuple[_Probed, slice]) -> Sparse:
            (probes, starts, lengths, ends), some = piece
            probes, lengths = probes.taken(some), lengths[some]
            positions = spans(starts[some], lengths, ends[some])
            codes = probes.coded(placed.left).repeat(lengths)
            codes += other.take(positions)
            values: Values = None if probes.values is None else probes.values.repeat(lengths)
            if self._index.matrix.values is not None:
                found = self._index.matrix.values.take(positions)
                values = found if values is None else left.algebra.times(values, found, out=found)
            return Sparse.of(left.algebra, placed.shape, codes, values)

        if self._stride == 1 and self.count <= _PIECE_MATCHES:
            return matches((self._sampled, slice(None)))
        pile, stretches = Pile(ratio=1), slices(len(left), _PIECE_PROBES)
        for several in slices(len(stretches), _PIECES_AT_ONCE):
            probed = resources.map(lambda some: self._probed(left.taken(some)), stretches[several])
            pieces = [(part, some) for part in probed for some in by_load(part.ends - part.lengths, _PIECE_MATCHES)]
            for some in slices(len(pieces), _PIECES_AT_ONCE):
                pile.add(*resources.map(matches, pieces[some]))
        return union(pile.parts).sparse()

    def _probed(self, probes: Sparse) -> _Probed:
        starts, lengths = self._index.ranges(probes.coded(self._weights))
        return _Probed(probes, starts, lengths, lengths.cumsum())


class _Probed(NamedTuple):
    probes: Sparse
    starts: np.ndarray  # of each one's matches, in the index
    lengths: np.ndarray
    ends: np.ndarray  # the running total of the lengths


def spans(starts: np.ndarray, lengths: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """All the numbers in some ranges. `ends` is a running total of the lengths, from any start.

    >>> spans(np.array([5, 0]), np.array([2, 3]), np.array([2, 5]))
    array([5, 6, 0, 1, 2])
    """
    numbers = (starts + lengths - ends).repeat(lengths)
    numbers += np.arange(ends[-1] - len(numbers), ends[-1])
    return numbers


def _is_better_scanned(matrix: Sparse, columns: Shape, probes: int) -> bool:
    """A large matrix is sorted into an index only once the scans that this would have saved have cost as much."""
    if len(matrix) <= max(4 * probes, _PIECE_PROBES) or columns == tuple(range(len(columns))):
        return False
    matrix.derived["scans", columns] = scans = matrix.derived.get(("scans", columns), 0) + 1
    return scans <= _SCANS_FOR_AN_INDEX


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
