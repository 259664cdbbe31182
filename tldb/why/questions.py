"""From a question to its explanation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tldb.analysis.build import Compiled
from tldb.analysis.resolve import ANSWER
from tldb.errors import Error, Text, counted, listing, suggestion
from tldb.ir.expr import Access, Atom, Read, Wildcard, as_vars, variables
from tldb.ir.module import Clause, Definition
from tldb.ir.semiring import OR, SUM
from tldb.run.job import Job
from tldb.settings import check_count
from tldb.syntax.parser import parse_query
from tldb.why.elements import explain_elements
from tldb.why.evidence import Evidence
from tldb.why.explanation import Explanation
from tldb.why.failures import Failures
from tldb.why.inquiry import Inquiry, among, spread
from tldb.why.proofs import Proofs
from tldb.why.steps import Reason, Step
from tldb.why.values import Keys

_EXAMPLES = "`Ancestor(Alice, Chris)` or `Spend[42]`"


def why(job: Job, fact: str, rows: int = 5) -> Explanation:
    """Explain a fact or an element. `rows` is how many matches of each equation are shown."""
    if not isinstance(fact, str):
        raise Error(f"`why` takes text, such as {_EXAMPLES}, not a {type(fact).__name__}")
    compiled = job.compile(job.program.query(query := parse_query(Text("<query>", fact))))
    (clause,) = compiled.written[ANSWER].clauses
    asked, *others = clause.body or (clause.value,)
    if others or not isinstance(asked, Access):
        raise Error(f"`why` explains one fact or one element, such as {_EXAMPLES}", query.span)
    defined = asked.name in job.program.symbols.defined
    if unknown := [*variables(asked), *(["_"] if defined and Wildcard() in asked.args else [])]:
        hint = f"ask as in {_EXAMPLES}; a query lists what there is to ask about"
        raise Error(f"`why` needs a value for {listing(unknown)}", query.span, hint)
    evidence = _evidence(job, compiled, rows)
    if not defined:
        return _stored(evidence, asked.atom)
    values = evidence.inquiry.example([], asked.args) or {}
    return _explain(evidence, asked.name, tuple(values[arg] for arg in asked.args))


def why_element(job: Job, name: str, keys: Sequence[Any], rows: int = 5) -> Explanation:
    """Like `why`, for the element or the fact of this name whose keys are these Python values."""
    defined = job.program.symbols.defined
    if name not in defined:
        raise Error(f"the program defines no `{name}`", hint=suggestion(name, defined))
    if len(keys) != defined[name].arity:
        raise Error(f"`{name}` has {defined[name].shape}, but the question has {counted(len(keys), 'key')}")
    head = as_vars(f"x{k}" for k in range(len(keys)))
    relation = defined[name].op is OR
    whole = Clause(head, None, (Atom(name, head),)) if relation else Clause(head, Read(name, head), ())
    compiled = job.compile(Definition(ANSWER, OR if relation else SUM, (whole,)))
    plain = tuple(key.item() if isinstance(key, np.generic) else key for key in keys)
    return _explain(_evidence(job, compiled, rows), name, plain)


def _evidence(job: Job, compiled: Compiled, rows: int) -> Evidence:
    check_count("rows", rows)
    inquiry = Inquiry(job, compiled, compiled.written[ANSWER].reads)
    return Evidence(inquiry, compiled, job.program.symbols, rows)


def _explain(evidence: Evidence, name: str, keys: Keys) -> Explanation:
    relation = evidence.inquiry.signatures[name].value is None
    explanation = (_fact if relation else _element)(evidence, name, keys)
    for waiting, steps in evidence.waiting():
        if steps[0].kind == "fact":
            Proofs(evidence, waiting, [step.keys for step in steps]).prove(steps)
        else:
            explain_elements(evidence, waiting, steps)
    return explanation


def _fact(evidence: Evidence, name: str, keys: Keys) -> Explanation:
    proofs = Proofs(evidence, name, [keys])
    if not proofs.any_holds():
        failures = Failures(evidence, proofs.reading_heights)
        return Explanation(failures.missing(name, dict(enumerate(keys)), evidence.label(name, keys)), holds=False)
    proofs.prove([step := evidence.step(name, keys, level=0)])
    return Explanation(step, holds=True)


def _element(evidence: Evidence, name: str, keys: Keys) -> Explanation:
    inquiry, read = evidence.inquiry, Read(name, as_vars(f"x{k}" for k in range(len(keys))))
    values = inquiry.example(among(inquiry.given(name, [keys]), read.args, [keys]), [read, read.atom])
    assert values is not None
    step, listed = evidence.step(name, keys, 0, values[read]), bool(values[read.atom])
    if name in inquiry.definitions and not listed:
        step.reasons = Failures(evidence).reasons(name, dict(enumerate(keys)))
    return Explanation(step, holds=listed)


def _stored(evidence: Evidence, atom: Atom) -> Explanation:
    clause = spread(Clause((), None, (atom,)))
    found = evidence.inquiry.matches(clause, evidence.rows).get(())
    step = Step("fact" if found else "missing", atom.name, (), evidence.text(atom, {}))
    if found:
        step.reasons = [Reason(None, [evidence.match(clause, values, 0) for values in found.first], found.count)]
    return Explanation(step, holds=bool(found))
