"""The other dialects of sqlglot, which translates DuckDB's SQL for them."""

from __future__ import annotations

from tldb.ir.types import Type
from tldb.sql import trees
from tldb.sql.dialects.base import Dialect, Recursion
from tldb.sql.trees import Sql


class Untested(Dialect):
    recursion = Recursion.LINEAR

    def __init__(self, name: str) -> None:
        self.name = name

    def failure(self, message: str, type_: Type) -> Sql:
        return trees.cast(trees.literal(message), type_)
