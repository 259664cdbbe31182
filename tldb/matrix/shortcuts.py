"""Two ways to finish a linear recursion at once, for when its rounds go on for long.

A *search* has SciPy find the elements that the newest ones lead to. A *sweep* hands whole rows of a dense array along
the edges in topological order, so that each edge is followed once for all the keys in a row.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from tldb.ir.module import Definition
from tldb.matrix.algebra import Algebra, Least
from tldb.matrix.growing import Growing
from tldb.matrix.matching import Index, spans
from tldb.matrix.packed import add_rows, combined, without
from tldb.matrix.rules import Parts
from tldb.matrix.sparse import Shape, Sparse, firsts
from tldb.matrix.transitions import Transitions, for_scipy, idle_columns
from tldb.plan.rates import RATES

_RELUCTANCE = 6  # to take far more memory than the elements need so far


class Search:
    def __init__(self, definition: Definition, shape: Shape, algebra: Algebra) -> None:
        self._shape, self._algebra = shape, algebra
        self._transitions = Transitions(definition, shape, tuple(range(len(shape))), algebra)
        self._possible = not isinstance(algebra, Least) or algebra.times is np.add

    def seconds(self, parts: Parts) -> float:
        return _graph_seconds(self._transitions, parts) if self._possible else math.inf

    def reached(self, start: Sparse, parts: Parts) -> Sparse | None:
        """All that the rules make of some elements, unless a length is negative."""
        graph, origin = self._transitions.graph(parts, start), self._transitions.nodes
        if graph.values is not None and graph.values.min() < 0:
            self._possible = False
            return None
        from scipy.sparse import csgraph

        if graph.values is None:
            found = csgraph.breadth_first_order(for_scipy(graph), origin, return_predecessors=False)[1:]
            return Sparse.of(self._algebra, self._shape, found.astype(np.int64), None)
        distances = csgraph.dijkstra(for_scipy(graph), indices=origin)[:origin]
        return Sparse(self._algebra, self._shape, *self._algebra.filled(distances))


class Sweep:
    def __init__(self, definition: Definition, shape: Shape, algebra: Algebra) -> None:
        idle = idle_columns(definition)
        self._algebra, self._possible = algebra, bool(idle)
        self._axis = max(idle, key=shape.__getitem__, default=0)
        self._words = algebra.words(shape[self._axis]) if idle else 0
        self._transitions = Transitions(definition, shape, without(tuple(range(len(shape))), self._axis), algebra)

    def seconds(self, member: Growing, parts: Parts) -> float:
        if not self._possible or not member.can_be_dense(self._axis):
            return math.inf
        words = self._words * (self._transitions.most_edges(parts) + self._transitions.nodes)
        seconds = _graph_seconds(self._transitions, parts) + RATES.swept_word * words
        return seconds if member.deserves_dense(self._axis) else _RELUCTANCE * seconds

    def close(self, member: Growing, parts: Parts) -> bool:
        """Add all that follows from what a member holds, unless lengths would have to go round a cycle."""
        from scipy.sparse import csgraph

        graph = self._transitions.graph(parts)
        _, labels = csgraph.connected_components(for_scipy(graph), connection="strong")
        leaders = np.empty(len(labels), np.int64)
        leaders[labels] = np.arange(len(labels))
        leader = leaders.take(labels)  # one node stands for all of its cycle
        sources, targets = leader.take(graph.column(0)), leader.take(graph.column(1))
        onward = sources != targets
        if graph.values is not None and not onward.all():
            self._possible = False
            return False
        edges = Sparse.of(self._algebra, graph.shape, (sources * len(leader) + targets).compress(onward), graph.values)
        followers = (leader != np.arange(len(leader))).nonzero()[0]
        with member.rows(self._axis) as block:
            add = partial(add_rows, self._algebra, block)
            if len(followers):
                pairs = Sparse.of(self._algebra, graph.shape, leader.take(followers) * len(leader) + followers, None)
                cycles = combined((len(leader), 0), 1, pairs, block)
                add(cycles.keys.codes, cycles.block, np.arange(len(cycles.block)))
            for sources, targets, lengths in _stages(edges):
                add(targets, block, sources, lengths)
            add(followers, block, leader.take(followers))
        return True


def _graph_seconds(transitions: Transitions, parts: Parts) -> float:
    starting = 0 if "scipy.sparse.csgraph" in sys.modules else RATES.scipy_start_up
    return starting + RATES.graph_edge * (transitions.nodes + transitions.most_edges(parts))


def _stages(edges: Sparse) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
    """The edges of an acyclic graph, in groups that share no target, each after all that lead to its sources."""
    inward = edges.projected((1, 0))
    targets, sources, positions = inward.column(0), inward.column(1), np.arange(len(inward))
    turn = positions - np.maximum.accumulate(positions * firsts(targets))  # among the edges to one target
    stage = _depths(edges).take(targets) * len(inward) + turn
    order = stage.argsort(kind="stable")
    sources, targets = sources.take(order), targets.take(order)
    lengths = None if inward.values is None else inward.values.take(order)
    for start, stop in pairwise([*firsts(stage.take(order)).nonzero()[0].tolist(), len(order)]):
        yield sources[start:stop], targets[start:stop], None if lengths is None else lengths[start:stop]


def _depths(edges: Sparse) -> np.ndarray:
    """The number of edges on the longest path to each node."""
    index, targets = Index(edges, (0,), probes=edges.shape[0]), edges.column(1)
    waiting, depths = np.bincount(targets, minlength=edges.shape[0]), np.zeros(edges.shape[0], np.int64)
    ready, depth = (waiting == 0).nonzero()[0], 0
    while len(ready):
        depths[ready], depth = depth, depth + 1
        starts, lengths = index.ranges(ready)
        reached = targets.take(spans(starts, lengths, lengths.cumsum()))
        np.subtract.at(waiting, reached, 1)
        ready = reached.compress(waiting.take(reached) == 0)
        ready.sort()
        ready = ready.compress(firsts(ready))
    return depths
