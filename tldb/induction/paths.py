"""The ways from an example through the links of a schema."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from tldb.discovery.model import Link, Schema, TableSchema
from tldb.induction.wording import words

_MOST_CODES = 200

Columns = tuple[str, ...]
Entity = tuple[str, Columns]  # a table and its key; or no table, and the name that some identifier columns share


@dataclass(frozen=True)
class Hop:
    source: Columns  # of the row before
    table: str
    columns: Columns  # that hold the same values
    many: bool
    lookup: bool  # to the row that a foreign key names
    sideways: bool = False  # from a foreign key to the other rows that hold the same value
    from_latest: bool = False  # only the latest of the rows before counts


Path = tuple[Hop, ...]


@dataclass
class Graph:
    schema: Schema
    examples: TableSchema
    time: str | None  # of the examples; without one, every row is visible
    coarse: Collection[tuple[str, str]] = ()  # time columns that give only the day, where examples give the hour
    own_table: str | None = None  # that holds the examples
    as_of: Collection[str] = ()  # derived relations whose last argument is the example's time
    derived: Collection[str] = ()  # relations whose arguments go by position
    _members: dict[Entity, list[tuple[str, Columns]]] = field(default_factory=lambda: defaultdict(list))

    def __post_init__(self) -> None:
        for table in self.schema.values():
            for columns, entity in self._references(table):
                self._members[entity].append((table.name, columns))

    def paths(self, depth: int) -> list[Path]:
        """All of at most so many hops, the shortest first. The hop to an example's own entity does not count."""
        found: list[tuple[int, Path]] = [(0, ())]
        for length, path in found:
            for hop, cost in self._hops(path):
                if length + cost <= depth:
                    found += [(length + cost, (*path, variant)) for variant in self._variants(path, hop)]
        return [path for _, path in sorted(found, key=lambda item: item[0])]

    def reached(self) -> list[str]:
        """The tables in which an example can have many rows."""
        return list(dict.fromkeys(path[-1].table for path in self.paths(2) if path and path[-1].many))

    def table(self, path: Path) -> TableSchema:
        return self.schema[path[-1].table] if path else self.examples

    def is_own_entity(self, path: Path) -> bool:
        return len(path) == 1 and path[0].lookup and not self.own_table and self.time not in path[0].source

    def dated_parents(self, table: str, seen: Columns = ()) -> list[Link]:
        """The links to the rows whose times an undated row takes."""
        links = (link for link in self.schema[table].links if link.table in self.schema and link.table != table)
        return [
            link
            for link in links
            if link.table not in seen
            and (self.schema[link.table].time or self.dated_parents(link.table, (*seen, table)))
        ]

    def _hops(self, path: Path) -> Iterator[tuple[Hop, int]]:
        table, arrived = self.table(path), path[-1].columns if path else None
        owner = table.name if path else self.own_table
        if owner and table.key and table.key != arrived:
            for child, columns in self._members[owner, table.key]:
                yield Hop(table.key, child, columns, columns != self.schema[child].key, lookup=False), 1
        for source, (parent, key) in self._references(table):
            if source == arrived:
                continue
            if not parent and path and is_code(table, source[0]):
                continue
            if parent:
                yield Hop(source, parent, key, many=False, lookup=True), int(bool(path or self.own_table))
            for other, columns in self._members[parent, key]:
                many = columns != self.schema[other].key
                if many or other != owner:
                    yield Hop(source, other, columns, many, False, sideways=True), 2 if parent and owner else 1

    def _variants(self, path: Path, hop: Hop) -> list[Hop]:
        """A sideways hop after many rows starts from their distinct keys, or from those of the latest rows."""
        if not hop.sideways or not fans_out(path):
            return [hop]
        if turn(path):
            return []
        dated = self.time and any(step.many and self.schema[step.table].time for step in path)
        return [replace(hop, from_latest=True), hop] if dated else [hop]

    def _references(self, table: TableSchema) -> Iterator[tuple[Columns, Entity]]:
        links = [link for link in table.links if link.table in self.schema]
        yield from ((link.columns, (link.table, link.key)) for link in links)
        linked = {column for link in table.links for column in link.columns}
        for column, role in table.roles.items():
            repeats = table.distinct[column] < table.rows or (table is self.examples and not self.own_table)
            if role == "id" and column not in linked and repeats:
                yield (column,), ("", ("".join(words(column)).casefold(),))


def is_code(table: TableSchema, column: str) -> bool:
    """Whether an identifier has no table and so few values that it names a kind of row, and not a thing."""
    linked = column in table.key or any(column in link.columns for link in table.links)
    return table.roles[column] == "id" and not linked and table.distinct[column] <= min(_MOST_CODES, table.rows / 20)


def fans_out(path: Path) -> bool:
    return any(hop.many for hop in path)


def turn(path: Path) -> int | None:
    """Where the path goes sideways from many rows, if it does."""
    return next((k for k, hop in enumerate(path) if hop.sideways and fans_out(path[:k])), None)
