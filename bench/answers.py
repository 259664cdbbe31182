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
        # As text, a key hashes alike whatever type a contestant holds it in.
        keys = ", ".join(f'"{name}"::VARCHAR' for name in relation.columns if name != "value")
        key_hash = f"hash(concat_ws(chr(31), {keys}))"
        parts = {"rows": "count(*)", "checksum": f"coalesce(sum({key_hash}), 0)::VARCHAR"}
        if "value" in relation.columns:
            parts["weighted sum"] = f"fsum(value * ({key_hash} / 2^64))"
        answer = dict(zip(parts, relation.aggregate(", ".join(parts.values())).fetchall()[0]))
    return Outcome(answer)
