"""Summaries of large answers that do not depend on the order of their rows."""

from typing import Any

import duckdb

from bench.job import Outcome


def counted(rows: int) -> Outcome:
    return Outcome({"rows": rows})


def summarised(rows: Any) -> Outcome:
    """Of an Arrow table, or of a query's text. A column `value` is compared as a sum, with weights from the keys."""
    with duckdb.connect() as connection:
        relation = connection.sql(rows) if isinstance(rows, str) else connection.from_arrow(rows)
        # A key must hash alike whatever type a contestant holds it in.
        kinds = ("BIGINT" if "INT" in str(type_) else "VARCHAR" for type_ in relation.types)
        keys = ", ".join(f'"{name}"::{kind}' for name, kind in zip(relation.columns, kinds) if name != "value")
        key_hash = f"hash({keys})"
        parts = {"rows": "count(*)", "checksum": f"coalesce(sum({key_hash}), 0)::VARCHAR"}
        if "value" in relation.columns:
            parts["weighted sum"] = f"fsum(value * ({key_hash} / 2^64))"
        answer = dict(zip(parts, relation.aggregate(", ".join(parts.values())).fetchall()[0]))
    return Outcome(answer)
