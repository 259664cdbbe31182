"""Functions and operators as SQL. A condition may be NULL where it is false; `value` makes it two-valued."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import reduce
from itertools import islice

from sqlglot import exp

from tldb.ir import types
from tldb.ir.expr import ZERO, Atom, Call, Const, Expr, Var, Window, call, is_call, signed_terms, unique
from tldb.ir.functions import CONDITIONS, FUNCTIONS
from tldb.ir.types import BOOLEAN, DURATION, FLOAT, INTEGER, TEXT, TIMESTAMP, UNKNOWN, Type
from tldb.ir.typing import Typing
from tldb.sql.dialects.base import Dialect
from tldb.sql.trees import Sql, binary, cast, conjunction, is_not_null, literal, operand, template

_COMPARISONS = {"==": exp.EQ, "=": exp.EQ, "!=": exp.NEQ, "<": exp.LT, "<=": exp.LTE, ">": exp.GT, ">=": exp.GTE}
_MOST_REPEATED_NODES = 150
_NOT_STRICT = (*CONDITIONS, "%", "coalesce", "if")  # all other calls are NULL just where an argument is
# A plain cast would drop the zone.
_TEXT_AS_TIMESTAMP = r"""CASE WHEN REGEXP_MATCHES(a, ':\d\d(\.\d*)?\s*[-+A-Za-z]')
    THEN TIMEZONE('UTC', CAST(a AS TIMESTAMPTZ)) ELSE CAST(a AS TIMESTAMP) END"""
_RANKS = {"rank": exp.Rank, "dense_rank": exp.DenseRank, "row_number": exp.RowNumber}


class Scalars(ABC):
    def __init__(self, typing: Typing, dialect: Dialect) -> None:
        self.typing, self.dialect = typing, dialect
        self._reused: dict[object, tuple[Expr, Sql]] = {}

    @abstractmethod
    def computed_once(self, value: Sql) -> Sql:
        """A column that holds the value."""

    @abstractmethod
    def leaf(self, expr: Expr) -> Sql:
        """A variable or a tensor's element."""

    @abstractmethod
    def holds(self, atom: Atom) -> Sql: ...

    @abstractmethod
    def may_be_null(self, expr: Expr) -> bool: ...

    def value(self, expr: Expr, as_type: Type | None = None) -> Sql:
        own = self.typing.of(expr)
        if isinstance(expr, Const) and as_type == FLOAT and isinstance(expr.value, int):
            return literal(float(expr.value))
        if own == UNKNOWN:
            return cast(literal(None), as_type or own)
        result = self._value(expr)
        return result if as_type is None or as_type == own else self.dialect.converted(result, own, as_type)

    def not_null(self, expr: Expr) -> list[Sql]:
        """The conditions under which an expression has a value. Most calls have one if their arguments do."""
        sources, waiting = [], [expr]
        while waiting:
            if self.may_be_null(part := waiting.pop()):
                if is_call(part, "listed"):
                    waiting.append(part.children[1])
                elif isinstance(part, Call) and part.name not in _NOT_STRICT and self.typing.of(part) != UNKNOWN:
                    waiting += reversed([term for _, term in signed_terms(part)] if part.name == "+" else part.args)
                else:
                    sources.append(part)
        return [is_not_null(self.value(source)) for source in unique(sources)]

    def arguments(self, expr: Call) -> dict[str, Sql]:
        """Those of a function, as its SQL names them."""
        wanted = {"F": FLOAT, "N": self.typing.of(expr), "I": INTEGER, "T": TEXT, "D": TIMESTAMP, "U": DURATION}
        takes = FUNCTIONS[expr.name].takes
        return {name: self.reused(arg, wanted.get(letter)) for name, arg, letter in zip("abc", expr.args, takes)}

    def usual(self, expr: Call) -> Sql:
        """A call, as it is written for DuckDB."""
        return self._function(expr) if expr.name in FUNCTIONS else self._arithmetic(expr)

    def reused(self, expr: Expr, as_type: Type | None = None) -> Sql:
        """For a value that the SQL repeats, and that would so double in size at each level of nesting."""
        if (key := (id(expr), as_type)) not in self._reused:
            value = self.value(expr, as_type)
            large = next(islice(value.walk(), _MOST_REPEATED_NODES, None), None) is not None
            self._reused[key] = expr, self.computed_once(value) if large else value
        return self._reused[key][1].copy()

    def condition(self, expr: Expr) -> Sql:
        if isinstance(expr, Atom):
            return self.holds(expr)
        if not is_call(expr, *CONDITIONS):
            truth = self.value(expr)
            return truth if self.typing.of(expr) == BOOLEAN else binary(exp.NEQ, truth, literal(0))
        assert isinstance(expr, Call)
        args = expr.args
        match expr.name:
            case "and" | "or":
                return conjunction(map(self.condition, args), exp.And if expr.name == "and" else exp.Or)
            case "not":
                return exp.Not(this=operand(self._two_valued(args[0])))
            case "is null":
                return exp.Is(this=operand(self.value(args[0])), expression=exp.Null())
            case "in":
                return conjunction([self._compare(">=", args[0], args[1]), self._compare("<", args[0], args[2])])
        return self._compare(expr.name, *args)

    def comparable(self, expr: Expr, other: Type) -> Sql:
        """The expression, converted where SQL would not compare it with the other type as the language does."""
        own = self.typing.of(expr)
        wanted = self.dialect.compared_as(own, other)
        return self.reused(expr, None if wanted == own else wanted)

    def _two_valued(self, expr: Expr) -> Sql:
        test = self.condition(expr)
        sure = isinstance(expr, Atom) or is_call(expr, "is null", "not")
        return test if sure else exp.Coalesce(this=test, expressions=[literal(False)])

    def _compare(self, name: str, left: Expr, right: Expr) -> Sql:
        sides = [self.comparable(left, self.typing.of(right)), self.comparable(right, self.typing.of(left))]
        if name[0] in "<>":
            sides = [self.dialect.ordered(side, self.typing.of(left)) for side in sides]
        test = binary(_COMPARISONS[name], *sides)
        # In DuckDB NaN equals itself and exceeds everything else.
        suspects = {"<": [right], "<=": [right], ">": [left], ">=": [left]}.get(name, [left, right])
        if any(self.typing.of(side) != FLOAT or isinstance(side, Const) for side in suspects):
            return test
        if (is_nan := self.dialect.is_nan(self.reused(suspects[0]))) == exp.false():
            return test
        if name == "!=":
            return template("test OR (nan AND other IS NOT NULL)", test=test, nan=is_nan, other=self.reused(right))
        return conjunction([test, exp.Not(this=is_nan)])

    def _value(self, expr: Expr) -> Sql:
        if isinstance(expr, Const):
            return self.dialect.literal(expr.value)
        if isinstance(expr, Atom):
            return self.dialect.converted(self.holds(expr), BOOLEAN, INTEGER)
        if isinstance(expr, Window):
            return self._rank(expr)
        if not isinstance(expr, Call):
            return self.leaf(expr)
        if expr.name in CONDITIONS:
            return self._two_valued(expr)
        return self.dialect.call(expr, self)

    def _rank(self, window: Window) -> Sql:
        def key(expr: Expr) -> Sql:
            return self.dialect.ordered(self.value(expr), self.typing.of(expr))

        order = [exp.Ordered(this=key(window.args[0]), desc=True, nulls_first=True)]
        if window.name == "row_number":
            order += [exp.Ordered(this=key(Var(name)), nulls_first=False) for name in window.along]
        groups = [self.value(Var(name)) for name in window.within]
        return exp.Window(this=_RANKS[window.name](), partition_by=groups, order=exp.Order(expressions=order))

    def _number(self, expr: Expr, type_: Type, leads: bool = False) -> Sql:
        """An operand of arithmetic whose result has this type."""
        own = self.typing.of(expr)
        if isinstance(expr, Const) and own == INTEGER and type_ != FLOAT:
            return cast(literal(expr.value), type_) if leads else literal(expr.value)
        return self.value(expr, types.widened(own) if type_.kind == "decimal" else type_)

    def _arithmetic(self, expr: Call) -> Sql:
        type_, args = self.typing.of(expr), expr.args
        match expr.name:
            case "+":
                return self._sum(expr)
            case "neg":
                return exp.Neg(this=operand(self.value(args[0], types.widened(type_))))
            case "*" if type_ == DURATION:
                parts = (self.value(arg, DURATION if self.typing.of(arg) == DURATION else FLOAT) for arg in args)
                return reduce(lambda a, b: binary(exp.Mul, a, b), parts)
            case "*":
                leads = isinstance(args[1], Const) and type_.kind == "integer"
                parts = (self._number(arg, type_, leads and not k) for k, arg in enumerate(args))
                return reduce(lambda a, b: binary(exp.Mul, a, b), parts)
            case "/" if self.typing.of(args[0]) == DURATION:
                return template("EPOCH(a) / EPOCH(b)", a=self.value(args[0]), b=self.value(args[1]))
            case "/":
                return binary(exp.Div, self.value(args[0], FLOAT), self.value(args[1], FLOAT))
            case "%":
                return template("a % NULLIF(b, 0)", a=self._number(args[0], type_), b=self._number(args[1], type_))
            case "^":
                return exp.Pow(this=self.value(args[0], FLOAT), expression=self.value(args[1], FLOAT))
        condition, product = args
        if type_ != FLOAT:
            return self.value(product)
        otherwise = "WHEN x IS NOT NULL THEN" if self.may_be_null(product) else "ELSE"
        return template(f"CASE WHEN c THEN x {otherwise} 0 END", c=self.condition(condition), x=self.reused(product))

    def _sum(self, expr: Call) -> Sql:
        (_, first), *rest = signed_terms(expr)
        totals = self.typing.partial_sums(expr)
        leads = isinstance(rest[0][1], Const) and totals[1].kind == "integer"
        result = self._number(first, totals[1], leads) if totals[1].numeric else self.value(first)
        for (subtracted, term), before, after in zip(rest, totals, totals[1:]):
            right = self._number(term, after) if after.numeric else self.value(term)
            if before.temporal and after == DURATION:
                moment = types.common(types.common(before, self.typing.of(term)) or before, TIMESTAMP) or before
                result, right = cast(result, moment), cast(right, moment)
            result = binary(exp.DPipe if after == TEXT else exp.Sub if subtracted else exp.Add, result, right)
            if after.temporal:
                result = cast(result, after)
        return result

    def _function(self, expr: Call) -> Sql:
        type_, args, function = self.typing.of(expr), expr.args, FUNCTIONS[expr.name]
        match expr.name:
            case "if":
                branches = self.value(args[1], type_), self.value(args[2], type_)
                return exp.Case(ifs=[exp.If(this=self.condition(args[0]), true=branches[0])], default=branches[1])
            case "coalesce":
                first, *rest = (self.value(arg, type_) for arg in args)
                return exp.Coalesce(this=first, expressions=rest)
            case "min" | "max":
                first, *rest = (self.reused(arg, type_) for arg in args)
                node = exp.Least if expr.name == "min" else exp.Greatest
                return node(this=first, expressions=rest, ignore_nulls=not any(map(self.may_be_null, args)))
            case "step" | "sign":
                number = self.reused(args[0]) if self.typing.of(args[0]) != BOOLEAN else self.value(args[0], INTEGER)
                below = "-1" if expr.name == "sign" else "0"
                text = f"CASE WHEN a < 0 THEN {below} WHEN positive THEN 1 WHEN a IS NOT NULL THEN 0 END"
                return cast(template(text, a=number, positive=self.condition(call(">", args[0], ZERO))), INTEGER)
            case "int":
                inexact = self.typing.of(args[0]).kind in ("float", "decimal")
                return cast(template("TRUNC(a)" if inexact else "a", a=self.value(args[0])), INTEGER)
            case "round":
                digits = self.value(args[1], types.from_sql("INTEGER")) if args[1:] else None
                return cast(exp.Round(this=self.value(args[0], type_), decimals=digits), type_)
            case "floor" | "ceil" if type_.kind == "integer":
                return self.value(args[0], type_)
            case "timestamp" if self.typing.of(args[0]) == TEXT:
                return template(_TEXT_AS_TIMESTAMP, **self.arguments(expr))
        result = template(function.sql, **self.arguments(expr))
        return cast(result, type_) if type_.kind == "decimal" else result
