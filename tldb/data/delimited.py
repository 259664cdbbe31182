"""CSV and its kin, as people and spreadsheets save them."""

from __future__ import annotations

from itertools import islice
from typing import TextIO

from tldb.data.column_types import RawTable
from tldb.data.duck import Connection
from tldb.data.layout import layout
from tldb.data.paths import plain_copy
from tldb.data.text_format import TextFormat, option
from tldb.errors import Error
from tldb.ir.module import distinct_names
from tldb.sql.trees import literal, render

_HEAD = 60  # lines that decide the layout
_READ = """READ_CSV({file}, delim = {separator}, columns = {{{columns}}}, quote = '"', escape = '"', comment = '',
    auto_detect = FALSE, header = FALSE, hive_partitioning = FALSE, allow_quoted_nulls = {wide},
    rejects_table = '{table}_rejects', rejects_scan = '{table}_scans')"""
_FAULTS = {
    "MISSING COLUMNS": "has fewer fields than the header",
    "TOO MANY COLUMNS": "has more fields than the header",
    "UNQUOTED VALUE": "has a quote that does not close at the end of its field",
    "LINE SIZE OVER MAXIMUM": "is too long, or has a quote that does not close",
}


def read_delimited(
    connection: Connection, text: TextIO, format_: TextFormat, table: str, usual_separator: str | None = None
) -> RawTable:
    """Store the rows in a temporary table."""
    head = list(islice(text, max(format_.header_line or 0, 1) + _HEAD))
    head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]
    if "\0" in "".join(head[:1]):
        raise Error(f"it is not {format_.encoding} text", hint=f"if it is UTF-16, give {option('encoding', 'utf-16')}")
    found = layout(head, format_, usual_separator)
    columns, above = [f"c{k}" for k in range(len(found.names))], found.lines_before_rows
    with plain_copy("".join(head[above:]), text) as file:
        source = _READ.format(
            file=file,
            separator=render(literal(found.separator)),
            columns=", ".join(f"{column}: 'VARCHAR'" for column in columns),
            wide=len(columns) > 1,
            table=table,
        )
        # Spreadsheets save an empty row as its separators alone. In a single column, "" is a row with a NULL.
        filled = " OR ".join(f"{column} >= '!' OR TRIM({column}, ' \t') <> ''" for column in columns)
        rows = f"* FROM {source} WHERE {filled}"
        if not columns[1:]:
            rows = f"NULLIF(c0, '') AS c0 FROM {source} AS t WHERE {filled} OR t.c0 = ''"
        connection.execute(f"CREATE TEMPORARY TABLE {table} AS SELECT {rows}")
    _refuse_broken_lines(connection, table, found.separator, above)
    kept = [k for k, name in enumerate(found.names) if name or _has_values(connection, table, k)]
    names = distinct_names(found.names[k] or f"column{number}" for number, k in enumerate(kept))
    return RawTable(table, dict(zip(kept, names)), semicolons=found.separator == ";", spaced=found.spaced)


def _refuse_broken_lines(connection: Connection, table: str, separator: str, above: int) -> None:
    """Blank lines are all that DuckDB may have left out."""
    blanks = render(literal(f" \t\n\x1a{separator}"))
    query = f"SELECT line, error_type, csv_line FROM {table}_rejects WHERE TRIM(csv_line, {blanks}) <> ''"
    for line, fault, text in connection.execute(f"{query} ORDER BY line LIMIT 1").fetchall():
        hint = (
            f"correct it; if the separator or the header was mistaken, give --separator or {option('header_line', 'N')}"
        )
        raise Error(f"line {line + above} {_FAULTS.get(fault, 'is malformed')}: {text.strip()[:80]!r}", hint=hint)


def _has_values(connection: Connection, table: str, column: int) -> bool:
    return bool(connection.execute(f"SELECT 1 FROM {table} WHERE TRIM(c{column}) <> '' LIMIT 1").fetchall())
