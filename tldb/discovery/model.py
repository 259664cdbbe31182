"""The description of a database that rule learning works from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

ROLES = ("id", "number", "category", "time", "unused")


@dataclass(frozen=True)
class Link:
    """A foreign key: these columns hold the `key` of a row in `table`."""

    columns: tuple[str, ...]
    table: str
    key: tuple[str, ...]


@dataclass(frozen=True)
class TableSchema:
    name: str
    rows: int
    key: tuple[str, ...]  # empty if it has none
    time: str | None  # the column that says when the row came to be
    links: tuple[Link, ...]
    roles: Mapping[str, str]  # one of ROLES for every column, in table order
    distinct: Mapping[str, int]  # for every column; estimated in a large table
    doubt: str | None = None  # why a table without a time may hold dated rows after all


Schema = Mapping[str, TableSchema]
