"""The tables, types and keys of a PostgreSQL database, within one read-only transaction."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa

from tldb.data.postgres import Transaction
from tldb.data.remote import ForeignKey, Keys, RemoteColumn, Snapshot
from tldb.data.urls import PostgresUrl
from tldb.errors import Error
from tldb.ir.expr import Scalar
from tldb.ir.types import DATE, TEXT, TIMESTAMP, ZONED_TIMESTAMP, from_sql

_TABLES = """
    SELECT c.oid::int8, nspname::text, relname::text, pg_table_is_visible(c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
        AND nspname !~ '^pg_' AND nspname <> 'information_schema'
        AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
        AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')"""
_COLUMNS = """
    WITH RECURSIVE typed(position, name, type, modifier) AS (
        SELECT attnum, attname, atttypid, atttypmod FROM pg_attribute
        WHERE attrelid = {table} AND attnum > 0 AND NOT attisdropped
            AND has_column_privilege(attrelid, attnum, 'SELECT')
        UNION ALL
        SELECT position, name, typbasetype, typtypmod FROM typed JOIN pg_type t ON t.oid = type WHERE typtype = 'd'
    )
    SELECT name::text, format_type(type, NULL), format_type(type, modifier)
    FROM typed JOIN pg_type t ON t.oid = type WHERE typtype <> 'd' ORDER BY position"""
_NAMES = """ARRAY(
    SELECT attname::text FROM unnest({0}) WITH ORDINALITY AS part(number, position)
    JOIN pg_attribute ON attrelid = {1} AND attnum = number ORDER BY position)"""
_KEYS = f"""
    SELECT {_NAMES.format("conkey", "conrelid")}, confrelid::int8, {_NAMES.format("confkey", "confrelid")}
    FROM pg_constraint WHERE conrelid = {{table}} AND contype IN ('p', 'f') ORDER BY oid"""
# TRUNCATE and DROP do not respect snapshots. Tables that were read are locked, and the functions see the present.
_REPLACED = """
    SELECT relname::text FROM pg_class JOIN pg_locks ON relation = oid
    WHERE pid = pg_backend_pid() AND relkind IN ('r', 'm') AND relfilenode NOT IN (0, pg_relation_filenode(oid))"""

_SAME = {
    "boolean": "BOOLEAN",
    "smallint": "SMALLINT",
    "integer": "INTEGER",
    "bigint": "BIGINT",
    "real": "FLOAT",
    "double precision": "DOUBLE",
    "interval": "INTERVAL",
    "time without time zone": "TIME",
    "bytea": "BLOB",
}
_MOMENTS = {"date": DATE, "timestamp without time zone": TIMESTAMP, "timestamp with time zone": ZONED_TIMESTAMP}
# The driver turns infinity into an arbitrary moment, so it travels as the year 200,000 or 4700 BC.
_FINITE = "CASE {0} WHEN 'infinity' THEN '200000-01-01' WHEN '-infinity' THEN '4700-01-01 BC' ELSE {0} END"
_INFINITE = "CASE c WHEN '200000-01-01' THEN 'infinity' WHEN '4700-01-01 (BC)' THEN '-infinity' ELSE c END"
_MOST_DIGITS = 38


class PostgresSnapshot(Snapshot):
    dialect = "postgres"

    def __init__(self, url: PostgresUrl) -> None:
        self.shown, self._transaction = str(url), Transaction(url)
        try:
            self._transaction.execute("SET LOCAL synchronize_seqscans = off")  # so rows come in one order each time
            found = {
                (name if visible else f"{schema}.{name}"): (number, (schema, name))
                for number, schema, name, visible in self.fetch(_TABLES)
            }
        except BaseException:
            self.close()
            raise
        self.tables = {name: path for name, (_, path) in found.items()}
        self._numbers = {name: number for name, (number, _) in found.items()}

    def columns(self, table: str) -> list[RemoteColumn]:
        source = self.quoted(*self.tables[table])
        self._transaction.execute(f"SELECT FROM {source} LIMIT 0")
        if self.fetch(f"SELECT {self.literal(source)}::regclass::oid::int8") != [(self._numbers[table],)]:
            raise self._replaced(table)
        if not (stated := self.fetch(_COLUMNS.format(table=self._numbers[table]))):
            raise Error(f"the table `{table}` of {self.shown} has no columns")
        return [self._column(source, *column) for column in stated]

    def keys(self, table: str) -> Keys:
        names = {number: name for name, number in self._numbers.items()}
        found = self.fetch(_KEYS.format(table=self._numbers[table]))
        return Keys(
            next((tuple(columns) for columns, parent, _ in found if not parent), ()),
            tuple(ForeignKey(tuple(own), names[parent], tuple(key)) for own, parent, key in found if parent in names),
        )

    def fetch(self, query: str) -> list[tuple[Any, ...]]:
        return self._transaction.fetch(query)

    @contextmanager
    def stream(self, query: str, columns: Sequence[RemoteColumn]) -> Iterator[pa.RecordBatchReader]:
        with self._transaction.stream(query) as rows:
            yield rows
        if replaced := self.fetch(_REPLACED):
            raise self._replaced(replaced[0][0])

    def close(self) -> None:
        self._transaction.close()

    def literal(self, value: Scalar) -> str:
        return f"'{value!r}'::float8" if isinstance(value, float) else super().literal(value)

    def _column(self, source: str, name: str, kind: str, stated: str) -> RemoteColumn:
        value = f"t.{self.quoted(name)}"
        if kind in _SAME:
            return RemoteColumn(name, from_sql(_SAME[kind]), value, value)
        if kind in _MOMENTS:
            return RemoteColumn(name, _MOMENTS[kind], _FINITE.format(value), value, _INFINITE)
        if kind not in ("numeric", "money"):
            return RemoteColumn(name, TEXT, f"{value}::text", f"{value}::text")
        value = f"{value}::numeric"
        size = re.fullmatch(r"numeric\((\d+),(\d+)\)", stated)
        digits, scale = map(int, size.groups()) if size else (0, 0)
        if not 0 < digits <= _MOST_DIGITS or scale > digits:
            digits, scale = self._measured(source, value)
        if digits > _MOST_DIGITS:
            doubt = f"the column `{name}` is text because it holds NaN, infinity or more than {_MOST_DIGITS} digits"
            return RemoteColumn(name, replace(TEXT, doubt=f"{doubt}; `float(…)` rounds it"), f"{value}::text", None)
        return RemoteColumn(name, from_sql(f"DECIMAL({digits},{scale})"), f"{value}::text", value)

    def _measured(self, source: str, value: str) -> tuple[int, int]:
        """The digits and decimal places that hold all the values of a NUMERIC without a stated size."""
        query = f"SELECT coalesce(trunc(max(abs({value}))), 0)::text, coalesce(max(scale({value})), 0)"
        ((largest, scale),) = self.fetch(f"{query} FROM {source} AS t")
        whole = len(largest) if largest.isdigit() else _MOST_DIGITS + 1
        return max(whole + scale, _MOST_DIGITS), scale

    def _replaced(self, table: str) -> Error:
        return Error(f"the table `{table}` of {self.shown} was replaced while it was being read", hint="run this again")
