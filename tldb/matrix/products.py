"""The product of two matrices, in whichever form their present density makes the cheapest."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from tldb.matrix.matching import Matching, Names
from tldb.matrix.packed import (
    Matrix,
    Packed,
    combined,
    listing_seconds,
    packed,
    packed_rows,
    packing_seconds,
    without,
)
from tldb.matrix.sparse import Sparse
from tldb.matrix.structure import heavy_and_light, repeated_words
from tldb.plan.rates import RATES

_ROW, _WORD = "#row", "#word"
# Cautious guesses, not measured: starting and compiling, and a multiplication with its share of the transfers.
_ACCELERATOR_SECONDS, _ACCELERATOR_CELL = 2.0, 1e-13


class Operand(NamedTuple):
    names: Names  # a variable for each column
    matrix: Matrix

    def projected(self, names: Names) -> Operand:
        return (
            self if names == self.names else Operand(names, self.matrix.projected(tuple(map(self.names.index, names))))
        )


class Way(NamedTuple):
    seconds: float
    take: Callable[[], list[Matrix]]  # gives the result in parts


def cheapest_way(left: Operand, right: Operand, names: Names) -> Way:
    """To the matches of two operands that are not empty, with these variables. The right one's index is kept."""
    a, b = left.matrix, right.matrix
    if isinstance(a, Sparse) and isinstance(b, Sparse):
        matching = Matching(a, left.names, b, right.names)
        count: float = matching.count
        listed = Way(RATES.match * count, lambda: [matching.result(names)])
        if listed.seconds <= RATES.packed_product:
            return listed
    sizes = dict(zip((*left.names, *right.names), (*a.shape, *b.shape)))
    if isinstance(a, Packed) or isinstance(b, Packed):
        shared = math.prod(sizes[name] for name in left.names if name in right.names)
        count = len(a) * len(b) / max(_keys(side, other, shared) for side, other in ((left, right), (right, left)))
        seconds = listing_seconds(a) + listing_seconds(b) + RATES.listed * len(b) + RATES.match * count
        listed = Way(seconds, lambda: [Matching(a.sparse(), left.names, b.sparse(), right.names).result(names)])
    ways = [listed, *_reduced_first(left, right, names, count)]
    for rows, picker in ((left, right), (right, left)):
        for axis, name in enumerate(rows.names):
            if name in names and name not in picker.names:
                seconds = _packed_seconds(rows, axis, picker, count, {name: sizes[name] for name in names})
                ways.append(Way(seconds, partial(_packed_product, rows, axis, picker, names, rows is left)))
    return min(ways, key=lambda way: way.seconds)


def _reduced_first(left: Operand, right: Operand, names: Names, matches: float) -> Iterator[Way]:
    """A semi-join: of a block that is joined along its rows, list only the cells at keys that the other side has."""
    block, other = right.matrix, left.matrix
    if isinstance(block, Packed) and isinstance(other, Sparse) and (name := right.names[block.axis]) in left.names:
        # Earlier scans count too, so that converting the block wins once it would have paid.
        scans = block.derived.get("scans", 0) + 1

        def take() -> list[Matrix]:
            block.derived["scans"] = scans
            keys = Sparse(other.algebra, other.shape, other.codes).projected((left.names.index(name),))
            reduced = block.listed(only=packed(keys, 0).block)
            return cheapest_way(left, Operand(right.names, reduced), names).take() if len(reduced) else []

        scanning = 2 * scans * RATES.gathered_word * block.block.size
        yield Way(RATES.packed_product + scanning + (RATES.listed + RATES.match) * matches, take)


def _keys(side: Operand, other: Operand, possible: int) -> int:
    """At most how many keys one side joins on."""
    matrix = side.matrix
    by_rows = isinstance(matrix, Packed) and side.names[matrix.axis] not in other.names
    return min(len(matrix.block) if isinstance(matrix, Packed) and by_rows else len(matrix), possible)


def _packed_seconds(rows: Operand, axis: int, picker: Operand, matches: float, result: dict[str, int]) -> float:
    matrix, algebra = rows.matrix, rows.matrix.algebra
    words, stored = algebra.words(matrix.shape[axis]), packed_rows(matrix, axis)
    free = (size for name, size in zip(rows.names, matrix.shape) if name not in picker.names)
    pairs = min(stored * matches / len(matrix), len(picker.matrix) * math.prod(free) / matrix.shape[axis])
    made = min(pairs, math.prod(result.values()) / matrix.shape[axis])
    converting = packing_seconds(matrix, axis)
    if 8 * words * (made + (stored if converting else 0)) > algebra.resources.free:
        return math.inf
    picking = listing_seconds(picker.matrix) + pairs * (RATES.match + RATES.gathered_word * words)
    return RATES.packed_product + converting + picking + made * words * RATES.result_word


def _packed_product(rows: Operand, axis: int, picker: Operand, names: Names, rows_first: bool) -> list[Matrix]:
    if halves := heavy_and_light(rows.matrix, axis):
        pairs = ([Operand(rows.names, half), picker][:: 1 if rows_first else -1] for half in halves)
        return [part for left, right in pairs for part in cheapest_way(left, right, names).take()]
    shared = [k for k, name in enumerate(picker.names) if name in rows.names]
    if len(shared) == 1 and len(rows.names) == 2 and (summed := picker.names[shared[0]]) not in names:
        others, kept = without(picker.names, shared[0]), tuple(name for name in names if name in rows.names)
        if factors := repeated_words(picker.matrix, shared[0], rows.matrix.shape[axis] // 8):
            members, patterns = Operand((*others, _WORD), factors[0]), Operand((_WORD, summed), factors[1])
            parts = _gathered(rows, axis, patterns, (_WORD, *kept))
            return [whole for part in parts for whole in _gathered(Operand((_WORD, *kept), part), 1, members, names)]
        if _suits_accelerator(picker.matrix, shared[0], rows.matrix, axis):
            from tldb.matrix.accelerated import dense_product

            left, right = packed(picker.matrix, shared[0]), packed(rows.matrix, axis)
            product = Packed((*left.keys.shape, right.shape[axis]), len(others), left.keys, dense_product(left, right))
            return [Operand((*others, *kept), product).projected(names).matrix]
    return _gathered(rows, axis, picker, names, rows_first)


def _gathered(rows: Operand, axis: int, picker: Operand, names: Names, rows_first: bool = False) -> list[Matrix]:
    """Each element of the picker adds the rows that it matches to a row of the result."""
    block, place = packed(rows.matrix, axis), names.index(rows.names[axis])
    sides = [(picker.matrix.sparse(), picker.names), (block.keys.numbered, (*without(rows.names, axis), _ROW))]
    probe, indexed = sides[::-1] if rows_first else sides
    chosen = Matching(*probe, *indexed).result((*without(names, place), _ROW))
    shape = (*chosen.shape[:place], block.shape[axis], *chosen.shape[place:-1])
    return [combined(shape, place, chosen, block.block)] if len(chosen) else []


def _suits_accelerator(picker: Matrix, shared: int, rows: Matrix, axis: int) -> bool:
    """Whether the picker is so full that an accelerator, which cannot skip zeros, still saves more than it costs."""
    algebra = rows.algebra
    on_cpu = len(picker) * (RATES.match + RATES.gathered_word * algebra.words(rows.shape[axis]))
    cells = packed_rows(picker, shared) * picker.shape[shared] * rows.shape[axis]
    pays = on_cpu > _ACCELERATOR_SECONDS + _ACCELERATOR_CELL * cells
    return algebra.resources.has_accelerator and algebra.cells_per_word > 1 and pays
