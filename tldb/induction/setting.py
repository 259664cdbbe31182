"""The database as learning may see it: which tables and columns, and which rows."""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from tldb.analysis.tables import matching
from tldb.data.output import read_text
from tldb.data.session import Session
from tldb.discovery.discover import discover
from tldb.discovery.model import Schema
from tldb.discovery.text import read_schema
from tldb.errors import Error, listing, suggestion
from tldb.induction.rows import find_column
from tldb.sql import trees

Column = tuple[str, str]


def names(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def text_or_file(given: Any, default_name: str) -> tuple[str, str]:
    """The text and its name, for an option that takes a path or, if it has several lines or a `:-`, the text itself."""
    if not isinstance(given, os.PathLike) and (not isinstance(given, str) or "\n" in given or ":-" in given):
        return str(given), default_name
    return read_text(given), str(given)


def find_table(name: str, known: Iterable[str]) -> str:
    tables = list(known)
    if found := matching(name, tables):
        return found[0]
    raise Error(f"there is no table `{name}`", hint=suggestion(name, tables) or f"the tables are {listing(tables)}")


def schema_of(session: Session, given: Any, tables: list[str], ignore: list[str]) -> Schema:
    """What is found or given, for the chosen tables."""
    dropped = {found[0] for name in ignore if (found := matching(name, session.names))}
    wanted = [
        name for name in [find_table(name, session.names) for name in tables] or session.names if name not in dropped
    ]
    if given is None:
        return discover(session, wanted)
    return {
        name: table for name, table in read_schema(*text_or_file(given, "<schema>"), session).items() if name in wanted
    }


def columns_named(given: Iterable[str], session: Session, example_columns: Iterable[str]) -> set[Column]:
    """TABLE.COLUMN, or the bare name of one of the examples' columns, whose table is then ""."""
    found, own = set(), list(example_columns)
    for name in (name for name in given if not matching(name, session.names)):
        table, _, column = name.rpartition(".")
        if matching(name, own) or (not matching(table, session.names) and matching(column, own)):
            found.add(("", (matching(name, own) or matching(column, own))[0]))
        elif not table:
            raise Error(f"`{name}` is neither a table nor TABLE.COLUMN", hint=suggestion(name, [*session.names, *own]))
        else:
            table = find_table(table, session.names)
            found.add((table, find_column(column, session.table(table).columns, f"the table `{table}` has")))
    return found


def without_columns(schema: Schema, columns: set[Column]) -> Schema:
    """A table keeps its time even if that column is ignored, since its rows would otherwise all be visible."""
    return {
        name: replace(
            table,
            roles={
                c: "unused" if (name, c) in columns and c != table.time else role for c, role in table.roles.items()
            },
            links=tuple(link for link in table.links if columns.isdisjoint((name, c) for c in link.columns)),
        )
        for name, table in schema.items()
    }


def moment(given: Any, option: str) -> datetime.datetime:
    """In UTC, without a zone."""
    try:
        found = datetime.datetime.fromisoformat(str(given))
    except ValueError:
        raise Error(f"{option} takes a date with the year first, such as 2020-01-31, not {given!r}") from None
    return found.astimezone(datetime.UTC).replace(tzinfo=None) if found.tzinfo else found


def hide_later(session: Session, times: Mapping[str, str], until: datetime.datetime) -> None:
    """Hide the rows that are dated later. Those that take their time from a parent go with it."""
    for name, column in times.items():
        if found := matching(name, session.names):
            session.narrow(found[0], trees.template("c <= until", c=trees.column(column), until=trees.literal(until)))
