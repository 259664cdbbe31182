"""The column that says when a row came to be.

A later or overwritten time shows the future through the rows that it hides, and a missing one shows every row.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tldb.data.session import Session
from tldb.discovery import names
from tldb.discovery.disguised import is_disguised_time
from tldb.discovery.model import Link, Schema, TableSchema
from tldb.discovery.names import EVENTS, GOODS, PARTIES, STAFF, vocabulary
from tldb.discovery.overlap import linked_rows
from tldb.discovery.profile import Column, Profile, distinct_shares, fetch_each
from tldb.errors import listing
from tldb.sql import trees

_BIRTH = re.compile(r".*birth.*|dob|born|bday|bdate")
_OVERWRITTEN = re.compile(
    r"(last|latest|recent|updat|modif|chang|edited|refresh|sync|import|export|extract).*|loaded|etl"
)
_LATER = re.compile(
    r"""(clos|cancel|ship|churn|expir|delet|deliver|resol|complet|finish|return|refund|terminat|approv|settl|renew
    |deactivat|archiv|unsubscri|discontinu|fulfil|dispatch|convert|default|matur|deceas|discharg|retire|repa[iy]).*
    |end(s|ed|ing|date|time)?|due(date)?|paid|until|till|thru|to|next|left|exit|stop(ped)?|deadline|death|died""",
    re.VERBOSE,
)
_CREATION = re.compile(r"(creat|insert|sign|regist|open|start|join|placed|hire|issue|enrol|added|since|begin).*")
_PLAIN = vocabulary("date time timestamp datetime ts dt day at on event utc occurred")
_GENERATION = 15 * 365 * 86400
_NEARLY_ALL = 0.95
_AGAINST_CHILDREN = """
    SELECT COUNT(*), COUNT(*) FILTER (WHERE c.first + 1 < parent.day),
        COUNT(*) FILTER (WHERE c.first < c.last), COUNT(*) FILTER (WHERE c.first < c.last AND c.last = parent.day)
    FROM parent JOIN (SELECT h, MIN(day) AS first, MAX(day) AS last FROM child GROUP BY h) AS c ON c.h = parent.h
    WHERE parent.day IS NOT NULL"""


@dataclass(frozen=True)
class _Evidence:
    """How a column of a parent lies among the times of its child rows."""

    compared: bool
    is_latest: bool
    follows: bool


def with_times(session: Session, tables: Mapping[str, Profile], schema: Schema) -> dict[str, TableSchema]:
    """The schema, with each table's time or the doubt about it."""
    ranked = {name: _ranked(session, tables[name], table) for name, table in schema.items()}
    dated = {}
    for name, table in schema.items():
        children = [
            (tables[child.name], link, ranked[child.name][0].name if ranked[child.name] else None)
            for child in schema.values()
            for link in child.links
            if link.table == name and child.name != name
        ]
        dated[name] = _dated(session, tables[name], table, ranked[name], children)
    return dated


def _dated(
    session: Session,
    profile: Profile,
    table: TableSchema,
    ranked: Sequence[Column],
    children: Sequence[tuple[Profile, Link, str | None]],
) -> TableSchema:
    events, unsure = _holds_events(profile, table), []
    for column in ranked:
        evidence = _against_children(session, profile, column, children)
        if evidence.is_latest:
            continue
        full = column.present >= _NEARLY_ALL * profile.rows
        if not _is_late(column.name, table.name):
            varies = column.distinct > 1 or profile.rows == 1
            if events or (varies and (_says(_CREATION, column.name) or (full and not evidence.follows))):
                return replace(table, time=column.name)
        elif events and not evidence.follows:
            known_events = names.is_about(table.name, EVENTS)
            if _says(_OVERWRITTEN, column.name):
                fits = known_events or (not children and bool(_repeated_ids(profile, table)))
            else:
                fits = known_events or not children or full
            if fits and len(ranked) == 1:
                return replace(table, time=column.name)
            if fits or not evidence.compared:
                unsure.append(column.name)
    return replace(table, doubt=_doubt(profile, table, events, unsure))


def _doubt(profile: Profile, table: TableSchema, events: bool, late: Sequence[str]) -> str | None:
    disguised = [
        column.name
        for column in profile.columns.values()
        if is_disguised_time(column) and not _says(_BIRTH, column.name)
        if events or not _is_late(column.name, table.name)
    ]
    if disguised:
        cause = next((f" ({doubt})" for name in disguised if (doubt := profile.columns[name].type.doubt)), "")
        return f"{listing(disguised)} may hold times, but as text or numbers{cause}"
    return f"{listing(late)} may be later than the row itself, and there is no other time" if late else None


def _ranked(session: Session, profile: Profile, table: TableSchema) -> list[Column]:
    """The columns that could be the time, the likeliest first."""
    columns = [c for c in profile.columns.values() if c.type.temporal and c.present and not _says(_BIRTH, c.name)]
    timely = [column for column in columns if not _is_late(column.name, table.name)]
    copied = _copied(session, profile, table, timely)
    latest = max((column.mean for column in timely), default=0)

    def demerit(column: Column) -> tuple[object, ...]:
        return (
            column not in timely,
            column.present < _NEARLY_ALL * profile.rows,
            column.distinct == 1,
            copied.get(column.name, 0),
            not any(word.startswith(("creat", "insert")) for word in names.words(column.name)),
            not all(word in _PLAIN or _is_own(word, table.name) for word in names.words(column.name)),
            not _says(_CREATION, column.name) and column.mean < latest - _GENERATION,
            -column.present,
            column.mean,
        )

    return sorted(columns, key=demerit)


def _copied(session: Session, profile: Profile, table: TableSchema, columns: Sequence[Column]) -> dict[str, int]:
    """For each time, how many repeated identifiers fix it: a buyer's sign-up date is no time of the purchase."""
    if len(columns) < 2:
        return {}
    ids = _repeated_ids(profile, table)
    groups = [group for name in ids for group in [(name,), *((name, column.name) for column in columns)]]
    shares = dict(zip(groups, distinct_shares(session, profile, groups)))
    return {column.name: sum(shares[name, column.name] <= 1.02 * shares[name,] for name in ids) for column in columns}


def _against_children(
    session: Session, parent: Profile, column: Column, children: Sequence[tuple[Profile, Link, str | None]]
) -> _Evidence:
    def day(name: str) -> list[trees.Sql]:
        return [trees.named(trees.template("CAST(c AS DATE)", c=trees.column(name)), "day")]

    queries = [
        trees.template(_AGAINST_CHILDREN, **linked_rows(child, link, parent, day(time), day(column.name)))
        for child, link, time in children
        if time
    ]
    counts = fetch_each(session, queries)
    return _Evidence(
        compared=bool(counts),
        is_latest=any(latest >= 3 and latest > spanning / 2 for _, _, spanning, latest in counts),
        follows=any(later > parents / 2 for parents, later, _, _ in counts),
    )


def _holds_events(profile: Profile, table: TableSchema) -> bool:
    if names.is_about(table.name, EVENTS):
        return True
    refers = any(link.table != table.name for link in table.links) or bool(_repeated_ids(profile, table))
    return refers and not (len(table.key) == 1 and names.is_about(table.name, PARTIES | STAFF | GOODS - {"item"}))


def _repeated_ids(profile: Profile, table: TableSchema) -> list[str]:
    return [name for name, role in table.roles.items() if role == "id" and profile.columns[name].repeats]


def _is_late(column: str, table: str) -> bool:
    """Whether a name tells of something after the row's creation. In a table of refunds, the refund is not."""
    return any(
        (_LATER.fullmatch(word) or _OVERWRITTEN.fullmatch(word)) and not _is_own(word, table)
        for word in names.words(column)
    )


def _is_own(word: str, table: str) -> bool:
    """Whether a word names the event that the table records."""
    about = [each for each in names.subject(table) if each not in ("event", "log", "history", "record")][-1:]
    root = re.sub(r"(.)\1$", r"\1", re.sub(r"(ed|ing|e|y)$", "", word.replace("paid", "payed")))
    return len(root) >= 3 and any(each.startswith(root) for each in about)


def _says(pattern: re.Pattern[str], column: str) -> bool:
    return any(pattern.fullmatch(word) for word in names.words(column))
