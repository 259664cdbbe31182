"""Newton's method as an optax optimizer, for convex losses of a few parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

_STEP_SIZES = (1, 0.5, 0.2, 0.05, 0.005, 0)


def newton() -> Any:
    def update(gradient: Any, state: Any, params: Any, *, value_fn: Callable[[Any], Any], **_: Any) -> tuple[Any, Any]:
        flat, unravel = ravel_pytree(params)

        def loss(values: jax.Array) -> jax.Array:
            return value_fn(unravel(values))

        step = -jnp.linalg.solve(jax.hessian(loss)(flat), ravel_pytree(gradient)[0])
        steps = jnp.array(_STEP_SIZES, flat.dtype)[:, None] * step
        return unravel(steps[jnp.nanargmin(jax.vmap(loss)(flat + steps))]), state

    return optax.GradientTransformationExtraArgs(lambda _: optax.EmptyState(), update)
