"""How much memory a grounded graph and its gradient are expected to need."""

from __future__ import annotations

import math

import jax
import numpy as np

from tldb.ir.expr import Read
from tldb.ir.semiring import AVG, SUM
from tldb.tensor.grounded import Graph, GroundClause, GroundDefinition

_COPIES = 2  # a value that is kept for the gradient, and the gradient


def footprint(graph: Graph, dtype: str) -> float:
    """In bytes: its data, its blocks, and the most that one clause holds on the way."""
    size = np.dtype(dtype).itemsize
    data = sum(leaf.size * min(leaf.itemsize, size) for leaf in jax.tree.leaves(graph))
    blocks = sum(math.prod(definition.shape) for definition in graph.definitions)
    passing = max((_held(d, clause) for d in graph.definitions for clause in d.clauses), default=0)
    return data + _COPIES * size * (blocks + passing)


def _held(definition: GroundDefinition, clause: GroundClause) -> int:
    if definition.op not in (SUM, AVG):
        return math.prod(clause.sizes)
    computed = (part for part in (*clause.factors, *clause.conditions) if not isinstance(part, Read))
    return max((math.prod(clause.sizes[k] for k in clause.span(part)) for part in computed), default=0)
