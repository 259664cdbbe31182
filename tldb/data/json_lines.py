"""JSON Lines: an object on each line, and a column for each key."""

from __future__ import annotations

from typing import TextIO

from tldb.data.column_types import RawTable
from tldb.data.duck import Connection
from tldb.data.paths import plain_copy
from tldb.errors import Error
from tldb.ir.expr import unique
from tldb.ir.module import distinct_names
from tldb.sql.trees import literal, render

_OPTIONS = "format = 'newline_delimited', hive_partitioning = FALSE, ignore_errors = TRUE"  # a bad line is NULL
_FORM = 'each line holds one object, such as {"id": 1}'


def read_json_lines(connection: Connection, text: TextIO, table: str) -> RawTable:
    """Store the rows in a temporary table, as text: DuckDB would round large integers and guess at dates."""
    objects = f"{table}_objects"
    with plain_copy(text.readline().removeprefix("\ufeff"), text) as file:
        connection.execute(f"CREATE TEMPORARY TABLE {objects} AS FROM READ_JSON_OBJECTS({file}, {_OPTIONS})")
    keys = _keys(connection, objects)
    paths = ", ".join(render(literal("/" + key.replace("~", "~0").replace("/", "~1"))) for key in keys)
    cells = ", ".join(f"cells[{k + 1}] AS c{k}" for k in range(len(keys)))
    rows = f"SELECT JSON_EXTRACT_STRING(json, [{paths}]) AS cells FROM {objects}"
    connection.execute(f"CREATE TEMPORARY TABLE {table} AS SELECT {cells} FROM ({rows})")
    kinds = connection.execute(f"SELECT DISTINCT JSON_TYPE(json, [{paths}]) FROM {objects}").fetchall()
    connection.execute(f"DROP TABLE {objects}")
    quoted = [k for k in range(len(keys)) if all(row[k] in ("VARCHAR", "NULL", None) for (row,) in kinds)]
    return RawTable(table, dict(enumerate(distinct_names(key or f"column{k}" for k, key in enumerate(keys)))), quoted)


def _keys(connection: Connection, objects: str) -> tuple[str, ...]:
    """In the order in which they first occur."""
    listed = "CASE WHEN json LIKE '{%' THEN JSON_KEYS(json) END"
    found = connection.execute(f"SELECT {listed}, MIN(rowid) FROM {objects} GROUP BY 1 ORDER BY 2").fetchall()
    for row in (row for keys, row in found if keys is None):
        raise Error(f"record {row + 1} is not a JSON object", hint=_FORM)
    if not any(keys for keys, _ in found):
        raise Error("it has no keys", hint=_FORM)
    return unique(key for keys, _ in found for key in keys)
