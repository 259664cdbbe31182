"""The keys and foreign keys that a database states itself."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tldb.data.remote import ForeignKey, Keys
from tldb.data.session import Session
from tldb.discovery.model import Link
from tldb.discovery.profile import Profile

_CONSTRAINTS = """
    SELECT database_name, schema_name, table_name, constraint_type, constraint_column_names,
        referenced_table, referenced_column_names
    FROM duckdb_constraints() WHERE constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY') ORDER BY constraint_index"""


def declared(
    session: Session, tables: Mapping[str, Profile]
) -> tuple[dict[str, tuple[str, ...]], dict[str, list[Link]]]:
    """Primary keys and links by table. Links that lead out of these tables are left out."""
    keys, links = {}, defaultdict[str, list[Link]](list)
    for name, stated in _stated(session, tables).items():
        if key := _spelled(tables[name], stated.primary):
            keys[name] = key
        for link in (link for link in stated.foreign if link.table in tables):
            columns, key = _spelled(tables[name], link.columns), _spelled(tables[link.table], link.key)
            if columns and len(columns) == len(key):
                links[name].append(Link(columns, link.table, key))
    return keys, links


def _stated(session: Session, tables: Mapping[str, Profile]) -> dict[str, Keys]:
    found = {name: session.remote_keys(name) for name in tables}
    by_path = {tuple(part.casefold() for part in table.path): table for table in tables.values()}
    for catalog, schema, name, kind, columns, referenced, key in session.fetch(_CONSTRAINTS):
        table, parent = (
            by_path.get((catalog.casefold(), schema.casefold(), (each or "").casefold())) for each in (name, referenced)
        )
        if table and kind == "PRIMARY KEY":
            found[table.name] = replace(found[table.name], primary=columns)
        elif table and parent:
            foreign = (*found[table.name].foreign, ForeignKey(columns, parent.name, key))
            found[table.name] = replace(found[table.name], foreign=foreign)
    return found


def _spelled(table: Profile, columns: Sequence[str]) -> tuple[str, ...]:
    """Nothing if one is missing: SQLite does not check a foreign key, and PostgreSQL may hide a column."""
    spellings = {name.casefold(): name for name in table.columns}
    found = tuple(spellings.get(name.casefold(), "") for name in columns)
    return found if all(found) else ()
