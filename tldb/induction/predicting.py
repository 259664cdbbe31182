"""Runs a model's text on some rows."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tldb.analysis.tables import matching
from tldb.errors import Error, Text, listing
from tldb.evaluation.actions import best_actions
from tldb.evaluation.metrics import evaluate
from tldb.evaluation.report import RuleLine, report_html
from tldb.evaluation.result import Evaluation
from tldb.induction import population, setting
from tldb.induction.asking import element, elements
from tldb.induction.header import header_facts
from tldb.induction.rows import as_time, example_rows, find_column, labels_of, read_rows, with_values
from tldb.induction.task import PREDICTION, Task
from tldb.induction.weights import weighted_rules
from tldb.induction.wording import duration
from tldb.run.arrays import from_numpy
from tldb.run.job import Job


def chosen_rows(job: Job, task: Task, rows: Any, at: Any, until: Any) -> pa.Table:
    """The given rows, or the model's population at a time. From here on, the database ends at `until`."""
    if (rows is None) == (at is None):
        raise Error("give either the rows to predict, or the date `at` which to predict the model's population")
    given = None if rows is None else read_rows(rows, job.session)
    if until is not None:
        setting.hide_later(job.session, task.times, setting.moment(until, "until"))
    if given is not None:
        return given
    asked = pa.table({str(task.time): [setting.moment(at, "at")]})
    found = population.population_at(job, task, as_of(asked, task, until).column(0).to_pylist())
    if not len(found):
        raise Error(
            f"the model's population is empty at {at}", hint="it is the entities that were active shortly before"
        )
    time = as_time(asked.column(0), "at", task.whole_days)[0]
    found = found.set_column(task.keys.index(str(task.time)), str(task.time), pa.repeat(time, len(found)))
    return found.sort_by([(key, "ascending") for key in task.keys])


def as_of(rows: pa.Table, task: Task, until: Any) -> pa.Table:
    """Rows that lie beyond the end of the data are predicted as at that end, where their windows are not empty."""
    if until is None or not task.time or not (found := matching(task.time, rows.column_names)):
        return rows
    end = setting.moment(until, "until")
    times = as_time(rows[found[0]], task.time, task.whole_days)
    limit = pa.scalar(end.date() + datetime.timedelta(days=1) if task.whole_days else end).cast(times.type)
    return rows.set_column(
        rows.column_names.index(found[0]), found[0], pc.min_element_wise(times, limit, skip_nulls=False)
    )


def predicted(job: Job, task: Task, rows: pa.Table) -> np.ndarray:
    """For each row the probability or the estimate, or else a probability for each class."""
    if PREDICTION not in job.program.definitions:
        raise Error(f"the model does not define `{PREDICTION}`")
    keys = example_rows(rows, task, job.session).select(task.keys)
    reads = [element(PREDICTION, task.keys, name) for name in task.classes] or [element(PREDICTION, task.keys)]
    columns = [column.cast(pa.float64()).to_numpy() for column in elements(job, keys, reads)] if len(rows) else []
    values = np.array(columns).reshape(len(reads), len(rows)).T
    return values if task.classes else values[:, 0]


def predictions(job: Job, task: Task, rows: pa.Table, until: Any, utilities: Any) -> pa.Table:
    if utilities is not None and task.kind == "number":
        raise Error("utilities need a model that predicts yes or no, or classes")
    values = predicted(job, task, as_of(rows, task, until))
    added = {"prediction": pa.array(task.classes).take(values.argmax(1)) if task.classes else from_numpy(values)}
    added |= {f"p_{name}": from_numpy(values[:, k]) for k, name in enumerate(task.classes)}
    if utilities is not None:
        table = utilities if isinstance(utilities, dict) else read_rows(utilities, job.session)
        added["action"], expected = best_actions(values, task.classes or [False, True], table)
        added["expected_utility"] = from_numpy(np.asarray(expected, float))
    if taken := [name for name in rows.column_names if name.casefold() in map(str.casefold, added)]:
        raise Error(f"the rows have {listing(taken)} already, which would be lost", hint="rename it")
    return pa.table([*rows.columns, *added.values()], [*rows.column_names, *added])


def evaluation(job: Job, task: Task, rows: pa.Table, built: bool, until: Any, k: int | None) -> Evaluation:
    """On rows that have the target, or that the model labels itself."""
    if built and not task.every:
        raise Error("this model learned from given examples, so it cannot label any itself", hint="give it `examples`")
    if task.every and (built or task.target not in rows.column_names):
        times = example_rows(rows, task, job.session)[task.time].to_numpy()
        end = population.outcome_span(job)[1]
        if (
            len(rows)
            and population.shifted(times.max().astype("datetime64[us]"), duration(task.within, "within"), 1) > end
        ):
            raise Error(f"the window of {task.within} runs past the end of the data, at {end.astype('datetime64[m]')}")
        rows = population.labelled(job, task, rows)
    target = find_column(task.target, rows.column_names, "the examples have")
    if not len(rows := with_values(rows, [target])):
        raise Error("there are no examples with a target to evaluate on")
    entities = [name for name in task.keys if name != task.time and not task.numbered]
    first = rows[find_column(entities[0], rows.column_names, "the examples have")] if entities else None
    groups = (
        None if first is None else first.combine_chunks().dictionary_encode().indices.to_numpy(zero_copy_only=False)
    )
    actual, values = labels_of(rows[target], task), predicted(job, task, as_of(rows, task, until))
    return evaluate(
        task.kind, actual, values, classes=task.classes, base=task.base, groups=groups, k=k, seed=job.settings.seed
    )


def report_page(model: Text, task: Task, result: Evaluation) -> str:
    facts: dict[str, str] = {}
    for name, text in header_facts(model.content):
        facts[name] = f"{facts[name]}; {text}" if name in facts else text
    rules = [RuleLine(rule.weight, rule.text, rule.comment) for rule in weighted_rules(model)]
    return report_html(result, f"Predicting {facts.get('predicts', task.target)}", facts, rules, model.content)
