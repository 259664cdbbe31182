"""A matrix of any number of columns as the sorted list of its elements."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from tldb.matrix.algebra import Algebra, Values
from tldb.matrix.resources import Unfit

Shape = tuple[int, ...]

_NARROW_SORT = 2000  # from so many codes on, it pays to sort them as 32-bit numbers


class Sparse:
    """An element's code is its position in a dense array of the shape. The codes are sorted and distinct."""

    def __init__(self, algebra: Algebra, shape: Shape, codes: np.ndarray, values: Values = None) -> None:
        self.algebra, self.shape, self.codes, self.values = algebra, shape, codes, values
        # What later products can use: by an axis its packed form, by columns an index, and by a word anything else.
        self.derived: dict[object, Any] = {}
        for array in (codes,) if values is None else (codes, values):
            algebra.resources.hold(array)

    @classmethod
    def of(cls, algebra: Algebra, shape: Shape, codes: np.ndarray, values: Values, runs: bool = False) -> Sparse:
        """From codes in any order, or in a few sorted `runs`. Of a repeated code, the least value is kept."""
        if len(codes) < 2:
            return cls(algebra, shape, codes, values)
        algebra.resources.need(codes.nbytes * (2 if values is None else 5))
        if values is not None:
            order = codes.argsort(stable=runs)
            codes, values = codes.take(order), values.take(order)
        else:
            narrow = not runs and len(codes) >= _NARROW_SORT and math.prod(shape) <= 2**32
            codes = codes.astype(np.uint32 if narrow else np.int64)
            codes.sort(stable=runs)
        first = firsts(codes)
        distinct = codes.compress(first).astype(np.int64, copy=False)
        if values is not None and len(distinct) < len(codes):
            least = values.compress(first)
            np.minimum.at(least, first.cumsum() - 1, values)
            values = least
        return cls(algebra, shape, distinct, values)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes * (1 if self.values is None else 2)

    def sparse(self) -> Sparse:
        return self

    def coded(self, weights: Shape) -> np.ndarray:
        return weighted(self.codes, self.shape, weights)

    def column(self, k: int) -> np.ndarray:
        return self.coded(weights_for((k,), self.shape))

    def taken(self, positions: np.ndarray | slice) -> Sparse:
        """Some of the elements, by ascending positions."""
        values = None if self.values is None else self.values[positions]
        return Sparse(self.algebra, self.shape, self.codes[positions], values)

    def projected(self, columns: Shape) -> Sparse:
        """With these columns, in this order."""
        if columns == tuple(range(len(self.shape))):
            return self
        codes = self.coded(weights_for(columns, self.shape))
        return Sparse.of(self.algebra, picked(self.shape, columns), codes, self.values)

    def find(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each code is among the elements, and if so at which position. There must be an element."""
        if math.prod(self.shape) <= 8 * len(self) + 4 * len(codes) or "_positions" in self.__dict__:
            positions = self._positions.take(codes)
            return positions >= 0, positions
        positions = self.codes.searchsorted(codes)
        np.minimum(positions, len(self) - 1, out=positions)
        return self.codes.take(positions) == codes, positions

    def read(self, source: Sparse, columns: Shape) -> tuple[np.ndarray, Values]:
        """Look up some columns of each element of another matrix."""
        found, positions = self.find(source.coded(weights_for(columns, source.shape)))
        return found, None if self.values is None else self.values.take(positions)

    @cached_property
    def numbered(self) -> Sparse:
        """With a last column that holds each element's position."""
        shape = checked((*self.shape, len(self)))
        return Sparse(self.algebra, shape, self.codes * len(self) + np.arange(len(self)))

    @cached_property
    def _positions(self) -> np.ndarray:
        self.algebra.resources.need(8 * math.prod(self.shape))
        table = self.algebra.resources.hold(np.full(math.prod(self.shape), -1))
        table[self.codes] = np.arange(len(self))
        return table


def merged(parts: Sequence[Sparse]) -> Sparse:
    if len(parts) == 1:
        return parts[0]
    first = parts[0]
    first.algebra.resources.need(sum(part.nbytes for part in parts))
    values = None if first.values is None else np.concatenate([part.values for part in parts])
    return Sparse.of(first.algebra, first.shape, np.concatenate([part.codes for part in parts]), values, runs=True)


def codes_of(keys: Iterable[np.ndarray], shape: Shape, count: int) -> np.ndarray:
    codes = np.zeros(count, np.int64)
    for column, stride in zip(keys, strides(shape)):
        codes += column * stride
    return codes


def firsts(ordered: np.ndarray) -> np.ndarray:
    """Whether each number differs from the one before it."""
    first = np.empty(len(ordered), bool)
    first[:1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return first


def picked(shape: Shape, columns: Shape) -> Shape:
    return checked(tuple(shape[k] for k in columns))


def checked(shape: Shape) -> Shape:
    if math.prod(shape) >= 2**62:
        raise Unfit("it has too many combinations of keys to number")
    return shape


@lru_cache(4096)
def strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[k + 1 :]) for k in range(len(shape)))


@lru_cache(4096)
def weights_for(columns: Shape, shape: Shape, target: Shape | None = None) -> Shape:
    """What each column counts in a code of these columns, whose shape may be widened to `target`."""
    steps = strides(target or picked(shape, columns))
    return tuple(sum(step for column, step in zip(columns, steps) if column == k) for k in range(len(shape)))


def weighted(codes: np.ndarray, shape: Shape, weights: Shape) -> np.ndarray:
    """For each code, the sum of its keys times the weights of their columns. It may be the same array.

    >>> weighted(np.array([12, 34]), (10, 10), (1, 100))
    array([201, 403])
    """
    total = None
    for stride, factor in _quotient_terms(shape, weights):
        term = codes if stride == 1 else codes // stride
        term = term if factor == 1 else term * factor
        total = term if total is None else total + term
    return np.zeros(len(codes), np.int64) if total is None else total


@lru_cache(4096)
def _quotient_terms(shape: Shape, weights: Shape) -> list[tuple[int, int]]:
    """A key is a difference of two quotients of the code, and NumPy divides far faster than it takes remainders."""
    later = [weight * size for weight, size in zip(weights[1:], shape[1:])] + [0]
    return [(stride, own - rest) for stride, own, rest in zip(strides(shape), weights, later) if own != rest]
