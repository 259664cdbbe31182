"""The grammar of statements."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tldb.errors import Error, ErrorList, Span, Text
from tldb.ir.expr import Atom, Const, Duration, Expr, Read, Scalar, Var, operands
from tldb.ir.semiring import BY_SYMBOL, Semiring
from tldb.syntax.expressions import ExpressionParser
from tldb.syntax.lexer import Token, tokens
from tldb.syntax.statements import (
    ColumnAxis,
    Declaration,
    Elements,
    Equation,
    Query,
    Rule,
    Statement,
    StoredValue,
    TensorLiteral,
)

MOST_LITERALS = 100
MOST_AXES = 24


def parse(text: Text) -> tuple[Statement, ...]:
    """The statements of a program.

    >>> [type(statement).__name__ for statement in parse(Text("example", "E(1, 2). D[x] = E(x, _)\\nD?"))]
    ['Rule', 'Equation', 'Query']
    """
    statements, errors = [], ErrorList()
    for parser in _parsers(text):
        with errors.catching():
            statements.append(parser.statement())
    errors.raise_any()
    return tuple(statements)


def parse_query(text: Text) -> Query:
    """One query, with or without its question mark."""
    parsers = list(_parsers(text))
    if len(parsers) != 1:
        raise Error(f"a query is one name or one atom, as in `Ancestor(Alice, x)`, not {text.content!r}")
    return parsers[0].query()


def _parsers(text: Text) -> Iterator[_StatementParser]:
    statement: list[Token] = []
    for token in tokens(text):
        statement.append(token)
        if token.kind == "end":
            yield _StatementParser(text, statement)
            statement = []


class _StatementParser(ExpressionParser):
    def statement(self) -> Statement:
        first = self.peek()
        if self._tokens[-2].kind == "?":
            return self.query()
        if not self.at("name", "quoted"):
            hint = "to continue a statement, end the line before with a comma or an operator"
            raise self.unexpected("a statement", "a comment starts with `#`" if self.at("%", "/") else hint)
        if first.text in ("param", "tensor") and self.peek(1).kind in ("name", "quoted"):
            statement: Statement = self._declaration()
        elif self.peek(1).kind == "(":
            statement = self._rule()
        else:
            statement = self._equation()
        self.expect("end", "the end of the statement")
        return statement

    def query(self) -> Query:
        first = self.peek()
        query = Query(self._literals(), self.since(first))
        self.accept("?")
        self.expect("end", "the end of the query")
        return query

    def _rule(self) -> Rule:
        if not self.touches("(", 1):
            raise Error("an atom has no space before its bracket", self.span(self.peek(1)))
        head = self.primary()
        if not isinstance(head, Atom) or head.columns:
            raise Error("the head of a rule is a name with arguments by position, as in `Big(c)`", head.span)
        if self.at("=", "+=") or self.peek().text in ("max", "min", "avg"):
            raise Error("a tensor takes square brackets", head.span, f"write `{head.name}[…]`")
        return Rule(head, self._body())

    def _body(self) -> tuple[Expr, ...]:
        return self._literals() if self.accept(":-") else ()

    def _literals(self) -> tuple[Expr, ...]:
        literals = list(operands(self.expression(), "and"))
        while self.accept(",") and len(literals) <= MOST_LITERALS:
            literals += operands(self.expression(), "and")
        if len(literals) > MOST_LITERALS:
            raise Error(f"a body has at most {MOST_LITERALS} atoms and conditions", literals[-1].span)
        return tuple(literals)

    def _equation(self) -> Equation | TensorLiteral:
        first, name, dotted = self.peek(), self.name(), []

        def index() -> Expr:
            result = self.index()
            if self.accept("."):
                if not isinstance(result, Var):
                    raise Error("only a variable can take the dot", result.span)
                dotted.append(result.name)
            return result

        indices = self.separated(index, "]") if self.accept("[") else []
        head = Read(name, tuple(indices), span=self.since(first))
        op = self._operator(name)
        if self.at("[", "{"):
            return TensorLiteral(head, op, self._elements())
        return Equation(head, tuple(dotted), op, self.expression(), self._body())

    def _operator(self, name: str) -> Semiring:
        prefix = self.take().text if self.peek().text in ("max", "min", "avg") and self.touches("=", 1) else ""
        if not self.at("=", "+="):
            hint = f"the head of a rule takes round brackets: `{name}(…)`" if self.at(":-", "end") else None
            raise self.unexpected("`=`, `max=`, `min=` or `avg=`", hint)
        return BY_SYMBOL[prefix + self.take().text]

    def _declaration(self) -> Declaration:
        learned = self.take().text == "param"
        span, name = self.span(self.peek()), self.name()
        axes = tuple(self.separated(self._axis, "]")) if self.accept("[") else ()
        if len(axes) > MOST_AXES:
            raise Error(f"a tensor has at most {MOST_AXES} axes", span)
        type_ = None
        if not learned and self.accept(":"):
            if self.peek().text not in ("int", "float"):
                raise self.unexpected("`int` or `float`")
            type_ = self.take().text
        before = self.peek(-1).end
        start = self._start() if learned and self.accept("=") else None
        if isinstance(start, Elements) and not axes and not any(start.keys):
            axes = tuple(Const(size, span=start.span) for size in start.values.shape)
        return Declaration(learned, name, axes, type_, start, span, Span(self.text, before, self.peek(-1).end))

    def _axis(self) -> Expr | ColumnAxis:
        if not self.touches(".", 1):
            return self.sum()
        first = self.peek()
        *relation, column = self.qualified_name()
        if not relation:
            raise self.unexpected("a size or `table.column`")
        return ColumnAxis(".".join(relation), column, self.since(first))

    def _start(self) -> Expr | Elements | StoredValue:
        if self.at("[", "{"):
            return self._elements()
        if self.peek().text != "stored" or not self.touches("(", 1):
            return self.sum()
        first = self.take()
        self.take()
        file = self.literal() if self.at("text") else None
        if file is None:
            raise self.unexpected("the name of a file")
        self.expect(")")
        return StoredValue(str(file.value), self.since(first))

    def _elements(self) -> Elements:
        import numpy as np

        first = self.peek()
        values, keys = self._nested()
        if len(keys) > MOST_AXES:
            raise Error(f"a tensor has at most {MOST_AXES} axes", self.span(first))
        array = np.array(values)
        if array.dtype.kind not in "if":
            raise Error("an integer in this tensor is too large", self.since(first))
        axes = tuple(None if isinstance(axis, int) else axis for axis in keys)
        return Elements(array, axes, self.since(first))

    def _nested(self) -> tuple[Any, tuple[int | tuple[Scalar, ...], ...]]:
        """Numbers in nested lists, and for each level its length or its keys."""
        first = self.peek()
        keys: list[Scalar] = []

        def entry() -> tuple[Any, Any]:
            keys.append(self._signed_literal("a key"))
            self.expect(":")
            return self._nested()

        if self.accept("["):
            rows = self.separated(self._nested, "]")
        elif self.accept("{"):
            rows = self.separated(entry, "}")
        elif type(number := self._signed_literal("a number")) in (int, float):
            return number, ()
        else:
            raise Error("the elements of a tensor are numbers", self.since(first))
        if not rows:
            raise Error("a tensor needs at least one element", self.since(first))
        if any(inner != rows[0][1] for _, inner in rows):
            raise Error("the rows of this tensor differ in shape", self.since(first))
        if len(set(keys)) < len(keys) or len(set(map(type, keys))) > 1:
            raise Error("the keys of an axis must differ, and be of one type", self.since(first))
        return [values for values, _ in rows], (tuple(keys) or len(rows), *rows[0][1])

    def _signed_literal(self, wanted: str) -> Any:
        sign = -1 if self.peek(1).kind == "number" and self.accept("-") else 1
        literal = self.literal()
        if literal is None or isinstance(literal.value, Duration):
            raise self.unexpected(wanted)
        return literal.value if sign == 1 else -literal.value  # type: ignore[operator]
