"""What the search needs to know about the rows along its paths: frequent values, spans of time, and join sizes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from tldb.data.session import Session
from tldb.induction.asking import ask, job_for
from tldb.induction.bodies import Body, Row
from tldb.induction.paths import Graph, Hop, Path, is_code
from tldb.ir.expr import Scalar

_FEW_VALUES = 12  # all of so few are tried, and of more only the common ones
_COMMON = 0.03
_NULL_SHARES = (0.01, 0.99)

Place = tuple[
    str, Hop | None
]  # a table; or a table and the lookup from it, whose rows count as often as they are named


def place_of(path: Path) -> Place:
    return (path[-2].table, path[-1]) if path[-1].lookup and len(path) > 1 else (path[-1].table, None)


class Profile:
    def __init__(self, graph: Graph, session: Session, background: str) -> None:
        self._graph, self._session, self._background = graph, session, background
        self._values: dict[Place, dict[str, list[Scalar | None]]] = {}
        self._crowds: dict[tuple[str, tuple[str, ...]], float] = {}

    def filters(self, path: Path) -> dict[str, list[Scalar | None]]:
        """For each column at the end of a path, the values worth filtering on. None stands for NULL."""
        return self._values[place_of(path)]

    def crowd(self, hop: Hop) -> float:
        """How many rows share the key of a typical row. Where keys are skewed, that is far above the mean."""
        return self._crowds[hop.table, hop.columns]

    def history(self, times: pa.ChunkedArray) -> float:
        """The seconds from the earliest row of any table that is not a lookup to the last of these times."""
        lines = []
        for name in (name for name in self._graph.reached() if name not in self._graph.derived):
            body = Body(self._graph)
            body.rows.append(row := body.add(name, {}))
            lines += [f"First min= timestamp({time}) :- {body}" for time, _ in body.times(row)]
        first = [time for (time,) in self._ask(lines, "First") if time]
        last = times.to_numpy().max().astype("datetime64[us]")
        return (last - np.datetime64(first[0], "us")) / np.timedelta64(1, "s") if first else 0

    def count_values(self, paths: Iterable[Path]) -> None:
        places = [place for place in dict.fromkeys(map(place_of, paths)) if place not in self._values]
        asked = [(place, column) for place in places for column in self._filterable(place)]
        lines = [self._counting(number, *pair) for number, pair in enumerate(asked)]
        counts: dict[int, dict[str | None, int]] = defaultdict(dict)
        for number, value, count in self._ask(lines, "Count"):
            counts[number][value] = count
        self._values |= {place: {} for place in places}
        for number, (place, column) in enumerate(asked):
            self._values[place][column] = self._worth_trying(place, column, counts[number])

    def measure_crowds(self, hops: Iterable[Hop]) -> None:
        keys = [key for key in dict.fromkeys((hop.table, hop.columns) for hop in hops) if key not in self._crowds]
        lines = []
        for number, (table, columns) in enumerate(keys):
            body = Body(self._graph)
            body.rows.append(row := body.add(table, {}))
            head = ", ".join(body.variable(row, column) for column in columns)
            known = ", ".join(f"{name} is not null" for name in head.split(", "))
            lines.append(f"Group{number}[{head}] = 1.0 :- {body}, {known}")
            lines.append(f"Crowd[{number}] = sum({head}: Group{number}[{head}]^2) / sum({head}: Group{number}[{head}])")
        measured = dict(self._ask(lines, "Crowd"))
        self._crowds |= {key: measured.get(number, 0) for number, key in enumerate(keys)}

    def _ask(self, lines: Sequence[str], name: str) -> list[tuple]:
        if not lines:
            return []
        answer = ask(job_for("\n".join([self._background, *lines]), self._session), name)
        return list(zip(*(column.to_pylist() for column in answer.columns)))

    def _table(self, place: Place) -> str:
        return place[1].table if place[1] else place[0]

    def _is_category(self, table: str, column: str) -> bool:
        schema = self._graph.schema[table]
        return schema.roles[column] == "category" or (is_code(schema, column) and table not in self._graph.derived)

    def _filterable(self, place: Place) -> list[str]:
        table = self._graph.schema[self._table(place)]
        numbers = [] if place[1] else [column for column, role in table.roles.items() if role == "number"]
        return [*numbers, *(column for column in table.roles if self._is_category(table.name, column))]

    def _counting(self, number: int, place: Place, column: str) -> str:
        body = Body(self._graph)
        body.rows.append(body.add(place[0], {}))
        row: Row = body.follow(place[1], own_entity=True) if place[1] else body.rows[0]
        value = body.variable(row, column)
        key = f"text({value if self._is_category(row.table, column) else f'step({value})'})"  # of a number, is it NULL?
        return f"Count[{number}, key'] = 1 :- {body}, key' = {key}"

    def _worth_trying(self, place: Place, column: str, counts: dict[str | None, int]) -> list[Scalar | None]:
        total, nulls = sum(counts.values()) or 1, counts.pop(None, 0)
        missing: list[Scalar | None] = [None] if _NULL_SHARES[0] < nulls / total < _NULL_SHARES[1] else []
        table = self._table(place)
        if not self._is_category(table, column) or len(counts) < 2:
            return missing
        values = sorted(counts, key=lambda value: (-counts[value], value))
        values = values if len(values) <= _FEW_VALUES else [v for v in values if counts[v] >= _COMMON * total]
        kind = self._kind(table, column)
        convert = {"boolean": lambda text: text == "true", "integer": int, "float": float, "decimal": float}.get(
            kind, str
        )
        return [*(convert(value) for value in values[:_FEW_VALUES] if "\0" not in str(value)), *missing]

    def _kind(self, table: str, column: str) -> str:
        if table in self._graph.derived:
            return "text"
        stored = self._session.table(table)
        return stored.types[stored.columns.index(column)].kind
