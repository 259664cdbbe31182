"""Which features are tried: first a coarse sweep over all paths, and then variations on those that proved useful."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest

from tldb.induction.bodies import Body, Row
from tldb.induction.features import Column, Feature, Filter
from tldb.induction.paths import Graph, Hop, Path, fans_out, turn
from tldb.induction.profile import Profile
from tldb.induction.wording import seconds
from tldb.ir.expr import Duration, unique

_LADDER = (
    *(Duration(hours, "h") for hours in (1, 6)),
    *(Duration(days, "d") for days in (1, 3, 7, 14, 30, 60, 90, 180, 365, 730)),
)
_LATEST = (1, 3, 10)
_MOST_FEATURES = 400  # in one round
_MOST_JOINED_ROWS = 20_000_000  # along one path, for all the examples that are searched
_MOST_ROWS_AFTER_TURN = 200  # for one example
_FEWEST_TIMES = 100  # for the calendar to tell more than which examples these are
_LEAST_CROWD = 1.2  # rows with one key, below which going sideways only leads back
_NUMERIC = ("mean", "sum", "min", "max")


class Candidates:
    def __init__(
        self, graph: Graph, profile: Profile, hidden: Collection[tuple[str, str]], span: float, examples: int
    ) -> None:
        """`span`: the seconds of history that examples have. `hidden`: the columns that must not be used."""
        self._graph, self._profile, self._hidden, self._examples = graph, profile, hidden, examples
        self._span = span
        fitting = [window for window in _LADDER if seconds(window) <= span / 1.5]
        self._windows = [window for window in fitting if seconds(window) >= min(span / 400, 7 * 86400)] or fitting[-1:]
        self.too_large: list[Path] = []

    def affordable(self, paths: Sequence[Path]) -> list[Path]:
        """The paths whose joins stay small. The rows of an example's only entity are used whatever they cost."""
        essential = len({path[0].source for path in paths if path}) == 1
        hops = [
            hop for path in paths for k, hop in enumerate(path) if hop.many and hop.sideways and (k or not essential)
        ]
        self._profile.measure_crowds(hop for hop in hops if self._mean_rows(hop) <= self._most_rows)

        def rows(path: Path) -> float:
            total = 1.0
            for hop in (hop for hop in path if hop.many):
                mean = self._mean_rows(hop)
                each = self._profile.crowd(hop) if hop in hops and mean <= self._most_rows else mean
                total = each * (1 if hop.from_latest else total)
            return total

        def fits(path: Path) -> bool:
            hop = path[-1]
            within_table = hop in hops and hop.table == self._graph.table(path[:-1]).name
            if within_table and self._mean_rows(hop) <= self._most_rows and self._profile.crowd(hop) < _LEAST_CROWD:
                return False
            if turn(path) and not any(hop.from_latest for hop in path):
                return rows(path) <= min(_MOST_ROWS_AFTER_TURN, self._most_rows)
            return rows(path) <= self._most_rows or (essential and not any(hop.sideways for hop in path[1:]))

        kept = [path for path in paths if all(fits(path[:length]) for length in range(1, len(path) + 1))]
        self.too_large += [path for path in paths if path not in kept and not turn(path)]
        return kept

    def coarse(self, paths: Sequence[Path]) -> list[Feature]:
        """Where there are too many, each path keeps its first ones."""
        self._profile.count_values(path for path in paths if fans_out(path))
        attributes = [feature for path in paths if not fans_out(path) for feature in self._attributes(path)]
        return attributes + _interleaved([self._aggregates(path) for path in paths if fans_out(path)], _MOST_FEATURES)

    def variations(self, useful: Iterable[Feature], known: Collection[Feature]) -> list[Feature]:
        each = [(new for new in self._variations(feature) if new not in known) for feature in useful]
        return _interleaved(each, _MOST_FEATURES // 2)

    @property
    def _most_rows(self) -> float:
        return _MOST_JOINED_ROWS / self._examples

    def _mean_rows(self, hop: Hop) -> float:
        table = self._graph.schema[hop.table]
        return table.rows / max(1, min(table.rows, math.prod(table.distinct[c] for c in hop.columns)))

    def _columns(self, path: Path, *roles: str) -> list[Column]:
        table = self._graph.table(path)
        own_time = self._graph.time if not path else table.time if fans_out(path) else None
        usable = (
            name for name, role in table.roles.items() if role in roles and (table.name, name) not in self._hidden
        )
        timely = (name for name in usable if table.roles[name] != "time" or (self._graph.time and name != own_time))
        return [Column(len(path), name) for name in timely if "\n" not in name and not self._is_as_of(path, name)]

    def _is_as_of(self, path: Path, column: str) -> bool:
        return bool(path) and path[-1].table in self._graph.as_of and column == list(self._graph.table(path).roles)[-1]

    def _filters(self, path: Path) -> list[Filter]:
        table, arrived = path[-1].table, path[-1].columns
        values = self._profile.filters(path)
        usable = [
            name for name in values if (table, name) not in self._hidden and name not in arrived and "\n" not in name
        ]
        return [Filter(Column(len(path), name), value) for name in usable for value in values[name]]

    def _attributes(self, path: Path) -> Iterator[Feature]:
        table = self._graph.table(path)
        for column in self._columns(path, "number", "category", "time"):
            names_the_entity = self._graph.is_own_entity(path) and table.distinct[column.name] > table.rows / 2
            if not (names_the_entity and table.roles[column.name] == "category"):
                yield Feature(path, "value", column)
        if not path and self._graph.time and table.distinct[self._graph.time] >= _FEWEST_TIMES:
            yield from (Feature((), part) for part in ("hour", "weekday"))
            yield from [Feature((), "month")] if self._span > 3 * seconds(Duration(1, "y")) else []

    def _is_dated(self, path: Path) -> bool:
        body = Body(self._graph, Row(""))
        for hop in path[turn(path) or 0 :]:
            body.follow(hop)
        return body.when is not None

    def _spread(self, path: Path) -> tuple[Duration | None, Duration | None, Duration | None]:
        """A short, a middling and a long window."""
        if not self._is_dated(path) or not self._windows:
            return None, None, None
        last = len(self._windows) - 1
        short, middle, long = (self._windows[round(last * share)] for share in (0.3, 0.6, 0.9))
        return short, middle, long

    def _aggregates(self, path: Path) -> Iterator[Feature]:
        """The most promising first."""
        short, middle, long = self._spread(path)
        numbers, filters = self._columns(path, "number", "time"), self._filters(path)
        events, direct = not path[-1].lookup, not turn(path)
        # Whether a second timestamp can lie after an example's time shows in its least age.
        yield from (Feature(path, "min", column) for column in self._columns(path, "time"))
        if events:
            yield from (
                Feature(path, "count", window=window) for window in (middle, None, short, long)[: 2 + 2 * direct]
            )
            yield from (Feature(path, name) for name in ("recency", "tenure")[: bool(middle) * (1 + direct)])
        yield from (Feature(path, "mean", column, window=long if direct else middle) for column in numbers)
        yield from (Feature(path, "share", None, chosen, long) for chosen in filters)
        if events and not any(hop.from_latest for hop in path):
            key = self._graph.table(path).key
            joined = {*path[-1].columns, *(key if len(key) == 1 else ())}
            others = [column for column in self._columns(path, "id") if column.name not in joined]
            yield from (Feature(path, "distinct", column, window=middle if direct else None) for column in others)
        if direct:
            yield from (Feature(path, "count", None, chosen, middle) for chosen in filters)
        if events and direct:
            if middle:
                yield from (Feature(path, "mean", column, window=window) for window in (1, short) for column in numbers)
            yield from (Feature(path, name, column, window=middle) for name in _NUMERIC[1:] for column in numbers)

    def _variations(self, feature: Feature) -> Iterator[Feature]:
        path, aggregate = feature.path, feature.aggregate
        if not fans_out(path):
            return
        dated = self._is_dated(path)
        if dated and aggregate not in ("recency", "tenure"):
            here = self._windows.index(feature.window) if feature.window in self._windows else len(self._windows) // 2
            nearest = sorted(self._windows, key=lambda window: abs(self._windows.index(window) - here))
            latest = _LATEST if aggregate in ("mean", "share", "min", "max") and not turn(path) else _LATEST[:1]
            windows = [*nearest[: 3 if aggregate == "distinct" else None], None, *latest[: 3 * (aggregate != "count")]]
            yield from (replace(feature, window=window) for window in windows if aggregate != "distinct" or window != 1)
        if aggregate in _NUMERIC:
            yield from (replace(feature, aggregate=other) for other in _NUMERIC)
        if feature.filter and not feature.column:
            yield from (replace(feature, aggregate=other) for other in ("count", "share"))
            if dated:
                yield Feature(path, "recency", None, feature.filter)
                yield from (Feature(path, "count", None, feature.filter, window) for window in self._windows)
            events = max(k for k, hop in enumerate(path, 1) if hop.many)
            yield from (replace(feature, aggregate="sum", column=c) for c in self._columns(path[:events], "number"))
        elif not feature.filter and aggregate != "distinct":
            yield from (
                replace(feature, filter=chosen) for chosen in self._filters(path) if chosen.column != feature.column
            )


def _interleaved(sources: Sequence[Iterable[Feature]], most: int) -> list[Feature]:
    taken = (feature for feature in chain.from_iterable(zip_longest(*sources)) if feature)
    return list(islice(unique(taken), most))
