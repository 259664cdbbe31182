"""Examples that are built from the data: who is predicted at a time, and what then happened to them.

The rules for both stay in the model, which so can score its population on any date and label new examples.
"""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from tldb.analysis.tables import matching
from tldb.discovery.model import Link, Schema, TableSchema
from tldb.errors import Error, listing, suggestion
from tldb.induction.asking import ask, element, elements
from tldb.induction.bodies import TIME, Body, Row
from tldb.induction.paths import Graph, Path, turn
from tldb.induction.questions import Question, follow
from tldb.induction.rows import example_rows, find_column, text_columns
from tldb.induction.sampling import fitting_sample
from tldb.induction.setting import hide_later
from tldb.induction.task import AT, EXAMPLE, KNOWN, LABEL, LAST_OUTCOME, OUTCOMES, POPULATION, Task
from tldb.induction.wording import duration, fresh, seconds, stem
from tldb.ir.expr import Duration
from tldb.ir.printer import show_value
from tldb.run.job import Job

_STRAY_SHARE, _STRAY_GAP = 0.002, 3  # so few rows, after so many times the usual longest pause, have mistyped dates
_ACTIVE_WINDOWS = 3
_MOST_TIMES, _FEWEST_TIMES = 48, 8
_WANTED_EXAMPLES = 2_000_000  # before they are sampled; more times would only cost more
_DAY = 86400


def entity_table(entity: str, schema: Schema, time: str) -> TableSchema:
    """The examples' table for the entities in TABLE.KEY, or in a table that has a key."""
    name, _, column = (entity, "", "") if matching(entity, schema) else entity.rpartition(".")
    if not (found := matching(name, schema)):
        hint = suggestion(name or entity, schema) or f"the tables are {listing(schema)}"
        raise Error(f"`for` takes TABLE.KEY, but there is no table `{name or entity}`", hint=hint)
    table = schema[found[0]]
    key = (find_column(column, list(table.roles), f"the table `{table.name}` has"),) if column else table.key
    if not key:
        raise Error(f"the table `{table.name}` has no key", hint=f"name the entity's column: {table.name}.COLUMN")
    links = [link for link in table.links if link.columns == key and link.table in schema]
    referenced = any((link.table, link.key) == (table.name, key) for other in schema.values() for link in other.links)
    links = [Link(key, table.name, key)] if key == table.key or referenced else links
    roles = {**dict.fromkeys(key, "id"), fresh(time, key): "time"}
    distinct = {name: table.distinct.get(name, 1) for name in roles}
    return TableSchema(EXAMPLE, table.rows, (), list(roles)[-1], tuple(links), roles, distinct)


def population_rules(
    graph: Graph, lookback: Duration, where: str | None = None, also: Sequence[Path] = ()
) -> list[str]:
    """By default, the entities with a dated row of their own shortly before."""
    direct = [path for path in graph.paths(1) if len(path) == 1 and path[0].many]
    lines, head = [], ", ".join(_anchor(graph, "").args.values())
    for path in dict.fromkeys([*direct, *also]):
        body = follow(graph, _anchor(graph, AT), path)
        if body.when and not turn(path):
            body.tests += [f"{name} is not null" for name in head.split(", ")[:-1]]
            body.tests += [] if where else [f"{body.when} >= {TIME} - {show_value(lookback)}"]
            lines.append(f"{KNOWN if where else POPULATION}({head}) :- {_at(body)}")
    if not where:
        return lines
    for path in (path for path in graph.paths(0) if path and graph.schema[path[0].table].time):
        body = Body(graph, _anchor(graph, AT))
        body.follow(path[0])
        lines.append(f"{KNOWN}({head}) :- {_at(body)}")
    question = Question("where", where, graph, lambda: _anchor(graph, KNOWN))
    return [*lines, *question.lines, f"{POPULATION}({head}) :- {question.body}, {question.expression}"]


def task_rules(graph: Graph, predict: str, within: Duration, where: str | None) -> str:
    question = Question("predict", predict, graph, lambda: _anchor(graph, EXAMPLE), ahead=within)
    if not question.paths:
        raise Error("`predict` needs an aggregate, such as `count(orders) == 0` or `sum(orders.total)`")
    head = ", ".join(_anchor(graph, "").args.values())
    lines = population_rules(graph, active_span(within), where, question.paths)
    lines += [*question.lines, f"{LABEL}[{head}] max= {question.expression} :- {question.body}"]
    for path in dict.fromkeys(question.paths):
        body = follow(graph, _anchor(graph, ""), path, past=False)
        del body.rows[0]
        day = f"{body}, day' = date({body.when})"
        lines += [f"{OUTCOMES}[day'] = 1 :- {day}", f"{LAST_OUTCOME}[day'] max= {body.when} :- {day}"]
    return "\n".join(lines)


def active_span(window: Duration) -> Duration:
    return Duration(_ACTIVE_WINDOWS * window.amount, window.unit)


def population_at(job: Job, task: Task, times: Sequence[Any]) -> pa.Table:
    if POPULATION not in job.program.definitions:
        raise Error("this model does not say whom to predict on a date", hint="give it the rows to predict")
    job.session.put(AT, pa.table({"time": np.array(times, "datetime64[D]" if task.whole_days else "datetime64[us]")}))
    return ask(job, POPULATION).rename_columns(task.keys)


def labelled(job: Job, task: Task, rows: pa.Table) -> pa.Table:
    """The rows with their targets. That is NULL where it has no value, as the mean of no orders has not."""
    (labels,) = elements(job, example_rows(rows, task, job.session), [element(LABEL, task.keys)])
    return rows.append_column(task.target, labels)


def outcome_span(job: Job) -> tuple[np.datetime64, np.datetime64]:
    """From when to when the data tells outcomes. A last date counts as a whole day."""
    daily, latest = (ask(job, name) for name in (OUTCOMES, LAST_OUTCOME))
    if not len(daily):
        raise Error("the table whose rows are to be predicted has no dated rows")
    days, counts = (column.to_numpy() for column in daily.sort_by(daily.column_names[0]).columns)
    gaps, later = np.diff(days).astype(int), counts.sum() - counts.cumsum()[:-1]
    few = later <= max(1, _STRAY_SHARE * counts.sum())
    strays = np.flatnonzero(few & (gaps > _STRAY_GAP * np.quantile(np.append(gaps[~few], 1), 0.99)))
    end = np.sort(latest.column(1).to_numpy())[strays[0] if len(strays) else -1].astype("datetime64[us]")
    return days[0].astype("datetime64[us]"), end + np.timedelta64(int(pa.types.is_date(latest.column(1).type)), "D")


def past_examples(job: Job, task: Task, seed: int, until: datetime.datetime | None, entities: int = 1) -> pa.Table:
    """The population at regular times whose windows lie wholly within the data, with their targets."""
    within, every = duration(task.within, "within"), duration(task.every, "every")
    start, end = outcome_span(job)
    if until:  # only now, since it takes the later rows to know that a window which ends right there is complete
        hide_later(job.session, task.times, until)
        end = min(end, np.datetime64(until, "us"))
    unit = "M" if every.unit in ("mo", "y") else "D" if task.whole_days else "m" if every.unit == "min" else "h"
    latest = shifted(end, within, -1).astype("datetime64[s]" if every.unit == "s" else f"datetime64[{unit}]")
    count = min(max(_WANTED_EXAMPLES // max(entities, 1), _FEWEST_TIMES), _MOST_TIMES)
    times = [shifted(latest.astype("datetime64[us]"), every, -k) for k in range(count)]
    times = [time for time in times if time >= shifted(start, within, 1)] or [time for time in times if time > start]
    if not times:
        days = (end - start) / np.timedelta64(1, "D")
        raise Error(f"the data spans {days:.0f} days, too few for a window of {task.within} with anything before it")
    rows = population_at(job, task, times)
    if not len(rows):
        raise Error("the population is empty at every time", hint="check `where`, and the dates of the rows")
    rows = rows.sort_by([(name, "ascending") for name in reversed(task.keys)])
    return labelled(job, replace(task, texts=text_columns(rows, task.keys)), fitting_sample(rows, seed))


def shifted(time: np.datetime64, length: Duration, count: int) -> np.datetime64:
    if length.unit not in ("mo", "y"):
        return time + np.timedelta64(count * seconds(length), "s")
    month = time.astype("datetime64[M]")
    moved = month + np.timedelta64(count * length.amount * (12 if length.unit == "y" else 1), "M")
    following = (moved + np.timedelta64(1, "M")).astype("datetime64[D]")
    last_day = following - np.timedelta64(1, "D") + (time - time.astype("datetime64[D]"))
    return min(moved + (time - month), last_day)


def in_whole_days(*lengths: Duration) -> bool:
    return all(length.unit in ("mo", "y") or seconds(length) % _DAY == 0 for length in lengths)


def _anchor(graph: Graph, name: str) -> Row:
    args: dict[str, str] = {}
    for column in (column for column, role in graph.examples.roles.items() if role == "id"):
        args[column] = fresh(stem(column), [TIME, *args.values()])
    args[str(graph.time)] = TIME
    return Row(name, args, list(args))


def _at(body: Body) -> Body:
    """The body with the times alone in place of its start, so that its first table supplies the entities."""
    body.rows[0] = replace(body.rows[0], positions=[str(body.graph.time)])
    return body
