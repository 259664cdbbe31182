"""Random numbers for dropout, as a hash of each element's position.

XLA fuses this into the loop that uses it. On the CPU, `jax.random.uniform` would take longer than a sparse product.
"""

from __future__ import annotations

import math
import zlib

import jax
import jax.numpy as jnp
import numpy as np

from tldb.tensor.grounded import Array


def uniform(key: Array, stream: str, shape: tuple[int, ...]) -> Array:
    """Numbers in [0, 1) that are independent for each key and each name of a stream."""
    first = second = jnp.uint32(zlib.crc32(stream.encode()))
    for word in jax.random.key_data(key):
        first, second = _mixed(first ^ word), _mixed(second + first + word)
    position = jax.lax.iota(np.uint32, math.prod(shape)).reshape(shape)
    return (_mixed(_mixed(position ^ first) + second) >> 8).astype(np.int32).astype(np.float32) * 2.0**-24


def _mixed(bits: Array) -> Array:
    """MurmurHash3's finaliser: each bit of the input flips each bit of the output half of the time."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
