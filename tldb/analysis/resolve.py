"""From statements to definitions: everything that can be checked without a database."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from tldb.analysis.arrays import spelled_array
from tldb.analysis.names import Names
from tldb.analysis.safety import check_variables, stratify
from tldb.analysis.sums import explicit_sums, without_brackets
from tldb.analysis.symbols import Symbols
from tldb.errors import Error, ErrorList, counted, suggestion
from tldb.ir.expr import (
    ZERO,
    Atom,
    Call,
    Const,
    Expr,
    Read,
    Var,
    Wildcard,
    Window,
    as_vars,
    call,
    keys_of,
    variables,
    walk,
)
from tldb.ir.module import Array, Clause, Definition, Facts
from tldb.ir.semiring import AVG, OR, SUM
from tldb.syntax.statements import ColumnAxis, Declaration, Equation, Query, Rule, Statement, TensorLiteral

ANSWER = "?"


@dataclass(frozen=True)
class Param:
    """A learned tensor. Each axis is a size, or the name of the relation that holds its keys."""

    declaration: Declaration
    axes: tuple[int | str, ...]

    @property
    def name(self) -> str:
        return self.declaration.name


class Resolved:
    """A program whose names are resolved and whose sums are written out. It is not changed once it is built."""

    def __init__(self, statements: tuple[Statement, ...]) -> None:
        self.symbols = Symbols(statements)
        self.inputs: dict[str, Facts | Array] = {}
        self.params: dict[str, Param] = {}
        self.queries = tuple(statement for statement in statements if isinstance(statement, Query))
        self._clauses: dict[str, list[Clause]] = defaultdict(list)
        errors = ErrorList()
        for statement in statements:
            with errors.catching():
                self._add(statement)
        errors.raise_any()
        for declaration in self.symbols.declared.values():
            with errors.catching():
                self._declare(declaration)
        errors.raise_any()
        self.definitions = stratify({name: self._definition(name) for name in list(self._clauses)})
        for query in self.queries:
            with errors.catching():
                self.query(query)
        errors.raise_any()

    def query(self, query: Query) -> Definition:
        """The definition of a query's answer."""
        names = Names(self.symbols, query.body)
        match query.body:
            case [Var(name) | Read(name, ())] if symbol := self.symbols.defined.get(name):
                known = self.definitions.get(name)
                args = as_vars(known.columns if known else (f"x{k}" for k in range(symbol.arity)))
                literals: tuple[Expr, ...] = ((Atom if symbol.op is OR else Read)(name, args, span=query.span),)
            case [Var(name) | Read(name, ())]:  # perhaps a table, whose columns only the database knows
                return Definition(ANSWER, OR, (Clause((), None, (Atom(name, (), span=query.span),), query.span),))
            case _:
                literals = (*map(names.literal, query.body), *names.bindings)
        made_up = {binding.children[0] for binding in names.bindings}
        head = tuple(key for key in as_vars(variables(*literals)) if key not in made_up)
        if len(literals) == 1 and isinstance(literals[0], Read):
            return Definition(ANSWER, SUM, (Clause(head, without_brackets(literals[0]), (), query.span),))
        clause = Clause(head, None, literals, query.span).map(without_brackets)
        check_variables(clause)
        return Definition(ANSWER, OR, (clause,))

    def _add(self, statement: Statement) -> None:
        match statement:
            case Rule(head, body):
                names = Names(self.symbols, (head, *body))
                keys, body = tuple(map(names.argument, head.args)), tuple(map(names.literal, body))
                clause = Clause(keys, None, (*body, *names.bindings), head.span).map(without_brackets)
                check_variables(clause)
                self._clauses[head.name].append(clause)
            case Equation():
                self._clauses[statement.head.name].append(self._equation(statement))
            case TensorLiteral():
                self._literal(statement)

    def _equation(self, equation: Equation) -> Clause:
        head = equation.head
        names = Names(self.symbols, (head, equation.value, *equation.body))
        indices = tuple(without_brackets(names.index(arg)) for arg in head.args)
        body = tuple(map(without_brackets, [*map(names.literal, equation.body), *names.bindings]))
        along = equation.dotted or (variables(*indices) if len(variables(*indices)) == 1 else ())
        names.groups = tuple(index for index in variables(*indices) if index not in along), along
        value = names.value(equation.value)
        if equation.dotted and not any(isinstance(node, Window) for node in walk(value)):
            raise Error("a dot marks the index of `softmax` or a rank, but this equation has neither", head.span)
        clause = Clause(indices, value, body, head.span, self._declared_axes(head.name, indices))
        check_variables(clause)
        return explicit_sums(head.name, equation.op, clause).map(without_brackets)

    def _declared_axes(self, name: str, indices: tuple[Expr, ...]) -> tuple[Expr, ...]:
        if name not in self.symbols.declared:
            return ()
        span = self.symbols.declared[name].span
        return tuple(Atom(_axis_name(name, k), (index,), span=span) for k, index in enumerate(indices))

    def _literal(self, literal: TensorLiteral) -> None:
        head, rank = literal.head, literal.elements.values.ndim
        if head.args and len(keys_of(head)) != rank:
            raise Error(f"these elements have {counted(rank, 'index', 'indices')}", head.span, "leave the indices out")
        if literal.op is SUM and self.symbols.statements[head.name] == 1:
            self.inputs[head.name] = spelled_array(head.name, literal.elements)
            return
        name = f"{head.name}.values{len(self._clauses[head.name]) + 1}"
        self.inputs[name] = spelled_array(name, literal.elements)
        indices = head.args or as_vars(f"x{k}" for k in range(rank))
        value = Read(name, indices, span=literal.elements.span)
        self._clauses[head.name].append(Clause(indices, value, (), head.span, self._declared_axes(head.name, indices)))

    def _declare(self, declaration: Declaration) -> None:
        axes: list[int | str] = []
        for k, axis in enumerate(declaration.axes):
            key = Var("k", span=axis.span)
            if isinstance(axis, ColumnAxis):
                body: tuple[Expr, ...] = (self._column(axis, key), call("not", call("is null", key)))
                axes.append(_axis_name(declaration.name, k))
            else:
                axes.append(size := self._size(axis))
                body = (call("in", key, ZERO, Const(size)),)
            self._clauses[_axis_name(declaration.name, k)] = [Clause((key,), None, body, axis.span)]
        if declaration.learned:
            self.params[declaration.name] = Param(declaration, tuple(axes))

    def _column(self, axis: ColumnAxis, key: Var) -> Atom:
        symbol = self.symbols.defined.get(axis.relation)
        if symbol is None:
            return Atom(axis.relation, (key,), columns=(Var(axis.column, span=axis.span),), span=axis.span)
        if symbol.op is not OR:
            raise Error(f"an axis is a column of a table or a relation, but this is {symbol.kind}", axis.span)
        columns = Definition(axis.relation, OR, tuple(self._clauses[axis.relation])).columns
        if axis.column not in columns:
            hint = suggestion(axis.column, columns) or f"its columns are {', '.join(columns)}"
            raise Error(f"`{axis.relation}` has no column `{axis.column}`", axis.span, hint)
        return Atom(
            axis.relation, tuple(key if name == axis.column else Wildcard() for name in columns), span=axis.span
        )

    def _size(self, expr: Expr) -> int:
        size = self.number(expr)
        if not isinstance(size, int) or size < 1:
            raise Error(f"the size of an axis is a whole number above 0, not {size}", expr.span)
        return size

    def number(self, expr: Expr, within: tuple[str, ...] = ()) -> int | float:
        """The value of arithmetic on numbers, and on scalars that are defined by such arithmetic."""
        match expr:
            case Const(int(value) | float(value)):
                return value
            case Var(name) | Read(name, ()) if name in self.symbols.scalars and name not in within and len(within) < 8:
                return self.number(self.symbols.scalars[name], (*within, name))
            case Call("()" | "+" | "*" | "neg" | "/" as operator, args):
                numbers = [self.number(arg, within) for arg in args]
                if operator != "/":
                    return math.prod(numbers) if operator == "*" else sum(numbers) * (-1 if operator == "neg" else 1)
                if numbers[1]:
                    return numbers[0] / numbers[1] if numbers[0] % numbers[1] else int(numbers[0] // numbers[1])
        hint = suggestion(expr.name, self.symbols.scalars) if isinstance(expr, Var | Read) else None
        raise Error("a number is needed here, or a scalar that is defined as one", expr.span, hint)

    def _definition(self, name: str) -> Definition:
        symbol = self.symbols.defined.get(name)
        op, clauses = (symbol and symbol.op) or OR, self._clauses[name]
        facts = [clause for clause in clauses if _is_fact(clause)]
        if len(facts) > 1 and op is not AVG:
            clauses = [*(clause for clause in clauses if not _is_fact(clause)), self._read_facts(name, facts)]
        return Definition(name, op, tuple(clauses))

    def _read_facts(self, name: str, facts: list[Clause]) -> Clause:
        """One clause that reads all the facts from a table of their own."""
        head, valued = as_vars(f"x{k}" for k in range(len(facts[0].head))), facts[0].value is not None
        columns = variables(*head) + (("value",) if valued else ())
        table = Facts(f"{name}.facts", columns, tuple(tuple(_constants(fact)) for fact in facts))
        self.inputs[table.name] = table
        body = (Atom(table.name, as_vars(columns), span=facts[0].span),)
        return Clause(head, Var("value") if valued else None, body, facts[0].span, self._declared_axes(name, head))


def _axis_name(tensor: str, axis: int) -> str:
    return f"{tensor}.axis{axis}"


def _constants(clause: Clause) -> Iterable[Const]:
    return (part for part in (*clause.head, clause.value) if isinstance(part, Const))


def _is_fact(clause: Clause) -> bool:
    parts = (*clause.head, *(() if clause.value is None else (clause.value,)))
    return bool(clause.head) and not clause.body and all(isinstance(part, Const) for part in parts)
