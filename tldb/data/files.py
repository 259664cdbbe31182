"""A table's file, as a table of DuckDB."""

from __future__ import annotations

import glob
import re
from dataclasses import dataclass
from pathlib import Path

from sqlglot import exp

from tldb.data.duck import Connection, unique_suffix
from tldb.data.spelling import typed_columns
from tldb.errors import Error
from tldb.ir.types import Type
from tldb.sql import trees
from tldb.sql.trees import column, literal, render, select, table, template

_TEXT_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
SUFFIXES = (*_TEXT_SUFFIXES, ".parquet")

_READ_PARQUET = "SELECT * FROM READ_PARQUET(path, hive_partitioning = FALSE)"
_TEXT_OPTIONS = """header = TRUE, all_varchar = TRUE, quote = '"', escape = '"', skip = 0, comment = ''"""


@dataclass(frozen=True)
class TableFile:
    path: Path

    @property
    def version(self) -> tuple[int, int]:
        try:
            status = self.path.stat()
        except OSError as error:
            raise Error(f"cannot read {self.path}: {error.strerror}") from error
        return status.st_mtime_ns, status.st_size

    def load(self, connection: Connection) -> tuple[tuple[str, ...], tuple[Type, ...]]:
        """Where its rows now are and, for text, their types. Text is parsed once; Parquet is read where it lies."""
        path = ("memory", "main", f"file_{unique_suffix()}")
        name, file = render(table(*path)), literal(glob.escape(str(self.path)))
        if not self.path.name.lower().endswith(_TEXT_SUFFIXES):
            connection.execute(f"CREATE VIEW {name} AS {render(template(_READ_PARQUET, path=file))}")
            return path, ()
        if not self.version[1]:
            raise Error(f"cannot read {self.path}: it is empty, and has not even a header")
        read = f"READ_CSV({render(file)}, hive_partitioning = FALSE, {_TEXT_OPTIONS}"
        connection.execute(f"CREATE TABLE {name} AS FROM {read})")
        columns = connection.sql(f"FROM {name}").columns
        if len(columns) == 1 and (separator := re.search("[,;\t|]", columns[0])):
            # No separator fitted every line. Told the header's, DuckDB names the line that is at fault.
            fields = ", ".join(f"c{k}: 'VARCHAR'" for k in range(columns[0].count(separator[0]) + 1))
            connection.execute(
                f"FROM {read}, auto_detect = FALSE, delim = '{separator[0]}', columns = {{{fields}}})"
            ).fetchall()

        def has_semicolons() -> bool:
            return connection.execute(f"SELECT Delimiter FROM SNIFF_CSV({render(file)})").fetchall() == [(";",)]

        typed = typed_columns(connection, table(*path), columns, has_semicolons)
        values = [trees.named(value, name) for name, (value, _) in zip(columns, typed)]
        # Spreadsheets save an empty row as its separators alone.
        filled = trees.conjunction((trees.is_not_null(column(name)) for name in columns), exp.Or)
        rows = select(values, table(*path), [filled] if columns[1:] else [])
        connection.execute(f"CREATE OR REPLACE TABLE {name} AS {render(rows)}")
        return path, tuple(type_ for _, type_ in typed)
