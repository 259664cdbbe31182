"""How many of the values of some columns occur in a key."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tldb.data.session import Session
from tldb.discovery.model import Link
from tldb.discovery.profile import LARGE, Profile, comparable, fetch_each, hashed, sampled
from tldb.sql import trees
from tldb.sql.trees import Sql

_CONTAINED = """
    SELECT COUNT(*), COUNT(p.h), COALESCE(SUM(c.n), 0), COALESCE(SUM(c.n) FILTER (WHERE p.h IS NOT NULL), 0)
    FROM (SELECT h, COUNT(*) AS n FROM child GROUP BY h) AS c
    LEFT JOIN (SELECT DISTINCT h FROM parent) AS p ON c.h = p.h"""


@dataclass(frozen=True)
class Overlap:
    contained: float  # the share of the child's values that the parent has, or of its rows if that is more
    coverage: float  # the share of the parent's rows that are referred to
    spread: float  # the same, out of as many as the child's rows could refer to


def overlaps(session: Session, child: Profile, links: Sequence[Link], tables: Mapping[str, Profile]) -> list[Overlap]:
    queries = [_query(child, link, tables[link.table]) for link in links]
    found = []
    for link, (values, values_found, rows, rows_found) in zip(links, fetch_each(session, queries)):
        parents, share = max(tables[link.table].rows, 1), values_found / max(values, 1)
        present = max(min(child.columns[name].present for name in link.columns), 1)
        if max(child.rows, parents) > LARGE:
            values_found = share * (
                _most_values(child, link) if len(link.columns) == 1 else values * present / max(rows, 1)
            )
        contained = max(share, rows_found / max(rows, 1))
        found.append(Overlap(contained, values_found / parents, values_found / min(parents, present)))
    return found


def linked_rows(
    child: Profile, link: Link, parent: Profile, ours: Sequence[Sql] = (), theirs: Sequence[Sql] = ()
) -> dict[str, Sql]:
    """The `child` and `parent` of a template: the same sample of the link's values as `h`, and further columns."""
    among = min(_most_values(child, link), parent.rows) if max(child.rows, parent.rows) > LARGE else 0
    sides = zip(("child", "parent"), (child, parent), comparable(child, link.columns, parent, link.key), (ours, theirs))
    return {
        side: trees.subquery(
            trees.select([trees.named(hashed(values), "h"), *more], table.source, sampled(values, among)), side
        )
        for side, table, values, more in sides
    }


def _query(child: Profile, link: Link, parent: Profile) -> Sql:
    return trees.template(_CONTAINED, **linked_rows(child, link, parent))


def _most_values(child: Profile, link: Link) -> int:
    return min(math.prod(child.columns[name].distinct for name in link.columns), child.rows)
