"""Finds the examples of a loss: the matches of its sums and means over data, which can be taken a few at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from tldb.ir.semiring import AVG, SUM
from tldb.tensor.grounded import Graph, GroundClause, GroundStep
from tldb.training.demand import Term


@dataclass(frozen=True)
class Examples:
    sums: Graph  # its last step has the clauses over examples, under the names of their scalars
    rest: Graph  # takes the tallies of those clauses in their place
    components: dict[Term, int]  # along which each of those clauses has its examples

    def total(self, term: Term) -> int:
        scalar = next(definition for definition in self.sums.steps[-1].definitions if definition.name == term[0])
        return scalar.clauses[term[1]].sizes[self.components[term]]

    @property
    def totals(self) -> list[int]:
        """Clauses with as many examples are taken to be over the same ones, and stay together."""
        return sorted(set(map(self.total, self.components)))


def find_examples(graph: Graph, target: str, parameters: Collection[str], more_than: int) -> Examples | None:
    """None unless some sum or mean over data has more than so many matches along one component."""
    terms = {term for term, clause in _data_terms(graph) if max(clause.sizes, default=0) > more_than}
    if not terms:
        return None
    names = {name for name, _ in terms}

    def keeping(step: GroundStep, taken: bool) -> GroundStep:
        return step.map(
            lambda d: replace(d, clauses=tuple(c for k, c in enumerate(d.clauses) if ((d.name, k) in terms) == taken))
        )

    scalars = tuple(d for step in graph.steps for d in step.definitions if d.name in names)
    last = keeping(GroundStep((), None, scalars), taken=True)
    inputs = graph.leading_to(last.reads)
    components = {
        (scalar.name, number): _example_component(clause, parameters, more_than)
        for scalar in last.definitions
        for number, clause in enumerate(scalar.clauses)
    }
    rest = replace(graph, steps=tuple(keeping(step, taken=False) for step in graph.steps)).leading_to([target])
    return Examples(replace(inputs, steps=(*inputs.steps, last)), rest, components)


def _data_terms(graph: Graph) -> Iterator[tuple[Term, GroundClause]]:
    """The sums and means over data that reach the loss through scalars alone. A penalty on parameters is not one."""
    data = _reading_data(graph)
    shared: set[str] = set()  # read by something with indices, such as a normalising constant
    for step in reversed(graph.steps):
        for definition in step.definitions:
            final = not definition.shape and not step.convergence and definition.name not in shared
            for number, clause in enumerate(definition.clauses):
                if not final or max(clause.sizes, default=0) > 1:
                    shared.update(gather.atom.name for gather in clause.gathers)
                if final and definition.op in (SUM, AVG) and _reads_data(clause, data):
                    yield (definition.name, number), clause


def _reading_data(graph: Graph) -> set[str]:
    data = set(graph.constants)
    for step in graph.steps:
        if any(_reads_data(clause, data) for definition in step.definitions for clause in definition.clauses):
            data.update(step.outputs)
    return data


def _reads_data(clause: GroundClause, data: Collection[str]) -> bool:
    looks_up = any(index.rows is not None for gather in clause.gathers for index in gather.indices)
    return looks_up or bool(clause.columns) or any(gather.atom.name in data for gather in clause.gathers)


def _example_component(clause: GroundClause, params: Collection[str], size: int) -> int:
    """The largest component, preferably one that is not simply an axis of a parameter."""
    weights = {i.component for g in clause.gathers if g.atom.name in params for i in g.indices if i.rows is None}
    candidates = (k for k, matches in enumerate(clause.sizes) if matches > size)
    return max(candidates, key=lambda k: (k not in weights, clause.sizes[k]))
