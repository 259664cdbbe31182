"""Where an answer is written: a file, or a table of DuckDB or PostgreSQL. Each appears whole or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Any

import duckdb
import pyarrow as pa

from tldb.data.duck import Connection, explained, unique_suffix
from tldb.data.output import check_writable, replacing
from tldb.data.urls import PostgresUrl, is_postgres
from tldb.errors import Error, listing
from tldb.settings import check_choice
from tldb.sql import trees

Receive = Callable[[Connection, trees.Sql], None]  # takes the rows of a query

_FORMATS = {
    "csv": "FORMAT csv, HEADER",
    "tsv": "FORMAT csv, HEADER, DELIMITER '\t'",
    "json": "FORMAT json, ARRAY",
    "jsonl": "FORMAT json",
    "parquet": "FORMAT parquet",
}
_BATCH_ROWS = 2**17


class Destination:
    """Making one checks it, so that a mistake shows before any long work."""

    def __init__(self, out: Any, format_: str | None = None, table: str | None = None) -> None:
        self._out, self._format = out, format_
        on_server = isinstance(out, str) and is_postgres(out)
        self.file = None if on_server or isinstance(out, Connection) else check_writable(out)
        self._table = () if table is None else _table_path(table)
        if table is not None and format_ is not None:
            raise Error("a table has no format: give either `format` or `table`")
        if table is None and self.file is None:
            raise Error("say which table to write", hint="give `table`, or --out-table")
        if on_server:
            self._out = PostgresUrl(out)
        elif table is None and format_ is not None:
            check_choice("the format of a file", format_, tuple(_FORMATS))
        elif self.file is not None:
            self._format = Path(out).suffix.lower().lstrip(".")
            if table is None and self._format not in _FORMATS:
                hint = f"end its name in one of {listing(_FORMATS)}, or name a table of this DuckDB file"
                raise Error(f"cannot tell the format of {out}", hint=hint)
            if table is not None and self._format in _FORMATS:
                raise Error(f"{out} holds one table, which has no name", hint="leave `table` out")

    @contextmanager
    def receiving(self) -> Iterator[Receive]:
        """The rows take their place as the block ends. By then a database that they came from is free to be written."""
        if not self._table:
            with replacing(self._out) as file:
                yield lambda connection, query: self._copy(connection, query, file)
            return
        with closing(Spool()) as spool:
            yield spool.receive
            self._load(spool.rows())

    def _copy(self, connection: Connection, query: trees.Sql, file: Path) -> None:
        options = f"{_FORMATS[str(self._format)]}, USE_TMP_FILE false"
        try:
            with explained():
                connection.execute(
                    f"COPY ({trees.render(query)}) TO {trees.render(trees.literal(str(file)))} ({options})"
                )
        except Error as error:
            raise Error(f"cannot write {self._out}: {error.message.replace(str(file), str(self._out))}") from error

    def _load(self, rows: pa.RecordBatchReader) -> None:
        if isinstance(self._out, PostgresUrl):
            from tldb.data.postgres_output import write_table

            write_table(self._out, self._table, rows)
            return
        with explained(f"cannot write the table `{'.'.join(self._table)}`"), ExitStack() as stack:
            connection = self._out if self.file is None else stack.enter_context(_opened(self.file))
            connection.register(source := f"tldb_{unique_suffix()}", rows)
            stack.callback(connection.unregister, source)
            connection.execute(f"CREATE OR REPLACE TABLE {trees.render(trees.table(*self._table))} AS FROM {source}")


class Spool:
    """Rows in a file without a name, which not even a kill leaves behind."""

    def __init__(self) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115

    def receive(self, connection: Connection, query: trees.Sql) -> None:
        try:
            with explained(), _for_arrow(connection.sql(trees.render(query))).to_arrow_reader(_BATCH_ROWS) as rows:
                with pa.ipc.new_stream(self._file, rows.schema) as writer:
                    for batch in rows:
                        writer.write_batch(batch)
                self._file.flush()
        except OSError as error:
            raise Error(f"cannot keep the answer in {tempfile.gettempdir()}: {error.strerror or error}") from error

    def rows(self) -> pa.RecordBatchReader:
        """They can be read once, also after the spool is closed."""
        file = pa.OSFile(os.dup(self._file.fileno()))
        file.seek(0)
        return pa.ipc.open_stream(file)

    def close(self) -> None:
        self._file.close()


def _for_arrow(rows: Any) -> Any:
    """With text for the types of which Arrow would lose something."""
    lossy = [name for name, type_ in zip(rows.columns, rows.types) if str(type_) in ("BIT", "TIME WITH TIME ZONE")]
    texts = ", ".join(f"CAST({name} AS VARCHAR) AS {name}" for name in map(trees.render, map(trees.identifier, lossy)))
    return rows.select(f"* REPLACE ({texts})") if lossy else rows


def _table_path(table: str) -> tuple[str, ...]:
    if not isinstance(table, str) or not all(parts := tuple(table.split(".", 1))) or "\0" in table:
        raise Error(f"a table is named NAME or SCHEMA.NAME, not {table!r}")
    return parts


def _opened(path: Path) -> Connection:
    """DuckDB writes a new file's header in steps, so that is done elsewhere."""
    if not path.exists():
        with tempfile.TemporaryDirectory(prefix="tldb-") as folder, replacing(path) as file:
            duckdb.connect(empty := Path(folder, "empty.duckdb")).close()
            shutil.copyfile(empty, file)
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    try:
        connection.execute(f"ATTACH {trees.render(trees.literal(str(path)))} AS target (TYPE duckdb); USE target")
    except duckdb.Error:
        connection.close()
        raise
    return connection
