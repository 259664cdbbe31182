"""What a step is expected to cost on each engine, in seconds and in bytes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tldb.ir.expr import Atom, Expr, Read, factors, variables
from tldb.ir.module import Definition, Signature
from tldb.ir.semiring import MAX, MIN, Semiring
from tldb.plan.estimates import Estimates, Size
from tldb.plan.factoring import Factored, factor
from tldb.plan.rates import RATES
from tldb.plan.steps import Layout, Method, group_name

ROUNDS = {Method.ONCE: 1, Method.SEMI_NAIVE: 10, Method.ITERATED: 50}  # that a recursion is expected to take
TRAINING_STEPS = 200

_BYTES_PER_CELL = 16  # a value, its mask, and a copy in flight


@dataclass(frozen=True)
class Device:
    """Where the tensor engine would run."""

    memory: float  # bytes that a step's arrays may take
    start_up: float  # seconds until JAX can be used, if it has yet to be imported
    threads: int = 1
    accelerated: bool = False  # JAX has a GPU


@dataclass(frozen=True)
class TensorCost:
    once: float  # grounding, compiling and moving data
    each: float  # every time that the arrays are computed
    bytes: float


def sql_seconds(definitions: Iterable[Definition], estimates: Estimates) -> float:
    return sum(
        RATES.sql_statement
        + RATES.sql_result_row * estimates.rows(definition.name)
        + sum(
            RATES.sql_match * estimates.body(clause.body).rows
            + RATES.sql_scanned_row * sum(map(estimates.rows, clause.reads))
            for clause in definition.clauses
        )
        for definition in definitions
    )


def transfer_seconds(names: Iterable[str], estimates: Estimates) -> float:
    return RATES.transferred_row * sum(map(estimates.rows, names))


def tensor_cost(
    definitions: Sequence[Definition],
    layouts: Mapping[str, Layout],
    signatures: Mapping[str, Signature],
    estimates: Estimates,
    device: Device,
) -> TensorCost:
    held = sum(_assume_groups(name, layout, estimates) for name, layout in layouts.items())
    once, each, largest = 0.0, RATES.sparse_cell * held, 0.0
    for definition in definitions:
        for clause in definition.clauses:
            factored = factor(definition.name, clause, layouts, signatures)
            sizes = [estimates.body(body).rows for body in factored.bodies]
            spans = [{place.component for place in places} for places in factored.arrays.values()]
            gathered = [math.prod(sizes[k] for k in span) for span in spans]
            rate = RATES.sparse_cell
            if _is_product(definition.op, factored):
                rate = RATES.matrix_cell if len(factored.bodies) > len(factored.head) else RATES.product_cell
                gathered = sorted(gathered)[:-2]  # a product reads two arrays where they lie
            once += RATES.compiled_clause + RATES.grounded_row * sum(sizes)
            each += rate * math.prod(sizes)
            largest = max(largest, sum(sizes) * (2 + len(factored.arrays)) + sum(gathered))
    return TensorCost(once, each, _BYTES_PER_CELL * (held + largest))


def _assume_groups(name: str, layout: Layout, estimates: Estimates) -> float:
    """Tell the estimates about the keys of an array's groups, and give its number of cells."""
    size, cells = estimates.size(name), 1.0
    for g, group in enumerate(layout):
        distinct = tuple(size.distinct[column] for column in group)
        rows = min(size.rows, Size(size.rows, distinct).cells)
        estimates.assume(group_name(name, g), Size(rows, distinct))
        cells *= rows
    return cells


def _is_product(op: Semiring, factored: Factored) -> bool:
    """Whether every factor is one array or belongs to one component, of which there are several."""

    def simple(part: Expr) -> bool:
        return isinstance(part, Read | Atom) or part in factored.columns or len(variables(part)) < 2

    parts = (*factored.conditions, *(() if factored.value is None else factors(factored.value)))
    return op not in (MIN, MAX) and len(factored.bodies) > 1 and all(map(simple, parts))
