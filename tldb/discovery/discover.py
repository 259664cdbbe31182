"""A database's schema, from its constraints and else from its names and values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tldb.data.session import Session
from tldb.discovery.declared import declared
from tldb.discovery.keys import composite_key, single_key
from tldb.discovery.links import LinkFinder
from tldb.discovery.model import Link, Schema, TableSchema
from tldb.discovery.names import is_identifier
from tldb.discovery.profile import Profile, profile
from tldb.discovery.roles import roles
from tldb.discovery.times import with_times


def discover(session: Session, names: Iterable[str] | None = None) -> Schema:
    """The schema of the named tables, or of all."""
    tables = {name: profile(session, name) for name in sorted(session.names if names is None else set(names))}
    stated_keys, stated_links = declared(session, tables)
    keys = {name: stated_keys.get(name) or single_key(table) for name, table in tables.items()}
    finder = LinkFinder(session, tables, keys)
    links = {name: finder.single(table, stated_links[name]) for name, table in tables.items()}
    keys = {name: keys[name] or composite_key(session, table, _linked(links[name])) for name, table in tables.items()}
    finder = LinkFinder(session, tables, keys)
    links = {name: finder.with_composite(table, links[name], stated_links[name]) for name, table in tables.items()}
    return described(session, tables, keys, links)


def describe_examples(session: Session, schema: Schema, name: str) -> TableSchema:
    """A further table, with its links into the schema. It may repeat or sample keys, and hold some unknown ones."""
    table = profile(session, name)
    parents = {parent: profile(session, parent) for parent in schema if schema[parent].key}
    finder = LinkFinder(session, parents, {parent: schema[parent].key for parent in parents}, examples=True)
    links = finder.with_composite(table, finder.single(table)) or finder.likeliest(table)
    key = tuple(column for column in single_key(table) if column in _linked(links) or is_identifier(column))
    return described(session, {name: table}, {name: key}, {name: links})[name]


def described(
    session: Session,
    tables: Mapping[str, Profile],
    keys: Mapping[str, tuple[str, ...]],
    links: Mapping[str, Sequence[Link]],
) -> dict[str, TableSchema]:
    """The schema that has these keys and links, with the roles and times that follow from them."""
    schema = {}
    for name, table in tables.items():
        targets = {column for each in links.values() for link in each if link.table == name for column in link.key}
        found = roles(table, {*keys[name], *_linked(links[name]), *targets}, referenced=bool(targets))
        distinct = {column.name: column.distinct for column in table.columns.values()}
        schema[name] = TableSchema(name, table.rows, keys[name], None, tuple(links[name]), found, distinct)
    return with_times(session, tables, schema)


def _linked(links: Iterable[Link]) -> set[str]:
    return {column for link in links for column in link.columns}
