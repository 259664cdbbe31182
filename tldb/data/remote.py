"""The tables of another database system. What a query needs of them is copied into DuckDB, through Arrow."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tldb.data.needs import Comparison, Need
from tldb.data.statistics import SAMPLE, Counts
from tldb.ir.expr import Scalar
from tldb.ir.module import distinct_names
from tldb.ir.types import Type
from tldb.sql import trees

Path = tuple[str, ...]


@dataclass(frozen=True)
class RemoteColumn:
    name: str
    type: Type
    sent: str  # in the other system's SQL
    compared: str | None  # likewise, for a filter, if it compares there as it does here
    received: str = "c"  # in DuckDB's SQL, where c is what was sent; it is then cast to the type


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    table: str
    key: tuple[str, ...]


@dataclass(frozen=True)
class Keys:
    primary: tuple[str, ...] = ()
    foreign: tuple[ForeignKey, ...] = ()


class Snapshot(ABC):
    """A database as it was at one moment."""

    dialect: str
    shown: str  # for messages, so without a password
    tables: Mapping[str, Path]  # by the name that programs use

    @abstractmethod
    def columns(self, table: str) -> list[RemoteColumn]: ...

    @abstractmethod
    def keys(self, table: str) -> Keys: ...

    @abstractmethod
    def fetch(self, query: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def stream(self, query: str, columns: Sequence[RemoteColumn]) -> AbstractContextManager[pa.RecordBatchReader]: ...

    @abstractmethod
    def close(self) -> None: ...

    def literal(self, value: Scalar) -> str:
        return trees.literal(value).sql(self.dialect)

    def quoted(self, *path: str) -> str:
        return trees.table(*path).sql(self.dialect)


@dataclass
class Extract:
    need: Need
    path: Path
    rows: int
    counts: Counts = field(default_factory=Counts)


# Stores a stream as a table, with these values for its columns. Gives its path and its number of rows.
Receiver = Callable[[pa.RecordBatchReader, Sequence[trees.Sql], str], tuple[Path, int]]


class RemoteTable:
    def __init__(self, snapshot: Snapshot, name: str, receive: Receiver) -> None:
        self._snapshot, self._name, self._receive = snapshot, name, receive
        self._columns = snapshot.columns(name)
        self.columns = distinct_names(column.name for column in self._columns)
        self.types = tuple(column.type for column in self._columns)
        self.whole = Need(frozenset(range(len(self.columns))))
        self._extracts: list[Extract] = []
        self._rows: dict[str, int] = {}

    def keys(self) -> Keys:
        return self._snapshot.keys(self._name)

    def extract(self, need: Need) -> Extract:
        """At least what is needed. Each further copy takes more, so that no table is read more than three times."""
        if found := self._at_hand(need):
            return found
        if self._extracts:
            need = self.whole if self._extracts[1:] else Need(need.columns | self._extracts[0].need.columns)
        self._extracts.append(self._copy(need))
        return self._extracts[-1]

    def rows(self, need: Need) -> int:
        if found := self._at_hand(need):
            return found.rows
        if (source := self._source(need)) not in self._rows:
            self._rows[source] = self._snapshot.fetch(f"SELECT COUNT(*) FROM {source}")[0][0]
        return self._rows[source]

    def sample(self, need: Need, column: int) -> Extract:
        """A column's first rows, or more."""
        need = Need(frozenset([column]), need.alternatives)
        return self._at_hand(need) or self._copy(need, f" LIMIT {SAMPLE}")

    def _at_hand(self, need: Need) -> Extract | None:
        return next((extract for extract in self._extracts if extract.need.covers(need)), None)

    def _copy(self, need: Need, limit: str = "") -> Extract:
        wanted = {k: self._columns[k] for k in sorted(need.columns)}
        sent = ", ".join(f"{column.sent} AS c{k}" for k, column in wanted.items()) or "1 AS c"
        values = [
            trees.named(trees.cast(trees.template(c.received, c=trees.column(f"c{k}")), c.type), self.columns[k])
            for k, c in wanted.items()
        ]
        with self._snapshot.stream(f"SELECT {sent} FROM {self._source(need)}{limit}", [*wanted.values()]) as rows:
            return Extract(need, *self._receive(rows, values, f"cannot read `{self._name}` of {self._snapshot.shown}"))

    def _source(self, need: Need) -> str:
        table = self._snapshot.quoted(*self._snapshot.tables[self._name])
        conditions = sorted(map(self._condition, need.alternatives))
        return f"{table} AS t WHERE {' OR '.join(conditions)}" if all(conditions) else f"{table} AS t"

    def _condition(self, comparisons: Collection[Comparison]) -> str:
        tests = (
            f"{compared} {each.operator} {self._snapshot.literal(each.value)}"
            for each in comparisons
            if (compared := self._columns[each.column].compared)
        )
        return " AND ".join(sorted(tests))
