"""What a cell of a matrix is: a bit, or a number of which the least is kept.

A block is a two-dimensional array with a row of cells for each key. Cells are numbered through, row after row.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from tldb.matrix.resources import Resources, slices

Values = np.ndarray | None  # None where elements have no numbers

_BIT = np.left_shift(1, np.arange(64))
_SWAPS = [(shift, np.uint64((2**64 - 1) // (2**shift + 1))) for shift in (32, 16, 8, 4, 2, 1)]
_TILE_ROWS, _TILE_WORDS = 512, 128  # of a transposition; that much stays in a core's cache


class Algebra(ABC):
    cells_per_word: int
    plus: np.ufunc  # combines two rows that have the same key
    times: np.ufunc  # joins two rows cell by cell

    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    def words(self, cells: int) -> int:
        return -(-cells // self.cells_per_word)

    def padded(self, cells: int) -> int:
        return self.words(cells) * self.cells_per_word

    def blank(self, rows: int, words: int) -> np.ndarray:
        self.resources.need(8 * rows * words)
        return self.resources.hold(self._blank((rows, words)))

    def like(self, block: np.ndarray, rows: int) -> np.ndarray:
        """Room for rows like these, not cleared."""
        self.resources.need(8 * rows * block.shape[1])
        return self.resources.hold(np.empty((rows, block.shape[1]), block.dtype))

    @abstractmethod
    def _blank(self, shape: tuple[int, int]) -> np.ndarray: ...

    @abstractmethod
    def counts(self, block: np.ndarray) -> np.ndarray:
        """The number of filled cells in each row."""

    @abstractmethod
    def filled(self, block: np.ndarray) -> tuple[np.ndarray, Values]:
        """The filled cells, in order."""

    @abstractmethod
    def read(self, block: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, Values]:
        """Whether each cell is filled, and with what."""

    @abstractmethod
    def improve(self, block: np.ndarray, cells: np.ndarray, values: Values) -> np.ndarray:
        """Write to distinct cells where that adds something, and give the positions of those."""

    @abstractmethod
    def better(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        """What the first block adds to the second."""

    @abstractmethod
    def without(self, block: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The cells of a block that are empty in the other."""

    @abstractmethod
    def where(self, block: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """The cells of a block at which an array of truth values holds."""

    @abstractmethod
    def transposed(self, block: np.ndarray, positions: np.ndarray, size: int) -> np.ndarray:
        """The transpose of the matrix of `size` rows that has these at sorted positions, and is empty elsewhere."""


class Bits(Algebra):
    cells_per_word, plus, times = 64, np.bitwise_or, np.bitwise_and

    def _blank(self, shape: tuple[int, int]) -> np.ndarray:
        return np.zeros(shape, np.uint64)

    def counts(self, block: np.ndarray) -> np.ndarray:
        return np.bitwise_count(block).sum(1, dtype=np.uint32)

    def filled(self, block: np.ndarray) -> tuple[np.ndarray, Values]:
        words = block.reshape(-1)
        used = (words != 0).nonzero()[0]
        whole = 2 * len(used) > len(words)
        bits = np.unpackbits((words if whole else words.take(used)).view(np.uint8), bitorder="little")
        cells = bits.view(bool).nonzero()[0]
        if not whole:
            cells += ((used - np.arange(len(used))) << 6).take(cells >> 6)
        return cells, None

    def read(self, block: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, Values]:
        return (block.view(np.int64).take(cells >> 6) & _BIT.take(cells & 63)) != 0, None

    def improve(self, block: np.ndarray, cells: np.ndarray, values: Values) -> np.ndarray:
        words, places, bits = block.view(np.int64).reshape(-1), cells >> 6, _BIT.take(cells & 63)
        bits &= ~words.take(places)
        np.add.at(words, places, bits)  # the bits are distinct, and NumPy adds several times faster than it ORs
        return (bits != 0).nonzero()[0]

    def better(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        return new & ~old

    def without(self, block: np.ndarray, other: np.ndarray) -> np.ndarray:
        return self.better(block, other)

    def where(self, block: np.ndarray, kept: np.ndarray) -> np.ndarray:
        return block & np.packbits(kept, axis=1, bitorder="little").view(np.uint64)

    def transposed(self, block: np.ndarray, positions: np.ndarray, size: int) -> np.ndarray:
        result = self.blank(64 * block.shape[1], self.words(size))

        def transpose(band: slice) -> None:
            rows, groups = slice(*positions.searchsorted([band.start, band.stop])), self.words(band.stop - band.start)
            for words in slices(block.shape[1] if rows.stop > rows.start else 0, _TILE_WORDS):
                # With a bit's row within its group of 64 as the first axis, each swap is of long runs.
                tile = np.zeros((64, groups, words.stop - words.start), np.uint64)
                local = positions[rows] - band.start
                tile[local & 63, local >> 6] = block[rows, words]
                for shift, mask in _SWAPS:
                    low, high = tile.reshape(32 // shift, 2, -1).swapaxes(0, 1)
                    swapped = low >> shift
                    swapped ^= high
                    swapped &= mask
                    high ^= swapped
                    swapped <<= shift
                    low ^= swapped
                target = result.reshape(-1, 64, result.shape[1])
                target[words, :, band.start >> 6 : (band.start >> 6) + groups] = tile.transpose(2, 0, 1)

        self.resources.map(transpose, slices(size, _TILE_ROWS))
        return result


class Least(Algebra):
    """An empty cell is infinite. `times` is addition for shortest paths, and the maximum for bottlenecks."""

    cells_per_word, plus = 1, np.minimum

    def __init__(self, resources: Resources, times: np.ufunc) -> None:
        super().__init__(resources)
        self.times, self.neutral = times, 0.0 if times is np.add else -np.inf

    def _blank(self, shape: tuple[int, int]) -> np.ndarray:
        return np.full(shape, np.inf)

    def counts(self, block: np.ndarray) -> np.ndarray:
        return (block != np.inf).sum(1, dtype=np.uint32)

    def filled(self, block: np.ndarray) -> tuple[np.ndarray, Values]:
        cells = (block.reshape(-1) != np.inf).nonzero()[0]
        return cells, block.take(cells)

    def read(self, block: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, Values]:
        values = block.take(cells)
        return values != np.inf, values

    def improve(self, block: np.ndarray, cells: np.ndarray, values: Values) -> np.ndarray:
        values = np.full(len(cells), self.neutral) if values is None else values
        better = (values < block.take(cells)).nonzero()[0]
        block.reshape(-1)[cells.take(better)] = values.take(better)
        return better

    def better(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        return self.where(new, new < old)

    def without(self, block: np.ndarray, other: np.ndarray) -> np.ndarray:
        return self.where(block, other == np.inf)

    def where(self, block: np.ndarray, kept: np.ndarray) -> np.ndarray:
        return np.where(kept, block, np.inf)

    def transposed(self, block: np.ndarray, positions: np.ndarray, size: int) -> np.ndarray:
        result = self.blank(block.shape[1], size)

        def transpose(rows: slice) -> None:
            result[:, positions[rows]] = block[rows].T

        self.resources.map(transpose, slices(len(block), _TILE_WORDS))
        return result
