"""Mini-batches: samples of the matches that the loss sums or averages, with just what those depend on."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from tldb.ir.semiring import AVG, SUM
from tldb.tensor.grounded import GroundClause, GroundDefinition, GroundStep
from tldb.training.demand import Demand, Sample, Term
from tldb.training.function import Function


def batches(loss: Function, size: int, seed: int) -> Iterator[tuple[GroundStep, ...]] | None:
    """The loss's steps for one batch after another, or None if one batch would hold all the data."""
    terms = {term: clause for term, clause in _data_terms(loss) if max(clause.sizes, default=0) > size}
    return _batches(loss, terms, size, seed) if terms else None


def _batches(loss: Function, terms: dict[Term, GroundClause], size: int, seed: int) -> Iterator[tuple[GroundStep, ...]]:
    components = {term: _example_component(clause, dict(loss.parameter_shapes), size) for term, clause in terms.items()}
    totals = {term: terms[term].sizes[component] for term, component in components.items()}
    orders = {total: _epochs(total, size, np.random.default_rng([seed, total])) for total in totals.values()}

    def scaled(definition: GroundDefinition) -> GroundDefinition:
        clauses = (
            replace(clause, scale=np.array(totals[term] / size)) if term in terms and definition.op is SUM else clause
            for number, clause in enumerate(definition.clauses)
            for term in [(definition.name, number)]
        )
        return replace(definition, clauses=tuple(clauses))

    steps = [replace(step, definitions=tuple(map(scaled, step.definitions))) for step in loss.steps]
    padded: dict[object, int] = {}
    for _ in count():
        drawn = {total: next(order) for total, order in orders.items()}  # terms over the same examples stay together
        yield Demand(steps, {term: Sample(components[term], drawn[totals[term]]) for term in terms}).steps(padded)


def _epochs(total: int, size: int, generator: np.random.Generator) -> Iterator[np.ndarray]:
    """Batches of one size, which go through all matches in a new order each time."""
    waiting = generator.permutation(total)
    while True:
        if len(waiting) < size:
            waiting = np.concatenate([waiting, generator.permutation(total)])
        yield np.sort(waiting[:size])
        waiting = waiting[size:]


def _data_terms(loss: Function) -> Iterator[tuple[Term, GroundClause]]:
    """The sums and means over data that reach the loss through scalars alone. A penalty on parameters is not one."""
    data = _reading_data(loss)
    shared: set[str] = set()  # read by something with indices, such as a normalising constant
    for step in reversed(loss.steps):
        for definition in step.definitions:
            final = not definition.shape and not step.convergence and definition.name not in shared
            for number, clause in enumerate(definition.clauses):
                if not final or max(clause.sizes, default=0) > 1:
                    shared.update(gather.atom.name for gather in clause.gathers)
                if final and definition.op in (SUM, AVG) and _reads_data(clause, data):
                    yield (definition.name, number), clause


def _reading_data(loss: Function) -> set[str]:
    data = set(loss.constants)
    for step in loss.steps:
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
