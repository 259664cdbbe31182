"""A matrix as sparse keys times a dense block: one column is spread out along the rows of the block."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from tldb.matrix.algebra import Algebra, Values
from tldb.matrix.resources import by_load, slices
from tldb.matrix.sparse import Shape, Sparse, codes_of, firsts, merged, picked, strides, weighted, weights_for
from tldb.plan.rates import RATES

T = TypeVar("T")

_TILE_WORDS = 2**16  # stay in a core's cache
_TASK_WORDS = 2**19
_PIECE_ELEMENTS = 2**18


class Packed:
    """`keys` has the columns other than `axis`, and an element for each row of the block. A row may be empty."""

    def __init__(self, shape: Shape, axis: int, keys: Sparse, block: np.ndarray) -> None:
        self.algebra, self.shape, self.axis, self.keys, self.block = keys.algebra, shape, axis, keys, block
        self.derived: dict[object, Any] = {}  # as for `Sparse`
        self.is_spare = False  # nothing else refers to the block, so its last reader may overwrite it

    @cached_property
    def counts(self) -> np.ndarray:
        parts = self.algebra.resources.map(lambda rows: self.algebra.counts(self.block[rows]), self.tiles())
        return np.concatenate(parts) if parts else np.zeros(0, np.uint32)

    @cached_property
    def length(self) -> int:
        return int(self.counts.sum())

    def __len__(self) -> int:
        return self.length

    @property
    def nbytes(self) -> int:
        return self.block.nbytes

    def tiles(self) -> list[slice]:
        return slices(len(self.block), max(2 * _TILE_WORDS // self.block.shape[1], 1))

    def taken(self, rows: np.ndarray) -> Packed:
        if len(rows) == len(self.block):
            return self
        block = self.block.take(rows, 0, out=self.algebra.like(self.block, len(rows)), mode="clip")
        result = Packed(self.shape, self.axis, self.keys.taken(rows), block)
        if "counts" in self.__dict__:
            result.counts = self.counts.take(rows)
        return result

    def rewritten(self, rewrite: Callable[[slice], np.ndarray], in_place: bool = False) -> Matrix:
        """With the rows that a function gives for each stretch of them, in the form that suits the result."""
        block = self.block if in_place else self.algebra.like(self.block, len(self.block))
        result = Packed(self.shape, self.axis, self.keys, block)
        result.counts = np.empty(len(block), np.uint32)

        def write(rows: slice) -> None:
            block[rows] = rewrite(rows)
            result.counts[rows] = self.algebra.counts(block[rows])

        self.algebra.resources.map(write, self.tiles())
        few_empty = 8 * np.count_nonzero(result.counts) > 7 * len(block)
        return result if few_empty and not result.is_thin else result.tidied()

    @property
    def is_thin(self) -> bool:
        """Whether a list of its elements would be quicker to work with."""
        return len(self) * RATES.match <= np.count_nonzero(self.counts) * self.block.shape[1] * RATES.result_word

    def tidied(self) -> Matrix:
        return self.listed() if self.is_thin else self.taken(self.counts.nonzero()[0])

    def sparse(self) -> Sparse:
        if "sparse" not in self.derived:
            self.derived["sparse"] = self.listed()
        return self.derived["sparse"]

    def pieces(self) -> list[slice]:
        """Stretches of rows that hold a moderate number of elements."""
        return by_load((self.counts + self.block.shape[1] // 8).cumsum(dtype=np.int64), _PIECE_ELEMENTS)

    def elements(self, rows: slice, only: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, Values]:
        """Of each element in some rows: the row, counted from the first of them, its key on the axis, and its value."""
        cells, values = self.algebra.filled(
            self.block[rows] if only is None else self.algebra.times(self.block[rows], only)
        )
        width = self.algebra.padded(self.shape[self.axis])
        row = cells // width
        cells -= row * width
        return row, cells, values

    def read(self, source: Sparse, columns: Shape) -> tuple[np.ndarray, Values]:
        """Look up some columns of each element of another matrix."""
        known, rows = self.keys.find(source.coded(weights_for(without(columns, self.axis), source.shape)))
        cells = rows * self.algebra.padded(self.shape[self.axis]) + source.column(columns[self.axis])
        found, values = self.algebra.read(self.block, cells)
        return found & known, values

    def projected(self, columns: Shape) -> Matrix:
        """With these columns, in this order."""
        if columns == tuple(range(len(self.shape))):
            return self
        if columns.count(self.axis) > 1:
            return self.sparse().projected(columns)
        others = tuple(k - (k > self.axis) for k in columns if k != self.axis)
        if self.axis not in columns:
            values = None if self.algebra.cells_per_word > 1 else self.block.min(1)
            return (
                Sparse(self.algebra, self.keys.shape, self.keys.codes, values)
                .taken(self.counts.nonzero()[0])
                .projected(others)
            )
        pairs = self.keys.numbered.projected((*others, len(self.keys.shape)))
        return combined(picked(self.shape, columns), columns.index(self.axis), pairs, self.block)

    def listed(self, only: np.ndarray | None = None) -> Sparse:
        """The elements, or those at the keys on the axis that one row of cells picks."""
        steps = strides(self.shape)

        def listed(rows: slice) -> tuple[np.ndarray, Values]:
            row, position, values = self.elements(rows, only)
            self.algebra.resources.need(24 * len(row))
            base = weighted(self.keys.codes[rows], self.keys.shape, without(steps, self.axis))
            return self.algebra.resources.hold(base.take(row) + position * steps[self.axis]), values

        codes, values = zip(
            *self.algebra.resources.map(listed, (self.pieces() if only is None else self.tiles()) or [slice(0, 0)])
        )
        make = Sparse if self.axis == len(self.shape) - 1 else Sparse.of
        return make(self.algebra, self.shape, np.concatenate(codes), None if values[0] is None else np.hstack(values))


Matrix = Sparse | Packed


def without(items: tuple[T, ...], k: int) -> tuple[T, ...]:
    return items[:k] + items[k + 1 :]


def packed(matrix: Matrix, axis: int) -> Packed:
    if isinstance(matrix, Packed) and matrix.axis == axis:
        return matrix
    if axis not in matrix.derived:
        transposes = isinstance(matrix, Packed) and _transposing_seconds(matrix) < _scattering_seconds(matrix, axis)
        matrix.derived[axis] = _transposed(matrix) if transposes else _scattered(matrix.sparse(), axis)  # type: ignore[arg-type]
    return matrix.derived[axis]


def renumbered(matrix: Packed, shape: Shape, numbers: Sequence[np.ndarray]) -> Packed | None:
    """With ascending new numbers for the keys of each column, if that can be done without listing the elements."""
    axis, old = matrix.axis, matrix.keys
    keys = (own.take(old.column(k)) for k, own in enumerate(without(tuple(numbers), axis)))
    rows = Sparse(old.algebra, without(shape, axis), codes_of(keys, without(shape, axis), len(old)))
    result = Packed((*shape[:axis], matrix.shape[axis], *shape[axis + 1 :]), axis, rows, matrix.block)
    if result.shape == shape:
        return result
    return (
        renumbered(
            _transposed(result), shape, [np.arange(size) if k != axis else numbers[k] for k, size in enumerate(shape)]
        )
        if len(shape) == 2
        else None
    )


def packing_seconds(matrix: Matrix, axis: int) -> float:
    if axis in matrix.derived or (isinstance(matrix, Packed) and matrix.axis == axis):
        return 0
    return min(_scattering_seconds(matrix, axis), _transposing_seconds(matrix))


def listing_seconds(matrix: Matrix) -> float:
    return 0 if isinstance(matrix, Sparse) or "sparse" in matrix.derived else RATES.listed * len(matrix)


def packed_rows(matrix: Matrix, axis: int) -> int:
    """How many rows it has when it is packed along an axis, or at most."""
    known = matrix if isinstance(matrix, Packed) and matrix.axis == axis else matrix.derived.get(axis)
    return min(len(matrix), math.prod(matrix.shape) // matrix.shape[axis]) if known is None else len(known.block)


def _scattering_seconds(matrix: Matrix, axis: int) -> float:
    words = packed_rows(matrix, axis) * matrix.algebra.words(matrix.shape[axis])
    return listing_seconds(matrix) + RATES.listed * len(matrix) + RATES.result_word * words / 2


def _transposing_seconds(matrix: Matrix) -> float:
    if isinstance(matrix, Sparse) or len(matrix.shape) != 2:
        return math.inf
    return RATES.transposed_word * math.prod(matrix.shape) / matrix.algebra.cells_per_word


def _transposed(matrix: Packed) -> Packed:
    algebra, size, axis = matrix.algebra, matrix.shape[matrix.axis], 1 - matrix.axis
    block = algebra.transposed(matrix.block, matrix.keys.codes, matrix.shape[axis])
    whole = Packed(matrix.shape, axis, Sparse(algebra, (size,), np.arange(len(block))), block)
    return whole.taken(whole.counts.nonzero()[0])


def _scattered(matrix: Sparse, axis: int) -> Packed:
    algebra, size = matrix.algebra, matrix.shape[axis]
    ordered = matrix.projected((*without(tuple(range(len(matrix.shape))), axis), axis))
    keys = ordered.codes // size
    first = firsts(keys)
    rows = Sparse(algebra, without(matrix.shape, axis), keys.compress(first))
    block = algebra.blank(len(rows), algebra.words(size))
    algebra.improve(block, (first.cumsum() - 1) * algebra.padded(size) + (ordered.codes - keys * size), ordered.values)
    return Packed(matrix.shape, axis, rows, block)


def combined(shape: Shape, axis: int, pairs: Sparse, block: np.ndarray) -> Packed:
    """The product of a sparse matrix and a block. The last column of `pairs` names rows, and the others are keys."""
    algebra, count = pairs.algebra, pairs.shape[-1]
    keys = pairs.codes // count
    rows, starts = pairs.codes - keys * count, firsts(keys).nonzero()[0]
    lengths, result = np.diff(starts, append=len(keys)), algebra.like(block, len(starts))
    tile = max(_TILE_WORDS // block.shape[1], 4)

    def combine(task: tuple[int, np.ndarray]) -> None:
        length, targets = task
        # A key with fewer rows than the others repeats its last, which changes nothing.
        picks = starts.take(targets) + np.minimum(np.arange(length)[:, None], lengths.take(targets) - 1)
        sources, weights = rows.take(picks), None if pairs.values is None else pairs.values.take(picks)[..., None]

        def gathered(part: tuple[slice, slice]) -> np.ndarray:
            found = block.take(sources[part], 0)
            if weights is not None:
                algebra.times(found, weights[part], out=found)
            return found[0] if len(found) == 1 else algebra.plus.reduce(found)

        for some in slices(len(targets), max(tile // length, 1)):
            result[targets[some]] = reduce(algebra.plus, (gathered((part, some)) for part in slices(length, tile)))

    tasks = list(_tasks(lengths, block.shape[1]))
    algebra.resources.map(combine, tasks, least=2 if len(keys) * block.shape[1] > 2 * _TASK_WORDS else len(tasks) + 1)
    product = Packed(shape, axis, Sparse(algebra, pairs.shape[:-1], keys.take(starts)), result)
    product.is_spare = True
    return product


def _tasks(lengths: np.ndarray, words: int) -> Iterator[tuple[int, np.ndarray]]:
    """Groups of keys that have about the same number of rows, each with that number rounded up."""
    unit = np.left_shift(1, np.maximum(np.frexp(lengths)[1] - 3, 0).astype(np.int64))
    rounded = -(-lengths // unit) * unit
    for length in np.unique(rounded)[::-1].tolist():
        group = (rounded == length).nonzero()[0]
        yield from ((length, group[some]) for some in slices(len(group), max(_TASK_WORDS // (length * words), 1)))


def union(parts: Sequence[Matrix]) -> Matrix:
    """Of matrices that are not empty."""
    blocks = [part for part in parts if isinstance(part, Packed)]
    if len(parts) == 1 or not blocks:
        return merged(parts)  # type: ignore[arg-type]
    largest = max(blocks, key=lambda part: part.nbytes)
    algebra, axis, shape = largest.algebra, largest.axis, largest.shape
    blocks = [packed(part, axis) for part in blocks]
    lists = [part for part in parts if isinstance(part, Sparse)]
    others = without(tuple(range(len(shape))), axis)
    owners = [Sparse(algebra, shape, part.codes).projected(others) for part in lists]
    keys = merged([*(part.keys for part in blocks), *owners])
    block = algebra.blank(len(keys), algebra.words(shape[axis]))
    for part in blocks:
        add_rows(algebra, block, keys.find(part.keys.codes)[1], part.block, np.arange(len(part.block)))
    for elements in lists:
        rows = keys.find(elements.coded(weights_for(others, shape)))[1]
        algebra.improve(block, rows * algebra.padded(shape[axis]) + elements.column(axis), elements.values)
    return Packed(shape, axis, keys, block)


def add_rows(
    algebra: Algebra,
    block: np.ndarray,
    targets: np.ndarray,
    source: np.ndarray,
    rows: np.ndarray,
    lengths: Values = None,
) -> None:
    """Add some rows of a source, each joined with its length, to as many distinct rows of a block."""

    def add(some: slice) -> None:
        found = source.take(rows[some], 0)
        if lengths is not None:
            algebra.times(found, lengths[some, None], out=found)
        block[targets[some]] = algebra.plus(found, block.take(targets[some], 0), out=found)

    algebra.resources.map(add, slices(len(rows), _TILE_WORDS // block.shape[1] or 1), least=16)


class Pile:
    """Matrices whose union is wanted later. Each is far smaller than the one before it, so they are few."""

    def __init__(self, ratio: float = 2) -> None:
        self.parts: list[Matrix] = []
        self._ratio = ratio

    def add(self, *matrices: Matrix) -> None:
        kept, size = len(self.parts), sum(matrix.nbytes for matrix in matrices)
        while kept and self.parts[kept - 1].nbytes <= self._ratio * size:
            kept -= 1
            size += self.parts[kept].nbytes
        self.parts[kept:] = [union([*self.parts[kept:], *matrices])]
