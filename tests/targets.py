"""The databases that exported SQL is run on. Each is set up so that what depends on a setting would show."""

import datetime
import sqlite3
from contextlib import closing, contextmanager
from decimal import Decimal

import duckdb
import pyarrow as pa

from tests import servers

ZONE = "America/St_Johns"


@contextmanager
def duckdb_with(tables):
    with duckdb.connect() as connection:
        connection.execute(f"SET TimeZone = '{ZONE}'")
        for name, rows in tables.items():
            connection.register(name, rows)
        yield lambda sql: rows_of(connection.sql(sql).to_arrow_table())


@contextmanager
def sqlite_with(tables):
    with closing(sqlite3.connect(":memory:")) as connection:
        for name, rows in tables.items():
            columns = [quoted(field.name) + " COLLATE NOCASE" * is_text(field.type) for field in rows.schema]
            connection.execute(f"CREATE TABLE {quoted(name)} ({', '.join(columns)})")
            marks = ", ".join("?" * len(columns))
            connection.executemany(f"INSERT INTO {quoted(name)} VALUES ({marks})", as_in_sqlite(rows_of(rows)))
        yield lambda sql: connection.execute(sql).fetchall()


class PostgresTarget:
    """A database that sorts text as English does, and whose text columns ignore case."""

    def __init__(self, server):
        options = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'"
        servers.execute(server.url(), f"CREATE DATABASE exported {options}")
        self.connection = servers.connect(server.url("exported"))
        self._execute(f"""
            CREATE COLLATION blind (PROVIDER = icu, LOCALE = 'und-u-ks-level1', DETERMINISTIC = false);
            SET TimeZone = '{ZONE}'; SET DateStyle = 'SQL, DMY'; SET standard_conforming_strings = off;
            SET jit = off; SET statement_timeout = '20s'""")

    @contextmanager
    def __call__(self, tables):
        try:
            for name, rows in tables.items():
                with self.connection.cursor() as cursor:
                    cursor.adbc_ingest(name, storable(rows), temporary=True)
                for column in (field.name for field in rows.schema if is_text(field.type)):
                    self._execute(f"ALTER TABLE {quoted(name)} ALTER {quoted(column)} TYPE text COLLATE blind")
                self._execute(f"ANALYZE {quoted(name)}")
            yield self._rows
        finally:
            self._execute("DISCARD TEMP")

    def _execute(self, script):
        with self.connection.cursor() as cursor:
            cursor.executescript(script)

    def _rows(self, sql):
        with self.connection.cursor() as cursor:
            cursor.execute(sql)
            rows = cursor.fetch_arrow_table()
        numeric = [(field.metadata or {}).get(b"ADBC:postgresql:typname") == b"numeric" for field in rows.schema]
        return [tuple(Decimal(v) if v and is_ else v for v, is_ in zip(row, numeric)) for row in rows_of(rows)]


def storable(rows):
    """In types that every database has."""

    def plain(type_):
        if pa.types.is_timestamp(type_):
            return pa.timestamp("us", type_.tz and "UTC")
        if pa.types.is_null(type_) or pa.types.is_unsigned_integer(type_):
            return pa.decimal128(20) if type_ == pa.uint64() else pa.int64()
        return pa.string() if is_text(type_) else type_

    return rows.cast(pa.schema([(field.name, plain(field.type)) for field in rows.schema]))


def is_text(type_):
    return pa.types.is_string(type_) or pa.types.is_large_string(type_) or pa.types.is_dictionary(type_)


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def rows_of(table):
    """With moments in UTC, and durations as Python's."""

    def plain(value):
        if isinstance(value, pa.MonthDayNano):
            return datetime.timedelta(30 * value.months + value.days, microseconds=value.nanoseconds // 1000)
        return value.astimezone(datetime.UTC) if getattr(value, "tzinfo", None) else value

    columns = (storable(pa.table([column], ["c"]))[0] for column in table.columns)
    return list(zip(*(map(plain, column.to_pylist()) for column in columns)))


def as_in_sqlite(rows):
    def plain(value):
        if isinstance(value, datetime.datetime):
            return f"{value:%Y-%m-%d %H:%M:%S}" + f".{value.microsecond:06d}".rstrip("0").rstrip(".")
        return str(value) if isinstance(value, datetime.date) else float(value) if isinstance(value, Decimal) else value

    return [tuple(map(plain, row)) for row in rows]


def in_order(rows):
    def rank(value):
        return (2, 0) if value is None else (1, 0) if value != value else (0, value)

    return sorted(rows, key=lambda row: tuple(map(rank, row)))
