"""How many different values a column holds, from a sample so that a large table costs no more than a small one."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tldb.sql import trees

SAMPLE = 100_000
_COUNT_ALL = "SELECT COUNT(*) FROM (SELECT DISTINCT c FROM t)"
_COUNT = f"""
    SELECT COUNT(*), COUNT(*) FILTER (WHERE first <= {SAMPLE // 2})
    FROM (
        SELECT MIN(position) AS first
        FROM (SELECT key, ROW_NUMBER() OVER () AS position FROM (SELECT c AS key FROM t LIMIT {SAMPLE}))
        GROUP BY key
    )"""


class Counts:
    """The counts for one table. They are taken anew when its number of rows changes."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, int], float] = {}

    def distinct(self, fetch: Callable[[trees.Sql], Any], source: trees.Sql, column: str, rows: int) -> float:
        if (column, rows) not in self._known:
            parts = {"c": trees.column(column), "t": source}
            if rows <= SAMPLE:
                ((count,),) = fetch(trees.template(_COUNT_ALL, **parts))
            else:
                ((seen, seen_by_half),) = fetch(trees.template(_COUNT, **parts))
                count = extrapolate(seen, seen_by_half, rows)
            self._known[column, rows] = max(count, 1)
        return self._known[column, rows]


def extrapolate(seen: int, seen_by_half: int, rows: int) -> float:
    """The distinct values among all rows, from those among the first rows and among the first half of these.

    >>> extrapolate(100, 50, 1_000_000), round(extrapolate(100, 100, 1_000_000))
    (1000.0, 100)
    """
    if seen >= 1.98 * seen_by_half - 2 and seen - seen_by_half > 1:  # new values keep coming, as in a sorted column
        return seen * rows / SAMPLE
    # Drawing n times from d values finds d (1 - exp(-n / d)) of them.
    low, high = float(seen), float(rows)
    for _ in range(40):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if -middle * math.expm1(-SAMPLE / middle) < seen else (low, middle)
    return low
