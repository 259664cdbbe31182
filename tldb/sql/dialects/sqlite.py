"""SQLite 3.39 and later, with its mathematical and JSON functions.

Dates, timestamps and durations are microseconds between the tables and the answer. SQLite makes NULL of NaN and a
float of an integer that overflows, so the statement watches for both and fails.
"""

from __future__ import annotations

import datetime
import math
from collections.abc import Sequence

from sqlglot import exp

from tldb.ir.expr import Call, Const, Duration, Scalar
from tldb.ir.semiring import AVG, SUM, Semiring
from tldb.ir.types import DATE, DURATION, FLOAT, HUGE_INTEGER, INTEGER, TEXT, TIMESTAMP, Type, widened
from tldb.sql import trees
from tldb.sql.dialects.base import Recursion, Terms
from tldb.sql.dialects.portable import MONTHS, SPACES, SPELLINGS, Portable
from tldb.sql.trees import Sql, cast, conjunction

_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_MOMENT = "FLOOR(a / 1e6), 'unixepoch'"
_TIME_OF_DAY = "(a % 86400000000 + 86400000000) % 86400000000"
_FRACTION = "RTRIM(RTRIM(PRINTF('.%06d', (a % 1000000 + 1000000) % 1000000), '0'), '.')"
_GIVEN_DATE = "PRINTF('%04d-%02d-%02d', a, b, c)"
# SQLite would round to milliseconds, so the fraction of a second is taken out and read by itself.
_READ_TIMESTAMP = """UNIXEPOCH(SUBSTR(a, 1, 19) || LTRIM(SUBSTR(a, 20), '.0123456789')) * 1000000
    + CAST(ROUND(CAST('0' || SUBSTR(a, 20, 7) AS DOUBLE) * 1e6) AS BIGINT)"""
_AS_GLOB = "REPLACE(REPLACE(REPLACE(REPLACE(REPLACE(b, '[', '[[]'), '*', '[*]'), '?', '[?]'), '%', '*'), '_', '?')"


def _if(condition: str, value: str) -> str:
    return f"CASE WHEN {condition} THEN {value} WHEN a IS NOT NULL THEN fail END"


def _read(value: str) -> str:
    return _if("a LIKE '____-__-__%' AND UNIXEPOCH(a) IS NOT NULL", value)


_SPELLINGS = SPELLINGS | {
    "`%` of floats": "MOD(a, NULLIF(b, 0))",
    "`round` of exact numbers": None,
    **{name: _if("LENGTH(a) = LENGTH(CAST(a AS BLOB))", f"{name.upper()}(a)") for name in ("lower", "upper")},
    "trim": f"TRIM(a, CHAR({', '.join(str(ord(space)) for space in SPACES)}))",
    "left": "SUBSTR(a, 1, b)",
    "right": "SUBSTR(a, MAX(LENGTH(a) - b, 0) + 1)",
    "split_part": None,
    "contains": "INSTR(a, b) > 0",
    "starts_with": "SUBSTR(a, 1, LENGTH(b)) = b",
    "ends_with": "SUBSTR(a, LENGTH(a) - LENGTH(b) + 1) = b",
    "replace": "CASE WHEN c IS NOT NULL THEN REPLACE(a, b, c) END",
    "like": f"GLOB({_AS_GLOB}, a)",
    "regexp": None,
    "make_date": f"""CASE WHEN a + b + c IS NULL THEN NULL
        WHEN DATE({_GIVEN_DATE}, '+0 days') = {_GIVEN_DATE} THEN UNIXEPOCH({_GIVEN_DATE}) * 1000000 ELSE fail END""",
    **{
        name: f"STRFTIME('%{code}', {_MOMENT})"
        for name, code in zip(["year", "month", "day", "hour", "minute"], "YmdHM")
    },
    "quarter": f"(STRFTIME('%m', {_MOMENT}) + 2) / 3",
    "week": f"(STRFTIME('%j', {_MOMENT}, '-3 days', 'weekday 4') + 6) / 7",
    "weekday": f"(STRFTIME('%w', {_MOMENT}) + 6) % 7 + 1",
    "seconds": "a / 1e6",
    "a float as an integer": _if("ABS(a) < 9.223372036854775e18", "CAST(a AS BIGINT)"),
    "text as an integer": _if("CAST(a AS BIGINT) = a AND ABS(a) < 9.223372036854775e18", "CAST(a AS BIGINT)"),
    "text as a float": _if("CAST(a AS DOUBLE) = a", "CAST(a AS DOUBLE)"),
    "text as a date": _read("UNIXEPOCH(SUBSTR(a, 1, 10)) * 1000000"),
    "text as a timestamp": _read(_READ_TIMESTAMP),
    "a timestamp as a date": f"a - {_TIME_OF_DAY}",
    "a boolean as text": "CASE a WHEN 1 THEN 'true' WHEN 0 THEN 'false' END",
    "a date as text": f"DATE({_MOMENT})",
    "a timestamp as text": f"DATETIME({_MOMENT}) || {_FRACTION}",
}
_WHOLE = ("BOOLEAN", "UTINYINT", "USMALLINT", "UINT", "DATE", "INTERVAL")
_TYPES = {
    **dict.fromkeys([exp.DType[name] for name in _WHOLE], "INTEGER"),
    **dict.fromkeys([exp.DType[f"TIMESTAMP{kind}"] for kind in ("NTZ", "TZ", "_S", "_MS", "_NS")], "INTEGER"),
    **dict.fromkeys([exp.DType.UBIGINT, exp.DType.INT128, exp.DType.UINT128]),
    exp.DType.DECIMAL: "REAL",
}
_SERIES = """JSON_EACH((
    WITH RECURSIVE series (i) AS (SELECT a WHERE a < b UNION ALL SELECT series.i + 1 FROM series WHERE series.i + 1 < b)
    SELECT JSON_GROUP_ARRAY(series.i) FROM series))"""
_NAN = "a value is NaN, which SQLite does not have"


class SQLite(Portable):
    name, recursion, spellings, type_names = "sqlite", Recursion.LINEAR, _SPELLINGS, _TYPES
    has_lateral = False

    def call(self, expr: Call, terms: Terms) -> Sql:
        type_, name = terms.typing.of(expr), expr.name
        if type_.kind == "decimal" and name in ("+", "*", "%"):
            raise self._inexact()
        value = super().call(expr, terms)
        if type_.kind == "integer" and name in ("+", "*", "neg"):
            fail = self.failure("an integer overflows", INTEGER)
            return self.template("CASE TYPEOF(a) WHEN 'real' THEN fail ELSE a END", a=value, fail=fail)
        if type_ == FLOAT and _may_make_nan(expr):
            known = [test for arg in expr.args for test in terms.not_null(arg)]
            known += [self.template("b <> 0", b=terms.value(expr.args[1]))] if name == "%" else []
            return self._never_nan(value, known)
        return self.template("CAST(ROUND(a) AS BIGINT)", a=value) if type_ == DURATION and name == "*" else value

    def literal(self, value: Scalar | None) -> Sql:
        match value:
            case float() if math.isnan(value):
                return self.failure(_NAN, FLOAT)
            case float() if math.isinf(value):
                return self.template("9e999" if value > 0 else "-9e999")
            case int() if not -(2**63) <= value < 2**63:
                raise self.refusal(f"the type {HUGE_INTEGER.sql}")
            case Duration(amount, unit):
                if unit in MONTHS:
                    raise self.refusal("months or years other than as a step from a date")
                return self.template(f"{amount} * {_SECONDS[unit] * 1_000_000}")
            case datetime.date():
                text = f"UNIXEPOCH(a) * 1000000 + {getattr(value, 'microsecond', 0)}".removesuffix(" + 0")
                whole = value.replace(microsecond=0) if isinstance(value, datetime.datetime) else value
                return self.template(text, a=trees.literal(str(whole)))
        return trees.literal(value)

    def converted(self, value: Sql, source: Type, target: Type) -> Sql:
        return value if source.temporal else cast(value, target)

    def extreme(self, name: str, values: list[Sql]) -> Sql:
        return exp.Anonymous(this=name.upper(), expressions=values)

    def months_later(self, moment: Sql, months: int) -> Sql:
        """SQLite would run over the end of a shorter month."""
        same_day = f"UNIXEPOCH({_MOMENT}, 'start of day', '{months:+} months')"
        last_day = f"UNIXEPOCH({_MOMENT}, 'start of month', '{months + 1:+} months', '-1 days')"
        return self.template(f"MIN({same_day}, {last_day}) * 1000000 + {_TIME_OF_DAY}", a=moment)

    def is_nan(self, value: Sql) -> Sql:
        return trees.literal(False)

    def aggregate(self, op: Semiring, value: Sql, type_: Type) -> Sql:
        if op is SUM and type_.kind == "decimal":
            raise self._inexact()
        total = super().aggregate(op, value, type_)
        if op in (SUM, AVG) and type_ == FLOAT:
            return self._never_nan(total, [self.template("COUNT(a) > 0", a=value)])
        return total

    def series(self, start: Sql, stop: Sql, alias: str, name: str) -> tuple[Sql, Sql]:
        numbers = self.template(_SERIES, a=start, b=stop)
        return exp.Table(this=numbers, alias=trees.table_alias(alias)), trees.column("value", alias)

    def spelled_out(self, rows: Sequence[exp.Tuple], names: Sequence[str]) -> tuple[Sql, list[Sql]]:
        columns = [trees.column(f"column{k + 1}", "given") for k in range(len(names))]
        return exp.Values(expressions=list(rows), alias=trees.table_alias("given")), columns

    def failure(self, message: str, type_: Type) -> Sql:
        # The message is no JSON path, and the error quotes it.
        return self.template("JSON_EXTRACT('{}', why)", why=trees.literal(message))

    def stored(self, column: Sql, type_: Type) -> Sql:
        if type_.temporal:
            return self.spelled(f"text as {type_}", type_, a=column)
        if type_ == DURATION or widened(type_) == HUGE_INTEGER:
            raise self.refusal(f"a column of the type {type_.sql}")
        if type_.kind == "text":  # it may compare without regard to case
            return self.template("a COLLATE BINARY", a=cast(column, TEXT))
        return cast(column, FLOAT) if type_.kind in ("float", "decimal") else column

    def shown(self, value: Sql, type_: Type) -> Sql:
        if type_ == DURATION:
            raise self.refusal("a duration in an answer", "`days(…)` makes a number of it")
        return (
            self.spelled(f"{DATE if type_ == DATE else TIMESTAMP} as text", TEXT, a=value) if type_.temporal else value
        )

    def translated(self, node: Sql) -> Sql:
        if isinstance(node, exp.Boolean):  # a column of that name would take the place of TRUE
            return trees.literal(int(node.this))
        if isinstance(node, exp.Subquery) and isinstance(node.parent, exp.Union):
            return trees.select([exp.Star()], node)
        if isinstance(node, exp.Literal) and "\0" in node.name:
            raise self.refusal("text with a NUL character")
        return super().translated(node)

    def _never_nan(self, value: Sql, known: list[Sql]) -> Sql:
        """`known`: the conditions under which only NaN can have made the value NULL."""
        fail = self.failure(_NAN, FLOAT)
        otherwise = exp.Case(ifs=[exp.If(this=conjunction(known), true=fail)]) if known else fail
        return exp.Coalesce(this=value, expressions=[otherwise])

    def _inexact(self) -> Exception:
        return self.refusal("exact arithmetic on decimals", "`float(…)` makes a float of a decimal")


def _may_make_nan(expr: Call) -> bool:
    """Beside a constant other than 0, neither operand of a sum, product or quotient can."""
    if expr.name in ("+", "*", "/"):
        return sum(not (isinstance(arg, Const) and arg.value) for arg in expr.args) > 1
    return expr.name in ("%", "^", "pow", "gelu")
