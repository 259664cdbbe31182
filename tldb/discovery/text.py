"""A schema as TOML, for the user to correct and pass back."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from tldb.analysis.tables import matching
from tldb.data.session import Session
from tldb.discovery.discover import described
from tldb.discovery.model import ROLES, Link, Schema, TableSchema
from tldb.discovery.profile import Profile, profile
from tldb.errors import Error, ErrorList, counted, listing, suggestion

_HEADER = """\
# Correct this schema and pass it back. Delete a table to leave it out.
# key, links: what identifies a row, and which columns refer to other tables.
# time: when a row came to be. Without one it takes its parent's, or is always visible; `time = false` confirms that.
# ids, numbers, categories, times, unused: the role of each column. A column in no list gets the role found for it.
"""
_LISTS = dict(zip(("ids", "numbers", "categories", "times", "unused"), ROLES))
_FIELDS = ("key", "time", "links", *_LISTS)
_LINK_FIELDS = ("columns", "table", "key")
_LINK_HINT = 'write links = [{ columns = "shop_id", table = "shops", key = "id" }]'


def schema_text(schema: Schema) -> str:
    return "\n".join([_HEADER, *map(_table_text, schema.values())])


def read_schema(text: str, source_name: str, session: Session) -> Schema:
    try:
        return _read(tomllib.loads(text), session)
    except tomllib.TOMLDecodeError as error:
        raise Error(f"{source_name} is not valid TOML: {error}") from None
    except Error as error:
        for each in (error, *error.others):
            each.message = f"{source_name}: {each.message}"
        raise


def _table_text(table: TableSchema) -> str:
    title = table.name if re.fullmatch(r"[A-Za-z0-9_-]+", table.name) else _quoted(table.name)
    lines = [f"[{title}]  # {counted(table.rows, 'row')}"]
    if table.key:
        lines.append(f"key = {_one_or_list(table.key)}")
    if table.time is not None:
        lines.append(f"time = {_quoted(table.time)}")
    elif table.doubt:
        lines.append(f"# no time: {_quoted(table.doubt)[1:-1]}")
    links = [
        f"{{ columns = {_one_or_list(link.columns)}, table = {_quoted(link.table)}, key = {_one_or_list(link.key)} }}"
        for link in table.links
    ]
    if links:
        lines += [f"links = [{links[0]}]"] if len(links) == 1 else ["links = [", *(f"  {x}," for x in links), "]"]
    for field, role in _LISTS.items():
        if columns := [name for name in table.roles if table.roles[name] == role]:
            lines.append(f"{field} = {_list(columns)}")
    return "\n".join(lines) + "\n"


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False).replace("\x7f", r"\u007f")


def _list(names: Iterable[str]) -> str:
    return f"[{', '.join(map(_quoted, names))}]"


def _one_or_list(names: tuple[str, ...]) -> str:
    return _quoted(names[0]) if len(names) == 1 else _list(names)


def _read(document: Mapping[str, Any], session: Session) -> Schema:
    errors = ErrorList()
    entries: dict[str, Mapping[str, Any]] = {}
    for title, entry in document.items():
        with errors.catching():
            name = _known(title, session.names, "there is no table", "tables")
            if name in entries:
                raise Error(f"`{name}` is described twice")
            entries[name] = _fields(entry, _FIELDS, f"`{name}`", f"start it with a line [{title}]")
    errors.raise_any()
    if not entries:
        raise Error("it describes no table")
    tables = {name: profile(session, name) for name in entries}
    keys, links = {}, {}
    for name, entry in entries.items():
        with errors.catching():
            keys[name] = _columns(entry.get("key", []), tables[name], "key")
            links[name] = _links(entry.get("links", []), tables[name], tables, session)
    errors.raise_any()
    schema = described(session, tables, keys, links)
    for name, entry in entries.items():
        with errors.catching():
            schema[name] = _with_time(_with_roles(schema[name], entry, tables[name]), entry.get("time"), tables[name])
    errors.raise_any()
    return schema


def _links(entries: Any, table: Profile, tables: Mapping[str, Profile], session: Session) -> list[Link]:
    links = []
    for entry in entries if isinstance(entries, list) else [entries]:
        _fields(entry, _LINK_FIELDS, f"a link of `{table.name}`", _LINK_HINT)
        if len(entry) < len(_LINK_FIELDS) or not isinstance(entry["table"], str):
            raise Error(f"a link of `{table.name}` needs {listing(_LINK_FIELDS)}", hint=_LINK_HINT)
        name = _known(entry["table"], session.names, f"a link of `{table.name}` leads to no table", "tables")
        if name not in tables:  # it goes with the table that was left out
            continue
        columns, key = _columns(entry["columns"], table, "columns"), _columns(entry["key"], tables[name], "key")
        if not columns or len(columns) != len(key):
            sizes = f"{counted(len(columns), 'column')} for a key of {len(key)}"
            raise Error(f"the link from `{table.name}` to `{name}` has {sizes}")
        for column, part in zip(columns, key):
            ours, theirs = table.columns[column], tables[name].columns[part]
            if ours.common_type(theirs) is None:
                raise Error(f"`{table.name}.{column}`, {ours.type}, cannot refer to `{name}.{part}`, {theirs.type}")
        links.append(Link(columns, name, key))
    return list(dict.fromkeys(links))


def _with_roles(found: TableSchema, entry: Mapping[str, Any], table: Profile) -> TableSchema:
    identifiers = {*found.key, *(name for link in found.links for name in link.columns)}
    stated: dict[str, str] = {}
    for field, role in _LISTS.items():
        for name in _columns(entry.get(field, []), table, field):
            column, place = table.columns[name], f"`{table.name}.{name}`"
            if stated.setdefault(name, role) != role:
                raise Error(f"{place} has two roles, {stated[name]} and {role}")
            if (role == "number" and not column.type.numeric) or (role == "time" and not column.type.temporal):
                raise Error(f"{place} is {column.type}, so it cannot be among the {field}")
            if role == "number" and name in identifiers:
                raise Error(f"{place} is in a key or a link, so it is no quantity", hint="move it to `ids`")
    return replace(found, roles={**found.roles, **stated})


def _with_time(found: TableSchema, stated: Any, table: Profile) -> TableSchema:
    if stated is None or stated is False:
        return replace(found, time=None, doubt=found.doubt if stated is None else None)
    if not isinstance(stated, str):
        raise Error(f"the `time` of `{table.name}` must be the name of one column, or false")
    (name,) = _columns(stated, table, "time")
    if not (kind := table.columns[name].type).temporal:
        hint = "convert it to a date or a timestamp, in the file or in a view"
        raise Error(f"`{table.name}.{name}` is {kind}, so it cannot be the table's time", hint=hint)
    return replace(found, time=name, doubt=None, roles={**found.roles, name: "time"})


def _fields(entry: Any, known: Collection[str], owner: str, hint: str) -> Mapping[str, Any]:
    if not isinstance(entry, dict):
        raise Error(f"{owner} must have fields, such as `key`", hint=hint)
    for field in entry:
        if field not in known:
            raise Error(f"{owner} has no field `{field}`", hint=suggestion(field, known) or f"use {listing(known)}")
    return entry


def _columns(value: Any, table: Profile, field: str) -> tuple[str, ...]:
    listed = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) for name in listed):
        raise Error(f"`{field}` of `{table.name}` must be the name of a column, or a list of names")
    return tuple(_known(name, table.columns, f"`{table.name}` has no column", "columns") for name in listed)


def _known(name: str, known: Collection[str], complaint: str, plural: str) -> str:
    """The name as the database spells it."""
    matches = matching(name, known)
    if len(matches) != 1:
        raise Error(f"{complaint} `{name}`", hint=suggestion(name, known) or f"the {plural} are {listing(known)}")
    return matches[0]
