"""The built-in functions and operators on arrays of floats."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp

from tldb.tensor.grounded import Array


def _round(x: Array, digits: Array = 0) -> Array:
    scaled = jnp.abs(x) * 10.0**digits
    whole = jnp.floor(scaled)
    return jnp.where(jnp.isfinite(scaled), jnp.sign(x) * (whole + (scaled - whole >= 0.5)) / 10.0**digits, x)


def _least(a: Array, b: Array) -> Array:
    return jnp.where(jnp.isnan(a), b, jnp.where(jnp.isnan(b), a, jnp.minimum(a, b)))


def _sqrt(x: Array) -> Array:
    """With slope 0 at 0, so that the distance of a point to itself does not make every gradient NaN."""
    return jnp.where(x == 0, 0, jnp.sqrt(jnp.where(x == 0, 1, x)))


def _folded(function: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    return lambda *args: reduce(function, args)


_SAME_NAME = "abs floor ceil exp log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh pow"

NUMERIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(jnp, name) for name in _SAME_NAME.split()},
    "relu": jax.nn.relu,
    "step": lambda x: x > 0,
    "sign": lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype),
    "round": _round,
    "min": _folded(_least),
    "max": _folded(jnp.maximum),
    "sqrt": _sqrt,
    "sig": jax.nn.sigmoid,
    "softplus": jax.nn.softplus,
    "gelu": jax.nn.gelu,
    "pi": lambda: jnp.pi,
    "inf": lambda: jnp.inf,
    "int": jnp.trunc,
    "float": lambda x: x,
    "stop_gradient": jax.lax.stop_gradient,
    "+": _folded(operator.add),
    "*": _folded(operator.mul),
    "/": operator.truediv,
    "^": jnp.pow,
    "neg": operator.neg,
}

TESTS: dict[str, Callable[..., Array]] = {
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda x, start, stop: (start <= x) & (x < stop),
}


def rank(kind: str, x: Array, listed: Array, within: list[Array], along: list[Array]) -> Array:
    """The rank of each listed element in its group. All arrays have one shape; `along` counts from the greatest key."""
    value = [~jnp.isnan(x), jnp.where(jnp.isnan(x), 0, -jax.lax.stop_gradient(x))]
    groups = [~listed, *within]
    keys = [key.ravel() for key in (*groups, *value, *(-key for key in along))]
    order = jnp.lexsort(keys[::-1])
    position = jnp.arange(order.size)

    def starts(count: int) -> Array:
        """Where any of the first keys differs from the element before."""
        return reduce(operator.or_, (key[order] != jnp.roll(key[order], 1) for key in keys[:count]), position == 0)

    def latest(flags: Array, values: Array) -> Array:
        return jax.lax.cummax(jnp.where(flags, values, 0))

    new_group, new_value = starts(len(groups)), starts(len(groups) + len(value))
    counter = {"row_number": position, "rank": latest(new_value, position), "dense_rank": jnp.cumsum(new_value)}[kind]
    ranks = counter - latest(new_group, counter) + 1
    return jnp.zeros(order.size, x.dtype).at[order].set(ranks.astype(x.dtype)).reshape(x.shape)
