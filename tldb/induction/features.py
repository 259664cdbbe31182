"""A feature: one number or category for each example, and the equations that compute it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tldb.induction.bodies import TIME, Body, Row
from tldb.induction.paths import Graph, Path, fans_out, turn
from tldb.induction.task import EXAMPLE, PREDICTION, SCORE, Task
from tldb.induction.wording import fresh, stem, title
from tldb.ir.expr import Duration, Scalar, unique
from tldb.ir.printer import show_value

_OPERATORS = {"value": "max=", "sum": "=", "mean": "avg=", "min": "min=", "max": "max="}
CALENDAR = ("hour", "weekday", "month")


@dataclass(frozen=True)
class Column:
    step: int  # 0 for the example, and then one for each hop
    name: str


@dataclass(frozen=True)
class Filter:
    column: Column
    value: Scalar | None  # None: the column is NULL


@dataclass(frozen=True)
class Feature:
    path: Path
    aggregate: str  # a key of _OPERATORS, one of CALENDAR, or count, distinct, share, recency, tenure
    column: Column | None = None
    filter: Filter | None = None
    window: Duration | int | None = None  # how long before the example, or how many of the latest times

    def table_of(self, column: Column, graph: Graph) -> str:
        return graph.table(self.path[: column.step]).name

    def role(self, graph: Graph) -> str | None:
        """Of its column, if it has one."""
        return graph.table(self.path[: self.column.step]).roles[self.column.name] if self.column else None

    @property
    def used(self) -> list[Column]:
        return [column for column in (self.column, self.filter.column if self.filter else None) if column]

    def columns(self, graph: Graph) -> list[tuple[str, str]]:
        return [(self.table_of(column, graph), column.name) for column in self.used]


class Definitions:
    """Writes features as text. Each gets a telling name, and they share their helpers."""

    def __init__(self, graph: Graph, task: Task, taken: Iterable[str], closed: dict[tuple[str, str], str]) -> None:
        """`closed`: columns that hold targets, each with the time after which one is known."""
        self.graph, self.task, self._closed = graph, task, closed
        self._taken = {EXAMPLE, SCORE, PREDICTION, *taken}
        self._names: dict[object, str] = {}
        self._lines: dict[str, str] = {}
        self._needs: dict[str, list[str]] = {}
        self._used: list[str] = []
        self.variables: dict[str, str] = {}  # for the columns of an example
        for column in unique([*task.keys, *task.columns]):
            self.variables[column] = (
                TIME if column == task.time else fresh(stem(column), [TIME, *self.variables.values()])
            )

    def example(self, columns: Iterable[str] = ()) -> Row:
        """The atom that gives an example's keys, and these columns."""
        task = self.task
        args = {column: self.variables[column] for column in unique([*task.keys, *columns])}
        return Row(EXAMPLE, args, None if task.numbered else task.keys)

    def keys(self, path: Path) -> tuple[str, ...]:
        """The columns of an example on which the features along a path depend."""
        return unique([*path[0].source, *filter(None, [self.task.time])]) if path else tuple(self.task.keys)

    def read(self, feature: Feature) -> str:
        return f"{self.name(feature)}[{', '.join(self.variables[key] for key in self.keys(feature.path))}]"

    def name(self, feature: Feature) -> str:
        if feature not in self._names:
            self._used = []
            op, value, body = self._equation(feature)
            self._define(feature, self._title(feature), f"[{self._head(feature.path)}] {op} {value}{body}")
        return self._names[feature]

    def text(self, features: Iterable[Feature]) -> str:
        """The definitions of some features, each after its helpers."""
        names = unique(name for feature in features for name in (*self._needs[self.name(feature)], self.name(feature)))
        return "\n".join(self._lines[name] for name in names)

    def value(self, feature: Feature, body: Body, rows: Sequence[Row]) -> str:
        """A feature's column as a number or a category. A time becomes its age in days."""
        if feature.aggregate in CALENDAR:
            return f"{feature.aggregate}({TIME})"
        assert feature.column is not None
        variable = body.variable(rows[feature.column.step], feature.column.name)
        return f"days({TIME} - {variable})" if feature.role(self.graph) == "time" else variable

    def _define(self, key: object, wanted: str, rest: str) -> str:
        if key not in self._names:
            self._names[key] = name = fresh(wanted, self._taken)
            self._taken.add(name)
            self._lines[name], self._needs[name] = name + rest, list(self._used)
        self._used.append(self._names[key])
        return self._names[key]

    def _head(self, path: Path, *more: str) -> str:
        return ", ".join([*(self.variables[key] for key in self.keys(path)), *more])

    def _anchor(self, path: Path) -> Row:
        """The examples, with each combination of the keys that the path starts from once."""
        keys, time = self.keys(path), filter(None, [self.task.time])
        if set(keys) == set(self.task.keys):
            return self.example(time)
        wanted = "By" + "".join(title(stem(column)) for column in path[0].source)
        name = self._define(("anchor", keys), wanted, f"({self._head(path)}) :- {self.example(keys)}")
        return Row(name, {key: self.variables[key] for key in keys}, keys)

    def _body(self, path: Path) -> tuple[Body, list[Row]]:
        """The body that reaches the visible rows at the end of a path, and its row for each step."""
        start = turn(path) or 0
        first = self._via(path[: start + 1]) if start else self._anchor(path)
        body = Body(self.graph, first, self.variables.values())
        for length in range(start + 1, len(path) + 1):
            body.follow(path[length - 1], self.graph.is_own_entity(path[:length]))
        return body, [first] * start + body.rows

    def _via(self, path: Path) -> Row:
        """The distinct keys from which the path's last hop goes sideways."""
        before, hop = path[:-1], path[-1]
        body, rows = self._body(before)
        if hop.from_latest:
            self._keep_latest(before, body, 1)
        shared = [body.variable(rows[-1], column) for column in hop.source]
        wanted = ("Latest" if hop.from_latest else "") + self.route(before) + title(stem(hop.source[0]))
        name = self._define((before, hop.source, hop.from_latest), wanted, f"({self._head(path, *shared)}) :- {body}")
        args = {**{f"{EXAMPLE}.{key}": self.variables[key] for key in self.keys(path)}, **dict(zip(hop.source, shared))}
        return Row(name, args, list(args))

    def _keep_latest(self, path: Path, body: Body, count: int) -> None:
        while not path[-1].many:
            path = path[:-1]
        events, _ = self._body(path)
        if count == 1:
            rest = f"[{self._head(path)}] max= {events.when} :- {events}"
            name = self._define((path, "last"), f"{self.route(path)}LastTime", rest)
            body.tests.append(f"{body.when} == {name}[{self._head(path)}]")
            return
        moments = []
        for part in (events, body):
            moments.append(part.when if str(part.when).isidentifier() else "moment'")
            part.tests += [f"moment' = {part.when}"] * (moments[-1] != part.when)
        rest = f"[{self._head(path, f'{moments[0]}.')}] = dense_rank({moments[0]}) :- {events}"
        name = self._define((path, "rank"), f"{self.route(path)}FromLast", rest)
        body.tests.append(f"{name}[{self._head(path, str(moments[1]))}] <= {count}")

    def _equation(self, feature: Feature) -> tuple[str, str, str]:
        """The operator, the value and the body."""
        body, rows = self._body(feature.path)
        aggregate, window, test = feature.aggregate, feature.window, "1"
        if isinstance(window, int):
            self._keep_latest(feature.path, body, window)
        elif window:
            body.tests.append(f"{body.when} >= {TIME} - {show_value(window)}")
        for column in feature.used:
            if column.step and (delay := self._closed.get((feature.table_of(column, self.graph), column.name))):
                body.tests += [f"{time} + {delay} <= {TIME}" for time, _ in body.times(rows[column.step])]
        if chosen := feature.filter:
            row, name = rows[chosen.column.step], chosen.column.name
            if aggregate == "share" or chosen.value is None:
                test = body.variable(row, name) + (
                    " is null" if chosen.value is None else f" == {show_value(chosen.value)}"
                )
                body.tests += [test] * (aggregate != "share")
            else:
                body.require(row, name, show_value(chosen.value))
        if aggregate in ("count", "share"):
            op, value = ("=", "1") if aggregate == "count" else ("avg=", test)
        elif aggregate in ("recency", "tenure"):
            op, value = "min=" if aggregate == "recency" else "max=", f"days({TIME} - {body.when})"
        elif aggregate == "distinct":
            item = self.value(feature, body, rows)
            head = self._head(feature.path, item)
            name = self._define(
                (feature, "seen"), f"{self._title(feature)}Seen", f"({head}) :- {body}, {item} is not null"
            )
            return "=", f"{name}({head})", ""
        else:
            op, value = _OPERATORS.get(aggregate, "max="), self.value(feature, body, rows)
        return op, value, f" :- {body}"

    def route(self, path: Path) -> str:
        """The tables that a path passes, and the keys by which it goes sideways."""
        parts = []
        for length, hop in enumerate(path, 1):
            if hop.sideways and (length > 1 or len(self.graph.examples.links) > 1 or self.graph.own_table):
                parts = [("Latest" if hop.from_latest else "Same") + title(stem(hop.source[0]))]
            several = sum(link.table == hop.table for link in self.graph.table(path[: length - 1]).links) > 1
            parents = [link for link in self.graph.schema[hop.table].links if link.columns == hop.columns]
            if (
                hop.many
                and parents
                and sum(link.table == parents[0].table for link in self.graph.schema[hop.table].links) > 1
            ):
                parts.append(f"As{title(stem(hop.columns[0]))}")
            if hop.lookup and (several or hop.table == self.graph.table(path[: length - 1]).name):
                parts.append(title(stem(hop.source[0])))
            elif hop.many or length == len(path):
                parts.append(title(hop.table.rpartition(".")[2]))
        return "".join(parts)

    def _title(self, feature: Feature) -> str:
        aggregate, window, chosen = feature.aggregate, feature.window, feature.filter
        what = {"value": "", "recency": "DaysSinceLast", "tenure": "DaysSinceFirst"}.get(aggregate, aggregate.title())
        when = "" if window is None else f"Last{window}" if isinstance(window, int) else show_value(window)
        if window == 1 and aggregate == "mean":
            what, when = "Last", ""
        column = title(stem(feature.column.name)) if feature.column else ""
        if feature.role(self.graph) == "time":
            column = f"DaysSince{column}"
        which = ""
        if chosen:
            plain = isinstance(chosen.value, str) and len(title(chosen.value)) > 2
            which = f"No{title(chosen.column.name)}" if chosen.value is None else title(chosen.value)
            which = which if plain or chosen.value is None else title(chosen.column.name) + which
        name = f"{self.route(feature.path)}{what}{column}{which}{'_' * when[:1].isdigit()}{when}"
        return name if name[:1].isupper() and (fans_out(feature.path) or column or what) else f"The{name}"
