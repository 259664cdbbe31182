"""A database: the tables of some data sources, behind one DuckDB connection."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

from tldb.data import instances
from tldb.data.duck import Connection, explained
from tldb.data.files import TableFile
from tldb.data.remote import RemoteTable, Snapshot
from tldb.data.session import Opened, Session
from tldb.data.sources import DuckFile, Frame, Remote, sources
from tldb.data.spark_source import SparkSource
from tldb.data.statistics import Counts
from tldb.data.text_format import TextFormat
from tldb.errors import Error
from tldb.sql import trees

_LIST_TABLES = """
    SELECT *, current_database(), current_schema() FROM (
        SELECT database_name, schema_name, table_name FROM duckdb_tables() WHERE NOT internal
        UNION ALL SELECT database_name, schema_name, view_name FROM duckdb_views() WHERE NOT internal
    )"""
_OPENING_HINT = "if this process has it open, pass that connection instead"
# A connection that the user owns serves one query at a time, whichever Database it was handed to.
_BORROWED = threading.RLock()


class Database:
    """Made by `tldb.connect`. It reads a table when a query first needs it, and never changes its sources."""

    def __init__(self, source: Any = None, text_format: TextFormat | None = None) -> None:
        self._text_format = text_format or TextFormat()
        self._sources = found = list(sources(source, self._text_format))
        self._tables = [item for item in found if isinstance(item, tuple)]
        self._files = [item for item in found if isinstance(item, DuckFile)]
        self._remotes = [item for item in found if isinstance(item, Remote)]
        self._borrowed = next((item for item in found if isinstance(item, Connection)), None)
        if self._borrowed and len(found) > 1:
            raise Error(
                "a DuckDB connection cannot be combined with other sources", hint="attach or register them on it"
            )
        self.spark = next((item for item in found if isinstance(item, SparkSource)), None)
        if self.spark and len(found) > 1:
            raise Error("Spark cannot be combined with other sources", hint="make tables or views of them in Spark")
        self._lock = threading.RLock()
        self._instance: instances.Instance | None = None
        self._busy = 0  # sessions that are open, and files that may have left a table that `_loaded` does not know
        self._loaded: dict[TableFile, tuple[object, Opened]] = {}
        self._counts: dict[object, Counts] = defaultdict(Counts)

    @property
    def tables(self) -> list[str]:
        """The names of the tables and views."""
        with self.session() as session:
            return sorted(session.names)

    def close(self) -> None:
        """Release files and memory. A later query opens them again."""
        with self._lock:
            if self._instance and (self._busy or self._files):
                self._instance.connection.close()
            elif self._instance:
                for _, opened in self._loaded.values():
                    self._drop(opened)
                self._instance.give_back()
            if self.spark:
                self.spark.close()
            self._instance, self._loaded = None, {}

    def release(self, path: Path | None) -> None:
        """Let go of a DuckDB file that is about to be written, if it is a source."""
        if any(file.path.resolve() == path for file in self._files):
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<tldb.Database with {', '.join(self.tables) or 'no tables'}>"

    @contextmanager
    def session(self) -> Iterator[Session]:
        """The tables as they are now, and room for temporary ones that is cleared afterwards."""
        with ExitStack() as stack:
            if self._borrowed:
                stack.enter_context(_BORROWED)
            connection = self._borrowed or stack.enter_context(self._cursor())
            snapshots = [stack.enter_context(closing(remote.snapshot())) for remote in self._remotes]
            session = self._new_session(connection)
            stack.callback(session.close)
            for name, table in self._tables:
                if isinstance(table, Frame):
                    session.offer(name, partial(self._open_frame, session, table), "a data frame")
                else:
                    session.offer(name, partial(self._open_file, session, table), str(table.path))
            if self._borrowed or self._files:
                for name, path in self._stored_tables(session).items():
                    session.offer(name, partial(self._open_stored, name, path), "a DuckDB database")
            for snapshot in snapshots:
                for name in snapshot.tables:
                    session.offer(name, partial(self._open_remote, session, snapshot, name), f"in {snapshot.shown}")
            yield session

    def _new_session(self, connection: Connection) -> Session:
        if not self.spark:
            return Session(connection, self._text_format)
        from tldb.data.spark import SparkSession

        with self._lock:
            return SparkSession(self.spark.open(), connection, self._text_format)

    def _own_connection(self) -> Connection:
        with self._lock:
            if self._instance is None:
                connection = (instance := instances.take()).connection
                for number, file in enumerate(self._files):
                    path = trees.render(trees.literal(str(file.path)))
                    with explained(f"cannot open {file.path} as a DuckDB database", _OPENING_HINT):
                        connection.execute(f"ATTACH {path} AS source{number} (TYPE duckdb, READ_ONLY)")
                self._instance = instance
            return self._instance.connection

    @contextmanager
    def _cursor(self) -> Iterator[Connection]:
        with self._lock:
            cursor = self._own_connection().cursor()
            self._busy += 1
        try:
            with cursor:
                yield cursor
        finally:
            with self._lock:
                self._busy -= 1

    def _drop(self, file: Opened) -> None:
        self._own_connection().execute(f"DROP {'VIEW' if file.decoded else 'TABLE'} {'.'.join(file.path)}")

    def _stored_tables(self, session: Session) -> dict[str, tuple[str, ...]]:
        """Each table under the name that SQL would find it by."""
        found = {}
        for *path, current, current_schema in sorted(session.fetch(_LIST_TABLES), key=lambda row: row[0] == "temp"):
            catalog, schema, name = path
            if self._borrowed and catalog not in (current, "temp"):
                found[".".join([catalog, name] if schema == "main" else path)] = tuple(path)
            elif self._borrowed or catalog != current:
                plain = schema == (current_schema if catalog == current else "main")
                key = name if plain else f"{schema}.{name}"
                if key in found and not self._borrowed:
                    session.offer(key, partial(self._open_stored, key, found[key]), "another DuckDB database")
                found[key] = tuple(path)
        return found

    def _open_stored(self, name: str, path: tuple[str, ...]) -> Opened:
        public = next(parts for parts in (path[2:], path[1:], path[::2], path) if ".".join(parts) == name)
        return Opened(path, self._counts[path], public=public)

    def _open_remote(self, session: Session, snapshot: Snapshot, name: str) -> Opened:
        path = snapshot.tables[name]
        public = path[-1:] if path[-1] == name else path
        return Opened((), Counts(), public=public, remote=RemoteTable(snapshot, name, session.receive))

    def _open_frame(self, session: Session, frame: Frame) -> Opened:
        path = session.register(frame.arrow(), f"cannot read the table `{frame.name}`")
        return Opened(path, self._counts[frame], decoded=True)

    def _open_file(self, session: Session, file: TableFile) -> Opened:
        with self._lock:
            version = file.version
            if file not in self._loaded or self._loaded[file][0] != version:
                self._busy += 1
                path, types = file.load(session.connection)
                self._busy -= file not in self._loaded  # another session may still read the version before
                self._loaded[file] = version, Opened(path, Counts(), types, decoded=not types)
            return self._loaded[file][1]


def connect(*sources: Any, **options: Any) -> Database:
    """Open files, folders, DuckDB and SQLite files, PostgreSQL URLs, dicts of tables, or a DuckDB connection.

    The `options` settle what a text file leaves open: `encoding`, `separator`, `header_line`, `decimal` ("." or ","),
    `dates` ("day-first" or "month-first") and `as_text` (names of columns). docs/sources.md describes them.
    """
    if len(sources) == 1 and isinstance(sources[0], Database) and not options:
        return sources[0]
    return Database(sources, TextFormat.of(options))


@contextmanager
def session_on(source: Any, database: Database | None = None) -> Iterator[Session]:
    """A session on a database, or on a data source that is open only for as long."""
    database = database or connect(source)
    try:
        with database.session() as session:
            yield session
    finally:
        if database is not source:
            database.close()
