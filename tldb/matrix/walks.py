"""A linear recursion as a search of a graph, for when rounds are many and each finds little.

Each element is a node, and each way in which a rule makes one element of another is an edge. SciPy then finds what is
reached, or how cheaply, in one call however long the paths are.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator

import numpy as np

from tldb.ir.expr import Atom, keys_of
from tldb.ir.module import Clause, Definition
from tldb.matrix.algebra import Algebra, Least
from tldb.matrix.packed import Matrix
from tldb.matrix.rules import Parts, Rule
from tldb.matrix.sparse import Shape, Sparse, picked, strides
from tldb.plan.rates import RATES

_RIDING = "#riding"
_BYTES_PER_EDGE = 80


class Walk:
    def __init__(self, definition: Definition, shape: Shape, algebra: Algebra) -> None:
        self._shape, self._algebra, self._nodes = shape, algebra, math.prod(shape)
        steps = [
            (clause, [atom for atom in clause.atoms if atom.name == definition.name]) for clause in definition.clauses
        ]
        linear = [(clause, own[0]) for clause, own in steps if len(own) == 1]
        # These columns keep their keys along every edge.
        self._riding = tuple(k for k in range(len(shape)) if all(c.head[k] == own.args[k] for c, own in linear))
        self._moving = tuple(k for k in range(len(shape)) if k not in self._riding)
        self._rules = [rule for clause, own in linear if (rule := self._edge_rule(clause, own))]
        self._possible = bool(self._rules) and len(self._rules) == sum(bool(own) for _, own in steps)

    def seconds(self, parts: Parts) -> float:
        """What a search would take, at most."""
        if not self._possible or self._nodes >= 2**30:
            return math.inf
        largest = (max(sum(map(len, parts(a.relation))) for a in rule.atoms[1:]) for rule in self._rules)
        size = self._nodes + math.prod(picked(self._shape, self._riding)) * sum(largest)
        if _BYTES_PER_EDGE * size > self._algebra.resources.free:
            return math.inf
        return RATES.walked_edge * size + (0 if "scipy.sparse.csgraph" in sys.modules else RATES.scipy_start_up)

    def reached(self, start: Sparse, parts: Parts) -> Sparse | None:
        """All that the rules make of some elements. None if lengths are negative, or joined by other than a sum."""
        algebra, origin = self._algebra, self._nodes
        edges = [*self._edges(parts), (np.full(len(start), origin), start.codes, start.values)]
        codes = np.concatenate([source * (origin + 1) + target for source, target, _ in edges])
        lengths = None
        if isinstance(algebra, Least):
            lengths = np.concatenate([np.zeros(len(ends)) if own is None else own for ends, _, own in edges])
            if algebra.times is not np.add or lengths.min() < 0:
                self._possible = False
                return None
        from scipy.sparse import csgraph, csr_array

        graph = Sparse.of(algebra, (origin + 1, origin + 1), codes, lengths)
        starts = np.bincount(graph.column(0) + 1, minlength=origin + 2).cumsum()
        data = np.ones(len(graph)) if graph.values is None else graph.values
        matrix = csr_array((data, graph.column(1), starts), graph.shape)  # a stored 0 is an edge too
        if lengths is None:
            found = csgraph.breadth_first_order(matrix, origin, return_predecessors=False)[1:]
            return Sparse.of(algebra, self._shape, found.astype(np.int64), None)
        distances = csgraph.dijkstra(matrix, indices=origin)[:origin]
        return Sparse(algebra, self._shape, *algebra.filled(distances))

    def _edge_rule(self, clause: Clause, own: Atom) -> Rule | None:
        """Its head has the riding keys, the moving ones before, and those after. One atom must hold all that move."""
        riders = Atom(_RIDING, tuple(own.args[k] for k in self._riding))
        ends = tuple(args[k] for args in (own.args, clause.head) for k in self._moving)
        rest = [literal for literal in clause.body if literal is not own]
        moving = set(clause.variables) - set(keys_of(riders))
        if not any(isinstance(literal, Atom) and moving.issubset(keys_of(literal)) for literal in rest):
            return None
        return Rule(Clause((*riders.args, *ends), None, (riders, *rest)))

    def _edges(self, parts: Parts) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
        shape, steps = picked(self._shape, self._riding), strides(self._shape)
        riders: Matrix = Sparse(self._algebra, shape, np.arange(math.prod(shape)))
        riding, moving = (tuple(steps[k] for k in columns) for columns in (self._riding, self._moving))
        unused = (0,) * len(moving)
        for rule in self._rules:
            if found := rule.apply(rule.atoms[0], riders, parts):
                edges = found.sparse()
                yield edges.coded((*riding, *moving, *unused)), edges.coded((*riding, *unused, *moving)), edges.values
