"""Fits the weights of a model's rules, whoever wrote them, and notes each rule's support and effect beside it."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tldb.data.database import session_on
from tldb.data.session import Session
from tldb.errors import Error, Span, Text
from tldb.induction.asking import element, elements, job_for
from tldb.induction.rows import example_rows, labels_of
from tldb.induction.search import FREE
from tldb.induction.task import SCORE, Task
from tldb.induction.wording import rounded
from tldb.ir.expr import Const, Expr, Read, is_call
from tldb.syntax.parser import parse, parse_query
from tldb.syntax.statements import Equation
from tldb.training.schedule import Schedule

_FIT = "param Weight[{count}] = {start}\nLoss = 0.5 Ridge[r] (Weight[r] - Centre[r])^2\n"
_LOSSES = {
    "binary": "Score[e] = Term[r, e] Weight[r]\nLoss = sum(e: softplus(Score[e]) - Label[e] Score[e])",
    "number": "Score[e] = Term[r, e] Weight[r]\nLoss = 0.5 (Score[e] - Label[e])^2",
    "classes": "LogP[e, k.] = log_softmax(Term[r, e] Weight[r] Output[r, k])\nLoss = -Label[e, k] LogP[e, k]",
}
_NEWTON_STEPS = 10
NARROW, WIDE, _WIDEST = 0.02, 0.5, 1.5  # priors on a weight: the least after a search, and the least for a new fit
_DIGITS = 4
_OUR_COMMENT = re.compile(r"[^\S\n]*# (the prior|[<>]?[0-9.]+% of examples)[^#\r\n]*")


@dataclass(frozen=True)
class WeightedRule:
    equation: Equation
    weight: float
    number: Span  # where the weight is written, or the empty place before a right side that has none
    end: int
    comment: str

    @property
    def text(self) -> str:
        assert self.equation.head.span is not None
        return self.number.text.content[self.equation.head.span.start : self.end]


def weighted_rules(text: Text) -> list[WeightedRule]:
    rules = []
    for equation in (part for part in parse(text) if isinstance(part, Equation) and part.head.name == SCORE):
        value, last = equation.value, (equation.value, *equation.body)[-1]
        first = value.children[0] if is_call(value, "*") else value
        assert first.span is not None and last.span is not None
        comment = re.match(r"\.?[^\S\n]*(?:#(.*))?", text.content[last.span.end : last.span.end + 1000])
        remark = ((comment and comment[1]) or "").strip()
        if isinstance(first, Const) and isinstance(first.value, int | float):
            rules.append(WeightedRule(equation, first.value, first.span, last.span.end, remark))
        else:
            rules.append(WeightedRule(equation, 1, replace(first.span, end=first.span.start), last.span.end, remark))
    return rules


def refitted(
    text: Text, task: Task, examples: pa.Table, session: Session, narrowest: float, terms: np.ndarray | None = None
) -> str:
    """The model's text with the weights that minimise its log loss, or its squared error, on some examples.

    `terms` is what each rule adds to each example's score for a weight of 1, if that is known already.
    """
    rules, labels = weighted_rules(text), labels_of(examples[task.target], task)
    if not rules:
        raise Error(f"{text.name} has no equation for `{SCORE}`, so there are no weights to fit")
    if terms is None:
        terms = _terms(text, rules, task, example_rows(examples, task, session), session)
    spans = np.maximum(terms.max(1), 0) - np.minimum(terms.min(1), 0)
    spans[spans == 0] = 1
    priors = (terms == terms[:, :1]).all(1) & terms.any(1)
    outputs = [_output(rule.equation.head, task) for rule in rules]
    start = np.array([rule.weight for rule in rules]) * spans
    # Each weight has a normal prior as wide as its written value, so a rule that the search doubted stays modest.
    unit = (labels.std() or 1) if task.kind == "number" else 1
    widths = np.where(start == 0, 1, np.clip(np.abs(start) / unit, narrowest, _WIDEST))
    centres = priors * labels.mean() / max(priors.sum(), 1) * terms[:, 0] / spans * (task.kind == "number")
    weights = _fit(terms / spans[:, None], outputs, np.where(priors, FREE, widths**-2), centres, start, labels, task)
    digits = _DIGITS + np.log10(np.clip(np.abs(weights) / unit, 1, 1e12)).astype(int)
    weights = weights / spans

    content = text.content
    for rule, weight, kept, values, prior in reversed(list(zip(rules, weights, digits, terms, priors))):
        ours = _OUR_COMMENT.match(content, rule.end)
        rest = content[ours.end() if ours else rule.end :]
        remark = f"  # {_comment(weight, values, prior, task.kind)}" if re.match(r"[^\S\n]*(#|\n|\Z)", rest) else ""
        content = _with_weight(content[: rule.end], rule, repr(float(rounded(weight, kept)))) + remark + rest
    base: Any = np.bincount(labels, minlength=len(task.classes)) / len(labels) if task.classes else labels.mean()
    return replace(task, base=np.round(base, 8).tolist()).written_into(content)


def _with_weight(content: str, rule: WeightedRule, weight: str) -> str:
    start, end = rule.number.start, rule.number.end
    if start < end:
        return content[:start] + weight + content[end:]
    assert rule.equation.value.span is not None
    start, end = rule.equation.value.span.start, rule.equation.value.span.end
    return f"{content[:start]}{weight} ({content[start:end]}){content[end:]}"


def _terms(text: Text, rules: Sequence[WeightedRule], task: Task, rows: pa.Table, session: Session) -> np.ndarray:
    content, arity = text.content, len(task.keys)
    for number, rule in reversed(list(enumerate(rules))):
        head = rule.equation.head
        assert head.span is not None
        keys = ", ".join(content[key.span.start : key.span.end] for key in head.args[:arity] if key.span)
        content = _with_weight(content, rule, "1.0")
        content = f"{content[: head.span.start]}{SCORE}Term{number}[{keys}]{content[head.span.end :]}"
    reads = [element(f"{SCORE}Term{number}", task.keys) for number in range(len(rules))]
    columns = elements(job_for(content, session, text.name), rows.select(task.keys), reads)
    terms = np.array([column.to_numpy() for column in columns], float)
    for rule in (rule for rule, values in zip(rules, terms) if not np.isfinite(values).all()):
        raise Error("this rule gives a number that is not finite", rule.equation.head.span)
    return terms


def _output(head: Read, task: Task) -> int:
    last: Expr = head.args[-1]
    if task.classes and not (isinstance(last, Const) and last.value in task.classes):
        raise Error("to be refitted, a rule must name its class, in quotes if it is text", last.span)
    return task.classes.index(last.value) if task.classes and isinstance(last, Const) else 0


def _fit(
    terms: np.ndarray,
    outputs: list[int],
    ridges: np.ndarray,
    centres: np.ndarray,
    start: np.ndarray,
    labels: np.ndarray,
    task: Task,
) -> np.ndarray:
    from tldb.training.fit import train
    from tldb.training.grounded import ground_function
    from tldb.training.newton import newton

    classes = np.eye(len(task.classes))
    arrays = {"Term": terms, "Ridge": ridges, "Centre": centres, "Label": labels.astype(float)}
    arrays |= {"Label": classes[labels], "Output": classes[outputs]} if task.classes else {}
    with session_on(None) as session:
        text = _FIT.format(count=len(terms), start=start.tolist()) + _LOSSES[task.kind]
        job = job_for(text, session, arrays=arrays)
        loss = ground_function(job, job.program.query(parse_query(Text("<query>", "Loss"))), dropout=False)
    params, _ = train(loss, None, Schedule(_NEWTON_STEPS, 1, newton(), None, 1, progress=False), seed=0)
    return np.asarray(params["Weight"])


def _comment(weight: float, values: np.ndarray, prior: bool, kind: str) -> str:
    def effect(amount: float) -> str:
        return f"{amount:+.3g}" if kind == "number" else f"× {math.exp(max(min(amount, 99), -99)):.3g}"

    name = "" if kind == "number" else "odds "
    if prior:
        return "the prior"
    share = 100 * np.count_nonzero(values) / len(values)
    support = f"{share:.0f}% of examples" if share >= 1 or not share else f"{share:.1g}% of examples"
    low, high = values.min(), values.max()
    if len(np.unique(values[values != 0])) < 2:
        return support if kind == "number" else f"{support}; {name}{effect(weight * (high or low))}"
    return f"{support}; {name}from {effect(weight * low)} to {effect(weight * high)}"
