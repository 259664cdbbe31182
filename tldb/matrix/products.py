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
from tldb.plan.rates import RATES

_ROW = "#row"


class Operand(NamedTuple):
    names: Names  # a variable for each column
    matrix: Matrix

    def projected(self, names: Names) -> Operand:
        return (
            self if names == self.names else Operand(names, self.matrix.projected(tuple(map(self.names.index, names))))
        )


class Way(NamedTuple):
    seconds: float
    take: Callable[[], Matrix]


def cheapest_way(left: Operand, right: Operand, names: Names) -> Way:
    """To the matches of two operands that are not empty, with these variables. The right one's index is kept."""
    a, b = left.matrix, right.matrix
    if isinstance(a, Sparse) and isinstance(b, Sparse):
        matching = Matching(a, left.names, b, right.names)
        count: float = matching.count
        listed = Way(RATES.match * count, partial(matching.result, names))
        if listed.seconds <= RATES.packed_product:
            return listed
    sizes = dict(zip((*left.names, *right.names), (*a.shape, *b.shape)))
    if isinstance(a, Packed) or isinstance(b, Packed):
        shared = math.prod(sizes[name] for name in left.names if name in right.names)
        count = len(a) * len(b) / max(_keys(side, other, shared) for side, other in ((left, right), (right, left)))
        seconds = listing_seconds(a) + listing_seconds(b) + RATES.match * count
        listed = Way(seconds, lambda: Matching(a.sparse(), left.names, b.sparse(), right.names).result(names))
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

        def take() -> Matrix:
            block.derived["scans"] = scans
            keys = Sparse(other.algebra, other.shape, other.codes).projected((left.names.index(name),))
            reduced = block.listed(only=packed(keys, 0).block)
            return cheapest_way(left, Operand(right.names, reduced), names).take() if len(reduced) else reduced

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


def _packed_product(rows: Operand, axis: int, picker: Operand, names: Names, index_picker: bool) -> Matrix:
    """Each element of the picker adds the rows that it matches to a row of the result."""
    block, place = packed(rows.matrix, axis), names.index(rows.names[axis])
    sides = [(picker.matrix.sparse(), picker.names), (block.keys.numbered, (*without(rows.names, axis), _ROW))]
    probe, indexed = sides[::-1] if index_picker else sides
    pairs = Matching(*probe, *indexed).result((*without(names, place), _ROW))
    shape = (*pairs.shape[:place], block.shape[axis], *pairs.shape[place:-1])
    return combined(shape, place, pairs, block.block)
