"""The tables, types and keys of a SQLite file, within one read-only transaction.

Python's own module reads it. A second copy of SQLite in the process would undo the locks of the user's connections.
"""

from __future__ import annotations

import datetime
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa

from tldb.data.remote import ForeignKey, Keys, RemoteColumn, Snapshot
from tldb.errors import Error
from tldb.ir.expr import Scalar
from tldb.ir.types import BOOLEAN, DATE, FLOAT, INTEGER, TEXT, TIMESTAMP, UNKNOWN, ZONED_TIMESTAMP, from_sql

_TABLES = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
_BATCH = 2048  # rows
_FLOAT_DIGITS = 15
_SENT = {"unknown": pa.int64(), "integer": pa.int64(), "boolean": pa.int64(), "other": pa.binary()}
_SENT |= {"float": pa.float64(), "decimal": pa.float64()}


class SqliteSnapshot(Snapshot):
    dialect = "sqlite"

    def __init__(self, path: Path) -> None:
        self.shown = str(path)
        with self._explained():
            # DuckDB's threads read the streams.
            self._connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, check_same_thread=False)
        self.fetch("BEGIN")
        indexes = {name for _, name, kind, *_ in self.fetch("PRAGMA table_list") if kind == "shadow"}
        self.tables = {name: (name,) for (name,) in self.fetch(_TABLES) if name not in indexes}

    def columns(self, table: str) -> list[RemoteColumn]:
        """SQLite does not enforce types, so each column has the first that all its values fit."""
        stated = self.fetch(f"SELECT name, type FROM pragma_table_xinfo({self.literal(table)}) WHERE hidden <> 1")
        open_ = [list(_candidates(name, f"t.{self.quoted(name)}", kind.upper())) for name, kind in stated]
        while True:
            tests = [candidates[0][0] for candidates in open_]
            source = f"{self.quoted(table)} AS t WHERE NOT {_all(tests)}"
            if not (misfit := self.fetch(f"SELECT {', '.join(tests)} FROM {source} LIMIT 1")):
                return [candidates[0][1] for candidates in open_]
            open_ = [candidates if fits else candidates[1:] for candidates, fits in zip(open_, misfit[0])]

    def keys(self, table: str) -> Keys:
        names, foreign = {name.casefold(): name for name in self.tables}, []
        query = f'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list({self.literal(table)})'
        for _, parts in groupby(self.fetch(f"{query} ORDER BY id DESC, seq"), lambda part: part[0]):
            _, parents, columns, key = zip(*parts)
            if parent := names.get(parents[0].casefold()):
                foreign.append(ForeignKey(columns, parent, key if all(key) else self._primary_key(parent)))
        return Keys(self._primary_key(table), tuple(foreign))

    def fetch(self, query: str) -> list[tuple[Any, ...]]:
        with self._explained():
            return self._connection.execute(query).fetchall()

    @contextmanager
    def stream(self, query: str, columns: Sequence[RemoteColumn]) -> Iterator[pa.RecordBatchReader]:
        types = [_SENT.get(column.type.kind, pa.string()) for column in columns] or [pa.int64()]
        with self._explained(), closing(self._connection.execute(query)) as cursor:
            row = pa.struct([(field[0], type_) for field, type_ in zip(cursor.description, types)])
            chunks = iter(lambda: cursor.fetchmany(_BATCH), [])
            batches = (pa.RecordBatch.from_struct_array(pa.array(chunk, row)) for chunk in chunks)
            yield pa.RecordBatchReader.from_batches(pa.schema(row), batches)

    def close(self) -> None:
        self._connection.close()

    def literal(self, value: Scalar) -> str:
        if isinstance(value, datetime.date):  # as text, midnight comes after its own day
            return super().literal(str(value).removesuffix(" 00:00:00"))
        if isinstance(value, float):  # exactly, where SQLite may parse the last digit differently
            numerator, denominator = value.as_integer_ratio()
            bits = denominator.bit_length() - 1
            return f"({numerator} * 1.0{f' / {2**60}' * (bits // 60)} / {2 ** (bits % 60)})"
        return super().literal(value)

    def _primary_key(self, table: str) -> tuple[str, ...]:
        query = f"SELECT name FROM pragma_table_info({self.literal(table)}) WHERE pk ORDER BY pk"
        return tuple(name for (name,) in self.fetch(query))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise Error(f"cannot read {self.shown}: {error}") from error


def _candidates(name: str, c: str, stated: str) -> Iterator[tuple[str, RemoteColumn]]:
    """The ways to read a column, the narrowest first, each with the test that a value must pass."""
    textual = bool(re.search("CHAR|CLOB|TEXT", stated))
    # SQLite's own import of a CSV file leaves empty text for what is missing.
    missing, sent = (f"{c} IS NULL", c) if textual else (f"{c} IS NULL OR {c} = ''", f"NULLIF({c}, '')")
    number = f"(typeof({c}) = 'real' OR typeof({c}) = 'integer' AND {c} BETWEEN {-(2**53)} AND {2**53})"
    day = f"date(substr({c}, 1, 10), '+0 days') = substr({c}, 1, 10)"
    moment = f"typeof({c}) = 'text' AND {day} AND julianday({c}) AND substr({c}, 11, 2) NOT GLOB '[0-9]*'"
    tests = [(UNKNOWN, "0")]
    if "BOOL" in stated:
        tests.append((BOOLEAN, f"{c} IN (0, 1)"))
    if size := re.fullmatch(r"(?:DECIMAL|NUMERIC) *\( *(\d+) *, *(\d+) *\)", stated):
        digits, scale = min(int(size[1]), 38), int(size[2])
        if (whole := min(digits, _FLOAT_DIGITS) - scale) >= 0 and digits:
            exact = f"{number} AND round({c}, {scale}) = {c} AND abs({c}) < 1e{whole}"
            tests.append((from_sql(f"DECIMAL({digits},{scale})"), exact))
    tests += [
        (INTEGER, f"typeof({c}) = 'integer'"),
        (FLOAT, number),
        (DATE, f"date({c}, '+0 days') = {c}"),
        (TIMESTAMP, f"{moment} AND substr({c}, 11) NOT GLOB '*[-+Zz]*'"),
        (ZONED_TIMESTAMP, moment),
        (from_sql("BLOB"), f"typeof({c}) = 'blob'"),
    ]
    for type_, test in tests:
        compared = None if type_.kind == "timestamp" else c  # they are spelled in several ways
        yield f"{test} OR {missing}", RemoteColumn(name, type_, sent, compared)
    yield f"typeof({c}) = 'text' OR {c} IS NULL", RemoteColumn(name, TEXT, c, c)
    doubt = f"the column `{name}` is text because its values have different types"
    as_text = f"CASE WHEN typeof({c}) IN ('text', 'null') THEN {c} ELSE quote({c}) END"
    yield "1", RemoteColumn(name, replace(TEXT, doubt=doubt), as_text, None)


def _all(tests: Sequence[str]) -> str:
    """A balanced conjunction, in which NULL is false. SQLite limits the depth of an expression."""
    middle = len(tests) // 2
    return f"({_all(tests[:middle])} AND {_all(tests[middle:])})" if middle else f"(({tests[0]}) IS TRUE)"
