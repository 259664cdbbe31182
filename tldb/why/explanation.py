"""The answer to a question, as text and as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tldb.why.steps import Condition, Match, Premise, Reason, Row, Step
from tldb.why.tree import tree
from tldb.why.values import for_json


@dataclass(frozen=True, repr=False)
class Explanation:
    """It prints as a tree. An element `holds` if its tensor lists it."""

    root: Step
    holds: bool

    @property
    def value(self) -> Any:
        """That of an element. A fact has none."""
        return self.root.value

    def __repr__(self) -> str:
        return tree(self.root)

    def to_dict(self) -> dict[str, Any]:
        """All of it. The steps, from the question's own on, refer to each other by position, so none is nested."""
        steps, positions = [self.root], {self.root: 0}
        for step in steps:
            for premise in step.premises:
                if isinstance(premise, Step) and premise not in positions:
                    positions[premise] = len(steps)
                    steps.append(premise)
        described = [_step(step, positions) for step in steps]
        return {"question": self.root.text, "holds": self.holds, "value": for_json(self.value), "steps": described}


def _step(step: Step, positions: Mapping[Step, int]) -> dict[str, Any]:
    return {
        "kind": step.kind,
        "text": step.text,
        "name": step.name,
        "keys": list(map(for_json, step.keys)),
        "value": for_json(step.value),
        "rules": None if step.reasons is None else [_reason(reason, positions) for reason in step.reasons],
    }


def _reason(reason: Reason, positions: Mapping[Step, int]) -> dict[str, Any]:
    source = reason.source
    return {
        "text": source and source.text,
        "line": source and source.line,
        "comment": source and source.comment,
        "contribution": for_json(reason.contribution),
        "count": 0 if reason.fails else reason.count,
        "matches": [_match(match, positions) for match in reason.matches],
    }


def _match(match: Match, positions: Mapping[Step, int]) -> dict[str, Any]:
    premises = [_premise(premise, positions) for premise in match.premises]
    return {"value": for_json(match.value), "bindings": _cells(match.bindings), "premises": premises}


def _premise(premise: Premise, positions: Mapping[Step, int]) -> dict[str, Any]:
    if isinstance(premise, Row):
        return {"table": premise.table, "row": _cells(premise.columns)}
    if isinstance(premise, Condition):
        return {"condition": premise.text, "holds": premise.holds}
    return {"step": positions[premise], "text": premise.text}


def _cells(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: for_json(value) for name, value in values.items()}
