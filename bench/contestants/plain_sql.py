"""A baseline's SQL on a DuckDB that is already running."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

_DATABASE = duckdb.connect(config={"preserve_insertion_order": False})


def fetch(script: str, tables: Mapping[str, str], stored: str) -> Any:
    """`stored`: whether each file becomes a TABLE or a VIEW."""
    with _loaded(tables, stored) as connection:
        return connection.sql(Path(script).read_text()).to_arrow_table()


def count(script: str, tables: Mapping[str, str]) -> int:
    with _loaded(tables, "TABLE") as connection:
        return connection.sql(f"SELECT count(*) FROM ({Path(script).read_text()})").fetchall()[0][0]


@contextmanager
def _loaded(tables: Mapping[str, str], stored: str) -> Iterator[Any]:
    with _DATABASE.cursor() as connection:
        for name, file in tables.items():
            quoted = file.replace("'", "''")  # a bound parameter could make DuckDB import more modules
            connection.execute(f"CREATE TEMPORARY {stored} {name} AS FROM '{quoted}'")
        yield connection
