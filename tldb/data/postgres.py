"""A connection to PostgreSQL, by ADBC. Its DB-API layer is passed over, since that imports pandas."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa

from tldb.data.urls import PostgresUrl, malformed
from tldb.errors import Error

try:
    import adbc_driver_manager as adbc
    import adbc_driver_postgresql
except ImportError:
    hint = "install tldb with its `postgres` extra, or run `pip install adbc-driver-postgresql`"
    raise Error("the driver for PostgreSQL is not installed", hint=hint) from None

_SETTINGS = "SET LOCAL TimeZone = 'UTC'; SET LOCAL standard_conforming_strings = on; SET LOCAL client_encoding = 'UTF8'"


class Transaction:
    """Whatever it has not committed is undone when it closes, or when its connection is lost."""

    def __init__(self, url: PostgresUrl, writing: bool = False) -> None:
        self._doing = f"cannot {'write to' if writing else 'read'} {url}"
        with ExitStack() as opened:
            self._connection = _connected(url, opened)
            self.execute(f"BEGIN {'' if writing else 'ISOLATION LEVEL REPEATABLE READ READ ONLY'}; {_SETTINGS}")
            self.close = opened.pop_all().close

    def execute(self, script: str) -> None:
        with self._statement() as statement:
            statement.set_sql_query(script)
            statement.execute_update()

    def fetch(self, query: str) -> list[tuple[Any, ...]]:
        with self.stream(query) as rows:
            return list(zip(*(column.to_pylist() for column in rows.read_all().columns)))

    @contextmanager
    def stream(self, query: str) -> Iterator[pa.RecordBatchReader]:
        with self._statement() as statement:
            statement.set_sql_query(query)
            with pa.RecordBatchReader.from_stream(statement.execute_query()[0]) as rows:
                yield rows

    def upload(self, temporary_table: str, rows: pa.RecordBatchReader) -> None:
        with self._statement() as statement:
            statement.set_options(**{"adbc.ingest.target_table": temporary_table, "adbc.ingest.temporary": "true"})
            statement.bind_stream(rows.__arrow_c_stream__())
            statement.execute_update()

    @contextmanager
    def _statement(self) -> Iterator[adbc.AdbcStatement]:
        try:
            with adbc.AdbcStatement(self._connection) as statement:
                yield statement
        except (adbc.Error, pa.ArrowException, OSError) as error:
            raise Error(f"{self._doing}: {_reason(error)}") from error


def _connected(url: PostgresUrl, opened: ExitStack) -> adbc.AdbcConnection:
    try:
        database = opened.enter_context(adbc_driver_postgresql.connect(url.secret))
        return opened.enter_context(adbc.AdbcConnection(database))
    except adbc.Error as error:
        reason = _reason(error)
    # Outside the handler, so that the driver's error is not attached: what it cannot parse, it quotes.
    if re.search("URI|percent-encoded|spaces found", reason):
        raise malformed()
    raise Error(f"cannot connect to {url}: {reason}")


def _reason(error: Exception) -> str:
    """The first line, without the driver's prefixes."""
    return re.sub(r".*(ERROR: |FATAL: |Failed to connect:|\[libpq\]) *", "", str(error).partition("\n")[0])
