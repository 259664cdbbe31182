"""What each equation gives to some elements of a tensor."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tldb.errors import Span
from tldb.ir.expr import T, variables
from tldb.ir.module import Clause, Definition
from tldb.ir.semiring import AVG, MIN, REDUCER, Semiring
from tldb.why.evidence import Evidence
from tldb.why.inquiry import Found, Values, among, spread
from tldb.why.steps import Reason, Step
from tldb.why.values import identity

Term = tuple[Clause, Found]


def explain_elements(evidence: Evidence, name: str, steps: Sequence[Step]) -> None:
    inquiry, asked = evidence.inquiry, [step.keys for step in steps]
    definition = inquiry.definitions[name]
    label = _label(evidence, definition)
    while definition.span in evidence.windows:  # a rank or a softmax rests on its argument
        definition = inquiry.definitions[definition.reads[0]]
    op, wanted = definition.op, inquiry.given(name, asked)
    answers = []
    for clause in map(spread, definition.clauses):
        probe = replace(clause, body=(*clause.body, *among(wanted, clause.head, asked, clause)))
        answers.append((clause, inquiry.matches(probe, 1 if op.idempotent else evidence.rows, op)))
    for step in steps:
        keys, equations = identity(step.keys), defaultdict[Span | None, list[Term]](list)
        for clause, found in answers:
            if keys in found:
                equations[clause.span].append((clause, found[keys]))
        step.reasons = _reasons(evidence, step, op, list(equations.values()))
        step.op, step.idle = op, len({clause.span for clause in definition.clauses}) - len(step.reasons)
        step.text = label if step.kind == "part" else step.text


def _reasons(evidence: Evidence, step: Step, op: Semiring, equations: list[list[Term]]) -> list[Reason]:
    """The largest contribution first. Under `min=` and `max=`, only the equation that attains the value has one."""
    if op.idempotent:
        equations = _foremost(op, equations, lambda terms: _value(_first_matches(op, terms)[0]))[:1]
    divisor = sum(found.count for terms in equations for _, found in terms)
    reasons = []
    for terms in equations:
        first = _first_matches(op, terms)[: 1 if op.idempotent else evidence.rows]
        contribution = step.value
        if totals := [found.total for _, found in terms if found.total is not None]:
            contribution = sum(map(float, totals) if isinstance(step.value, float) else totals)
        matches = [evidence.match(clause, values, step.level) for clause, values in first]
        source = None if step.kind == "part" else evidence.source(*first[0])
        count = sum(found.count for _, found in terms)
        reasons.append(Reason(source, matches, count, contribution / divisor if op is AVG else contribution))
    return _foremost(op, reasons, lambda reason: reason.contribution)


def _first_matches(op: Semiring, terms: list[Term]) -> list[tuple[Clause, Values]]:
    return _foremost(op, [(clause, values) for clause, found in terms for values in found.first], _value)


def _value(match: tuple[Clause, Values]) -> Any:
    clause, values = match
    return clause.value and values[clause.value]


def _foremost(op: Semiring, items: list[T], value: Callable[[T], Any]) -> list[T]:
    """The items in the order in which their values matter to the operator."""
    if len(items) < 2:  # a date has no size
        return items
    return sorted(items, key=value if op.idempotent else lambda item: abs(value(item)), reverse=op is not MIN)


def _label(evidence: Evidence, definition: Definition) -> str:
    """What to call a part of a statement."""
    if definition.span in evidence.windows:
        return evidence.windows[definition.span].name
    clause = definition.clauses[0]
    reduced = [name for name in clause.variables if name not in variables(*clause.head)]
    return f"{REDUCER[definition.op]} over {', '.join(reduced) or 'rows'}"
