"""The product of two full bit matrices on JAX's device, as dense products of half-precision numbers."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from tldb.matrix.packed import Packed
from tldb.matrix.resources import slices

_TILE = 8192  # every product has this shape, so one is compiled


def dense_product(picker: Packed, rows: Packed) -> np.ndarray:
    """A row for each of the picker's, whose cells are the keys of `rows`."""
    algebra, words = rows.algebra, _TILE // 64
    result = algebra.blank(len(picker.block), rows.block.shape[1])
    for shared in slices(picker.block.shape[1], words):
        own = slice(*rows.keys.codes.searchsorted([64 * shared.start, 64 * shared.stop]))
        places, columns = rows.keys.codes[own] - 64 * shared.start, slices(result.shape[1], words)
        rights = [_tile(rows.block[own, some], places) for some in columns]
        for band in slices(len(result), _TILE):
            left = _tile(picker.block[band, shared], np.arange(band.stop - band.start))
            for some, product in zip(columns, [_product(left, right) for right in rights]):
                target = result[band, some]
                target |= np.asarray(product).view(np.uint64)[: target.shape[0], : target.shape[1]]
    return result


def _tile(block: np.ndarray, places: np.ndarray) -> jax.Array:
    tile = np.zeros((_TILE, _TILE // 64), np.uint64)
    tile[places, : block.shape[1]] = block
    return jax.device_put(tile.view(np.uint8))


@jax.jit
def _product(left: jax.Array, right: jax.Array) -> jax.Array:
    """However it is rounded, a sum of zeros and ones is 0 only if they all are."""
    a, b = (jnp.unpackbits(side, axis=1, bitorder="little").astype(jnp.bfloat16) for side in (left, right))
    return jnp.packbits(jnp.matmul(a, b, preferred_element_type=jnp.float32) > 0, axis=1, bitorder="little")
