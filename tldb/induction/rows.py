"""The rows that a user gives: examples with their labels, or rows to predict."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tldb.analysis.tables import matching
from tldb.data.database import Database, session_on
from tldb.data.session import Session
from tldb.errors import Error, listing, suggestion
from tldb.induction.asking import numbered
from tldb.induction.task import EXAMPLE, ROW, Task
from tldb.sql import trees

_TRUTHS = ({"1": 1, "0": 0}, {"1": 1, "-1": 0}, {"true": 1, "false": 0}, {"yes": 1, "no": 0}, {"y": 1, "n": 0})
_MOST_CLASSES = 25


def stored_name(given: Any, session: Session) -> str | None:
    """The table of the database that a name or a path stands for, if any."""
    if not isinstance(given, str | os.PathLike):
        return None
    if os.path.isfile(given) or (os.path.isdir(given) and not matching(str(given), session.names)):
        files = (name for name in session.names if os.path.exists(session.origin(name)))
        return next((name for name in files if os.path.samefile(session.origin(name), given)), None)
    if found := matching(str(given), session.names):
        return found[0]
    raise Error(f"`{given}` is neither a table nor a file", hint=suggestion(str(given), session.names))


def read_rows(given: Any, session: Session, most: int | None = None) -> pa.Table:
    """A table of the database, a file or a frame, in its own order. Beyond `most` rows, a sample of them."""
    if (name := stored_name(given, session)) is None:
        with session_on(None, Database({"rows": given}, session.text_format)) as own:
            return _read("rows", own, most)
    return _read(name, session, most)


def _read(name: str, session: Session, most: int | None) -> pa.Table:
    session.table(name)
    sample = f"USING SAMPLE RESERVOIR ({most} ROWS) REPEATABLE (0)" if most and session.rows(name) > most else ""
    return session.arrow(trees.template(f"SELECT * FROM t {sample}", t=trees.table(*session.locate(name))))


def find_column(name: str, columns: Sequence[str], where: str) -> str:
    if found := matching(name, columns):
        return found[0]
    raise Error(f"{where} no column `{name}`", hint=suggestion(name, columns) or f"there are {listing(columns)}")


def task_kind(target: pa.ChunkedArray, name: str, wanted: str | None) -> tuple[str, list[Any]]:
    """Whether a target is yes or no, one of several classes, or a number. With it, any classes."""
    values = target.unique()
    if len(values) < 2:
        found = f"is always {values[0].as_py()!r}" if len(values) else "has no values"
        raise Error(f"the target `{name}` {found}: with one class only there is nothing to learn")
    number = any(test(target.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))
    truth = len(values) == 2 and _truths(values) is not None
    kind = wanted or ("binary" if truth else "number" if number else "classes")
    if (kind == "binary" and not truth) or (kind == "number" and not (number or pa.types.is_boolean(target.type))):
        raise Error(
            f"the target `{name}` cannot be learned as {kind}: it holds {listing(map(str, values[:5].to_pylist()))}"
        )
    if kind != "classes":
        return kind, []
    if len(values) > _MOST_CLASSES:
        raise Error(
            f"the target `{name}` has {len(values):,} classes, and the most that can be learned is {_MOST_CLASSES}"
        )
    return kind, _class_values(values).sort().to_pylist()


def labels_of(target: pa.ChunkedArray, task: Task) -> np.ndarray:
    """0 or 1, a class's position, or the number."""
    if task.kind == "number":
        try:
            labels = target.cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowException as error:
            raise Error(f"the target `{task.target}` must hold numbers: {error}") from error
        if not np.isfinite(labels).all():
            raise Error(f"the target `{task.target}` holds a number that is not finite")
        return labels
    values = target.unique()
    spelled = [str(value) for value in _class_values(values).to_pylist()]
    known = _truths(values) if task.kind == "binary" else {str(name): k for k, name in enumerate(task.classes)}
    codes = [(known or {}).get(text.lower() if task.kind == "binary" else text) for text in spelled]
    if None in codes:
        raise Error(f"the target `{task.target}` holds `{spelled[codes.index(None)]}`, which the model does not know")
    return np.array(codes)[pc.index_in(target, values).to_numpy()]


def with_values(rows: pa.Table, columns: Sequence[str]) -> pa.Table:
    """The rows in which none of these columns is NULL or NaN."""
    for column in columns:
        rows = rows.filter(pc.invert(rows[column].is_null(nan_is_null=True)))
    return rows


def example_rows(given: pa.Table, task: Task, session: Session) -> pa.Table:
    """The columns of `Example` for each given row. They also become the session's table of that name."""
    given = _completed(given, task, session)
    columns = {name: given[find_column(name, given.column_names, "the rows have")] for name in task.given_columns}
    for name, column in columns.items():
        if column.null_count and (name == task.time or not task.numbered):
            raise Error(f"row {pc.index(column.is_null(), True).as_py() + 1} has no `{name}`")
        if name in task.texts:
            columns[name] = column.cast(pa.string())
        elif name == task.time:
            columns[name] = as_time(column, name, task.whole_days)
        elif pa.types.is_string(column.type):
            raise Error(f"`{name}` is text in these rows, but was not in the examples that the model learned from")
    rows = numbered(pa.table(columns), ROW) if task.numbered else pa.table(columns)
    if task.numbered:
        session.put(EXAMPLE, rows)
    else:
        rows_once = trees.template("SELECT DISTINCT * FROM t", t=trees.table(*session.register(rows)))
        session.put(EXAMPLE, session.arrow(rows_once))
    return rows


def text_columns(rows: pa.Table, names: Sequence[str]) -> list[str]:
    return [name for name in names if pa.types.is_string(rows[name].type)]


def as_time(column: pa.ChunkedArray, name: str, whole_days: bool = False) -> pa.ChunkedArray:
    try:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type) or not len(column):
            column = column.cast(pa.string()).cast(pa.timestamp("us"))
    except pa.ArrowException as error:
        raise Error(f"`{name}` must hold dates with the year first, such as 2020-01-31: {error}") from error
    if not pa.types.is_date(column.type) and not pa.types.is_timestamp(column.type):
        raise Error(f"`{name}` must hold dates or timestamps, not {column.type}")
    return column.cast(pa.date32(), safe=False) if whole_days else column


def _completed(given: pa.Table, task: Task, session: Session) -> pa.Table:
    """Rows that name their entry in the examples' own table get the columns that they lack from there."""
    lacking = [name for name in task.given_columns if not matching(name, given.column_names)]
    keys = [found[0] for name in task.table_key if (found := matching(name, given.column_names))]
    if not lacking or not keys or len(keys) < len(task.table_key) or not task.table or task.table not in session.names:
        return given
    stored = session.table(task.table)
    lacking = [name for name in lacking if name in stored.columns]
    same = (
        trees.template("a = b", a=trees.column(a, "g"), b=trees.column(b, "s")) for a, b in zip(keys, task.table_key)
    )
    query = trees.template(
        "SELECT * FROM given AS g JOIN stored AS s ON same",
        given=trees.Relation(session.register(numbered(given.select(keys), "#")), ()).aliased("g"),
        stored=trees.Relation(session.locate(task.table), ()).aliased("s"),
        same=trees.conjunction(same),
    )
    query.set("expressions", [trees.column("#", "g"), *(trees.column(name, "s") for name in lacking)])
    found = session.arrow(query)
    positions = pc.index_in(pa.array(np.arange(len(given))), found["#"])
    if positions.null_count:
        row = pc.index(positions.is_null(), True).as_py() + 1
        raise Error(f"the rows have no column `{lacking[0]}`, and row {row} is not in the table `{task.table}`")
    for name in lacking:
        given = given.append_column(name, found[name].take(positions))
    return given


def _truths(values: pa.Array) -> dict[str, int] | None:
    spelled = {str(value).lower() for value in _class_values(values).to_pylist()}
    return next((truths for truths in _TRUTHS if spelled <= truths.keys()), None)


def _class_values(values: pa.Array) -> pa.Array:
    """Whole numbers stay numbers, and all else becomes text."""
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        numbers = values.cast(pa.float64(), safe=False)
        values = numbers.cast(pa.int64()) if pc.all(pc.equal(pc.round(numbers), numbers)).as_py() else numbers
    return values if pa.types.is_integer(values.type) else values.cast(pa.string())
