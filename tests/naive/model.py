"""All that a program defines: each name after those that it reads, and each cycle of names to its fixpoint."""

import math
from collections import defaultdict
from datetime import date, datetime
from itertools import product

import numpy as np

from tests.naive.bodies import derived_rows, matches
from tests.naive.data import ABSENT, UNLISTED, Table, Tensor, in_order
from tests.naive.equations import Evaluation
from tests.naive.expressions import Scope
from tests.naive.functions import OPERATORS, RANKS, timestamp
from tests.naive.names import Names, defined_name
from tldb.errors import Text
from tldb.ir.expr import Expr, Read, Var, accesses, is_call, variables
from tldb.syntax.parser import parse, parse_query
from tldb.syntax.statements import ColumnAxis, Declaration, Elements, Equation, Query, Rule, TensorLiteral

MOST_ROUNDS = 2_000
TOLERANCE = 1e-14


class Model:
    """
    >>> edge = Table(["a", "b"], [(1, 2), (2, 3)])
    >>> Model("Path(x, y) :- edge(x, y). Path(x, z) :- Path(x, y), edge(y, z)", {"edge": edge}).query("Path(1, y)")
    [(2,), (3,)]

    `params` holds arrays that replace the starting values of parameters, with each axis in the order of its keys.
    """

    def __init__(self, text, tables, params=None):
        statements = [statement for statement in parse(Text("<program>", text)) if not isinstance(statement, Query)]
        self.names = Names(map(defined_name, statements), tables)
        self.params = params or {}
        self.known = {name: in_utc(table) for name, table in tables.items()}
        self.definitions = defaultdict(list)
        for statement in statements:
            self.definitions[defined_name(statement)].append(self.names.statement(statement))

    def query(self, text):
        """The sorted rows of the answer."""
        query = parse_query(Text("<query>", text))
        first, *others = query.body
        if not others and isinstance(first, Var | Read) and not first.children:
            return self.whole(self.names.relation(first.name))
        body = self.names.statement(query).body
        for access in accesses(*body):
            self.compute(access.name)
        if not others and isinstance(first, Read):
            return self.slice(body[0])
        return in_order({tuple(match[name] for name in variables(*body)) for match in matches(body, self.known)})

    def whole(self, name):
        found = self.compute(name)
        if isinstance(found, Table):
            return in_order(set(found.rows))
        return self.slice(Read(name, tuple(Var(f"i{position}") for position in range(len(found.axes)))))

    def slice(self, read):
        tensor, rows = self.known[read.name], []
        for key, value in tensor.listed.items():
            table = {read.name: Table([], [key])}
            for match in matches([read.atom], self.known | table):
                rows.append((*(match[name] for name in variables(read)), value))
        if not rows and not variables(read):
            return [(0 if tensor.elsewhere is UNLISTED else None,)]
        return in_order(rows)

    def reads(self, name):
        names = set()
        for statement in self.definitions[name]:
            if isinstance(statement, Declaration):
                names |= {self.names.relation(axis.relation) for axis in statement.axes if isinstance(axis, ColumnAxis)}
                exprs = [part for part in (*statement.axes, statement.start) if isinstance(part, Expr)]
            elif isinstance(statement, TensorLiteral):
                exprs = []
            else:
                exprs = [*statement.head.args, *statement.body]
                exprs += [statement.value] if isinstance(statement, Equation) else []
            names |= {access.name for access in accesses(*self.names.each(exprs))}
        return names

    def depends_on(self, name):
        found, pending = set(), self.reads(name)
        while pending:
            found |= pending
            pending = {further for other in pending for further in self.reads(other)} - found
        return found

    def compute(self, name):
        if name not in self.known:
            needed = self.depends_on(name)
            cycle = sorted(other for other in needed if name in self.depends_on(other))
            for other in needed.difference(cycle):
                self.compute(other)
            # Negation and comparisons are outside cycles, so a cycle has only relations or only tensors.
            if isinstance(self.definitions[name][0], Rule):
                self.iterate(cycle or [name], self.empty_relation, self.next_relation, recursive=bool(cycle))
            else:
                self.iterate(cycle or [name], self.empty_tensor, self.next_tensor, recursive=bool(cycle))
        return self.known[name]

    def iterate(self, names, empty, following, recursive):
        """Start from nothing, and compute each round afresh from the one before."""
        self.known |= {name: empty(name) for name in names}
        for _ in range(MOST_ROUNDS):
            state = {name: following(name) for name in names}
            settled = all(same(self.known[name], state[name]) for name in names)
            self.known |= state
            if settled or not recursive:
                return
        raise RecursionError(f"no fixpoint for {names}")

    def statements(self, name, kind):
        return [statement for statement in self.definitions[name] if isinstance(statement, kind)]

    def empty_relation(self, name):
        columns = zip(*(rule.head.args for rule in self.definitions[name]))
        return Table([next((arg.name for arg in args if isinstance(arg, Var)), "") for args in columns], [])

    def next_relation(self, name):
        rows = {row for rule in self.definitions[name] for row in derived_rows(rule, self.known)}
        return Table(self.known[name].columns, list(rows))

    def empty_tensor(self, name):
        equations = self.statements(name, Equation)
        has_gaps = self.operator(name) != "sum" or any(is_call(each.value, *RANKS) for each in equations)
        rank = max((len(equation.head.args) for equation in equations), default=0)
        return Tensor([set() for _ in range(rank)], {}, ABSENT if has_gaps else UNLISTED)

    def operator(self, name):
        return next((statement.op.name for statement in self.statements(name, Equation | TensorLiteral)), "sum")

    def next_tensor(self, name):
        """Each statement is evaluated whole, and then the operator combines them."""
        parts = [self.declared(declaration) for declaration in self.statements(name, Declaration)]
        declared_axes = parts[0].axes if parts else []
        parts += [spelled_out(literal.elements) for literal in self.statements(name, TensorLiteral)]
        for equation in self.statements(name, Equation):
            evaluation = Evaluation(equation, self.known, declared_axes)
            parts.append(Tensor(evaluation.axes(), evaluation.elements()))

        combine = OPERATORS[self.operator(name)]
        keys = {key for part in parts for key in part.listed}
        listed = {key: combine([part.listed[key] for part in parts if key in part.listed]) for key in keys}
        axes = [set().union(*axis) for axis in zip(*(part.axes for part in parts))]
        has_no_zero = any(isinstance(value, str | date) for value in listed.values())
        return Tensor(axes, listed, ABSENT if has_no_zero else self.known[name].elsewhere)

    def declared(self, declaration):
        axes = [self.declared_axis(axis) for axis in declaration.axes]
        if not declaration.learned:
            return Tensor([set(axis) for axis in axes])
        start = declaration.start
        if isinstance(start, Elements):
            positions = axes or [range(length) for length in start.values.shape]
            axes = [keys or axis for keys, axis in zip(start.keys, positions)]
        if declaration.name in self.params:
            return dense([sorted(axis) for axis in axes], self.params[declaration.name])
        values = start.values if isinstance(start, Elements) else self.constant(start)
        return dense(axes, np.broadcast_to(values, tuple(map(len, axes))).astype(float))

    def declared_axis(self, axis):
        if not isinstance(axis, ColumnAxis):
            return range(self.constant(axis))
        table = self.known[self.names.relation(axis.relation)]
        return sorted(table.axis(table.position(axis.column)) - {None})

    def constant(self, expr):
        return Scope(self.known, []).value(self.names.expression(expr), {})


def spelled_out(elements):
    return dense([keys or range(length) for keys, length in zip(elements.keys, elements.values.shape)], elements.values)


def dense(axes, values):
    return Tensor([set(axis) for axis in axes], dict(zip(product(*axes), np.ravel(values).tolist(), strict=True)))


def in_utc(table):
    rows = [tuple(timestamp(value) if isinstance(value, datetime) else value for value in row) for row in table.rows]
    return Table(table.columns, rows)


def same(before, after):
    if isinstance(before, Table):
        return set(before.rows) == set(after.rows)

    def close(a, b):
        return math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=TOLERANCE) if isinstance(b, float) else a == b

    return (
        before.axes == after.axes
        and before.listed.keys() == after.listed.keys()
        and all(close(before.listed[key], value) for key, value in after.listed.items())
    )
