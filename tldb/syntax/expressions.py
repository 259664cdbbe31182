"""The grammar of expressions, from the loosest operator to the tightest."""

from __future__ import annotations

from collections.abc import Callable

from tldb.errors import Error
from tldb.ir.expr import Atom, Call, Const, Expr, Read, Reduce, Var, Wildcard, call
from tldb.ir.functions import COMPARISONS
from tldb.ir.semiring import BY_REDUCER
from tldb.syntax.cursor import Cursor
from tldb.syntax.lexer import MOST_NESTING
from tldb.syntax.statements import QuotedAtom

MOST_OPERANDS = 500

_STARTS_FACTOR = ("name", "quoted", "number", "(")


class ExpressionParser(Cursor):
    def expression(self) -> Expr:
        alternatives = [[self._comparison()]]
        while operator := self.accept("and", "or"):
            if operator.kind == "or":
                alternatives.append([])
            alternatives[-1].append(self._comparison())
        return self._group("or", [self._group("and", parts) for parts in alternatives])

    def sum(self) -> Expr:
        terms = [self._product()]
        while operator := self.accept("+", "-"):
            term = self._product()
            terms.append(term if operator.kind == "+" else call("neg", term, span=self.since(operator)))
        return self._group("+", terms)

    def qualified_name(self) -> list[str]:
        """A name and the dotted parts that follow it, as in sales.`order lines`."""
        parts = [self.name()]
        while self.touches(".") and (self.touches("name", 1) or self.touches("quoted", 1)):
            self.take()
            parts.append(self.name())
        return parts

    def _group(self, operator: str, operands: list[Expr]) -> Expr:
        if len(operands) == 1:
            return operands[0]
        start = operands[0].span
        if len(operands) > MOST_OPERANDS:
            raise Error(f"`{operator}` has more than {MOST_OPERANDS} operands here", start)
        return Call(operator, tuple(operands), span=start and start.to(operands[-1].span))

    def _prefixed(self, symbol: str, function: str, operand: Callable[[], Expr]) -> Expr:
        prefixes = []
        while self.at(symbol):
            prefixes.append(self.take())
            self._limit_chain(len(prefixes))
        result = operand()
        for prefix in reversed(prefixes):
            if function == "neg" and isinstance(result, Const) and type(result.value) in (int, float):
                result = Const(0 - result.value, span=self.since(prefix))  # type: ignore[operator]
            else:
                result = call(function, result, span=self.since(prefix))
        return result

    def _limit_chain(self, length: int) -> None:
        if length > MOST_NESTING:
            raise Error(f"operators are nested more than {MOST_NESTING} deep", self.span(self.peek(-1)))

    def _comparison(self) -> Expr:
        if self.at("not"):
            return self._prefixed("not", "not", self._comparison)
        first, left = self.peek(), self.sum()
        if operator := self.accept(*COMPARISONS, "="):
            result = call(operator.kind, left, self.sum(), span=self.since(first))
            if self.at(*COMPARISONS):
                raise Error("comparisons do not chain", self.span(self.peek()), "write `a < b, b < c`")
            return result
        if self.accept("in"):
            start = self.sum()
            self.expect("..", "`..`, as in `i in 0..N`")
            return call("in", left, start, self.sum(), span=self.since(first))
        if self.accept("is"):
            negated = self.accept("not")
            self.expect("null")
            test = call("is null", left, span=self.since(first))
            return call("not", test, span=test.span) if negated else test
        return left

    def _product(self) -> Expr:
        first, factors, divisions = self.peek(), [self._factor()], 0
        while self.at("*", "/", "%", *_STARTS_FACTOR):
            if operator := self.accept("/", "%"):
                self._limit_chain(divisions := divisions + 1)
                dividend = self._group("*", factors)
                factors = [call(operator.kind, dividend, self._factor(), span=self.since(first))]
                if self.at(*_STARTS_FACTOR):
                    sign = operator.kind
                    hint = f"write `a {sign} (b c)` or `(a {sign} b) c`"
                    raise Error(f"`a {sign} b c` can be read in two ways", self.span(self.peek()), hint)
            else:
                self.accept("*")
                factors.append(self._factor())
        return self._group("*", factors)

    def _factor(self) -> Expr:
        if self.at("-"):
            return self._prefixed("-", "neg", self._factor)
        first, base = self.peek(), self.primary()
        if not self.accept("^"):
            return base
        result = call("^", base, self._prefixed("-", "neg", self.primary), span=self.since(first))
        if self.at("^"):
            raise Error("`a^b^c` can be read in two ways", self.span(self.peek()), "write `a^(b^c)` or `(a^b)^c`")
        return result

    def primary(self) -> Expr:
        first = self.peek()
        if literal := self.literal():
            return literal
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return call("()", inner, span=self.since(first))
        if not self.at("name", "quoted"):
            hints = {"null": "test with `x is null`", "[": "give the list a name of its own: `W = [1, 2]`"}
            raise self.unexpected("a value", hints.get(first.kind))
        name = ".".join(self.qualified_name())
        if self.touches("("):
            self.take()
            if first.kind == "name" and name in (*BY_REDUCER, "avg") and (indices := self._reduced_indices()):
                body = self.expression()
                self.expect(")")
                return Reduce("mean" if name == "avg" else name, (body,), indices, span=self.since(first))
            columns, args = self._arguments()
            node = QuotedAtom if first.kind == "quoted" else Atom
            return node(name, args, columns=columns, span=self.since(first))
        if self.accept("["):
            return Read(name, tuple(self.separated(self.index, "]")), span=self.since(first))
        if name == "_":
            return Wildcard(span=self.since(first))
        if name[0].isupper() or first.kind == "quoted" or "." in name:
            return Read(name, (), span=self.since(first))
        return Var(name, span=self.since(first))

    def index(self) -> Expr:
        if self.at("*"):
            raise Error("virtual indices such as `*t` are not supported", self.span(self.peek()))
        return self.sum()

    def _reduced_indices(self) -> tuple[str, ...]:
        count = 0
        while self.peek(2 * count).kind == "name" and self.peek(2 * count + 1).kind == ",":
            count += 1
        if (self.peek(2 * count).kind, self.peek(2 * count + 1).kind) != ("name", ":"):
            return ()
        return tuple(token.text for token in [self.take() for _ in range(2 * count + 2)][::2])

    def _arguments(self) -> tuple[tuple[Var, ...], tuple[Expr, ...]]:
        columns = []

        def argument() -> Expr:
            if self.peek(1).kind == ":" and self.peek().kind not in ("number", "text"):
                first = self.peek()
                columns.append(Var(self.name() if self.at("quoted") else self.take().text, span=self.span(first)))
                self.take()
            return self.expression()

        args = self.separated(argument, ")")
        if columns and len(columns) != len(args):
            raise Error("name every column of an atom, or none", columns[0].span)
        return tuple(columns), tuple(args)
