"""Cuts the neighbourhoods of some examples out of a grounded graph, all padded to the same shapes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from tldb.ir.expr import Var
from tldb.tensor.grounded import Array, Column, Graph, GroundClause, GroundDefinition, on_device
from tldb.tensor.multilinear import Shape
from tldb.tensor.pieces import COPIED, SPLIT, Pieces
from tldb.tensor.products import definition_with_products
from tldb.training.demand import Demand, Rows, Term
from tldb.training.examples import Examples

Draw = Mapping[int, np.ndarray]  # sorted examples, by the number that there are to draw from

_REAL = Var("#real")  # a condition that padding fails
_BUCKETS_PER_DOUBLING = 8
_SPARE_DEVIATIONS = 3
_GROWTH = 1.25


class Cutter:
    def __init__(self, examples: Examples, parameters: Mapping[str, Shape], dtype: str, draw: Draw, count: int) -> None:
        """For draws of the same size as this one, each cut into `count` pieces."""
        self.examples, self.count = examples, count
        self._parameters, self._dtype = parameters, dtype
        self._sizes = {total: len(drawn) for total, drawn in draw.items()}
        self._lengths: dict[object, int] = {total: -(-size // count) for total, size in self._sizes.items()}
        # Decided once, or the structure would change with the examples.
        self._whole = Demand(examples.sums, parameters, self._samples(self.shares(draw)[0])).whole
        self._uncut: dict[str, GroundDefinition] = {}
        self._steady: dict[int, Array] = dict.fromkeys(map(id, jax.tree.leaves(examples.sums)))  # copies on the device

    def shares(self, draw: Draw) -> list[Draw]:
        split = {total: np.array_split(drawn.astype(np.int32), self.count) for total, drawn in draw.items()}
        return [{total: parts[k] for total, parts in split.items()} for k in range(self.count)]

    def make_room(self, shares: Sequence[Draw], more_to_come: bool) -> None:
        """Choose shapes that hold these shares, and if more are to come, nearly all others that are drawn like them."""
        counts = [self.demand(share).counts for share in shares]
        for label in counts[0].keys() - self._sizes.keys():
            seen = [count[label] for count in counts]
            spare = _SPARE_DEVIATIONS * np.std(seen) if more_to_come else 0
            self._lengths[label] = _bucket(max(seen) + spare + 1)

    def graphs(self, shares: Sequence[Draw]) -> list[Graph]:
        demands = [self.demand(share) for share in shares]
        for label, count in (item for demand in demands for item in demand.counts.items()):
            if label not in self._sizes and count >= self._lengths.get(label, 0):
                self._lengths[label] = _bucket(_GROWTH * count + 1)
        return [self._finished(demand.cut(self._lengths), share) for demand, share in zip(demands, shares)]

    def pieces(self, shares: Sequence[Draw], mesh: Mesh | None = None) -> Pieces:
        """On the device, or spread over those of a mesh."""
        flat = [jax.tree.flatten(graph) for graph in self.graphs(shares)]
        copied, split = (NamedSharding(mesh, spec) if mesh else None for spec in (COPIED, SPLIT))
        shared, own = [], []
        for first, *others in zip(*(leaves for leaves, _ in flat)):
            if id(first) in self._steady and self._steady[id(first)] is None:
                self._steady[id(first)] = on_device(first, self._dtype, copied)
            shared.append(self._steady.get(id(first)))
            own.append(None if id(first) in self._steady else np.stack([first, *others]) if others else first)
        return Pieces(shared, on_device(own, self._dtype, split), flat[0][1], len(shares), mesh)

    def own_bytes(self, graph: Graph) -> int:
        """What one more piece like this adds to the data."""
        return sum(leaf.nbytes for leaf in jax.tree.leaves(graph) if id(leaf) not in self._steady)

    def demand(self, share: Draw) -> Demand:
        return Demand(self.examples.sums, self._parameters, self._samples(share), self._whole, most=math.inf)

    def _samples(self, share: Draw) -> dict[Term, tuple[int, Rows]]:
        rows = {total: Rows(total, drawn) for total, drawn in share.items()}
        return {term: (k, rows[self.examples.total(term)]) for term, k in self.examples.components.items()}

    def _finished(self, graph: Graph, share: Draw) -> Graph:
        shapes = {**self._parameters, **graph.shapes}
        originals = {id(definition) for definition in self.examples.sums.definitions}

        def with_products(definition: GroundDefinition) -> GroundDefinition:
            if id(definition) not in originals:
                return definition_with_products(definition, shapes, learned=True)
            if definition.name not in self._uncut:
                self._uncut[definition.name] = uncut = definition_with_products(definition, shapes, learned=True)
                self._steady = dict.fromkeys(map(id, jax.tree.leaves(uncut))) | self._steady
            return self._uncut[definition.name]

        def weighted(scalar: GroundDefinition) -> GroundDefinition:
            clauses = (self._weighted(clause, (scalar.name, k), share) for k, clause in enumerate(scalar.clauses))
            return replace(scalar, clauses=tuple(clauses))

        steps = (*graph.steps[:-1], graph.steps[-1].map(weighted))
        return replace(graph, steps=tuple(step.map(with_products) for step in steps))

    def _weighted(self, clause: GroundClause, term: Term, share: Draw) -> GroundClause:
        total = self.examples.total(term)
        clause = replace(clause, scale=np.array(total / self._sizes[total]))
        if self._sizes[total] % self.count == 0:
            return clause
        real = Column(_REAL, self.examples.components[term], np.arange(self._lengths[total]) < len(share[total]), None)
        return replace(clause, conditions=(*clause.conditions, _REAL), columns=(*clause.columns, real))


def _bucket(length: float) -> int:
    """The next of a few lengths, so that similar data gets the same shapes, and so the same compiled code.

    >>> [_bucket(length) for length in (1, 17, 1000, 1025)]
    [2, 18, 1024, 1152]
    """
    step = max(2 ** math.floor(math.log2(length)) // _BUCKETS_PER_DOUBLING, 1)
    return max(step * math.ceil(length / step), 2)
