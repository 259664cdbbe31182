"""One use of a database: its catalog, its statistics, and the temporary tables of one query."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import duckdb
import pyarrow as pa

from tldb.data.duck import Connection, DatabaseError, explained, unique_suffix
from tldb.data.needs import Need, needs
from tldb.data.remote import Keys, RemoteTable
from tldb.data.statistics import Counts
from tldb.data.text_format import TextFormat
from tldb.errors import Error
from tldb.ir.module import Module, Table
from tldb.ir.types import Type, from_sql
from tldb.sql import trees
from tldb.sql.dialects.base import DUCKDB, Dialect

_BYTES = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "PiB": 2**50}
_MOST_HELD = 5_000_000  # cells
_COLLATES = """
    SELECT current_setting('default_collation') <> '' OR EXISTS (
        FROM (SELECT sql FROM duckdb_tables() UNION ALL SELECT sql FROM duckdb_views() WHERE NOT internal)
        WHERE sql ILIKE '%collate%'
    )"""
_CHANGING = threading.RLock()


@dataclass(frozen=True)
class Opened:
    path: tuple[str, ...]
    counts: Counts
    types: tuple[Type, ...] = ()  # where more is known of them than DuckDB states
    public: tuple[str, ...] = ()  # the parts of its name, if it has several
    decoded: bool = False  # on every scan, as Parquet and Arrow are
    remote: RemoteTable | None = None  # in place of a path


class Session:
    dialect: Dialect = DUCKDB

    def __init__(self, connection: Connection, text_format: TextFormat) -> None:
        self.connection, self.text_format = connection, text_format
        self._needs: dict[str, Need] = {}
        self._offers: dict[str, list[tuple[Callable[[], Opened], str]]] = {}
        self._opened: dict[str, Opened] = {}
        self._tables: dict[str, Table] = {}
        self._rows: dict[str, int] = {}
        self._undo: list[Callable[[], object]] = []

    def offer(self, name: str, opener: Callable[[], Opened], origin: str) -> None:
        self._offers.setdefault(name, []).append((opener, origin))

    def put(self, name: str, rows: pa.Table) -> None:
        """Add a table for this session. It hides any other of that name."""
        self._replace(name, Opened(self.register(rows), Counts(), decoded=True))

    def narrow(self, name: str, condition: trees.Sql) -> None:
        """Hide the rows of a table that fail a condition."""
        self.table(name)
        whole, view = self._opened[name], f"tldb_{unique_suffix()}"
        rows = trees.select([trees.template("*")], trees.table(*self.locate(name)), [condition])
        self._undo.append(lambda: self.connection.execute(f"DROP VIEW IF EXISTS temp.main.{view}"))
        self.fetch(f"CREATE TEMPORARY VIEW {view} AS {trees.render(rows)}")
        self._replace(name, replace(whole, path=("temp", "main", view), counts=Counts(), remote=None))

    def reading(self, module: Module, fetch: bool = False) -> Session:
        """This session for one module, which may see no more of a remote table than that module needs.

        Unless they are to be fetched now, the other system counts its rows for the planner.
        """
        tables = (name for name, entry in module.entries.items() if isinstance(entry, Table))
        view = copy(self)
        view._needs = needs(module, {name for name in tables if self._opened[name].remote})
        for name in view._needs if fetch else ():
            view.locate(name)
        return view

    def hold(self, name: str) -> None:
        """Copy a small table into DuckDB's own format, if it would otherwise be decoded for each of many scans."""
        opened = self._opened[name]
        if opened.decoded and self.rows(name) * len(self._tables[name].columns) <= _MOST_HELD:
            path = self.store(trees.all_of(opened.path))
            self._opened[name] = replace(opened, path=path, decoded=False)

    def _replace(self, name: str, opened: Opened) -> None:
        self._offers[name] = [(lambda: opened, "a table of tldb's own")]
        for known in (self._tables, self._rows):
            known.pop(name, None)

    def make_room(self, names: Collection[str]) -> None:
        """Spell the tables that have one of these names in lower case. Programs find them either way."""
        for name in self._offers.keys() & set(names):
            self._offers.setdefault(name.lower(), self._offers.pop(name))

    def origin(self, name: str) -> str:
        return self._offers[name][0][1]

    @property
    def names(self) -> Collection[str]:
        return self._offers.keys()

    def table(self, name: str) -> Table:
        if name not in self._tables:
            (opener, origin), *others = self._offers[name]
            if others:
                raise Error(f"there are two tables named `{name}`: {origin}, and {others[0][1]}")
            self._opened[name] = opened = opener()
            if opened.remote:
                columns, kinds = opened.remote.columns, opened.remote.types
            else:
                found = self.fetch(f"DESCRIBE {trees.render(trees.table(*opened.path))}", f"cannot read `{name}`")
                columns = tuple(row[0] for row in found)
                kinds = opened.types or tuple(from_sql(row[1]) for row in found)
            if any("ZONE" in kind.sql or "TZ" in kind.sql for kind in kinds):
                self._use_utc()
            self._tables[name] = Table(name, columns, kinds)
        return self._tables[name]

    def locate(self, name: str) -> tuple[str, ...]:
        remote = self._opened[name].remote
        return remote.extract(self._needs.get(name, remote.whole)).path if remote else self._opened[name].path

    def remote_keys(self, name: str) -> Keys:
        """The keys that another database system states."""
        remote = self._opened[name].remote
        return remote.keys() if remote else Keys()

    def public_path(self, name: str) -> tuple[str, ...]:
        """The table's name in SQL that runs elsewhere."""
        return self._opened[name].public or (name,)

    def rows(self, table: str) -> int:
        if remote := self._opened[table].remote:
            return remote.rows(self._needs.get(table, remote.whole))
        if table not in self._rows:
            count = trees.template("SELECT COUNT(*) FROM t", t=trees.table(*self.locate(table)))
            self._rows[table] = self.fetch(count)[0][0]
        return self._rows[table]

    def distinct(self, table: str, column: int) -> float:
        opened, name = self._opened[table], self._tables[table].columns[column]
        found = opened.remote.sample(self._needs.get(table, opened.remote.whole), column) if opened.remote else opened
        return found.counts.distinct(self.fetch, trees.table(*found.path), name, self.rows(table))

    @property
    def memory(self) -> float:
        """DuckDB's memory limit in bytes, which by default follows the machine's or the container's."""
        amount, _, unit = self.setting("memory_limit").partition(" ")
        return float(amount) * _BYTES.get(unit, 1)

    def fetch(self, query: trees.Sql | str, doing: str = "") -> list[tuple[Any, ...]]:
        with explained(doing):
            return self.connection.execute(query if isinstance(query, str) else trees.render(query)).fetchall()

    def stream(self, query: trees.Sql, take: Callable[[Any, pa.Schema], Any]) -> Any:
        def batches(reader: pa.RecordBatchReader) -> Any:
            try:
                yield from reader
            except OSError as error:  # how Arrow passes on what DuckDB raises after the first batch
                raise duckdb.Error(str(error)) from error

        with explained(), self.connection.sql(trees.render(self.local(query))).to_arrow_reader() as reader:
            return take(batches(reader), reader.schema)

    def arrow(self, query: trees.Sql) -> pa.Table:
        with explained():
            return self.connection.sql(trees.render(query)).to_arrow_table()

    def local(self, query: trees.Sql) -> trees.Sql:
        """A query that gives the same rows on `connection`."""
        return query

    def register(self, table: pa.Table | pa.RecordBatchReader, doing: str = "") -> tuple[str, ...]:
        name = f"tldb_{unique_suffix()}"
        with explained(doing):
            self.connection.register(name, table)
        self._undo.append(lambda: self.connection.unregister(name))
        return ("temp", "main", name)

    def store(self, query: trees.Sql) -> tuple[str, ...]:
        return self._store(query)[0]

    def receive(
        self, rows: pa.RecordBatchReader, values: Sequence[trees.Sql], doing: str
    ) -> tuple[tuple[str, ...], int]:
        """Store values that are computed from a stream, and count them."""
        return self._store(trees.select(values, trees.table(*self.register(rows, doing))), doing)

    def _store(self, query: trees.Sql, doing: str = "") -> tuple[tuple[str, ...], int]:
        name = f"tldb_{unique_suffix()}"
        self._undo.append(lambda: self.connection.execute(f"DROP TABLE IF EXISTS temp.main.{name}"))
        ((rows,),) = self.fetch(f"CREATE TEMPORARY TABLE {name} AS {trees.render(query)}", doing)
        return ("temp", "main", name), rows

    def interrupt(self) -> None:
        """Stop the statement that is running, from another thread."""
        self.connection.interrupt()

    def may_collate(self) -> bool:
        """Whether DuckDB may compare the text of a table in use other than byte by byte."""
        return (
            any(opened.public and not opened.remote for opened in self._opened.values()) and self.fetch(_COLLATES)[0][0]
        )

    def setting(self, name: str) -> Any:
        return self.fetch(f"SELECT current_setting('{name}')")[0][0]

    def set(self, name: str, value: str | int) -> None:
        self.fetch(f"SET {name} = {trees.render(trees.literal(value))}", f"cannot set {name}")

    @contextmanager
    def changed(self, name: str, value: str | int) -> Iterator[None]:
        """A setting holds for a whole database, so those who change one take turns."""
        with _CHANGING:
            before = self.setting(name)
            try:
                self.set(name, value)
                yield
            finally:
                with suppress(DatabaseError):  # a failed transaction of the user's refuses every statement
                    self.fetch(f"RESET {name}")  # a limit is reported rounded, so a default is better reset than set
                    if self.setting(name) != before:
                        self.set(name, before)

    def drop(self, path: tuple[str, ...]) -> None:
        """A table that was stored, before the session ends."""
        self.fetch(f"DROP TABLE {trees.render(trees.table(*path))}")

    def close(self) -> None:
        while self._undo:
            with suppress(duckdb.Error):  # a failed transaction of the user's takes its tables with it
                self._undo.pop()()

    def _use_utc(self) -> None:
        """Dates and hours of zoned timestamps must not depend on where a program runs."""
        zone = self.setting("TimeZone")
        if zone != "UTC":
            self._undo.append(lambda: self.connection.execute(f"SET TimeZone = {trees.render(trees.literal(zone))}"))
            self.fetch("SET TimeZone = 'UTC'")
