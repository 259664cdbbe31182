"""The columns that tell the rows of a table apart."""

from __future__ import annotations

import math
from collections.abc import Collection
from itertools import combinations

from tldb.data.session import Session
from tldb.discovery import names
from tldb.discovery.disguised import is_disguised_time
from tldb.discovery.profile import Column, Profile, distinct_shares

_ORDINALS = names.vocabulary("line seq sequence position index idx version step item")
_MOST_PARTS = 6
_NEARLY_ALL = 0.999


def unique_columns(table: Profile) -> list[str]:
    """The columns that a link may lead to."""
    return [column.name for column in table.columns.values() if _is_unique(table, column)]


def single_key(table: Profile) -> tuple[str, ...]:
    first = next(iter(table.columns))

    def merit(name: str) -> tuple[bool, ...]:
        column, identifier = table.columns[name], names.is_identifier(name)
        own = names.is_own_key(name, table.name)
        usual = own and names.words(name)[-1] == "id"
        leading = name == first and (column.is_text or (column.type.kind == "integer" and not names.is_quantity(name)))
        terse = column.spaced == 0 and (column.is_text or leading)
        return usual, own and identifier, identifier and name == first, own, identifier, terse, leading

    best = max(unique_columns(table), key=merit, default=None)
    return (best,) if best is not None and any(merit(best)) else ()


def composite_key(session: Session, table: Profile, linked: Collection[str]) -> tuple[str, ...]:
    """The fewest identifiers, with at most one time or ordinal, that no two rows share."""
    full = [column for column in table.columns.values() if column.present == table.rows and column.distinct > 1]
    ids = [c.name for c in full if c.name in linked or (c.can_identify and names.is_identifier(c.name))]
    others = [c.name for c in full if c.name not in ids and (c.type.temporal or _is_ordinal(c))]
    parts = [*ids, *others][:_MOST_PARTS]
    for size in (2, 3):
        groups = [
            group
            for group in combinations(parts, size)
            if sum(name in others for name in group) <= 1 and _combinations(table, group) >= 0.7 * table.rows
        ]
        for group, share in zip(groups, distinct_shares(session, table, groups)):
            # A few duplicates are dirt, but among times they are just events that coincide.
            if share >= (1 if any(name in others for name in group) else _NEARLY_ALL):
                return tuple(name for name in table.columns if name in group)
    return ()


def _is_unique(table: Profile, column: Column) -> bool:
    if not column.can_identify or (is_disguised_time(column) and not names.is_marked(column.name)):
        return False
    spare = 0.0
    if names.is_own_key(column.name, table.name):
        spare = max(0.05 * table.rows, table.rows >= 10)
    elif column.name == next(iter(table.columns)):
        spare = 0.01 * table.rows
    return table.rows - column.distinct <= spare


def _is_ordinal(column: Column) -> bool:
    return column.type.kind == "integer" and not _ORDINALS.isdisjoint(names.words(column.name)[-1:])


def _combinations(table: Profile, group: tuple[str, ...]) -> int:
    return math.prod(table.columns[name].distinct for name in group)
