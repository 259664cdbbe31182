"""A program's tensor as a function of its parameters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from tldb.errors import Error, listing
from tldb.ir.module import Array as KeyedArray
from tldb.ir.module import Definition
from tldb.plan.recursion import no_fixpoint
from tldb.plan.steps import dense_layout
from tldb.run.arrays import positions_in
from tldb.run.job import Job
from tldb.tensor.grounded import Array, Block, GroundStep, on_device, precision, pytree
from tldb.tensor.pointwise import Context, only
from tldb.tensor.replay import Outcome, replay

Params = dict[str, Array]


@dataclass(frozen=True)
class _Failure:
    """An error as static data of a pytree, which must compare by value."""

    step: str
    arguments: tuple


@pytree("target", "shape", "fill", "parameter_shapes", "dtype", "failures")
@dataclass(frozen=True, repr=False, eq=False)
class Function:
    """`f(params)`, for use under `jax.jit`, `jax.grad` and `jax.vmap`. It is a pytree that holds its grounded data."""

    steps: tuple[GroundStep, ...]
    constants: dict[str, Block]
    placement: tuple[Array, ...]  # for each axis of the result, where the target's elements go on it
    target: str
    shape: tuple[int, ...]
    fill: str  # for elements that are not listed
    parameter_shapes: tuple[tuple[str, tuple[int, ...]], ...]
    dtype: str
    failures: tuple[_Failure, ...]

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
        learned = {name: Block(jnp.asarray(values, self.dtype), None) for name, values in params.items()}
        return replay(self.steps, Context(self.constants | learned, self.dtype, key))

    def check(self, settled: Mapping[str, Array]) -> None:
        for failure in (failure for failure in self.failures if not settled[failure.step]):
            raise Error(*failure.arguments)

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


@dataclass(frozen=True)
class Grounded:
    function: Function  # with its data still on the host
    parameters: dict[str, KeyedArray]
    definitions: Mapping[str, Definition]

    def on_device(self) -> tuple[Function, Params]:
        put = partial(on_device, dtype=self.function.dtype)
        with precision(self.function.dtype):
            return put(self.function), put({name: array.values for name, array in self.parameters.items()})


def check_transformable(dtype: str) -> None:
    """`jax.grad` and `jax.vmap` run outside the function, under the caller's own setting."""
    if dtype == "float64" and not jax.enable_x64.value:
        raise Error("a float64 function needs JAX's 64-bit mode", hint="make and use it inside `jax.enable_x64(True)`")


def ground_function(job: Job, answer: Definition, dropout: bool) -> Grounded:
    compiled = job.compile(answer, dropout)
    target, axes = compiled.target, compiled.axes()
    signature = compiled.module.signatures[target]
    if signature.value and not signature.value.numeric:
        raise Error(f"a function must give numbers, but this is {signature.value}", answer.span)
    run = job.run(compiled, [target, *axes], learning=True)
    constants = dict(run.constants)
    if target not in run.plan.work.learned:
        constants[target] = run.tensors.block(target, dense_layout(len(axes)))
    keys = [run.held[axis].keys[0] if axis in run.held else run.rows(axis, ("key",)) for axis in axes]
    keys = [table.column(0).combine_chunks().sort() for table in keys]
    held, placement = run.held[target], {}
    for g, (group, table) in enumerate(zip(held.layout, held.keys)):
        for k, found in zip(group, positions_in([keys[k] for k in group], table.columns)):
            placement[k] = np.expand_dims(found, [other for other in range(len(held.layout)) if other != g])
    entries = compiled.module.entries
    parameters = {name: e for name in sorted(compiled.module.params) if isinstance(e := entries[name], KeyedArray)}
    function = Function(
        steps=tuple(grounded for _, grounded in run.grounded),
        constants={name: block for name, block in constants.items() if name not in parameters},
        placement=tuple(placement[k] for k in range(len(axes))),
        target=target,
        shape=tuple(map(len, keys)),
        fill="nan" if signature.absent else "0",
        parameter_shapes=tuple((name, tuple(map(len, array.keys))) for name, array in parameters.items()),
        dtype=job.settings.precision,
        failures=tuple(
            _Failure(step.outputs[0], no_fixpoint(step, job.settings).args)
            for step, grounded in run.grounded
            if grounded.convergence
        ),
    )
    return Grounded(function, parameters, run.module.definitions)
