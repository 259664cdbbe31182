"""What the names of tables and columns suggest, whatever their spelling."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


_MARKERS = vocabulary("id key pk fk sk uid uuid guid ref code cd no nr nbr num number identifier")
_IDENTIFIERS = vocabulary(
    "zip postcode phone telephone tel mobile fax email ssn iban sku isbn ean upc vin imei ip mac serial hash"
)
_QUANTITIES = vocabulary(
    """amount amt price cost total sum count cnt qty quantity n avg mean min max per since is has age score rating
    rank position level size weight height length width duration days hours minutes seconds balance value revenue
    salary income fee rate percent pct points year month week day hour minute population bytes units spend"""
)
_TABLE_NOISE = vocabulary("tbl tb t dim fact fct stg raw src master data dataset table list lookup lkp")
_GLUED = re.compile(r"(.{4,})(id)|(.{3,})(key|code|num|no)")
_NOT_GLUED = re.compile(r".*(paid|valid|oid|quid|brid|grid|acid)|turkey|monkey|hockey|jockey|casino|piano|latino")
_PLURALS = (("people", "person"), ("ies", "y"), ("(ss|x|ch|sh|tus)es", r"\1"), ("(?<![su])s", ""))

STAFF = vocabulary("employee emp staff worker personnel agent rep representative salesperson salesrep")
PARTIES = vocabulary("customer cust client user member person account acct subscriber patient student contact player")
GOODS = vocabulary("product item article sku")
EVENTS = vocabulary(
    "order transaction txn payment invoice event log sale purchase visit session ticket booking transfer claim"
)


@cache
def words(name: str) -> tuple[str, ...]:
    """The words of a name, in lower case and without digits.

    >>> words("billingAddressID"), words("o_custkey"), words("node2"), words("unpaid")
    (('billing', 'address', 'id'), ('o', 'cust', 'key'), ('node',), ('unpaid',))
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name.replace("#", " no"))
    found: list[str] = []
    for word in re.findall(r"[^\W\d_]+", spaced.casefold()):
        glued = None if _NOT_GLUED.fullmatch(word) else _GLUED.fullmatch(word)
        found += filter(None, glued.groups()) if glued else [word]
    return tuple(found)


def mentions(name: str, among: frozenset[str]) -> bool:
    return not among.isdisjoint(words(name))


def singular(word: str) -> str:
    """
    >>> [singular(word) for word in ("companies", "addresses", "statuses", "status", "sales")]
    ['company', 'address', 'status', 'status', 'sale']
    """
    for ending, replacement in _PLURALS:
        if re.search(f"{ending}$", word):
            return re.sub(f"{ending}$", replacement, word)
    return word


@cache
def subject(table: str) -> tuple[str, ...]:
    """What one row of a table is.

    >>> subject("sales.dim_OrderLines")
    ('order', 'line')
    """
    every = words(table.rpartition(".")[2])
    return tuple(map(singular, [word for word in every if word not in _TABLE_NOISE] or every))


def is_about(table: str, kind: frozenset[str]) -> bool:
    return not kind.isdisjoint(subject(table)[-1:])


def is_marked(column: str) -> bool:
    """Whether a name says outright that it holds an identifier.

    >>> [is_marked(name) for name in ("cust_no", "id_shop", "no_of_items", "num_orders")]
    [True, True, False, False]
    """
    found = words(column)
    return bool(found) and (found[-1] in _MARKERS or found[0] in ("id", "fk", "pk"))


@cache
def stem(column: str) -> tuple[str, ...]:
    """What a column identifies. Unless it is marked its plurals stay, since `orders` is a count."""
    if is_marked(column):
        return tuple(singular(word) for word in words(column) if word not in _MARKERS)
    return words(column)


def is_quantity(column: str) -> bool:
    return not is_marked(column) and (mentions(column, _QUANTITIES) or mentions(column, _MARKERS))


def is_identifier(column: str) -> bool:
    if is_marked(column):
        return True
    return not is_quantity(column) and not _IDENTIFIERS.isdisjoint(words(column)[-1:])


def noun(column: str) -> tuple[str, ...]:
    """The stem, without the words that tell two references to one table apart."""
    return tuple(word for word in stem(column) if len(word) > 1 and word not in ("from", "to", "src", "dst"))


def abbreviates(short: Sequence[str], full: Sequence[str]) -> bool:
    """Whether each word is its counterpart or short for it.

    >>> [abbreviates([short], ["department"]) for short in ("dep", "dept", "dpt", "date")]
    [True, True, True, False]
    """
    return len(short) == len(full) > 0 and all(a == b or _is_short_for(a, b) for a, b in zip(short, full))


def _is_short_for(short: str, full: str) -> bool:
    if not 3 <= len(short) <= min(5, len(full) - 2) or short[0] != full[0]:
        return False
    letters = iter(full)
    skeleton = not set(short[1:]) & set("aeiou") and all(letter in letters for letter in short)
    contracted = len(short) > 3 and full.startswith(short[:-1]) and short[-1] == full[-1]
    return skeleton or contracted or (len(short) < 5 and full.startswith(short))


def names_table(column: str, table: str) -> bool:
    """Whether a column is called after a table, and after nothing else."""
    return bool(stem(column)) and "".join(stem(column)) == "".join(subject(table))


def abbreviates_table(column: str, table: str) -> bool:
    return is_marked(column) and abbreviates(noun(column), subject(table))


def is_own_key(column: str, table: str) -> bool:
    """Whether a column is called as the key of its own table would be."""
    return names_table(column, table) or abbreviates_table(column, table) or (is_marked(column) and not stem(column))
