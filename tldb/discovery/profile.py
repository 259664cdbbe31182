"""What the columns of a table hold. Counts are exact, except in large tables, where they come from samples."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from sqlglot import exp

from tldb.data.session import Session
from tldb.errors import Error, suggestion
from tldb.ir import types
from tldb.ir.types import Type
from tldb.sql import trees
from tldb.sql.trees import Sql, template

LARGE = 1_000_000  # rows
_SAMPLE = 100_000
_HEAD = f"(SELECT * FROM t LIMIT {_SAMPLE})"
_NUMBERS = {"low": "MIN(c)::DOUBLE", "high": "MAX(c)::DOUBLE"}
_FRACTIONS = _NUMBERS | {"whole": "BOOL_AND(c = FLOOR(c))"}
_MOMENTS = {"mean": "ROUND(AVG(EPOCH(c)))"}
_SHAPES = {
    "integer": _NUMBERS,
    "decimal": _FRACTIONS,
    "float": _FRACTIONS,
    "date": _MOMENTS,
    "timestamp": _MOMENTS,
    "text": {
        "length": "AVG(STRLEN(c::TEXT))",
        "spaced": "AVG(CONTAINS(c::TEXT, ' ')::INT)",
        "specimens": "[MIN(c::TEXT), MAX(c::TEXT), ARG_MIN(c::TEXT, HASH(c))]",
    },
}


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    present: int = 0  # rows in which it is not NULL
    distinct: int = 0
    low: float = 0
    high: float = 0
    whole: bool = True
    mean: float = 0  # of a time, in seconds
    length: float = 0  # of text, on average
    spaced: float = 0  # the share of its texts that have several words
    specimens: Sequence[str] = ()

    def common_type(self, other: Column) -> Type | None:
        return types.common(types.loaded(self.type), types.loaded(other.type))

    @property
    def is_text(self) -> bool:
        return self.type.kind == "text"

    @property
    def is_number(self) -> bool:
        return self.type.kind in ("integer", "decimal", "float")

    @property
    def can_identify(self) -> bool:
        return self.present > 0 and (self.is_text or (self.is_number and self.whole))

    @property
    def is_lettered(self) -> bool:
        """Such values, unlike numbers, do not turn up in another column by chance."""
        return self.is_text and not any(re.fullmatch(r"[\d.]+", text) for text in self.specimens)

    @property
    def repeats(self) -> bool:
        return self.distinct < 0.95 * self.present


@dataclass(frozen=True)
class Profile:
    name: str
    path: tuple[str, ...]
    rows: int
    columns: Mapping[str, Column]

    @property
    def source(self) -> Sql:
        return trees.table(*self.path)


_PROFILES: WeakKeyDictionary[Session, dict[str, Profile]] = WeakKeyDictionary()


def profile(session: Session, name: str) -> Profile:
    known = _PROFILES.setdefault(session, {})
    if name not in known:
        known[name] = _measured(session, name)
    return known[name]


def _measured(session: Session, name: str) -> Profile:
    if name not in session.names:
        raise Error(f"there is no table `{name}`", hint=suggestion(name, session.names))
    table = session.table(name)
    source, rows = trees.table(*session.locate(name)), session.rows(name)
    kinds = dict(zip(table.columns, table.types))
    distinct = "APPROX_COUNT_DISTINCT(c)" if rows > LARGE else "COUNT(DISTINCT c)"
    counts = {column: {"present": "COUNT(c)", "distinct": distinct} for column in kinds}
    shapes = {column: _SHAPES.get(kind.kind, {}) for column, kind in kinds.items()}
    if rows > LARGE:
        passes = [(source, counts), (template(_HEAD, t=source), shapes)]
    else:
        passes = [(source, {column: counts[column] | shapes[column] for column in kinds})]
    found: dict[str, dict[str, Any]] = {column: {} for column in kinds}
    for rows_read, measures in passes:
        asked = [(column, field, sql) for column in kinds for field, sql in measures[column].items()]
        query = trees.select([template(sql, c=trees.column(column)) for column, _, sql in asked], rows_read)
        for (column, field, _), value in zip(asked, session.fetch(query, f"cannot read `{name}`")[0]):
            if value is not None and value != [None] * 3:
                found[column][field] = value
    if rows > LARGE:  # DuckDB's estimate is too rough to tell a key
        many = [column for column in kinds if found[column]["distinct"] > rows / 2]
        many = [column for column in many if Column(column, kinds[column], **found[column]).can_identify]
        for column, share in zip(many, _distinct_shares(session, source, rows, [(column,) for column in many])):
            found[column]["distinct"] = round(share * found[column]["present"])
    for facts in found.values():
        facts["distinct"] = min(facts["distinct"], facts["present"])
    columns = {column: Column(column, kind, **found[column]) for column, kind in kinds.items()}
    return Profile(name, session.locate(name), rows, columns)


def distinct_shares(session: Session, table: Profile, groups: Sequence[Sequence[str]]) -> list[float]:
    """For each group of columns, its distinct values per row that has them all: 1 for a key."""
    return _distinct_shares(session, table.source, table.rows, groups)


def _distinct_shares(session: Session, source: Sql, rows: int, groups: Sequence[Sequence[str]]) -> list[float]:
    queries = []
    for group in groups:
        values = [trees.column(name) for name in group]
        kept = trees.select([trees.named(hashed(values), "h")], source, sampled(values, rows if rows > LARGE else 0))
        queries.append(template("SELECT COUNT(DISTINCT h) / GREATEST(COUNT(*), 1) FROM t", t=trees.subquery(kept, "t")))
    return [share for (share,) in fetch_each(session, queries)]


def hashed(values: Sequence[Sql]) -> Sql:
    return exp.Anonymous(this="HASH", expressions=[value.copy() for value in values])


def sampled(values: Sequence[Sql], among: int) -> list[Sql]:
    """Conditions that keep a sample of so many values: the same ones in every table, whatever the order of rows."""
    conditions = [trees.is_not_null(value.copy()) for value in values]
    if among > 2 * _SAMPLE:
        limit = trees.cast(trees.literal(2**64 // (among // _SAMPLE)), Type("integer", "UBIGINT"))
        conditions.append(template("h < most", h=hashed(values), most=limit))
    return conditions


def comparable(
    child: Profile, columns: Sequence[str], parent: Profile, key: Sequence[str]
) -> tuple[list[Sql], list[Sql]]:
    """The two sides of a link, in types that hash alike."""
    met = [child.columns[a].common_type(parent.columns[b]) for a, b in zip(columns, key)]
    ours, theirs = (
        [trees.cast(trees.column(name), kind or types.TEXT) for name, kind in zip(side, met)] for side in (columns, key)
    )
    return ours, theirs


def fetch_each(session: Session, queries: Sequence[Sql]) -> list[tuple[Any, ...]]:
    """The one row of each query, from one statement."""
    numbered = [
        template("SELECT k, * FROM t", k=trees.literal(k), t=trees.subquery(query, "t"))
        for k, query in enumerate(queries)
    ]
    return [row[1:] for row in sorted(session.fetch(trees.union(numbered)))] if queries else []
