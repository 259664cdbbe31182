"""Tests that keep some elements of a matrix: membership in another, and comparisons of its keys."""

from __future__ import annotations

import numpy as np

from tldb.matrix.packed import Matrix, Packed, listing_seconds, packed, packing_seconds, without
from tldb.matrix.products import Operand
from tldb.matrix.sparse import Sparse, weights_for
from tldb.plan.rates import RATES

COMPARISONS = {
    "=": np.equal,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def among(subject: Operand, other: Operand, negated: bool = False) -> Matrix:
    """The elements that are, or are not, in a matrix whose variables they all have. The values of both are joined."""
    matrix, table = subject.matrix, other.matrix
    if not len(table) or not len(matrix):
        return matrix if negated else Sparse(matrix.algebra, matrix.shape, np.zeros(0, np.int64))
    columns = tuple(map(subject.names.index, other.names))
    if isinstance(matrix, Packed) and matrix.axis not in columns:
        return _rows_among(matrix, table, tuple(k - (k > matrix.axis) for k in columns), negated)
    if isinstance(matrix, Packed):
        axis = columns.index(matrix.axis)
        if packing_seconds(table, axis) < listing_seconds(matrix) + RATES.match * len(matrix):
            keys = tuple(k - (k > matrix.axis) for k in without(columns, axis))
            return _cells_among(matrix, packed(table, axis), keys, negated)
    matrix = matrix.sparse()
    found, values = table.read(matrix, columns)
    kept = (~found if negated else found).nonzero()[0]
    result = matrix.taken(kept)
    if values is not None and not negated:
        values = values.take(kept)
        joined = values if result.values is None else matrix.algebra.times(result.values, values)
        return Sparse(matrix.algebra, matrix.shape, result.codes, joined)
    return result


def _rows_among(matrix: Packed, table: Matrix, columns: tuple[int, ...], negated: bool) -> Matrix:
    found, values = table.read(matrix.keys, columns)
    kept = (~found if negated else found).nonzero()[0]
    result = matrix.taken(kept)
    if values is None or negated:
        return result
    weights = values.take(kept)[:, None]
    return result.rewritten(lambda rows: matrix.algebra.times(result.block[rows], weights[rows]))


def _cells_among(matrix: Packed, table: Packed, columns: tuple[int, ...], negated: bool) -> Matrix:
    algebra = matrix.algebra
    found, places = table.keys.find(matrix.keys.coded(weights_for(columns, matrix.keys.shape)))
    empty = algebra.blank(1, matrix.block.shape[1])

    def test(rows: slice) -> np.ndarray:
        others = table.block.take(places[rows], 0)
        others[~found[rows]] = empty
        return (algebra.without if negated else algebra.times)(matrix.block[rows], others)

    return matrix.rewritten(test)


def compared(subject: Operand, operator: str, first: str, second: str) -> Matrix:
    """Keys are numbered in their order, so their numbers compare as they do."""
    matrix, compare = subject.matrix, COMPARISONS[operator]
    columns = [subject.names.index(name) for name in (first, second)]
    if isinstance(matrix, Sparse):
        return matrix.taken(compare(*map(matrix.column, columns)).nonzero()[0])
    block, axis = matrix.block, matrix.axis
    keys = {k: matrix.keys.column(k - (k > axis)) for k in columns if k != axis}
    if axis not in columns:
        return matrix.taken(compare(*(keys[k] for k in columns)).nonzero()[0])
    narrow = np.min_scalar_type(cells := matrix.algebra.padded(matrix.shape[axis]))
    along = np.arange(cells, dtype=narrow)[None]

    def test(rows: slice) -> np.ndarray:
        sides = (along if k == axis else keys[k][rows, None].astype(narrow) for k in columns)
        return matrix.algebra.where(block[rows], compare(*sides))

    return matrix.rewritten(test)
