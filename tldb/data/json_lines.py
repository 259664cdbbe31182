"""JSON Lines: an object on each line, and a column for each key."""

from __future__ import annotations

import json
from typing import TextIO

from tldb.data.column_types import RawTable
from tldb.data.duck import Connection
from tldb.data.paths import plain_copy
from tldb.errors import Error
from tldb.ir.module import distinct_names
from tldb.sql.trees import literal, render

_OPTIONS = "format = 'newline_delimited', hive_partitioning = FALSE, ignore_errors = TRUE"  # a bad line is NULL
_FORM = 'each line holds one object, such as {"id": 1}'


def read_json_lines(connection: Connection, text: TextIO, table: str) -> RawTable:
    """Store the rows in a temporary table, as text: DuckDB would round large integers and guess at dates."""
    with plain_copy(text.readline().removeprefix("\ufeff"), text) as file:
        objects = f"READ_JSON_OBJECTS({file}, {_OPTIONS})"
        kinds = _kinds(connection, objects)
        paths = ", ".join(render(literal("/" + key.replace("~", "~0").replace("/", "~1"))) for key in kinds)
        cells = ", ".join(f"cells[{k + 1}] AS c{k}" for k in range(len(kinds)))
        rows = f"SELECT JSON_EXTRACT_STRING(json, [{paths}]) AS cells FROM {objects}"
        connection.execute(f"CREATE TEMPORARY TABLE {table} AS SELECT {cells} FROM ({rows})")
    names = distinct_names(key or f"column{k}" for k, key in enumerate(kinds))
    return RawTable(table, dict(enumerate(names)), [k for k, kind in enumerate(kinds.values()) if kind == "VARCHAR"])


def _kinds(connection: Connection, objects: str) -> dict[str, object]:
    """Each key, and the type that DuckDB finds for its values."""
    other = "COALESCE(json NOT LIKE '{%', TRUE)"
    query = f"SELECT JSON_GROUP_STRUCTURE(json), BOOL_OR({other}) FROM {objects}"
    ((structure, faulty),) = connection.execute(query).fetchall()
    if faulty:
        ((number,),) = connection.execute(
            f"SELECT MIN(ordinality) FROM {objects} WITH ORDINALITY WHERE {other}"
        ).fetchall()
        raise Error(f"record {number} is not a JSON object", hint=_FORM)
    if not isinstance(kinds := json.loads(structure or "null"), dict):
        raise Error("it has no keys", hint=_FORM)
    return kinds
