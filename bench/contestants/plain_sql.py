"""A baseline's SQL on DuckDB. As a process it prints the number of rows; its arguments are SCRIPT NAME=FILE..."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import duckdb


def fetch(script: str, tables: Mapping[str, str]) -> Any:
    with _loaded(tables) as connection:
        return connection.sql(Path(script).read_text()).to_arrow_table()


def count(script: str, tables: Mapping[str, str]) -> int:
    with _loaded(tables) as connection:
        return connection.sql(f"SELECT count(*) FROM ({Path(script).read_text()})").fetchall()[0][0]


def _loaded(tables: Mapping[str, str]) -> Any:
    connection = duckdb.connect(config={"preserve_insertion_order": False})
    for name, file in tables.items():
        quoted = file.replace("'", "''")  # a bound parameter could make DuckDB import more modules
        connection.execute(f"CREATE TABLE {name} AS FROM '{quoted}'")
    return connection


if __name__ == "__main__":
    print(count(sys.argv[1], dict(argument.split("=", 1) for argument in sys.argv[2:])))
