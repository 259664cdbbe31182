"""Chosen rules as the text of a model."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tldb.induction.bodies import Body, Row
from tldb.induction.features import Definitions, Feature
from tldb.induction.search import Rules
from tldb.induction.task import CLASS, PREDICTION, SCORE
from tldb.induction.terms import Ramp, Term, Test, Values
from tldb.induction.wording import fresh, rounded
from tldb.ir.printer import show_value


class Writer:
    def __init__(self, definitions: Definitions, features: Sequence[Feature], values: Sequence[Values]) -> None:
        self._definitions, self._features, self._values = definitions, features, values
        self._task, self._graph = definitions.task, definitions.graph
        self._keys = ", ".join(definitions.variables[key] for key in self._task.keys)
        self._read: list[Feature] = []

    def in_order(self, rules: Rules) -> Rules:
        """The priors, and then the rules that move the scores most."""
        spreads = rules.matrix(self._values, slice(None))[0].std(1) * np.abs(rules.weights)
        order = sorted(range(len(spreads)), key=lambda k: (bool(rules.terms[k].parts), -spreads[k]))
        return Rules(tuple(rules.terms[k] for k in order), rules.weights[order])

    def terms(self, rules: Rules) -> np.ndarray:
        """What each rule, as it is written, adds to each example's score for a weight of 1."""
        widths = [term.ramp.high - term.ramp.low if term.ramp else 1 for term in rules.terms]
        return rules.matrix(self._values, slice(None))[0] * np.array(widths, float)[:, None]

    def text(self, rules: Rules, never_negative: bool) -> str:
        """The rules, the prediction, and the features that they read."""
        lines = [self._rule(term, weight) for term, weight in rules.by_term.items()]
        sections = ["# Rules: each adds its weight to the score where its body holds.\n" + "\n".join(lines)]
        sections.append(self._prediction(never_negative))
        if self._read:
            sections.append(f"# Features\n{self._definitions.text(self._read)}")
        return "\n\n".join(sections)

    def _prediction(self, never_negative: bool) -> str:
        keys, example = self._keys, self._definitions.example()
        if self._task.kind == "classes":
            which = fresh("class", self._definitions.variables.values())
            facts = ". ".join(f"{CLASS}({show_value(name)})" for name in self._task.classes)
            softmax = f"{PREDICTION}[{keys}, {which}.] = softmax({SCORE}[{keys}, {which}])"
            return f"{facts}.\n{softmax} :- {example}, {CLASS}({which})"
        link = "sig({})" if self._task.kind == "binary" else "max({}, 0)" if never_negative else "{}"
        return f"{PREDICTION}[{keys}] = {link.format(f'{SCORE}[{keys}]')} :- {example}"

    def _rule(self, term: Term, weight: float) -> str:
        features = [self._features[part.feature] for part in term.parts]
        needed = [key for feature in features for key in self._definitions.keys(feature.path) if feature.path]
        needed += [feature.column.name for feature in features if feature.column and not feature.path]
        needed += [str(self._task.time) for feature in features if not feature.path and self._reads_time(feature)]
        body = Body(self._graph, self._definitions.example(needed), self._definitions.variables.values())
        entities: dict[object, Row] = {}
        for test in term.tests:
            body.tests += self._test(test, term, body, entities)
        value = repr(float(weight))
        if ramp := term.ramp:
            quantity = self._quantity(ramp, body, entities)
            counts = self._features[ramp.feature].aggregate in ("count", "distinct") and ramp.low <= 0
            bounded = f"min({quantity if counts else f'max({quantity}, {ramp.low})'}, {ramp.high})"
            centred = f"({bounded} {'-' if ramp.centre > 0 else '+'} {abs(ramp.centre)})" if ramp.centre else bounded
            value = f"{float(weight / (ramp.high - ramp.low))!r} {centred}"
        output = f", {show_value(self._task.classes[term.output])}" if self._task.classes else ""
        return f"{SCORE}[{self._keys}{output}] = {value} :- {body}"

    def _reads_time(self, feature: Feature) -> bool:
        return feature.column is None or feature.role(self._graph) == "time"

    def _test(self, test: Test, term: Term, body: Body, entities: dict[object, Row]) -> list[str]:
        feature, categories = self._features[test.feature], self._values[test.feature].categories
        if test.operator in ("null", "known"):
            quantity = self._quantity(test, body, entities, inline=not feature.path)
            return [f"{quantity} is {'null' if test.operator == 'null' else 'not null'}"]
        if test.operator == "!=" and len(categories or ()) == 2:
            test = Test(test.feature, "==", 1 - test.value)
        whole = bool(np.all(np.nan_to_num(self._values[test.feature].numbers) % 1 == 0))
        cut = math.ceil(test.value) if whole else rounded(test.value, 15)
        value = cut if categories is None else categories[int(test.value)]
        constant = show_value(value if isinstance(value, str | int) else float(value))
        alone = sum(part.feature == test.feature for part in term.parts) == 1
        if test.operator == "==" and alone and feature.column and self._graph.is_own_entity(feature.path):
            body.require(self._rows(feature, body, entities)[-1], feature.column.name, constant)
            return []
        return [f"{self._quantity(test, body, entities)} {test.operator} {constant}"]

    def _quantity(self, part: Test | Ramp, body: Body, entities: dict[object, Row], inline: bool = True) -> str:
        """A column of the example or of its own entity is read in place, and any other feature by its name."""
        feature = self._features[part.feature]
        if inline and (not feature.path or self._graph.is_own_entity(feature.path)):
            return self._definitions.value(feature, body, self._rows(feature, body, entities))
        self._read.append(feature)
        return self._definitions.read(feature)

    def _rows(self, feature: Feature, body: Body, entities: dict[object, Row]) -> list[Row]:
        for hop in (hop for hop in feature.path if hop not in entities):
            entities[hop] = body.add(
                hop.table, {key: body.rows[0].args[own] for key, own in zip(hop.columns, hop.source)}
            )
            body.rows.append(entities[hop])
        return [body.rows[0], *(entities[hop] for hop in feature.path)]
