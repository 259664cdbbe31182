"""The points at which the SQL generator asks a dialect, with the answers of DuckDB, whose meanings are tldb's own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import NamedTuple, Protocol

from sqlglot import exp

from tldb.errors import Error
from tldb.ir import types
from tldb.ir.expr import Call, Expr, Scalar
from tldb.ir.module import Definition
from tldb.ir.semiring import AVG, MAX, MIN, SUM, Semiring
from tldb.ir.types import BOOLEAN, UNKNOWN, Type
from tldb.ir.typing import Typing
from tldb.sql import trees
from tldb.sql.trees import Sql

AGGREGATES = {SUM: exp.Sum, MIN: exp.Min, MAX: exp.Max, AVG: exp.Avg}


class Recursion(Enum):
    """What a round of a recursive common table can read."""

    KEYED = "all rows so far, and the best for each key"
    LAST_ROUND = "the last round, in any way"
    LINEAR = "one row of the last round"
    NONE = "too little for any rule"


class Inexpressible(Error):
    """A dialect has no way to give tldb's answer."""


@contextmanager
def blaming(definition: Definition) -> Iterator[None]:
    try:
        yield
    except Inexpressible as error:
        raise Error(f"{error.message}, which `{definition.owner}` needs", definition.span, error.hint) from None


class Pair(NamedTuple):
    """A key of a table that is joined, and what it must equal."""

    key: Sql
    value: Sql
    type: Type
    null_matches: bool


class Terms(Protocol):
    """The generator of a clause, which a dialect asks for the operands of a call."""

    typing: Typing

    def value(self, expr: Expr, as_type: Type | None = None) -> Sql: ...

    def reused(self, expr: Expr, as_type: Type | None = None) -> Sql: ...

    def arguments(self, expr: Call) -> dict[str, Sql]: ...

    def usual(self, expr: Call) -> Sql: ...

    def not_null(self, expr: Expr) -> list[Sql]: ...


class Dialect:
    name = trees.DIALECT  # in sqlglot
    recursion = Recursion.KEYED
    has_lateral = True
    inlines_on_request = True  # has NOT MATERIALIZED

    def refusal(self, what: str, hint: str | None = None) -> Inexpressible:
        return Inexpressible(f"the {self.name} dialect cannot express {what}", hint=hint)

    def call(self, expr: Call, terms: Terms) -> Sql:
        """A function or an arithmetic operator."""
        return terms.usual(expr)

    def literal(self, value: Scalar | None) -> Sql:
        return trees.literal(value)

    def converted(self, value: Sql, source: Type, target: Type) -> Sql:
        return trees.cast(value, target)

    def compared_as(self, own: Type, other: Type) -> Type:
        """The type to give a value, so that SQL compares it with another as the language does."""
        converts = own == UNKNOWN or (own == BOOLEAN and other != BOOLEAN)
        return (types.common(own, other) or own) if converts else own

    def ordered(self, value: Sql, type_: Type) -> Sql:
        """The value, for a place where its order matters."""
        return value

    def is_nan(self, value: Sql) -> Sql:
        return exp.IsNan(this=value)

    def equalities(self, pairs: Sequence[Pair], derived: bool = False) -> list[Sql]:
        """The conditions of a join. `derived`: the table is one that the statement computes."""
        return [trees.binary(exp.NullSafeEQ if pair.null_matches else exp.EQ, pair.key, pair.value) for pair in pairs]

    def aggregate(self, op: Semiring, value: Sql, type_: Type) -> Sql:
        return AGGREGATES[op](this=value)

    def series(self, start: Sql, stop: Sql, alias: str, name: str) -> tuple[Sql, Sql]:
        """A table of the integers from `start` to before `stop`, and its column."""
        numbers = exp.GenerateSeries(start=start, end=stop, is_end_exclusive=True)
        return exp.Table(this=numbers, alias=trees.table_alias(alias, [name])), trees.column(name, alias)

    def spelled_out(self, rows: Sequence[exp.Tuple], names: Sequence[str]) -> tuple[Sql, list[Sql]]:
        """A table of these rows, and its columns."""
        alias = exp.TableAlias(this=trees.identifier("given"), columns=list(map(trees.identifier, names)))
        return exp.Values(expressions=list(rows), alias=alias), list(map(trees.column, names))

    def failure(self, message: str, type_: Type) -> Sql:
        """An expression that ends the statement with this message, if it is reached."""
        return trees.template("ERROR(why)", why=trees.literal(message))

    def stored(self, column: Sql, type_: Type) -> Sql:
        """A table's column in the form that the generated SQL computes with."""
        return column

    def shown(self, value: Sql, type_: Type) -> Sql:
        """The inverse of `stored`, for a column of an answer."""
        return value

    def preconditions(self) -> list[Sql]:
        """Conditions for an answer, which fail on a database whose settings would change it."""
        return []

    def finished(self, query: Sql) -> Sql:
        """The query with what is left to translate: its types, literals and names. It may be changed in place."""
        return query


DUCKDB = Dialect()
