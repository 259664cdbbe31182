"""Small sqlglot trees. Names and values reach SQL only through these, so they always stay data."""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce

import sqlglot
from sqlglot import exp

from tldb.ir.expr import Duration, Scalar
from tldb.ir.types import DATE, FLOAT, TIMESTAMP, Type

Sql = exp.Expr

DIALECT = "duckdb"
_UNITS = {"s": "SECOND", "min": "MINUTE", "h": "HOUR", "d": "DAY", "w": "WEEK", "mo": "MONTH", "y": "YEAR"}


@dataclass(frozen=True)
class Relation:
    """Where SQL finds the rows of a relation or tensor: its keys in order, and then any value."""

    path: tuple[str, ...]
    columns: tuple[str, ...]
    only: Sql | None = None  # picks its rows from a table that it shares
    wide: bool = False  # the others there have the same keys, and each has a column that is NULL where it lists nothing

    def aliased(self, alias: str) -> Sql:
        source = table(*self.path)
        if self.only is not None:
            source = exp.Subquery(this=select([exp.Star()], source, where=[self.only.copy()]))
        source.set("alias", table_alias(alias))
        return source

    def at(self, *path: str) -> Relation:
        return replace(self, path=path)


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def table(*path: str) -> Sql:
    return exp.Table(**dict(zip(("this", "db", "catalog"), map(identifier, reversed(path)))))


def table_alias(alias: str, columns: Sequence[str] = ()) -> exp.TableAlias:
    return exp.TableAlias(this=exp.Identifier(this=alias, quoted=False), columns=list(map(identifier, columns)))


def column(name: str, alias: str | None = None) -> Sql:
    return exp.Column(this=identifier(name), table=alias and exp.Identifier(this=alias, quoted=False))


def named(value: Sql, name: str) -> Sql:
    return (
        value if isinstance(value, exp.Column) and value.name == name else exp.Alias(this=value, alias=identifier(name))
    )


def literal(value: Scalar | None) -> Sql:
    match value:
        case None:
            return exp.Null()
        case bool():
            return exp.Boolean(this=value)
        case float() if not math.isfinite(value):
            return cast(exp.Literal.string(str(value)), FLOAT)
        case int() | float():
            # With an exponent it is a float, where a point alone would make it a decimal.
            digits = repr(abs(value)) + ("e0" if isinstance(value, float) and "e" not in repr(value) else "")
            number = exp.Literal(this=digits, is_string=False)
            return exp.Neg(this=number) if value < 0 else number
        case Duration(amount, unit):
            return exp.Interval(this=exp.Literal.string(str(amount)), unit=exp.Var(this=_UNITS[unit]))
        case datetime.date():
            return cast(exp.Literal.string(str(value)), TIMESTAMP if isinstance(value, datetime.datetime) else DATE)
    return exp.Literal.string(str(value))


def cast(value: Sql, type_: Type, node: type[exp.Cast] = exp.Cast) -> Sql:
    return node(this=value, to=_data_type(type_.sql).copy())


def operand(value: Sql) -> Sql:
    """The value, in brackets if an operator next to it could split it."""
    loose = isinstance(value, exp.Binary | exp.Not | exp.Neg | exp.Between) and not isinstance(value, exp.Func)
    return exp.Paren(this=value) if loose or isinstance(value, exp.Connector) else value


def binary(operator: type[exp.Binary], left: Sql, right: Sql) -> Sql:
    chained = type(left) is operator and operator in (exp.Add, exp.Mul)
    return operator(this=left if chained else operand(left), expression=operand(right))


def conjunction(conditions: Iterable[Sql], connector: type[exp.Connector] = exp.And) -> Sql:
    parts = [exp.Paren(this=part) if isinstance(part, exp.Connector) else part for part in conditions]
    return reduce(lambda a, b: connector(this=a, expression=b), parts) if parts else literal(connector is exp.And)


def is_not_null(value: Sql) -> Sql:
    """Not as `NOT x IS NULL`, which DuckDB takes to drop most rows, and so joins in a worse order."""
    return exp.Is(this=operand(value), expression=exp.Not(this=exp.Null()))


def select(columns: Sequence[Sql], source: Sql | None = None, where: Sequence[Sql] = ()) -> exp.Select:
    return exp.Select(
        expressions=list(columns) or [literal(True)],
        from_=None if source is None else exp.From(this=source),
        where=exp.Where(this=conjunction(where)) if where else None,
    )


def all_of(path: Sequence[str]) -> exp.Select:
    return select([exp.Star()], table(*path))


def ordered(query: exp.Select, columns: int) -> exp.Select:
    """The query, sorted by its first columns."""
    order = [exp.Ordered(this=literal(k + 1), nulls_first=False) for k in range(columns)]
    query.set("order", exp.Order(expressions=order) if order else None)
    return query


def subquery(query: Sql, alias: str) -> Sql:
    return exp.Subquery(this=query, alias=table_alias(alias))


def union(queries: Sequence[Sql], distinct: bool = False) -> Sql:
    """A balanced tree where there are many, since DuckDB limits the depth of a query."""
    if len(queries) > 16:
        middle = len(queries) // 2
        queries = [exp.Subquery(this=union(half, distinct)) for half in (queries[:middle], queries[middle:])]
    return reduce(lambda a, b: exp.Union(this=a, expression=b, distinct=distinct), queries)


def common_table(name: str, query: Sql, columns: Sequence[str] = ()) -> exp.CTE:
    return exp.CTE(this=query, alias=exp.TableAlias(this=identifier(name), columns=list(map(identifier, columns))))


def with_tables(query: Sql, tables: Sequence[exp.CTE], recursive: bool = False) -> Sql:
    if tables:
        if query.args.get("with_"):
            query = select([exp.Star()], subquery(query, "result"))
        query.set("with_", exp.With(expressions=list(tables), recursive=recursive))
    return query


def template(text: str, **parts: Sql) -> Sql:
    """Fixed SQL of our own, with trees in place of the columns and tables that are named after them."""
    return filled(_parsed(text), parts)


def filled(tree: Sql, parts: Mapping[str, Sql]) -> Sql:
    def fill(node: Sql) -> Sql:
        if isinstance(node, exp.Table | exp.Column) and not node.args.get("table") and node.name in parts:
            part = parts[node.name].copy()
            return operand(part) if isinstance(node.parent, exp.Binary | exp.Unary | None) else part
        return node

    return tree.transform(fill)


def render(query: Sql) -> str:
    return query.sql(dialect=DIALECT, copy=False)


@cache
def _parsed(text: str) -> Sql:
    return sqlglot.parse_one(text, dialect=DIALECT)


@cache
def _data_type(name: str) -> Sql:
    return exp.DataType.build(name, dialect=DIALECT, udt=True)
