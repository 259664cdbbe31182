"""Runs grounded steps. A recursion is iterated to its fixpoint, and differentiated implicitly there."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from tldb.ir.semiring import SUM
from tldb.tensor.grounded import Array, Block, Convergence, GroundStep
from tldb.tensor.pointwise import Context
from tldb.tensor.reduce import compute

Blocks = dict[str, Block]
Values = dict[str, Array]


class Outcome(NamedTuple):
    blocks: Blocks
    settled: Values  # for the first output of each recursion: whether it reached its fixpoint. If not, it is NaN


def replay(steps: Iterable[GroundStep], context: Context) -> Outcome:
    blocks, settled = dict(context.blocks), {}
    for step in steps:
        if step.convergence is None:
            blocks |= _round(step, replace(context, blocks=blocks))
        else:
            outputs, settled[step.outputs[0]] = _fixpoint(step, step.convergence, replace(context, blocks=blocks))
            blocks |= outputs
    return Outcome(blocks, settled)


@partial(jax.jit, static_argnames="dtype")
def run_step(step: GroundStep, inputs: Blocks, dtype: str) -> Outcome:
    blocks, settled = replay([step], Context(inputs, dtype))
    return Outcome({name: blocks[name] for name in step.outputs}, settled)


def _round(step: GroundStep, context: Context) -> Blocks:
    blocks = dict(context.blocks)
    for definition in step.definitions:
        blocks[definition.name] = compute(definition, replace(context, blocks=blocks))
    return {name: blocks[name] for name in step.outputs}


def _fixpoint(step: GroundStep, limits: Convergence, context: Context) -> tuple[Blocks, Array]:
    members = [definition for definition in step.definitions if definition.name in step.outputs]

    def advance(inputs: Mapping[str, Block], state: Blocks) -> Blocks:
        return {
            name: Block(
                block.values, jnp.broadcast_to(True if block.listed is None else block.listed, block.values.shape)
            )
            for name, block in _round(step, replace(context, blocks={**inputs, **state})).items()
        }

    inputs = {name: context.blocks[name] for name in step.reads}
    nothing = {d.name: Block(jnp.zeros(d.shape, context.dtype), jnp.zeros(d.shape, bool)) for d in members}
    state, settled = _iterate(partial(advance, jax.lax.stop_gradient(inputs)), nothing, limits)
    for member in members:
        values = state[member.name].values
        settled &= jnp.all(jnp.isfinite(values) if member.op is SUM else ~jnp.isnan(values))

    # One flat vector, since JAX can transpose a linear solve only if every part of its right side has a tangent.
    found, unravel = ravel_pytree({name: block.values for name, block in state.items()})

    def residual(flat: Array) -> Array:
        after = advance(inputs, {name: Block(values, state[name].listed) for name, values in unravel(flat).items()})
        return ravel_pytree({name: block.values for name, block in after.items()})[0] - flat

    def solve(linear: Callable[[Array], Array], right: Array) -> Array:
        """Solves (J - 1) x = right by x = J x - right, which converges because the recursion itself does."""

        def refine(x: Blocks) -> Blocks:
            return {"x": Block(linear(x["x"].values) + x["x"].values - right, None)}

        x, solved = _iterate(refine, {"x": Block(jnp.zeros_like(right), None)}, limits)
        return jnp.where(solved, x["x"].values, jnp.nan)

    def tangent(linear: Callable[[Array], Array], right: Array) -> Array:
        return jax.lax.custom_linear_solve(linear, right, solve, solve)

    values = unravel(jax.lax.custom_root(residual, found, lambda _, root: root, tangent))
    spoiled = jnp.where(settled, 1, jnp.nan).astype(context.dtype)
    return {name: Block(values[name] * spoiled, state[name].listed) for name in state}, settled


def _iterate(advance: Callable[[Blocks], Blocks], start: Blocks, limits: Convergence) -> tuple[Blocks, Array]:
    def next_round(carry: tuple[Blocks, Array, Array, Array]) -> tuple[Blocks, Array, Array, Array]:
        old, _, rounds, stale = carry
        new = advance(old)
        moved = reduce(operator.or_, (_moved(old[name], new[name], name in limits.exact, limits) for name in old))
        grown = sum(_count(new[name]) - _count(old[name]) for name in old)
        return new, moved, rounds + 1, jnp.where(grown > 0, 0, stale + 1)

    def unfinished(carry: tuple[Blocks, Array, Array, Array]) -> Array:
        _, moved, rounds, stale = carry
        return moved & (rounds <= limits.most_rounds) & (stale <= limits.most_stale)

    state, moved, _, _ = jax.lax.while_loop(unfinished, next_round, (start, jnp.bool(True), jnp.int32(0), jnp.int32(0)))
    return state, ~moved


def _count(block: Block) -> Array:
    return jnp.int32(0) if block.listed is None else jnp.sum(block.listed, dtype=jnp.int32)


def _moved(old: Block, new: Block, exact: bool, limits: Convergence) -> Array:
    moved = (new.values != old.values) & ~(jnp.isnan(new.values) & jnp.isnan(old.values))
    if not exact:
        size, finite = jnp.abs(new.values), jnp.isfinite(new.values)
        allowed = limits.relative * size + limits.noise * jnp.max(size, initial=0, where=finite)
        moved &= ~(finite & (jnp.abs(new.values - old.values) <= allowed))
    return jnp.any(moved if new.listed is None else moved | (new.listed != old.listed))
