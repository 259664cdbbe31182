"""What a user asks of `learn`, checked and carried out."""

from __future__ import annotations

import datetime
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tldb.data.session import Session
from tldb.discovery.model import Schema
from tldb.errors import Error, Text, counted, listing
from tldb.induction import population, setting
from tldb.induction.asking import job_for
from tldb.induction.background import with_background
from tldb.induction.examples import MOST_READ, Examples, given_examples
from tldb.induction.features import Definitions
from tldb.induction.header import with_header
from tldb.induction.learner import Learner, Limits, Report
from tldb.induction.paths import Graph
from tldb.induction.rows import as_time, find_column, read_rows, stored_name, task_kind, text_columns, with_values
from tldb.induction.sampling import fitting_sample, search_sample
from tldb.induction.task import EXAMPLE, KINDS, MOST_DEPTH, MOST_RULES, PREDICTION, Task, task_of
from tldb.induction.weights import NARROW, WIDE, refitted
from tldb.induction.wording import duration, fresh
from tldb.ir.expr import Duration
from tldb.ir.printer import show_value
from tldb.settings import check_choice, check_count

_REFIT_OPTIONS = ("examples", "target", "time", "until", "seed")
_USUAL_WINDOW = Duration(30, "d")


@dataclass(frozen=True)
class Request:
    examples: Any = None
    target: str | None = None
    time: str | None = None
    task: str | None = None
    for_: str | None = None
    predict: str | None = None
    within: str | None = None
    where: str | None = None
    every: str | None = None
    until: Any = None
    schema: Any = None
    tables: Any = None
    ignore: Any = None
    admit: Any = None
    rules: Any = None
    depth: int = 3
    max_rules: int = 50
    seed: int = 0

    def check(self) -> None:
        given, built = self.examples is not None and self.target, self.for_ and self.predict and self.within
        mixed = (self.for_ or self.predict or self.where or self.every) if given else self.examples is not None
        if not (given or built) or mixed:
            raise Error("learning takes either `examples` with a `target`, or `for` with `predict` and `within`")
        for option, most in (("depth", MOST_DEPTH), ("max_rules", MOST_RULES)):
            check_count(option, value := getattr(self, option), least=int(option != "depth"))
            if value > most:
                raise Error(f"{option} can be at most {most}, not {value}")
        check_count("seed", self.seed, least=0)
        if self.task is not None:
            check_choice("task", self.task, KINDS)


def learn_model(session: Session, request: Request, report: Report) -> str:
    request.check()
    report("finding keys, links and times")
    schema = setting.schema_of(session, request.schema, setting.names(request.tables), setting.names(request.ignore))
    until = None if request.until is None else setting.moment(request.until, "until")
    if until and not request.for_:
        setting.hide_later(session, _times(schema), until)
    own = [] if request.for_ else read_rows(request.examples, session, 1).column_names
    ignored, admitted = (setting.columns_named(setting.names(o), session, own) for o in (request.ignore, request.admit))
    schema = setting.without_columns(schema, ignored)
    examples = _built(session, schema, request, until) if request.for_ else _given(session, schema, request, ignored)
    task = examples.task
    examples.rows = _known_by(examples.rows, task, until)
    if request.max_rules <= len(task.classes):
        raise Error(f"max_rules must exceed {len(task.classes)}, since each class needs a rule for its prior")

    closed = dict.fromkeys(examples.targets, task.within) if task.within and task.time else {}
    usable = _usable_tables(schema, examples, bool(closed))
    graph = _graph(session, usable, examples)
    background, read = "", set[setting.Column]()
    if request.rules is not None:
        example = Definitions(graph, task, (), {}).example(filter(None, [task.time]))
        graph, background, read = with_background(session, graph, request.rules, example, closed)
    admitted |= {(EXAMPLE, column) for table, column in admitted if table in ("", examples.own_table)}
    hidden = {column for column in examples.targets if column not in closed}
    for column in sorted(hidden & read):
        hint = "with a time and `within`, they see the targets whose windows have closed"
        raise Error(f"the background rules read `{'.'.join(column)}`, which holds the target", hint=hint)
    limits = Limits(request.depth, request.max_rules, admitted, closed, hidden, read)
    learner = Learner(session, graph, examples, background, limits)
    sample = search_sample(examples.rows, task, request.seed)
    rules, terms = learner.learn(sample, report)

    notes = examples.notes + [f"left out: {'.'.join(column)}, since {why}" for column, why in learner.leaks.items()]
    notes += [f"left out: {'.'.join(column)}, since it holds the target" for column in hidden if column[0] in usable]
    notes += [f"not tried, as too large: {', '.join(learner.too_large)}"] if learner.too_large else []
    sections = [
        rules,
        background and f"# Background rules\n{background}",
        examples.rules and f"# Who is predicted{', and their labels' if task.every else ''}\n{examples.rules}",
    ]
    text = with_header("\n\n".join([*filter(None, sections), f"{PREDICTION}?\n"]), task, usable, examples.rows, notes)
    report("fitting the weights")
    if len(sample.rows) == len(examples.rows):
        return refitted(Text("<model>", text), task, sample.rows, session, NARROW, terms)
    return refitted(Text("<model>", text), task, fitting_sample(examples.rows, request.seed), session, NARROW)


def refit_model(session: Session, model: Text, request: Request) -> str:
    """The same rules with the weights that suit other examples, or the database as it is now."""
    task = task_of(model)
    plain = Request()
    if unused := [
        name
        for name, value in vars(request).items()
        if name not in _REFIT_OPTIONS and value is not getattr(plain, name)
    ]:
        raise Error(f"refitting keeps the model's task and rules, so it takes no {listing(unused)}")
    until = None if request.until is None else setting.moment(request.until, "until")
    if request.examples is None and task.every:
        rows = population.past_examples(job_for(model.content, session, model.name), task, request.seed, until)
    elif request.examples is None and not task.table:
        raise Error("refitting this model takes `examples`")
    else:
        if until:
            setting.hide_later(session, task.times, until)
        rows = read_rows(task.table if request.examples is None else request.examples, session, MOST_READ)
        renamed = {request.target or task.target: task.target, **({request.time: task.time} if request.time else {})}
        renamed = {find_column(old, rows.column_names, "the examples have"): new for old, new in renamed.items()}
        rows = rows.rename_columns(renamed)
    rows = _known_by(with_values(rows, [task.target]), task, until)
    task_kind(rows[task.target], task.target, task.kind)
    text = with_header(model.content, task, None, rows, [])
    return refitted(Text(model.name, text), task, fitting_sample(rows, request.seed), session, WIDE)


def _given(session: Session, schema: Schema, request: Request, ignored: set[setting.Column]) -> Examples:
    stored = stored_name(request.examples, session)
    own = [column for table, column in ignored if table in ("", stored)]
    examples = given_examples(session, schema, request.examples, str(request.target), request.time, request.task, own)
    window = duration(request.within, "within") if request.within else None
    examples.task = task = replace(examples.task, within=window and show_value(window), times=_times(schema))
    if task.time and len(task.keys) == 2 and not examples.own_table:
        roles = {name: "id" if name != task.time else "time" for name in task.keys}
        usable = _usable_tables(schema, replace(examples, notes=[]), with_labels=False)
        graph = _graph(session, usable, replace(examples, table=replace(examples.table, roles=roles)))
        examples.rules = "\n".join(population.population_rules(graph, population.active_span(window or _USUAL_WINDOW)))
    return examples


def _built(session: Session, schema: Schema, request: Request, until: datetime.datetime | None) -> Examples:
    within = duration(request.within, "within")
    every = duration(request.every, "every") if request.every else within
    whole_days = population.in_whole_days(within, every)
    table = population.entity_table(str(request.for_), schema, "date" if whole_days else "time")
    keys = list(table.roles)
    task = Task(
        fresh("target", keys),
        "number",
        keys,
        table.time,
        whole_days,
        within=show_value(within),
        every=show_value(every),
        times=_times(schema),
    )
    examples = Examples(pa.table({}), task, table)
    examples.rules = population.task_rules(
        _graph(session, schema, examples), str(request.predict), within, request.where
    )
    job = job_for(examples.rules, session, "<task>")
    everyone = population.past_examples(job, task, request.seed, until, table.distinct[keys[0]])
    examples.rows = rows = with_values(everyone, [task.target])
    if len(rows) < len(everyone):
        examples.notes.append(
            f"left out: {counted(len(everyone) - len(rows), 'example')} whose window gives the target no value"
        )
    kind, classes = task_kind(rows[task.target], str(request.predict), request.task)
    examples.task = replace(task, kind=kind, classes=classes, texts=text_columns(rows, keys))
    examples.notes.append(f"predicts: {request.predict} within {task.within}, for {request.for_}")
    return examples


def _times(schema: Schema) -> dict[str, str]:
    return {name: table.time for name, table in schema.items() if table.time}


def _known_by(rows: pa.Table, task: Task, until: datetime.datetime | None) -> pa.Table:
    """The examples whose time has come, and whose window has closed if its length is known."""
    if not until or not task.time or task.every:
        return rows
    last: np.datetime64 = np.datetime64(until, "us")
    last = population.shifted(last, duration(task.within, "within"), -1) if task.within else last
    known = rows.filter(
        as_time(rows[find_column(task.time, rows.column_names, "the examples have")], task.time).to_numpy() <= last
    )
    if not len(known):
        raise Error(f"no example is known by {until}, the date that `until` gives")
    return known


def _usable_tables(schema: Schema, examples: Examples, with_labels: bool) -> Schema:
    """Without tables whose rows may be dated in a way that is not understood, since all of them would be visible."""
    doubtful = {name: table.doubt for name, table in schema.items() if table.doubt and examples.task.time}
    examples.notes += [
        f"left out: the table {name}, since {why}; convert it to timestamps, or give a schema"
        for name, why in doubtful.items()
    ]
    usable = {name: table for name, table in schema.items() if name not in doubtful and name not in examples.unused}
    for name in examples.unused:
        if with_labels and (table := schema[name]).time:  # of past examples, only the closed targets are known
            usable[name] = table
    return usable


def _graph(session: Session, schema: Schema, examples: Examples) -> Graph:
    task = examples.task
    dated = (session.table(name) for name, table in schema.items() if table.time and not task.whole_days)
    coarse = [(t.name, column) for t in dated for column, type_ in zip(t.columns, t.types) if type_.kind == "date"]
    return Graph(schema, examples.table, task.time, coarse, examples.own_table)
