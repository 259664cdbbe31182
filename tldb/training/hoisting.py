"""Works out once which elements each block lists, wherever that cannot change while the parameters do."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp

from tldb.ir.expr import Read, is_call, walk
from tldb.tensor.grounded import Array, Block, Graph, GroundClause, GroundDefinition, Listing
from tldb.tensor.multilinear import Shape
from tldb.tensor.pointwise import Context
from tldb.tensor.replay import replay

LEAST_MASKED_CELLS = 500_000  # for fewer, one more compilation takes longer than the masks do in a whole training


def with_listings(graph: Graph, parameters: Mapping[str, Shape], dtype: str) -> Graph:
    """The graph must be on the device."""
    fixed, masked = {*parameters, *graph.constants}, {n for n, b in graph.constants.items() if b.listed is not None}
    wanted, cells = [], 0
    for definition in (d for step in graph.steps if not step.convergence for d in step.definitions):
        if definition.reads <= fixed and not any(map(_tests_values, definition.clauses)):
            fixed.add(definition.name)
            if definition.reads & masked or any(map(_has_gaps, definition.clauses)):
                masked.add(definition.name)
                wanted.append(definition.name)
                cells += sum(math.prod(clause.sizes) for clause in definition.clauses)
    if not wanted or cells < LEAST_MASKED_CELLS:
        return graph
    listed = _listed(graph.leading_to(wanted), tuple(parameters.items()), tuple(wanted), dtype)

    def with_listing(definition: GroundDefinition) -> GroundDefinition:
        if definition.name not in listed:
            return definition
        mask = listed[definition.name]
        return replace(definition, listing=Listing(None if mask is None or jax.device_get(mask).all() else mask))

    return replace(graph, steps=tuple(step.map(with_listing) for step in graph.steps))


@partial(jax.jit, static_argnums=(1, 2, 3))
def _listed(
    graph: Graph, parameters: tuple[tuple[str, Shape], ...], names: tuple[str, ...], dtype: str
) -> dict[str, Array]:
    any_values = {name: Block(jnp.zeros(shape, dtype), None) for name, shape in parameters}
    blocks = replay(graph.steps, Context(graph.constants | any_values, dtype)).blocks
    return {name: blocks[name].listed for name in names}


def _tests_values(clause: GroundClause) -> bool:
    """Whether a number that it reads or draws can decide if a match counts, or if its value is NULL."""
    choices = (node for node in walk(*filter(None, [clause.value])) if is_call(node, "if", "%"))
    return any(isinstance(node, Read) or is_call(node, "dropout") for node in walk(*clause.conditions, *choices))


def _has_gaps(clause: GroundClause) -> bool:
    masks = [*(index.found for g in clause.gathers for index in g.indices), *(c.valid for c in clause.columns)]
    uncovered = not all(scatter.covers for scatter in clause.scatters)
    return uncovered or bool(clause.conditions) or any(mask is not None for mask in masks)
