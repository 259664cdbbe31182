"""A table's file, as a table of DuckDB."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tldb.data.duck import Connection, explained, unique_suffix
from tldb.data.parquet import parquet_query, parts
from tldb.data.text_format import TextFormat, option
from tldb.errors import Error
from tldb.ir.types import Type

_DELIMITED, _JSON_LINES = (".csv", ".tsv", ".csv.gz", ".tsv.gz"), (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz")
WORKBOOK = ".xlsx"
SUFFIXES = (*_DELIMITED, *_JSON_LINES, WORKBOOK, ".parquet")


@dataclass(frozen=True)
class TableFile:
    path: Path  # or a folder of Parquet files
    format: TextFormat
    sheet: str | None = None

    @property
    def version(self) -> object:
        with self._explained():
            files = parts(self.path) if self.path.is_dir() else [self.path]
            return [(file, status.st_mtime_ns, status.st_size) for file in files for status in [file.stat()]]

    def load(self, connection: Connection) -> tuple[tuple[str, ...], tuple[Type, ...]]:
        """Where its rows now are and, for text, their types. Text is parsed once; Parquet is read where it lies."""
        path = ("memory", "main", f"file_{unique_suffix()}")
        with self._explained(), explained():
            if self.path.is_dir() or self.path.name.lower().endswith(".parquet"):
                connection.execute(f"CREATE VIEW {'.'.join(path)} AS {parquet_query(connection, self.path)}")
                return path, ()
            with connection.cursor() as own:  # whose temporary tables go with it
                return path, self._load_text(own, ".".join(path))

    def _load_text(self, connection: Connection, target: str) -> tuple[Type, ...]:
        import gzip

        from tldb.data.column_types import store_typed
        from tldb.data.delimited import read_delimited
        from tldb.data.json_lines import read_json_lines

        name, format_ = self.path.name.lower(), self.format
        if name.endswith(WORKBOOK):
            from tldb.data.workbooks import sheet_text

            raw = read_delimited(connection, sheet_text(self.path, self.sheet), replace(format_, separator=","), "raw")
            return store_typed(connection, raw, format_, target)
        with (gzip.open if name.endswith(".gz") else open)(self.path, "rt", encoding=format_.encoding) as text:
            if name.endswith(_JSON_LINES):
                raw, format_ = read_json_lines(connection, text, "raw"), replace(format_, decimal=".")
            else:
                raw = read_delimited(connection, text, format_, "raw", "\t" if ".tsv" in name else None)
        return store_typed(connection, raw, format_, target)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        doing = f"cannot read {self.path}" + (f", sheet `{self.sheet}`" if self.sheet else "")
        try:
            yield
        except Error as error:
            raise Error(f"{doing}: {error.message}", hint=error.hint) from error
        except UnicodeError as error:
            hint = f"name its encoding, such as {option('encoding', 'cp1252', 'utf-16')}"
            raise Error(f"{doing}: it is not {self.format.encoding} text", hint=hint) from error
        except (OSError, EOFError, zlib.error) as error:
            raise Error(f"{doing}: {getattr(error, 'strerror', None) or error}") from error
