"""Structure in a large operand that makes two small products of one large: skew, and repeated words."""

from __future__ import annotations

import math

import numpy as np

from tldb.matrix.algebra import Bits
from tldb.matrix.packed import Matrix, packed, packed_rows, without
from tldb.matrix.sparse import Sparse, checked, picked, weights_for
from tldb.plan.rates import RATES

_SKEWED_WORDS = 2**21
_REPEATING_ELEMENTS, _ELEMENTS_PER_WORD = 2**17, 2


def heavy_and_light(matrix: Matrix, axis: int) -> tuple[Sparse, ...]:
    """Where a large block would have a few full rows and many nearly empty ones, the two kinds apart."""
    words, others = matrix.algebra.words(matrix.shape[axis]), without(tuple(range(len(matrix.shape))), axis)
    if not isinstance(matrix, Sparse) or axis in matrix.derived or words * packed_rows(matrix, axis) < _SKEWED_WORDS:
        return ()
    if ("halves", axis) not in matrix.derived and math.prod(picked(matrix.shape, others)) <= 8 * len(matrix):
        keys = matrix.coded(weights_for(others, matrix.shape))
        counts = np.bincount(keys)
        full = counts * RATES.match >= words * RATES.result_word / 2
        heavy, skewed = full.take(keys), 0 < 2 * np.count_nonzero(full) < np.count_nonzero(counts)
        matrix.derived["halves", axis] = tuple(matrix.taken(half.nonzero()[0]) for half in (heavy, ~heavy) if skewed)
    return matrix.derived.get(("halves", axis), ())


def repeated_words(matrix: Matrix, axis: int, row_bytes: int) -> tuple[Sparse, Sparse] | None:
    """Two far smaller factors of a matrix whose rows are much alike, as those of nodes that reach one cycle are.

    The second lists the bits of each word that occurs at some place in a row, and the first says which rows have it.
    Each of those words will need a row of so many bytes.
    """
    algebra, words = matrix.algebra, matrix.algebra.words(matrix.shape[axis])
    if len(matrix) < max(_REPEATING_ELEMENTS, _ELEMENTS_PER_WORD * words * packed_rows(matrix, axis)):
        return None
    if not isinstance(algebra, Bits) or 100 * words * packed_rows(matrix, axis) > algebra.resources.free:
        return None
    whole = packed(matrix, axis)
    rows, places = whole.block.nonzero()
    values, which = np.unique(whole.block[rows, places], return_inverse=True)
    distinct, numbers = np.unique(which * words + places, return_inverse=True)
    patterns, count = values.take(distinct // words), len(distinct)
    if (
        2 * (len(rows) + np.bitwise_count(patterns).sum()) > len(matrix)
        or 4 * count * row_bytes > algebra.resources.free
    ):
        return None
    cells, _ = algebra.filled(patterns)
    keys = 64 * (distinct % words).take(cells >> 6) + (cells & 63)
    return (
        Sparse.of(algebra, checked((*whole.keys.shape, count)), whole.keys.codes.take(rows) * count + numbers, None),
        Sparse(algebra, (count, matrix.shape[axis]), (cells >> 6) * matrix.shape[axis] + keys),
    )
