"""The body of a rule that follows a path. Here time safety is built in: no path is ever written without it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tldb.discovery.model import Link
from tldb.induction.paths import Graph, Hop
from tldb.induction.wording import fresh, label, quoted, stem

TIME = "t"


@dataclass
class Row:
    """An atom in the making: the text of the argument in each column that is used."""

    table: str
    args: dict[str, str] = field(default_factory=dict)
    positions: Sequence[str] | None = None  # all its columns, if it takes arguments by position
    times: list[tuple[str, bool]] | None = None  # the variables that date it, each with whether it gives only the day

    def __str__(self) -> str:
        if self.positions is not None:
            return f"{quoted(self.table)}({', '.join(self.args.get(column, '_') for column in self.positions)})"
        return f"{quoted(self.table)}({', '.join(f'{label(column)}: {arg}' for column, arg in self.args.items())})"


class Body:
    def __init__(self, graph: Graph, start: Row | None = None, taken: Iterable[str] = ()) -> None:
        self.graph = graph
        self.rows = [start] if start else []  # the start, and then one for each hop
        self.tests: list[str] = []
        self.when: str | None = None  # the time of the rows that the body fans out to
        self._parents: list[Row] = []  # joined only for their times
        self._taken = {TIME, *taken, *(start.args.values() if start else ())}

    def __str__(self) -> str:
        return ", ".join([*map(str, (*self.rows, *self._parents)), *dict.fromkeys(self.tests)])

    def variable(self, row: Row, column: str) -> str:
        if column not in row.args:
            row.args[column] = fresh(stem(column), self._taken)
            self._taken.add(row.args[column])
        return row.args[column]

    def require(self, row: Row, column: str, constant: str) -> None:
        if column in row.args:
            self.tests.append(f"{row.args[column]} == {constant}")
        else:
            row.args[column] = constant

    def add(self, table: str, args: Mapping[str, str]) -> Row:
        graph = self.graph
        row = Row(table, dict(args), list(graph.schema[table].roles) if table in graph.derived else None)
        if table in graph.as_of:
            row.args[list(graph.schema[table].roles)[-1]] = TIME
        return row

    def follow(self, hop: Hop, own_entity: bool = False, past: bool = True) -> Row:
        """Join the next table. With `past`, only those of its rows that an example can see."""
        before = self.rows[-1]
        row = self.add(hop.table, {new: self.variable(before, old) for old, new in zip(hop.source, hop.columns)})
        self.rows.append(row)
        undated_lookup = hop.lookup and not self.graph.schema[hop.table].time
        if self.graph.time and not own_entity and not undated_lookup:
            times = self.times(row)
            if past:
                self.keep_past(times)
            if hop.many and (own := self._varying(row, hop)):
                self.when = own[0] if len(own) == 1 else f"max({', '.join(own)})"
        return row

    def times(self, row: Row, seen: tuple[str, ...] = ()) -> list[tuple[str, bool]]:
        """The row's time. An undated row has those of its parents, which are joined for that if need be."""
        if row.times is None:
            table = self.graph.schema[row.table]
            if table.time:
                row.times = [(self.variable(row, table.time), (row.table, table.time) in self.graph.coarse)]
            else:
                parents = [self._parent(row, link.columns, link.table, link.key) for link in self._links(row, seen)]
                row.times = [time for parent in parents for time in self.times(parent, (*seen, row.table))]
        return row.times

    def keep_past(self, times: Iterable[tuple[str, bool]]) -> None:
        # A row that is dated only by its day may have come at any hour of it.
        self.tests += [f"{time} < date({TIME})" if coarse else f"{time} < {TIME}" for time, coarse in times]

    def _links(self, row: Row, seen: tuple[str, ...]) -> list[Link]:
        return [] if row.table in self.graph.derived else self.graph.dated_parents(row.table, seen)

    def _parent(self, row: Row, columns: Sequence[str], table: str, key: Sequence[str]) -> Row:
        args = {own: self.variable(row, column) for own, column in zip(key, columns)}
        for known in (*self.rows, *self._parents):
            if known is not row and known.table == table and args.items() <= known.args.items():
                return known
        self._parents.append(parent := self.add(table, args))
        return parent

    def _varying(self, row: Row, hop: Hop) -> list[str]:
        """The times of a row, but for those which all the rows of one example share."""
        if self.graph.schema[row.table].time:
            return [time for time, _ in self.times(row)]
        links = [link for link in self._links(row, ()) if link.columns != hop.columns]
        parents = [self._parent(row, link.columns, link.table, link.key) for link in links]
        # A parent that is much smaller, such as a product with the date of its launch, says little about when.
        events = [p for p in parents if self.graph.schema[p.table].rows * 20 >= self.graph.schema[row.table].rows]
        return [time for parent in (events or ([] if self.when else parents)) for time, _ in self.times(parent)]
