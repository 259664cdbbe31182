"""PostgreSQL 14 and later."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from sqlglot import exp

from tldb.ir.semiring import Semiring
from tldb.ir.types import BOOLEAN, FLOAT, TEXT, Type
from tldb.sql import trees
from tldb.sql.dialects.base import Pair, Recursion
from tldb.sql.dialects.portable import SPELLINGS, Portable, case_mapped, escaped, is_zoned, logarithm
from tldb.sql.trees import Sql, cast

_RECORD = exp.DataType(this=exp.DType.USERDEFINED, kind="RECORD")
_UNICODE = 'COLLATE "und-x-icu"'
# PostgreSQL fails where a float would become infinite or 0, and outside a function's domain.
_SPELLINGS = SPELLINGS | {
    "exp": "CASE WHEN a < -745 THEN 0 WHEN a > 709.782712893384 THEN a * inf ELSE EXP(a) END",
    "sig": "CASE WHEN a < -709 THEN 0 WHEN a BETWEEN 40 AND inf THEN 1 ELSE 1 / (1 + EXP(-a)) END",
    "softplus": "CASE WHEN a > 36 THEN a WHEN a < -745 THEN 0 WHEN a < -18 THEN EXP(a) ELSE LN(1 + EXP(a)) END",
    "log2": logarithm("a", "LN(a) / LN(2)"),
    "pow": """CASE WHEN a = 0 AND b < 0 THEN POWER(ATAN2(a, -1) * inf, -b)
        WHEN a < 0 AND b <> FLOOR(b) THEN CASE a WHEN -inf THEN POWER(inf, b) ELSE nan END ELSE POWER(a, b) END""",
    "`%` of floats": None,
    "`round` of exact numbers": "ROUND(CAST(a AS DECIMAL(60, 20)), b)",
    "lower": '({}) COLLATE "default"'.format(case_mapped(f"LOWER(TRANSLATE(a, 'Σİ', 'σi') {_UNICODE})")),
    "upper": '({}) COLLATE "default"'.format(case_mapped(f"UPPER(TRANSLATE(a, 'ß', 'ẞ') {_UNICODE})")),
    "contains": "STRPOS(a, b) > 0",
    "ends_with": "RIGHT(a, LENGTH(b)) = b",
    "regexp": "TEXTREGEXEQ(a, b)",
    "seconds": "CAST(EXTRACT(EPOCH FROM a) AS DOUBLE)",
    "a float as an integer": "CAST(TRUNC(a) AS BIGINT)",
    "a decimal as an integer": "CAST(TRUNC(a) AS BIGINT)",
    "text with a zone": "TIMESTAMPTZ(a)",
    "a boolean as text": "CAST(a AS VARCHAR)",
    "a decimal as text": "CAST(a AS VARCHAR)",
    "a date as text": "TO_CHAR(a, 'YYYY-MM-DD')",
    "a timestamp as text": "RTRIM(RTRIM(TO_CHAR(a, 'YYYY-MM-DD HH24:MI:SS.US'), '0'), '.')",
}
_TYPES = {
    **dict.fromkeys([exp.DType.TEXT, exp.DType.VARCHAR], "TEXT"),
    **dict.fromkeys([exp.DType.TINYINT, exp.DType.UTINYINT], "SMALLINT"),
    **dict.fromkeys([exp.DType.USMALLINT, exp.DType.UINT], "BIGINT"),
    **dict.fromkeys([exp.DType.UBIGINT, exp.DType.INT128, exp.DType.UINT128], "NUMERIC(39)"),
    **dict.fromkeys([exp.DType[f"TIMESTAMP{kind}"] for kind in ("NTZ", "TZ", "_S", "_MS", "_NS")], "TIMESTAMP"),
}


class Postgres(Portable):
    name, recursion, spellings, type_names = "postgres", Recursion.LAST_ROUND, _SPELLINGS, _TYPES

    def converted(self, value: Sql, source: Type, target: Type) -> Sql:
        return cast(self.template("CAST(a AS INTEGER)", a=value) if source == BOOLEAN else value, target)

    def ordered(self, value: Sql, type_: Type) -> Sql:
        return self.template('a COLLATE "C"', a=value) if type_ == TEXT else value

    def unordered(self, value: Sql, type_: Type) -> Sql:
        return self.template('a COLLATE "default"', a=value) if type_ == TEXT else value

    def is_nan(self, value: Sql) -> Sql:
        return self.template("a = 'NaN'", a=value)

    def equalities(self, pairs: Sequence[Pair], derived: bool = False) -> list[Sql]:
        """Either of two things would have PostgreSQL try all pairs of rows.

        It cannot hash IS NOT DISTINCT FROM, but it can arrays, in which NULL equals itself. And it expects next to no
        rows of a derived table to match on several keys, unless they are compared as one record.
        """
        by_source: dict[frozenset[str], list[Pair]] = defaultdict(list)
        for pair in pairs:
            by_source[frozenset(column.table for column in pair.value.find_all(exp.Column))].append(pair)
        tests: list[Sql] = []
        for sources, group in by_source.items():
            keys = [cast(pair.key.copy(), pair.type) for pair in group]
            values = [cast(pair.value.copy(), pair.type) for pair in group]
            if derived and len(sources) == 1 and len(group) > 1:
                tests.append(exp.EQ(this=_record(keys), expression=_record(values)))
                tests += [trees.is_not_null(pair.key) for pair in group if not pair.null_matches]
                continue
            for pair, key, value in zip(group, keys, values):
                arrays = exp.EQ(this=exp.Array(expressions=[key]), expression=exp.Array(expressions=[value]))
                tests += [arrays] if pair.null_matches else super().equalities([pair])
        return tests

    def aggregate(self, op: Semiring, value: Sql, type_: Type) -> Sql:
        return self.unordered(super().aggregate(op, self.ordered(value, type_), type_), type_)

    def series(self, start: Sql, stop: Sql, alias: str, name: str) -> tuple[Sql, Sql]:
        numbers = self.template("GENERATE_SERIES(CAST(a AS BIGINT), b - 1)", a=start, b=stop)
        return exp.Table(this=numbers, alias=trees.table_alias(alias, [name])), trees.column(name, alias)

    def failure(self, message: str, type_: Type) -> Sql:
        # The message is no number or date. CONCAT keeps the planner from finding that out ahead of time.
        text = self.template("CONCAT(why)", why=self.literal(message))
        return cast(cast(text, BOOLEAN) if type_ == TEXT else text, type_)

    def stored(self, column: Sql, type_: Type) -> Sql:
        if type_.kind == "text":  # it may be a UUID or an enum, or compare without regard to case
            return self.unordered(cast(column, TEXT), TEXT)
        return self.shown(column, type_)

    def shown(self, value: Sql, type_: Type) -> Sql:
        return self.template("TIMEZONE('UTC', a)", a=value) if is_zoned(type_) else value

    def translated(self, node: Sql) -> Sql:
        if isinstance(node, exp.EQ) and _only_filters(node):
            return exp.Coalesce(this=node, expressions=[exp.false()])
        if not isinstance(node, exp.Literal):
            return super().translated(node)
        if not node.is_string:
            return _float(node) if "e" in node.name else node
        if "\0" in node.name:
            raise self.refusal("text with a NUL character")
        if "\\" in node.name or not node.name.isprintable():  # what a plain backslash means depends on a setting
            return exp.Var(this=f"E'{escaped(node.name)}'")
        return node


def _float(number: exp.Literal) -> Sql:
    """Even with an exponent it is a decimal, unless what it meets is a float or it is converted later."""
    user = number.parent
    while isinstance(user, exp.Neg | exp.Paren):
        user = user.parent
    number.set("this", number.name.removesuffix("e0"))
    meets_float = isinstance(user, exp.Binary | exp.Anonymous) and user.find(exp.Column)
    return number if meets_float or isinstance(user, exp.Tuple) else cast(number, FLOAT)


def _record(values: list[Sql]) -> Sql:
    return exp.Cast(this=exp.Tuple(expressions=values), to=_RECORD.copy())


def _only_filters(test: exp.EQ) -> bool:
    """Whether it compares a table's column with the value of a row that is found by its record of keys.

    PostgreSQL would take that for one more key, and again expect no rows.
    """
    where = test.find_ancestor(exp.Where, exp.Select)
    if not isinstance(where, exp.Where) or not isinstance(where.parent, exp.Select):
        return False
    joins = where.parent.args.get("joins") or []
    found = {join.alias_or_name for join in joins if _RECORD in join.find_all(exp.DataType)}
    tables = {side.table for side in (test.this, test.expression) if isinstance(side, exp.Column)}
    return len(tables) == 2 and not found.isdisjoint(tables)
