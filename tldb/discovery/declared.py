"""The keys and foreign keys that a database states itself."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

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
    by_path = {tuple(part.casefold() for part in table.path): table for table in tables.values()}
    keys, links = {}, defaultdict(list)
    for catalog, schema, name, kind, columns, referenced, key in session.fetch(_CONSTRAINTS):
        table, parent = (
            by_path.get((catalog.casefold(), schema.casefold(), (each or "").casefold())) for each in (name, referenced)
        )
        if table and kind == "PRIMARY KEY":
            keys[table.name] = _spelled(table, columns)
        elif table and parent:
            links[table.name].append(Link(_spelled(table, columns), parent.name, _spelled(parent, key)))
    return keys, links


def _spelled(table: Profile, columns: list[str]) -> tuple[str, ...]:
    spellings = {name.casefold(): name for name in table.columns}
    return tuple(spellings[name.casefold()] for name in columns)
