"""Examples that a user gives as a table, and what they mean for the rest of the database."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from tldb.analysis.tables import matching
from tldb.data.session import Session
from tldb.discovery.discover import describe_examples
from tldb.discovery.model import Schema, TableSchema
from tldb.errors import Error, counted, listing
from tldb.induction.paths import Graph
from tldb.induction.rows import as_time, find_column, read_rows, stored_name, task_kind, text_columns, with_values
from tldb.induction.task import EXAMPLE, ROW, Task

MOST_READ = 1_000_000


@dataclass
class Examples:
    rows: pa.Table  # with the target
    task: Task
    table: TableSchema
    own_table: str | None = None
    targets: list[tuple[str, str]] = field(default_factory=list)  # the columns of the database that hold the target
    unused: list[str] = field(default_factory=list)  # tables that hold nothing else
    rules: str = ""  # that say who is predicted, and how examples are labelled
    notes: list[str] = field(default_factory=list)


def given_examples(
    session: Session,
    schema: Schema,
    given: Any,
    target: str,
    time: str | None,
    kind: str | None,
    ignored: Collection[str],
) -> Examples:
    stored, rows, notes = stored_name(given, session), read_rows(given, session, MOST_READ), []
    target = find_column(target, rows.column_names, "the examples have")
    if not len(rows):
        raise Error("there are no examples: the table has no rows")
    if time:
        time = find_column(time, rows.column_names, "the examples have")
        rows = rows.set_column(rows.column_names.index(time), time, as_time(rows[time], time))
    session.put(EXAMPLE, rows)
    others = {name: table for name, table in schema.items() if name != stored}
    table = schema.get(stored or "") or describe_examples(session, others, EXAMPLE)
    if not time and (time := table.time):
        notes.append(f"time: the column `{time}`, so an example sees only earlier rows")
    elif not time and table.doubt:
        raise Error(
            f"the examples may have a time: {table.doubt}", hint="name it with `time`, or leave that column out"
        )
    if target == time or any(target in link.columns for link in table.links) or (target,) == table.key:
        raise Error(
            f"the target `{target}` is the examples' {'time' if target == time else 'key'}, which is never predicted"
        )
    roles = {name: "unused" if name in (target, *ignored) else role for name, role in table.roles.items()}
    attributes = [name for name, role in roles.items() if role in ("number", "category", "time") and name != time]
    parents = {link.table for other in schema.values() for link in other.links}
    own_table = stored if stored in schema and (attributes or stored in parents) else None
    table = replace(table, name=EXAMPLE, time=time, roles=roles, key=table.key if own_table else ())

    labelled = [
        name
        for name, other in schema.items()
        if name not in parents and name != own_table and _holds_labels(other, table, target)
    ]
    usable = {name: other for name, other in schema.items() if name not in labelled}
    starts = [path[0].source for path in Graph(usable, table, time, own_table=own_table).paths(2) if path]
    linking = [name for name in roles if name != time and any(name in source for source in starts)]
    if not linking and (not attributes or (others and not own_table)):
        hint = "a column must be named like a key that `tldb schema` shows, and hold values that occur in that key"
        raise Error(f"no link leads from the examples ({listing(roles)}) to any table", hint=hint)

    columns = [*linking, *filter(None, [time]), *(name for name in attributes if name not in linking)]
    complete = with_values(rows, [target, *filter(None, [time]), *(() if attributes else linking)])
    if len(complete) < len(rows):
        notes.append(f"left out: {counted(len(rows) - len(complete), 'example')} without a target, a time or a key")
    if attributes and ROW in map(str.casefold, columns):
        raise Error(f"the examples have a column `{ROW}`, which the model needs for itself", hint="rename it")
    kind, classes = task_kind(complete[target], target, kind)
    task = Task(
        target,
        kind,
        keys=[ROW] if attributes else columns,
        time=time,
        whole_days=bool(time and pa.types.is_date(rows[time].type)),
        columns=columns if attributes else [],
        texts=text_columns(rows, columns),
        classes=classes,
        table=own_table,
        table_key=list(table.key),
    )
    entities = [link.table for link in table.links if link.table in schema and not own_table]
    holders = (*labelled, *entities, *filter(None, [own_table]))
    targets = [(name, column) for name in holders for column in matching(target, schema[name].roles)]
    return Examples(complete, task, table, own_table, targets, labelled, notes=notes)


def _holds_labels(other: TableSchema, examples: TableSchema, target: str) -> bool:
    """Whether a table of the database is these examples again, or others of their kind, such as a test set."""
    own = {name.casefold() for name in examples.roles}
    columns = {name.casefold() for name in other.roles}
    return (
        target.casefold() in columns and len(columns - own) <= 1 and len(own - columns) <= 1 and len(columns & own) > 1
    )
