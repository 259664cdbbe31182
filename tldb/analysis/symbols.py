"""What each of a program's own names stands for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from tldb.errors import Error, ErrorList, Span, counted
from tldb.ir.expr import Const, Expr, Read, variables
from tldb.ir.semiring import OR, SUM, Semiring
from tldb.syntax.statements import Declaration, Equation, Query, Rule, Statement, TensorLiteral


@dataclass(frozen=True)
class Symbol:
    arity: int
    op: Semiring | None  # None for a parameter
    span: Span | None

    @property
    def kind(self) -> str:
        return "a parameter" if self.op is None else "a relation" if self.op is OR else "a tensor"

    @property
    def shape(self) -> str:
        return counted(self.arity, "argument") if self.op is OR else counted(self.arity, "index", "indices")

    @property
    def place(self) -> str:
        return f"on line {self.span.line}" if self.span else "elsewhere"


class Symbols:
    def __init__(self, statements: Iterable[Statement]) -> None:
        self.defined: dict[str, Symbol] = {}
        self.declared: dict[str, Declaration] = {}
        self.constants: set[str] = set()  # the text that occurs in facts
        self.scalars: dict[str, Expr] = {}  # the right sides of scalars that have a single plain equation
        self.statements: Counter[str] = Counter()  # how many define or declare each name
        errors = ErrorList()
        for statement in sorted(statements, key=lambda statement: isinstance(statement, Declaration)):
            with errors.catching():
                self._add(statement)
        errors.raise_any()
        self.scalars = {name: value for name, value in self.scalars.items() if self.statements[name] == 1}

    def _add(self, statement: Statement) -> None:
        match statement:
            case Query():
                return
            case Declaration():
                self._declare(statement)
                return
            case Rule(head):
                self._define(head.name, Symbol(len(head.args), OR, head.span))
            case TensorLiteral(head, op, elements):
                self._define(head.name, Symbol(elements.values.ndim, op, head.span))
                return
            case Equation(head, _, op, value, body):
                self._define(head.name, Symbol(len(head.args), op, head.span))
                if op is SUM and not head.args and not body:
                    self.scalars[head.name] = value
        if not statement.body and (isinstance(statement, Rule) or not variables(statement.head)):
            for arg in statement.head.args:
                if isinstance(arg, Read) and not arg.args:
                    self.constants.add(arg.name)
                elif isinstance(arg, Const) and isinstance(arg.value, str):
                    self.constants.add(arg.value)

    def _declare(self, declaration: Declaration) -> None:
        name, span = declaration.name, declaration.span
        if name in self.declared:
            raise Error(f"`{name}` is declared on line {self.declared[name].span.line} already", span)
        if not declaration.learned and name not in self.defined:
            raise Error(f"`{name}` is declared, but no equation defines it", span, "`param` declares a learned tensor")
        self.declared[name] = declaration
        op = None if declaration.learned else SUM if self.defined[name].op is OR else self.defined[name].op
        self._define(name, Symbol(len(declaration.axes), op, span))

    def _define(self, name: str, new: Symbol) -> None:
        self.statements[name] += 1
        old = self.defined.setdefault(name, new)
        if old.kind != new.kind:
            raise Error(f"`{name}` is {new.kind} here, but {old.kind} {old.place}", new.span)
        if old.arity != new.arity:
            raise Error(f"`{name}` has {new.shape} here, but {old.arity} {old.place}", new.span)
        if old.op and new.op and old.op is not new.op:
            message = f"`{name}` is defined with `{new.op.symbol}` here, but with `{old.op.symbol}` {old.place}"
            raise Error(message, new.span, "equations with the same head must have the same operator")
