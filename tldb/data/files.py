"""A table's file, as a table of DuckDB."""

from __future__ import annotations

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tldb.data.duck import Connection, unique_suffix
from tldb.errors import Error
from tldb.ir import types
from tldb.ir.types import BOOLEAN, DATE, FLOAT, HUGE_INTEGER, INTEGER, TEXT, TIMESTAMP, ZONED_TIMESTAMP, Type
from tldb.sql import trees
from tldb.sql.trees import Sql, column, literal, render, select, table, template

_TEXT_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
SUFFIXES = (*_TEXT_SUFFIXES, ".parquet")

_READ_PARQUET = "SELECT * FROM READ_PARQUET(path, hive_partitioning = FALSE)"
_READ_TEXT = """SELECT * FROM READ_CSV(
    path, header = TRUE, all_varchar = TRUE, quote = '"', escape = '"', skip = 0, comment = '',
    hive_partitioning = FALSE
)"""
# DuckDB's own guesses would make a date of 01-02-03 and a boolean of F. These spellings have only one meaning.
_DAY = r"\d{4}-\d\d-\d\d"
_MOMENT = _DAY + r"[ T]\d\d:\d\d(:\d\d(\.\d+)?)?"
_SPELLINGS = {
    INTEGER: r"-?(0|[1-9]\d{0,17})",
    FLOAT: r"[-+]?((0|[1-9]\d*)?\.\d+|(0|[1-9]\d{0,17})\.?)([eE][-+]?\d+)?|(?i:[-+]?inf(inity)?|nan)",
    HUGE_INTEGER: r"-?[1-9]\d{18,37}",
    DATE: _DAY,
    TIMESTAMP: _MOMENT,
    ZONED_TIMESTAMP: _MOMENT + r"(Z| UTC|[-+]\d\d(:?\d\d)?)",
    BOOLEAN: "(?i:true|false)",
}
_GLANCE = 1000  # rows that are enough to see that most text is text


@dataclass(frozen=True)
class TableFile:
    path: Path

    @property
    def is_text(self) -> bool:
        return self.path.name.lower().endswith(_TEXT_SUFFIXES)

    @property
    def version(self) -> tuple[int, int]:
        try:
            status = self.path.stat()
        except OSError as error:
            raise Error(f"cannot read {self.path}: {error.strerror}") from error
        return status.st_mtime_ns, status.st_size

    def load(self, connection: Connection) -> tuple[str, ...]:
        """Where its rows now are. Text is parsed once and kept; Parquet is quick to read where it lies."""
        path = ("memory", "main", f"file_{unique_suffix()}")
        name, file = render(table(*path)), literal(glob.escape(str(self.path)))
        if not self.is_text:
            connection.execute(f"CREATE VIEW {name} AS {render(template(_READ_PARQUET, path=file))}")
            return path
        connection.execute(f"CREATE TABLE {name} AS {render(template(_READ_TEXT, path=file))}")
        columns = connection.sql(f"FROM {name}").columns
        if len(columns) == 1 and re.search("[,;\t|]", columns[0]):
            raise Error(f"cannot read {self.path}: some line has more or fewer fields than the header")
        kinds = _column_types(connection, template(f"(SELECT * FROM t LIMIT {_GLANCE})", t=table(*path)), columns)
        doubtful = [name for name in columns if kinds[name] != TEXT]
        kinds |= _column_types(connection, table(*path), doubtful)
        typed = [trees.named(trees.cast(column(name), kinds[name]), name) for name in columns]
        connection.execute(f"CREATE OR REPLACE TABLE {name} AS {render(select(typed, table(*path)))}")
        return path


def _column_types(connection: Connection, rows: Sql, columns: Sequence[str]) -> dict[str, Type]:
    """For each column the type that all its values are spelled as."""
    kinds = [*_SPELLINGS, TEXT]
    cases = " ".join(
        f"WHEN REGEXP_FULL_MATCH(c, ' *({form}) *') THEN {1 << k}" for k, form in enumerate(_SPELLINGS.values())
    )
    found = [
        template(f"BIT_OR(CASE {cases} WHEN c IS NOT NULL THEN {1 << len(_SPELLINGS)} END)", c=column(c))
        for c in columns
    ]
    seen = connection.execute(render(select(found, rows))).fetchall()[0] if columns else ()
    return {
        name: _common([kind for k, kind in enumerate(kinds) if (bits or 0) >> k & 1])
        for name, bits in zip(columns, seen)
    }


def _common(kinds: Sequence[Type]) -> Type:
    met: Type | None = types.UNKNOWN
    for kind in kinds:
        met = met and types.common(met, kind)
    return TEXT if met is None or (BOOLEAN in kinds and len(kinds) > 1) else met
