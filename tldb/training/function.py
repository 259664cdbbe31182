"""A program's tensor as a function of its parameters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp

from tldb.errors import Error, listing
from tldb.tensor.grounded import Array, Block, Graph, flat_pytree, precision
from tldb.tensor.pieces import Pieces, Tallied
from tldb.tensor.pointwise import Context, only
from tldb.tensor.replay import Outcome, Values, replay

Params = dict[str, Array]


@dataclass(frozen=True)
class Failure:
    """An error as static data of a pytree, which must compare by value."""

    step: str
    arguments: tuple


@flat_pytree("target", "shape", "fill", "parameter_shapes", "dtype", "failures")
@dataclass(frozen=True, repr=False, eq=False)
class Function:
    """`f(params)`, for use under `jax.jit`, `jax.grad` and `jax.vmap`. It is a pytree that holds its grounded data."""

    graph: Graph
    placement: tuple[Array, ...]  # for each axis of the result, where the target's elements go on it
    target: str
    shape: tuple[int, ...]
    fill: str  # for elements that are not listed
    parameter_shapes: tuple[tuple[str, tuple[int, ...]], ...]
    dtype: str
    failures: tuple[Failure, ...]
    pieces: Pieces | None = None  # of the sums over data that the graph lacks
    given: Values = field(default_factory=dict)  # or their tallies

    def __call__(self, params: Mapping[str, Array], key: Array | None = None) -> Array:
        """The tensor as a dense array. Dropout is active only if a random `key` is given."""
        with precision(self.dtype):
            result, settled = _evaluate(self, self._checked(params), key)
        if not isinstance(result, jax.core.Tracer):
            self.check(settled)
        return result

    def __repr__(self) -> str:
        return f"<tldb function of {', '.join(name for name, _ in self.parameter_shapes) or 'no parameters'}>"

    def replay(self, params: Params, key: Array | None = None) -> Outcome:
        context = self._context(params, key)
        tallies, settled, blocks = self.pieces.tallied(context) if self.pieces else Tallied(self.given, {}, {})
        rest = replay(
            self.graph.steps, replace(context, blocks={**self.graph.constants, **context.blocks}, tallies=tallies)
        )
        return Outcome(blocks | rest.blocks, settled | rest.settled)

    def tallies(self, params: Params) -> Values:
        tallies, settled = _tally(self, params)
        self.check(settled)
        return tallies

    def check(self, settled: Mapping[str, Array]) -> None:
        for failure in (failure for failure in self.failures if not settled.get(failure.step, True)):
            raise Error(*failure.arguments)

    def _context(self, params: Params, key: Array | None) -> Context:
        shapes = dict(self.parameter_shapes)
        return Context({name: Block(jnp.asarray(params[name], self.dtype), None) for name in shapes}, self.dtype, key)

    def _checked(self, params: Mapping[str, Array]) -> Params:
        shapes = dict(self.parameter_shapes)
        if not isinstance(params, Mapping) or shapes.keys() - params.keys():
            raise Error(f"the function takes a dict with an array for each of {listing(shapes)}")
        for name, shape in shapes.items():
            if jnp.shape(params[name]) != shape:
                raise Error(f"`{name}` must have the shape {shape}, not {jnp.shape(params[name])}")
        return {name: params[name] for name in shapes}


@jax.jit
def _evaluate(function: Function, params: Params, key: Array | None) -> tuple[Array, dict[str, Array]]:
    blocks, settled = function.replay(params, key)
    fill = float(function.fill)
    result = only(blocks[function.target].listed, blocks[function.target].values, fill)
    if function.shape:
        result = jnp.full(function.shape, fill, function.dtype).at[function.placement].set(result)
    for reached in settled.values():  # even where only a comparison reads the recursion
        result *= jnp.where(reached, 1, jnp.nan).astype(result.dtype)
    return result, settled


@jax.jit
def _tally(function: Function, params: Params) -> tuple[Values, Values]:
    assert function.pieces
    return function.pieces.tallied(function._context(params, None))[:2]


def check_transformable(dtype: str) -> None:
    """`jax.grad` and `jax.vmap` run outside the function, under the caller's own setting."""
    if dtype == "float64" and not jax.enable_x64.value:
        raise Error("a float64 function needs JAX's 64-bit mode", hint="make and use it inside `jax.enable_x64(True)`")
