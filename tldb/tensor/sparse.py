"""Sparse matrices, one for each head, between two dense arrays.

The form is the sum of `weights[match, head] left[row, head, d] right[column, head, d]`. With `left` or `right` open it
is a sparse × dense product. With `weights` open it is a dot product for each match.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from tldb.tensor.grounded import Array, pytree, starts_of
from tldb.tensor.multilinear import Shape, added_to_rows, rows_of

_CACHED_CELLS = 2**16
_VECTOR_BYTES = 32  # JAX's compressed product is several times slower on rows that are not a multiple of this


@pytree()
@dataclass(frozen=True)
class Compressed:
    """The matches in the order of one of their ends."""

    starts: Array
    order: Array | None  # None: they are in that order already
    other_ends: Array


@pytree("in_order")
@dataclass(frozen=True)
class Pattern:
    rows: Array
    columns: Array
    in_order: bool  # of the rows
    by_row: Compressed | None
    by_column: Compressed | None

    @classmethod
    def of(cls, rows: np.ndarray, columns: np.ndarray, shape: Shape, in_order: bool, learned: bool) -> Pattern:
        """Only gradients need the matches in another order than they have."""

        def compressed(ends: np.ndarray, others: np.ndarray, size: int) -> Compressed | None:
            if not learned:
                return None
            order, starts = counting_sort(ends, size)
            return Compressed(starts, order, others[order])

        by_row = (
            Compressed(starts_of(rows, shape[0]), None, columns) if in_order else compressed(rows, columns, shape[0])
        )
        return cls(rows, columns, in_order, by_row, compressed(columns, rows, shape[1]))

    def anywhere(self, operands: Sequence[Array], shape: Shape) -> Array:
        """Gathers and segment sums, which a GPU fuses."""
        weights, left, right = operands
        if weights is None:
            return jnp.sum(rows_of(left, self.rows) * rows_of(right, self.columns), axis=-1)
        writes, reads, dense = (self.rows, self.columns, right) if left is None else (self.columns, self.rows, left)
        terms = weights[..., None] * rows_of(dense, reads)
        return added_to_rows(jnp.zeros(shape, terms.dtype), writes, terms, self.in_order and left is None)

    def on_cpu(self, operands: Sequence[Array], shape: Shape) -> Array:
        weights, left, right = operands
        if weights is None:
            return _by_head(partial(_dot_products, self.rows, self.columns), left, right)
        matrix, dense = (self.by_row, right) if left is None else (self.by_column, left)
        if matrix is None:
            return self.anywhere(operands, shape)
        return _by_head(partial(_compressed_product, matrix), weights, dense)


@pytree()
@dataclass(frozen=True)
class FixedMatrix:
    """A pattern with weights that never change, and so are kept in both orders. Its slots are `left` and `right`."""

    pattern: Pattern
    weights: Array
    transposed_weights: Array

    @classmethod
    def of(cls, pattern: Pattern, weights: np.ndarray) -> FixedMatrix:
        assert pattern.by_column
        return cls(pattern, weights[:, None], weights[pattern.by_column.order, None])

    def anywhere(self, operands: Sequence[Array], shape: Shape) -> Array:
        return self.pattern.anywhere([self.weights, *operands], shape)

    def on_cpu(self, operands: Sequence[Array], shape: Shape) -> Array:
        left, right = operands
        if left is None:
            return self.pattern.on_cpu([self.weights, *operands], shape)
        assert right is None and self.pattern.by_column
        transposed = replace(self.pattern.by_column, order=None)
        return _by_head(partial(_compressed_product, transposed), self.transposed_weights, left)


def counting_sort(positions: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The stable order of some positions, and where each position starts in it.

    >>> counting_sort(np.array([2, 0, 2, 0]), 3)
    (array([1, 3, 0, 2], dtype=int32), array([0, 2, 2, 4], dtype=int32))
    """
    from scipy.sparse import csr_array

    count = len(positions)
    one_each = np.ones(count, bool), positions, np.arange(count + 1, dtype=np.int32)
    transposed = csr_array(one_each, shape=(count, size)).tocsc()
    return transposed.indices.astype(np.int32, copy=False), transposed.indptr.astype(np.int32, copy=False)


def _by_head(kernel: Callable[..., Array], *operands: Array) -> Array:
    if operands[0].shape[1] == 1:
        return kernel(*(operand[:, 0] for operand in operands))[:, None]
    return jax.lax.map(lambda own: kernel(*own), [operand.swapaxes(0, 1) for operand in operands]).swapaxes(0, 1)


def _compressed_product(matrix: Compressed, weights: Array, dense: Array) -> Array:
    from jax.experimental.sparse import BCSR

    size, width = dense.shape
    weights = weights if matrix.order is None else rows_of(weights, matrix.order)
    sparse = BCSR((weights, matrix.other_ends, matrix.starts), shape=(len(matrix.starts) - 1, size))
    padding = -width % (_VECTOR_BYTES // dense.dtype.itemsize)
    return (sparse @ jnp.pad(dense, ((0, 0), (0, padding))))[:, :width]


def _dot_products(rows: Array, columns: Array, left: Array, right: Array) -> Array:
    """A few matches at a time. XLA would gather all their rows first, which takes several times as long."""
    count, width = len(rows), left.shape[1]
    length = min(count, -(-_CACHED_CELLS // width))

    def add_chunk(number: Array, products: Array) -> Array:
        start = number * length  # JAX moves the last chunk back so that it fits
        a, b = (rows_of(dense, jax.lax.dynamic_slice_in_dim(ends, start, length)) for dense, ends in sides)
        return jax.lax.dynamic_update_slice_in_dim(products, (a * b) @ jnp.ones(width, a.dtype), start, 0)

    sides = (left, rows), (right, columns)
    return jax.lax.fori_loop(0, -(-count // length), add_chunk, jnp.zeros(count, left.dtype))
