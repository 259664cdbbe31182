"""What the dialects other than DuckDB's share: SQL that spells out the language's meaning where databases differ.

Where that takes more than SQL has, a program is refused. Where it depends on the data, the statement fails.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from functools import cache
from typing import ClassVar

import sqlglot
from sqlglot import exp

from tldb.ir import types
from tldb.ir.expr import Call, Const, Duration, Expr, Scalar, is_positive, signed_terms
from tldb.ir.functions import FUNCTIONS
from tldb.ir.types import DATE, DURATION, FLOAT, INTEGER, TEXT, TIMESTAMP, UNKNOWN, Type
from tldb.sql import trees
from tldb.sql.dialects.base import Dialect, Terms
from tldb.sql.dialects.patterns import portable_pattern
from tldb.sql.trees import Sql, binary, cast, conjunction

MONTHS = {"mo": 1, "y": 12}
SPACES = "".join(map(chr, [32, 160, 5760, *range(8192, 8203), 8239, 8287, 12288]))  # what `trim` removes
WHOLE = "4.5e15"  # every float beyond it is a whole number

_CONSTANTS: dict[str, Scalar] = {"inf": math.inf, "nan": math.nan, "spaces": SPACES}
_CONVERSIONS = ("int", "float", "text", "date", "timestamp")
_ISO_DAY, _ISO_TIME = r"\d{4}-\d\d-\d\d", r"[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
# The arguments with which databases agree on a function of text: the least value of each.
_LEAST_ARGUMENTS = {"left": {"b": 0}, "right": {"b": 0}, "substr": {"b": 1, "c": 0}, "split_part": {"c": 1}}


def logarithm(of: str, value: str, zero: int = 0) -> str:
    return f"CASE WHEN {of} > {zero} THEN {value} WHEN {of} = {zero} THEN -inf WHEN {of} < {zero} THEN nan END"


def case_mapped(mapped: str) -> str:
    """tldb maps each letter to one letter, where the database may give several."""
    return f"CASE WHEN LENGTH({mapped}) <> LENGTH(a) THEN fail ELSE {mapped} END"


# Over a, b and c as in `FUNCTIONS`, with `inf`, `nan` and `fail`. None: the dialect has no way to write it.
SPELLINGS: dict[str, str | None] = {
    "/": "CASE WHEN b = 0 THEN a * (ATAN2(b, -1) * inf) ELSE a / b END",  # ATAN2 has the sign of a zero
    "log": logarithm("a", "LN(a)"),
    "log2": logarithm("a", "LOG2(a)"),
    "log10": logarithm("a", "LOG10(a)"),
    "log1p": f"CASE WHEN ABS(a) < 1e-5 THEN a * (1 - a / 2) ELSE {logarithm('a', 'LN(1 + a)', -1)} END",
    "sqrt": "CASE WHEN a < 0 THEN nan ELSE SQRT(a) END",
    **{name: f"CASE WHEN ABS(a) > 1 THEN nan ELSE {name.upper()}(a) END" for name in ("asin", "acos")},
    **{name: f"CASE WHEN ABS(a) = inf THEN nan ELSE {name.upper()}(a) END" for name in ("sin", "cos", "tan")},
    "round": f"CASE WHEN ABS(a) < {WHOLE} THEN TRUNC(a) + TRUNC((a - TRUNC(a)) * 2) ELSE a END",
    "inf": "inf",
    "trim": "BTRIM(a, spaces)",
    "like": r"a LIKE REPLACE(b, '\', '\\')",
    "days": "seconds / 86400",
    "hours": "seconds / 3600",
}


class Portable(Dialect):
    spellings: ClassVar[Mapping[str, str | None]]
    type_names: ClassVar[Mapping[exp.DType, str | None]]
    end_of_text = "$"  # in a regular expression

    def template(self, text: str, **parts: Sql) -> Sql:
        """As `trees.template`, but functions are the dialect's own, and reach it as they are written."""
        tree = _verbatim(text)
        used = {column.name for column in tree.find_all(exp.Column)}
        return trees.filled(tree, parts | {name: self.literal(_CONSTANTS[name]) for name in used & _CONSTANTS.keys()})

    def spelled(self, name: str, type_: Type, **parts: Sql) -> Sql:
        text = self.spellings[name] if name in self.spellings else FUNCTIONS[name].sql
        if text is None:
            raise self.refusal(f"`{name}`" if name in FUNCTIONS else name)
        if "seconds" in text:
            parts["seconds"] = self.spelled("seconds", FLOAT, a=parts["a"])
        if "fail" in text:
            what = f"`{name}` of" if name in FUNCTIONS else f"{name} for"
            parts["fail"] = self.failure(f"the {self.name} dialect cannot compute {what} a value in the data", type_)
        return self.template(text, **parts)

    def call(self, expr: Call, terms: Terms) -> Sql:
        name, args, type_ = expr.name, expr.args, terms.typing.of(expr)
        first = terms.typing.of(args[0]) if args else UNKNOWN
        match name:
            case "+" if type_.temporal or type_ == DURATION:
                return self._moved(expr, terms)
            case "/":
                return self._quotient(expr, terms)
            case "^" | "pow":
                a, b = (terms.reused(arg, FLOAT) for arg in args)
                whole = is_positive(args[1]) and terms.typing.of(args[1]) == INTEGER
                return self.template("POWER(a, b)", a=a, b=b) if whole else self.spelled("pow", FLOAT, a=a, b=b)
            case "%" if type_ == FLOAT:
                return self.spelled(
                    "`%` of floats", FLOAT, a=terms.value(args[0], FLOAT), b=terms.value(args[1], FLOAT)
                )
            case "min" | "max":
                values = [self.ordered(terms.reused(arg, type_), type_) for arg in args]
                chosen = self.unordered(self.extreme(name, values), type_)
                known = terms.not_null(expr)
                return exp.Case(ifs=[exp.If(this=conjunction(known), true=chosen)]) if known else chosen
            case "round":
                return self._rounded(expr, terms)
            case "regexp":
                return self._matches(terms.value(args[0], TEXT), _constant(args[1]))
            case _ if name in _CONVERSIONS:
                return self._conversion(terms.reused(args[0]), first, type_)
            case "floor" | "ceil" if type_ != FLOAT:
                return terms.usual(expr)
            case _ if name in FUNCTIONS and FUNCTIONS[name].sql:
                return self._function(expr, terms)
        return terms.usual(expr)

    def literal(self, value: Scalar | None) -> Sql:
        if isinstance(value, Duration) and value.unit == "w":
            value = Duration(7 * value.amount, "d")
        return trees.literal(value)

    def compared_as(self, own: Type, other: Type) -> Type:
        if own.numeric and {own.kind, other.kind} & {"float", "decimal"}:
            return types.common(own, other) or own
        return super().compared_as(own, other)

    def extreme(self, name: str, values: list[Sql]) -> Sql:
        return exp.Anonymous(this="LEAST" if name == "min" else "GREATEST", expressions=values)

    def unordered(self, value: Sql, type_: Type) -> Sql:
        """Undoes `ordered` for what was computed from such values."""
        return value

    def months_later(self, moment: Sql, months: int) -> Sql:
        step = trees.literal(Duration(abs(months), "mo"))
        return binary(exp.Sub if months < 0 else exp.Add, moment, step)

    def finished(self, query: Sql) -> Sql:
        for node in reversed(list(query.dfs())):  # parts before the whole
            parent, key, index = node.parent, node.arg_key, node.index
            if (new := self.translated(node)) is not node:
                if parent is None or key is None:
                    return new
                parent.set(key, new, index)
        return query

    def translated(self, node: Sql) -> Sql:
        """One node of a finished query."""
        if isinstance(node, exp.DataType) and node.this in self.type_names:
            if (name := self.type_names[node.this]) is None:
                raise self.refusal(f"the type {trees.render(node)}")
            return exp.DataType(this=exp.DType.USERDEFINED, kind=name)
        if isinstance(node, exp.Div):  # or sqlglot would add what makes it divide as DuckDB 1 did
            node.set("typed", sqlglot.Dialect.get_or_raise(self.name).TYPED_DIVISION)
            node.set("safe", False)
        return node

    def _function(self, expr: Call, terms: Terms) -> Sql:
        name, type_, values = expr.name, terms.typing.of(expr), terms.arguments(expr)
        written, odd = dict(zip("abc", expr.args)), []
        for letter, least in _LEAST_ARGUMENTS.get(name, {}).items():
            if (given := _constant(written[letter])) is None:
                odd.append(self.template(f"x < {least}", x=values[letter]))
            elif isinstance(given, int) and given < least:
                raise self.refusal(f"`{name}` with the argument {given}")
        if name == "split_part" and not _constant(written["b"]):
            odd.append(self.template("b = ''", b=values["b"]))
        for letter, takes in zip("abc", FUNCTIONS[name].takes):
            if takes == "I" and not isinstance(written[letter], Const):
                values[letter] = cast(values[letter], types.from_sql("INTEGER"))
        result = self.spelled(name, type_, **values)
        if odd:
            fail = self.failure(f"the {self.name} dialect cannot compute `{name}` with such arguments", type_)
            return exp.Case(ifs=[exp.If(this=conjunction(odd, exp.Or), true=fail)], default=result)
        return cast(result, type_) if type_.kind == "decimal" or FUNCTIONS[name].gives == INTEGER else result

    def _quotient(self, expr: Call, terms: Terms) -> Sql:
        if terms.typing.of(expr.args[0]) == DURATION:
            a, b = (self.spelled("seconds", FLOAT, a=terms.reused(arg)) for arg in expr.args)
        else:
            a, b = (terms.reused(arg, FLOAT) for arg in expr.args)
        return binary(exp.Div, a, b) if is_positive(expr.args[1]) else self.spelled("/", FLOAT, a=a, b=b)

    def _rounded(self, expr: Call, terms: Terms) -> Sql:
        type_, digits = terms.typing.of(expr), _constant(expr.args[1]) if expr.args[1:] else 0
        if not isinstance(digits, int) or abs(digits) > 22:
            raise self.refusal("`round` to a number of digits that is not a small constant")
        value = terms.reused(expr.args[0], type_)
        if type_ != FLOAT:
            if digits >= type_.scale:
                return value
            return cast(self.spelled("`round` of exact numbers", type_, a=value, b=self.literal(digits)), type_)
        if not digits:
            return self.spelled("round", FLOAT, a=value)
        there, back = (exp.Mul, exp.Div) if digits > 0 else (exp.Div, exp.Mul)
        scale = self.literal(10.0 ** abs(digits))
        whole = self.spelled("round", FLOAT, a=binary(there, value.copy(), scale.copy()))
        return self.template("CASE WHEN ABS(a) < 1e280 THEN r ELSE a END", a=value, r=binary(back, whole, scale))

    def _matches(self, text: Sql, pattern: Scalar | None) -> Sql:
        if not isinstance(pattern, str) or (own := portable_pattern(pattern, self.end_of_text)) is None:
            hint = r"it takes a constant pattern of characters, classes, \d, \w, \s, groups, repeats, `|`, `^` and `$`"
            raise self.refusal("this `regexp`", None if self.spellings["regexp"] is None else hint)
        return self.spelled("regexp", types.BOOLEAN, a=text, b=self.literal(own))

    def _conversion(self, value: Sql, source: Type, target: Type) -> Sql:
        if source == UNKNOWN:
            return cast(value, target)
        if source == target:
            return value
        name = f"{'a zoned timestamp' if is_zoned(source) and target == TEXT else source} as {target}"
        if name in self.spellings:
            return self.spelled(name, target, a=cast(value, source) if source.kind == "decimal" else value)
        if source == TEXT and target.temporal:
            return self._parsed_time(value, target)
        if (source.numeric and target.numeric) or (source.temporal and target.temporal):
            return self.converted(value, source, target)
        if (target == TEXT and source.kind == "integer") or (source == TEXT and target.numeric):
            return cast(value, target)
        raise self.refusal(name)

    def _parsed_time(self, text: Sql, type_: Type) -> Sql:
        """Left to itself, a database would guess at other spellings, and drop a zone."""
        in_utc = self.stored(self.spelled("text with a zone", type_, a=text), types.ZONED_TIMESTAMP)
        return self.template(
            "CASE WHEN plain THEN moment WHEN zoned THEN in_utc WHEN a IS NOT NULL THEN fail END",
            a=text,
            plain=self._matches(text, f"^{_ISO_DAY}({_ISO_TIME})?$"),
            zoned=self._matches(text, rf"^{_ISO_DAY}{_ISO_TIME}(Z|[-+]\d\d(:\d\d)?)$"),
            moment=cast(text, type_),
            in_utc=cast(text, DATE) if type_ == DATE else in_utc,
            fail=self.failure(f"the {self.name} dialect reads only text like 2020-01-31 09:30:00 as a time", type_),
        )

    def _moved(self, expr: Call, terms: Terms) -> Sql:
        """A sum of moments and durations."""
        (_, first), *rest = signed_terms(expr)
        totals, result = terms.typing.partial_sums(expr), terms.reused(first)

        def exact(value: Sql, type_: Type, total: Type) -> Sql:
            return self.converted(value, DATE, TIMESTAMP) if type_ == DATE and total != DATE else value

        for (subtracted, term), before, after in zip(rest, totals, totals[1:]):
            if before.temporal and isinstance(step := _constant(term), Duration) and step.unit in MONTHS:
                result = self.months_later(result, (-1 if subtracted else 1) * step.amount * MONTHS[step.unit])
            else:
                right = exact(terms.value(term), terms.typing.of(term), after)
                result = binary(exp.Sub if subtracted else exp.Add, exact(result, before, after), right)
            result = cast(result, DATE) if after == DATE else result
        return result


def is_zoned(type_: Type) -> bool:
    return type_.temporal and types.common(type_, DATE) == types.ZONED_TIMESTAMP


def escaped(text: str, special: str = "") -> str:
    r"""The inside of a string with backslash escapes, in which every character can be seen.

    >>> print(escaped("é'\\\n"))
    é\u0027\\\u000a
    """
    hidden = {char for char in text if char in f"'{special}" or (not char.isprintable() and ord(char) < 2**16)}
    return text.translate({ord("\\"): "\\\\"} | {ord(char): f"\\u{ord(char):04x}" for char in hidden})


def _constant(expr: Expr) -> Scalar | None:
    return expr.value if isinstance(expr, Const) else None


@cache
def _verbatim(text: str) -> Sql:
    """sqlglot leaves alone the functions that it does not know, so it is shown them under other names."""
    tree = sqlglot.parse_one(re.sub(r"\b(?!CAST|EXTRACT|DECIMAL)([A-Z]\w*)\(", r"OWN_\1(", text), dialect=trees.DIALECT)
    for node in tree.find_all(exp.Anonymous):
        node.set("this", node.name.removeprefix("OWN_"))
    return tree
