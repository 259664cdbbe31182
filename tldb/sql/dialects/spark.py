"""Spark SQL 4 and later, in ANSI mode."""

from __future__ import annotations

from sqlglot import exp

from tldb.ir.expr import Call, Duration, Scalar
from tldb.ir.types import BOOLEAN, FLOAT, TEXT, Type
from tldb.sql import trees
from tldb.sql.dialects.base import Recursion, Terms
from tldb.sql.dialects.portable import MONTHS, SPELLINGS, WHOLE, Portable, case_mapped, escaped, is_zoned
from tldb.sql.trees import Sql

NEEDS_ANSI = "tldb needs spark.sql.ansi.enabled, without which Spark lets integers overflow unnoticed"

_EPOCH = "CAST('1970-01-01' AS TIMESTAMP)"
_SECONDS = "CAST(CAST({} AS INTERVAL SECOND) AS DECIMAL(20, 6))"
_MOST_KEPT_PLACES = 6  # Spark rounds to these where a result could need more than 38 digits
_SPELLINGS = SPELLINGS | {
    **{name: f"{name.upper()}(a)" for name in ("sqrt", "asin", "acos", "sin", "cos", "tan")},
    **{name: f"CASE WHEN ABS(a) < {WHOLE} THEN {name.upper()}(a) ELSE a END" for name in ("floor", "ceil")},
    "round": "ROUND(a)",
    # Spark's ATAN2 takes both zeros for one, but POWER tells them apart.
    "/": "CASE WHEN b = 0 THEN a * POWER(b, -1) ELSE a / b END",
    "atan2": "CASE WHEN a = 0 AND b + POWER(b, -1) < 0 THEN SIGN(POWER(a, -1)) * PI() ELSE ATAN2(a, b) END",
    "pow": "CASE WHEN (a = 1 AND ISNAN(b)) OR (ABS(a) = 1 AND ABS(b) = inf) THEN 1 ELSE POWER(a, b) END",
    "`%` of floats": "a % NULLIF(b, 0)",
    "`round` of exact numbers": "ROUND(a, b)",
    "lower": case_mapped("LOWER(TRANSLATE(a, 'Σİ', 'σi'))"),
    "upper": case_mapped("UPPER(TRANSLATE(a, 'ß', 'ẞ'))"),
    "starts_with": "STARTSWITH(a, b)",
    "ends_with": "ENDSWITH(a, b)",
    "regexp": "REGEXP_LIKE(a, b)",
    "text with a zone": "TO_TIMESTAMP_LTZ(a)",
    "weekday": "WEEKDAY(a) + 1",
    "seconds": f"CAST({_SECONDS.format('a')} AS DOUBLE)",
    **{f"{kind} as text": "CAST(a AS VARCHAR)" for kind in ("a boolean", "a decimal", "a date", "a timestamp")},
    # Beyond these bounds Spark has an exponent where tldb has none, or spells it otherwise.
    "a float as text": """CASE WHEN ISNAN(a) THEN 'nan' WHEN a = inf THEN 'inf' WHEN a = -inf THEN '-inf'
        WHEN a = 0 OR (ABS(a) >= 1e-3 AND ABS(a) < 1e7) THEN CAST(a AS VARCHAR)
        WHEN ABS(a) < 1e15 AND a % 1 = 0 THEN CAST(CAST(a AS BIGINT) AS VARCHAR) || '.0'
        WHEN a IS NOT NULL THEN fail END""",
}
_TYPES = {
    **dict.fromkeys([exp.DType.UTINYINT, exp.DType.USMALLINT, exp.DType.UINT], "BIGINT"),
    **dict.fromkeys([exp.DType.UBIGINT, exp.DType.INT128, exp.DType.UINT128], "DECIMAL(38, 0)"),
    **dict.fromkeys([exp.DType[f"TIMESTAMP{kind}"] for kind in ("NTZ", "TZ", "_S", "_MS", "_NS")], "TIMESTAMP_NTZ"),
    exp.DType.INTERVAL: "INTERVAL DAY TO SECOND",
}


class Spark(Portable):
    name, recursion, spellings, type_names = "spark", Recursion.NONE, _SPELLINGS, _TYPES
    end_of_text = r"\z"
    inlines_on_request = False

    def call(self, expr: Call, terms: Terms) -> Sql:
        if expr.name in ("+", "*") and terms.typing.of(expr).scale > _MOST_KEPT_PLACES:
            what = f"exact arithmetic on decimals with more than {_MOST_KEPT_PLACES} places"
            raise self.refusal(what, "`float(…)` makes a float of a decimal")
        return super().call(expr, terms)

    def literal(self, value: Scalar | None) -> Sql:
        if isinstance(value, Duration) and value.unit in MONTHS:
            raise self.refusal("months or years other than as a step from a date")
        return super().literal(value)

    def is_nan(self, value: Sql) -> Sql:
        return self.template("ISNAN(a)", a=value)

    def series(self, start: Sql, stop: Sql, alias: str, name: str) -> tuple[Sql, Sql]:
        names, column = trees.table_alias(alias, [name]), trees.column(name, alias)
        if start.is_int and stop.is_int:
            return exp.Table(this=self.template("RANGE(a, b)", a=start, b=stop), alias=names), column
        numbers = "EXPLODE(CASE WHEN a < b THEN SEQUENCE(CAST(a AS BIGINT), b - 1) END)"
        node = exp.Lateral if start.find(exp.Column) or stop.find(exp.Column) else exp.Table
        return node(this=self.template(numbers, a=start, b=stop), alias=names), column

    def failure(self, message: str, type_: Type) -> Sql:
        return self.template("RAISE_ERROR(why)", why=trees.literal(message))

    def stored(self, column: Sql, type_: Type) -> Sql:
        if type_.kind == "text":  # it may have a collation, or be padded
            return trees.cast(column, TEXT)
        if is_zoned(type_):  # Spark would read it in the session's time zone
            return self.template(f"TIMESTAMPADD(MICROSECOND, UNIX_MICROS(a), {_EPOCH})", a=column)
        return column

    def shown(self, value: Sql, type_: Type) -> Sql:
        if is_zoned(type_):
            return self.template(f"TIMESTAMP_SECONDS({_SECONDS.format(f'a - {_EPOCH}')})", a=value)
        return value

    def preconditions(self) -> list[Sql]:
        # Only ANSI mode widens this sum. Spark checks it once, and drops the condition.
        ansi = "CASE TYPEOF(1 + FLOAT(1)) WHEN 'double' THEN TRUE ELSE fail END"
        return [self.template(ansi, fail=self.failure(NEEDS_ANSI, BOOLEAN))]

    def translated(self, node: Sql) -> Sql:
        # Spark puts settings and environment variables in the place of ${…}, even within quotes.
        if isinstance(node, exp.Identifier) and "${" in node.name:
            raise self.refusal(f"the name `{node.name}`")
        if isinstance(node, exp.Literal) and node.is_string and ("${" in node.name or not node.name.isprintable()):
            return exp.Var(this=f"'{escaped(node.name, '$')}'")
        return self._for_statistics(node) or super().translated(node)

    def _for_statistics(self, node: Sql) -> Sql | None:
        """What the queries that profile and sample tables use of DuckDB, where sqlglot would change its meaning."""
        if isinstance(node, exp.Anonymous) and node.name == "HASH":  # of 64 bits, without a sign
            hashed = exp.Anonymous(this="XXHASH64", expressions=node.expressions)
            return self.template(f"(CAST(h AS DECIMAL(20, 0)) + {2**63})", h=hashed)
        if isinstance(node, exp.Anonymous) and node.name == "STRLEN":
            node.set("this", "OCTET_LENGTH")
        if isinstance(node, exp.TimeToUnix):
            return self.finished(
                self.spelled("seconds", FLOAT, a=self.template(f"CAST(a AS TIMESTAMP) - {_EPOCH}", a=node.this))
            )
        if isinstance(node, exp.Window) and isinstance(node.this, exp.RowNumber) and not node.args.get("order"):
            node.set("order", exp.Order(expressions=[self.template("MONOTONICALLY_INCREASING_ID()")]))
        if isinstance(node, exp.Select) and (sample := node.args.get("sample")):  # Spark's would be the first rows
            node.set("sample", None)
            node.order_by(self.template("RAND(0)"), copy=False).limit(sample.args["size"], copy=False)
        return None
