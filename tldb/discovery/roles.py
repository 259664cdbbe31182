"""What a learner may do with each column."""

from __future__ import annotations

import re
from collections.abc import Collection

from tldb.discovery import names
from tldb.discovery.disguised import is_clock, is_disguised_time
from tldb.discovery.names import EVENTS, GOODS, PARTIES, STAFF, vocabulary
from tldb.discovery.profile import Column, Profile

_FEW = 12
_MOST_CATEGORIES = 1000
_MANY = 100
_MOST_LOOKUP_ROWS = 300
_LONGEST_CATEGORY = 60
_PERSONAL = re.compile(r"(first|last|middle|given|family|full|sur|fore|nick|user)name|address$|street|password")
_PROSE = vocabulary("comment comments note notes text body message remarks url")
_THINGS = PARTIES | STAFF | GOODS | vocabulary("invoice store shop device merchant vendor supplier card")


def roles(table: Profile, identifiers: Collection[str], referenced: bool) -> dict[str, str]:
    """The role of every column, given those that are in the key or in a link."""
    found = {name: _role(column, name in identifiers) for name, column in table.columns.items()}
    if referenced and 1 < table.rows <= _MOST_LOOKUP_ROWS and not names.is_about(table.name, PARTIES | STAFF | EVENTS):
        labels = [c for c in table.columns.values() if found[c.name] == "unused" and _is_wording(c)]
        found |= {label.name: "category" for label in [c for c in labels if c.distinct > 0.7 * table.rows][:1]}
    return found


def _role(column: Column, identifies: bool) -> str:
    if column.type.temporal:
        return "time"
    if identifies:
        return "id"
    if column.distinct <= 1 or is_disguised_time(column):
        return "unused"
    if column.type.kind == "boolean":
        return "category"
    if column.can_identify and (names.is_identifier(column.name) or _is_numbered_thing(column)):
        return "id"
    if column.is_number:
        return "number"
    if _is_code(column):
        return "id"
    return "category" if _is_wording(column) and _has_few_values(column) else "unused"


def _has_few_values(column: Column) -> bool:
    if column.distinct <= _FEW:
        return column.distinct < column.present
    repeats = 2 if column.distinct <= _MANY else 5
    return column.distinct <= min(column.present / repeats, _MOST_CATEGORIES) and not names.mentions(
        column.name, _PROSE
    )


def _is_numbered_thing(column: Column) -> bool:
    called = names.noun(column.name)
    return len(called) == 1 and called[0] in _THINGS and column.distinct > (2 if column.is_number else _MANY)


def _is_code(column: Column) -> bool:
    coded = sum(bool(re.search(r"\d", text)) for text in column.specimens) >= 2 and not is_clock(column)
    return coded and column.spaced < 0.05 and column.distinct > _MANY


def _is_wording(column: Column) -> bool:
    """Whether its texts could name kinds of things."""
    personal = _PERSONAL.search("".join(names.words(column.name)))
    short = column.is_text and column.length <= _LONGEST_CATEGORY
    return short and not personal and not is_clock(column) and not is_disguised_time(column)
