"""DuckDB's SQL for a connection that tldb has not set up, and whose time zone may so be any."""

from __future__ import annotations

from sqlglot import exp

from tldb.ir.expr import Call
from tldb.ir.types import Type
from tldb.sql.dialects.base import Dialect, Terms
from tldb.sql.dialects.portable import is_zoned
from tldb.sql.trees import Sql, template


class DuckDB(Dialect):
    """Zoned timestamps are plain ones in UTC between the tables and the answer."""

    def call(self, expr: Call, terms: Terms) -> Sql:
        if expr.name == "text" and is_zoned(terms.typing.of(expr.args[0])):
            return template("(a || '+00')", a=terms.usual(expr))
        return terms.usual(expr)

    def stored(self, column: Sql, type_: Type) -> Sql:
        return template("TIMEZONE('UTC', c)", c=column) if is_zoned(type_) else column

    def shown(self, value: Sql, type_: Type) -> Sql:
        return self.stored(value, type_)

    def finished(self, query: Sql) -> Sql:
        for cast in query.find_all(exp.Cast):
            reads_a_zone = isinstance(cast.parent, exp.Anonymous) and cast.parent.name == "TIMEZONE"
            if cast.to.this == exp.DType.TIMESTAMPTZ and not reads_a_zone:
                cast.to.set("this", exp.DType.TIMESTAMP)
        return query
