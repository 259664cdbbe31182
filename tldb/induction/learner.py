"""From a database and a question to the text of a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tldb.data.session import Session
from tldb.errors import Error, counted, listing
from tldb.induction.asking import element, elements, job_for
from tldb.induction.candidates import Candidates
from tldb.induction.examples import Examples
from tldb.induction.features import Definitions, Feature
from tldb.induction.leaks import find_leaks
from tldb.induction.objective import Objective
from tldb.induction.paths import Graph
from tldb.induction.profile import Profile
from tldb.induction.rows import example_rows, labels_of
from tldb.induction.sampling import Sample
from tldb.induction.selection import select, useful_features
from tldb.induction.setting import Column
from tldb.induction.task import CLASS
from tldb.induction.terms import Values
from tldb.induction.writer import Writer

Report = Callable[[str], None]


@dataclass(frozen=True)
class Limits:
    depth: int
    max_rules: int
    admitted: set[Column]
    closed: dict[Column, str]  # columns that hold the target, each with the time after which it is known
    hidden: set[Column]
    background: set[Column]  # that the background rules read


class Learner:
    """Computes candidate features for a sample of the examples, and chooses rules over them."""

    def __init__(self, session: Session, graph: Graph, examples: Examples, background: str, limits: Limits) -> None:
        self._session, self._graph, self._background, self._limits = session, graph, background, limits
        self._task = examples.task
        taken = [*session.names, *job_for(f"{background}\n{examples.rules}", session).program.symbols.defined, CLASS]
        self._definitions = Definitions(graph, examples.task, taken, limits.closed)
        self._values: dict[Feature, Values] = {}
        self.leaks: dict[Column, str] = {}
        self.too_large: list[str] = []

    def learn(self, sample: Sample, report: Report) -> tuple[str, np.ndarray]:
        """The text of the rules and their features, with provisional weights, and each rule's value for the sample."""
        graph, task, hidden = self._graph, self._task, set(self._limits.hidden)
        rows, labels = example_rows(sample.rows, task, self._session), labels_of(sample.rows[task.target], task)
        profile = Profile(graph, self._session, self._background)
        candidates = Candidates(graph, profile, hidden, profile.history(rows[task.time]) if task.time else 0, len(rows))
        paths = candidates.affordable(graph.paths(self._limits.depth))
        self.too_large = list(dict.fromkeys(self._definitions.route(path) for path in candidates.too_large))
        objective = Objective.of(task.kind, labels, len(task.classes))

        def add(features: Sequence[Feature]) -> None:
            report(f"computing {counted(len(features), 'feature')} for {counted(len(rows), 'example')}")
            found = self._compute(features, rows)
            self.leaks |= find_leaks(found, labels, task.kind, graph, self._limits.admitted)
            for column in sorted(self._limits.background.intersection(self.leaks)):
                message = f"the background rules read `{'.'.join(column)}`, but {self.leaks[column]}"
                raise Error(message, hint="if it was known at each example's time, name it in `admit`")
            hidden.update(self.leaks)
            self._values = {f: v for f, v in (self._values | found).items() if hidden.isdisjoint(f.columns(graph))}

        add(candidates.coarse(paths))
        if not self._values:
            leaked = f": {listing('.'.join(column) for column in self.leaks)} would leak" if self.leaks else ""
            raise Error(f"there is nothing to learn from{leaked}", hint="`tldb schema` shows the links and the columns")
        features = list(self._values)
        useful = [features[k] for k in useful_features(list(self._values.values()), objective, sample.training)]
        add(candidates.variations(useful, self._values))
        report("choosing rules")
        features, values = list(self._values), list(self._values.values())
        keep = [k for k, feature in enumerate(features) if feature in useful]
        rules = select(values, objective, sample.training, self._limits.max_rules, keep)
        scale, offset = (labels.std(), labels.mean()) if task.kind == "number" else (1, 0)
        weights = rules.weights * scale + [0 if term.parts else offset for term in rules.terms]
        writer = Writer(self._definitions, features, values)
        rules = writer.in_order(replace(rules, weights=weights))
        return writer.text(rules, bool(labels.min() >= 0)), writer.terms(rules)

    def _compute(self, features: Sequence[Feature], rows: pa.Table) -> dict[Feature, Values]:
        if not features:
            return {}
        definitions = self._definitions
        job = job_for(f"{self._background}\n{definitions.text(features)}", self._session)
        reads = [element(definitions.name(feature), definitions.keys(feature.path)) for feature in features]
        columns = elements(job, rows, reads)
        return {feature: Values.of(column, self._is_category(feature)) for feature, column in zip(features, columns)}

    def _is_category(self, feature: Feature) -> bool:
        return feature.aggregate == "value" and feature.role(self._graph) == "category"
