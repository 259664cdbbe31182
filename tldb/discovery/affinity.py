"""How strongly names suggest that a column refers to a key."""

from __future__ import annotations

from enum import IntEnum

from tldb.discovery import names
from tldb.discovery.names import GOODS, PARTIES, STAFF, vocabulary

_STAFF_ROLES = STAFF | vocabulary("manager mgr supervisor boss reports assignee assigned approver clerk cashier mentor")
_PARTY_ROLES = PARTIES | vocabulary(
    """sender receiver recipient payer payee buyer seller owner author creator referrer follower followee friend
    borrower holder beneficiary reviewer guest host by"""
)
_HIERARCHY = vocabulary("parent previous prev predecessor successor reply root")
_ENDS = vocabulary("src dst source target dest destination origin from to head tail child")


class Affinity(IntEnum):
    NONE = 0
    MARKED = 1  # an identifier of something else, to go by its name
    END = 2  # one end of an edge: source
    PARTY = 3  # a part that the table's rows can play: sender_id, for accounts
    ROLE = 4  # the same, where it needs no support from counts: manager_id, for employees
    PART = 5  # from_account
    SAME = 6  # called as the key is, or acct_no
    TABLE = 7  # account_id


def affinity(child: str, column: str, parent: str, key: str) -> Affinity:
    """
    >>> [affinity("moves", name, "accounts", "id").name for name in ("AccountNo", "to_account", "payer", "n_accounts")]
    ['TABLE', 'PART', 'PARTY', 'NONE']
    """
    if names.names_table(column, parent):
        return Affinity.TABLE
    called, marked = names.stem(column), names.is_marked(column)
    if column.casefold() == key.casefold() and (called or not marked) and called not in (("name",), ("index",)):
        return Affinity.SAME
    if names.is_quantity(column) or not called:
        return Affinity.NONE
    noun, row = names.noun(column), names.subject(parent)
    if names.abbreviates_table(column, parent) or (marked and noun and noun == names.noun(key)):
        return Affinity.SAME if child != parent else Affinity.PART
    if noun and (_ends_with(noun, row, marked) or _ends_with(noun, names.noun(key), marked)):
        return Affinity.PART
    if marked and _ends_with(row, noun, abbreviated=False):
        return Affinity.PART
    return _by_role(child, called, parent) or (Affinity.MARKED if marked else Affinity.NONE)


def _by_role(child: str, called: tuple[str, ...], parent: str) -> Affinity:
    last = next((word for word in reversed(called) if word != "to"), "to")
    if last in _HIERARCHY and child == parent:
        return Affinity.ROLE
    if last in _STAFF_ROLES and names.is_about(parent, STAFF | {"user", "person"}):
        return Affinity.ROLE
    if last == "by" and names.is_about(parent, STAFF | {"user"}) and called[0] != "referred":
        return Affinity.ROLE
    if last in _PARTY_ROLES and names.is_about(parent, PARTIES):
        return Affinity.ROLE if child == parent and last not in PARTIES else Affinity.PARTY
    if last in GOODS and names.is_about(parent, GOODS):
        return Affinity.PARTY
    return Affinity.END if last in _ENDS or last in _PARTY_ROLES - PARTIES else Affinity.NONE


def _ends_with(whole: tuple[str, ...], end: tuple[str, ...], abbreviated: bool) -> bool:
    last = whole[-len(end) :]
    return bool(end) and (last == end or (abbreviated and names.abbreviates(last, end)))
