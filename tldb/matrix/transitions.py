"""A linear recursion as a graph: each way in which a rule makes one element of another is an edge."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tldb.ir.expr import Atom, keys_of, variables
from tldb.ir.module import Clause, Definition
from tldb.matrix.algebra import Algebra, Least
from tldb.matrix.rules import Parts, Rule
from tldb.matrix.sparse import Shape, Sparse, picked, strides

_RIDING = "#riding"
_BYTES_PER_EDGE = 80


def linear_steps(definition: Definition) -> list[tuple[Clause, Atom]]:
    """The clauses that read the definition itself, each with its atom for that. There are none if one has two."""
    steps = [(clause, atom) for clause in definition.clauses for atom in clause.atoms if atom.name == definition.name]
    return steps if len({id(clause) for clause, _ in steps}) == len(steps) else []


def idle_columns(definition: Definition) -> list[int]:
    """Those whose keys every step hands on without looking at them."""

    def is_idle(k: int, clause: Clause, own: Atom) -> bool:
        rest = (*(part for part in clause.body if part is not own), *clause.head[:k], *clause.head[k + 1 :])
        return clause.head[k] == own.args[k] and own.args[k].free[0] not in variables(*rest)

    return [k for k in range(definition.arity) if all(is_idle(k, *step) for step in linear_steps(definition))]


class Transitions:
    """The nodes are the combinations of keys in some columns, numbered as in a dense array."""

    def __init__(self, definition: Definition, shape: Shape, columns: Shape, algebra: Algebra) -> None:
        steps = linear_steps(definition)
        self._algebra, self.nodes = algebra, math.prod(shape[k] for k in columns)
        self._riding = tuple(k for k in columns if all(clause.head[k] == own.args[k] for clause, own in steps))
        self._moving = tuple(k for k in columns if k not in self._riding)
        self._riders, self._strides = picked(shape, self._riding), dict(zip(columns, strides(picked(shape, columns))))
        rules = [rule for clause, own in steps if (rule := self._edge_rule(clause, own))]
        self._rules = rules if len(rules) == len(steps) and self.nodes < 2**30 else []

    def most_edges(self, parts: Parts) -> float:
        """Infinite if the graph cannot be built."""
        largest = (max(sum(map(len, parts(atom.relation))) for atom in rule.atoms[1:]) for rule in self._rules)
        count = math.prod(self._riders) * sum(largest)
        fits = _BYTES_PER_EDGE * (count + self.nodes) < self._algebra.resources.free
        return count if self._rules and fits else math.inf

    def graph(self, parts: Parts, start: Sparse | None = None) -> Sparse:
        """The edges, with their lengths. There is one more node, from which an edge leads to each of `start`."""
        algebra, size = self._algebra, self.nodes + 1
        riders = Sparse(algebra, self._riders, np.arange(math.prod(self._riders)))
        riding, moving = (tuple(self._strides[k] for k in columns) for columns in (self._riding, self._moving))
        weights = (*(step * (size + 1) for step in riding), *(step * size for step in moving), *moving)
        found = (edges.sparse() for rule in self._rules for edges in rule.apply(rule.atoms[0], riders, parts))
        lists = [(edges.coded(weights), edges.values) for edges in found]
        lists += [(np.zeros(0, np.int64), None) if start is None else (self.nodes * size + start.codes, start.values)]
        lengths = None
        if isinstance(algebra, Least):
            lengths = np.concatenate([np.full(len(own), algebra.neutral) if x is None else x for own, x in lists])
        return Sparse.of(algebra, (size, size), np.concatenate([codes for codes, _ in lists]), lengths)

    def _edge_rule(self, clause: Clause, own: Atom) -> Rule | None:
        """Its head has the riding keys, the moving ones before, and those after. One atom must hold all that move."""
        riders = Atom(_RIDING, tuple(own.args[k] for k in self._riding))
        ends = tuple(args[k] for args in (own.args, clause.head) for k in self._moving)
        rest = [literal for literal in clause.body if literal is not own]
        moving = set(variables(*ends, *rest)) - set(keys_of(riders))
        if not any(isinstance(literal, Atom) and moving.issubset(keys_of(literal)) for literal in rest):
            return None
        return Rule(Clause((*riders.args, *ends), None, (riders, *rest)))


def for_scipy(graph: Sparse) -> Any:
    """A stored 0 is an edge too."""
    from scipy.sparse import csr_array

    starts = np.bincount(graph.column(0) + 1, minlength=graph.shape[0] + 1).cumsum()
    return csr_array(
        (np.ones(len(graph)) if graph.values is None else graph.values, graph.column(1), starts), graph.shape
    )
