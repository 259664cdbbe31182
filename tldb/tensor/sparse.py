"""The product of a sparse matrix and a dense one, with a stored transpose for its gradient.

On the CPU this is several times faster than a gather followed by a segment sum. It is a primitive, so that forward and
reverse differentiation and `vmap` all know it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tldb.tensor.grounded import Array, SparseMatrix

_product = Primitive("sparse_times_dense")


def sparse_matrix(
    gather: int, axis: int, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> SparseMatrix:
    def starts(positions: np.ndarray, size: int) -> np.ndarray:
        return np.concatenate([[0], np.bincount(positions, minlength=size).cumsum()]).astype(np.int32)

    order = np.argsort(columns, kind="stable").astype(np.int32)
    return SparseMatrix(gather, axis, starts(rows, shape[0]), order, rows[order], starts(columns, shape[1]))


def sparse_times_dense(matrix: SparseMatrix, rows: Array, columns: Array, weights: Array, dense: Array) -> Array:
    """For each match, add `weights` times the row `columns` of a 2-D array to the row `rows` of the result."""
    pattern = rows, columns, matrix.starts, matrix.order, matrix.transposed_columns, matrix.transposed_starts
    return _product.bind(weights, dense, *pattern, transposed=False)


def _compressed(weights: Array, dense: Array, *pattern: Array, transposed: bool) -> Array:
    from jax.experimental.sparse import BCSR

    _, columns, starts, order, transposed_columns, transposed_starts = pattern
    if transposed:
        weights, columns, starts = (
            weights.at[order].get(mode="promise_in_bounds"),
            transposed_columns,
            transposed_starts,
        )
    matrix = BCSR((weights, columns, starts), shape=(len(starts) - 1, len(dense)))
    return (matrix @ dense[:, 0])[:, None] if dense.shape[1] == 1 else matrix @ dense


def _ends(pattern: Sequence[Any], transposed: bool) -> tuple[Array, Array, int]:
    """Where each match writes and reads, and the number of rows of the result."""
    rows, columns, starts, *_, transposed_starts = pattern
    return (columns, rows, transposed_starts.shape[0] - 1) if transposed else (rows, columns, starts.shape[0] - 1)


def _gathered(weights: Array, dense: Array, *pattern: Array, transposed: bool) -> Array:
    writes, reads, size = _ends(pattern, transposed)
    return jax.ops.segment_sum(weights[:, None] * dense[reads], writes, size)


def _shape(weights: Any, dense: Any, *pattern: Any, transposed: bool) -> Any:
    return dense.update(shape=(_ends(pattern, transposed)[2], dense.shape[1]), weak_type=False)


def _transpose(cotangent: Array, weights: Array, dense: Array, *pattern: Array, transposed: bool) -> list[Array | None]:
    cotangent, unchanged = ad.instantiate_zeros(cotangent), [None] * len(pattern)
    if ad.is_undefined_primal(dense):
        return [None, _product.bind(weights, cotangent, *pattern, transposed=not transposed), *unchanged]
    writes, reads, _ = _ends(pattern, transposed)
    return [jnp.sum(cotangent[writes] * dense[reads], axis=1), None, *unchanged]


def _batched(args: Sequence[Array], axes: Sequence[int | None], transposed: bool) -> tuple[Array, int]:
    return jax.vmap(partial(_gathered, transposed=transposed), tuple(axes))(*args), 0


_product.def_impl(jax.jit(_compressed, static_argnames="transposed"))
_product.def_abstract_eval(_shape)
mlir.register_lowering(_product, mlir.lower_fun(_gathered, multiple_results=False))
mlir.register_lowering(_product, mlir.lower_fun(_compressed, multiple_results=False), platform="cpu")
ad.defjvp(
    _product,
    lambda tangent, _, dense, *pattern, **how: _product.bind(tangent, dense, *pattern, **how),
    lambda tangent, weights, _, *pattern, **how: _product.bind(weights, tangent, *pattern, **how),
    *[None] * 6,
)
ad.primitive_transposes[_product] = _transpose
batching.primitive_batchers[_product] = _batched
