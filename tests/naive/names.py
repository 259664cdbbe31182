"""What each name in a statement refers to."""

from dataclasses import replace
from itertools import count

from tests.naive.functions import ALIASES, FUNCTIONS, WITHIN_GROUP
from tldb.ir.expr import Atom, Call, Const, Read, Reduce, Var, Wildcard, descend
from tldb.syntax.statements import Declaration, Equation, Query, QuotedAtom, Rule

CALLABLE = {*FUNCTIONS, *ALIASES, *WITHIN_GROUP, "if", "coalesce"}


def defined_name(statement):
    return statement.name if isinstance(statement, Declaration) else statement.head.name


class Names:
    """Turns `name(…)` into a call or an atom with every column by position, and `Name` into a scalar or text."""

    def __init__(self, defined, tables):
        self.defined, self.tables = set(defined), tables
        self.serial = count()

    def relation(self, name):
        if name in self.defined or name in self.tables:
            return name
        return next((table for table in self.tables if table.lower() == name.lower()), name)

    def statement(self, statement):
        if isinstance(statement, Query):
            return replace(statement, body=self.each(statement.body))
        if isinstance(statement, Rule | Equation):
            head = statement.head.with_args(self.each(statement.head.args))
            statement = replace(statement, head=head, body=self.each(statement.body))
        if isinstance(statement, Equation):
            return replace(statement, value=self.expression(statement.value))
        return statement

    def each(self, exprs):
        return tuple(map(self.expression, exprs))

    def expression(self, expr):
        expr = descend(expr, self.expression)
        if isinstance(expr, Reduce):
            return self.with_own_indices(expr)
        if isinstance(expr, Read) and not expr.args and expr.name not in self.defined:
            return Const(expr.name)
        if not isinstance(expr, Atom):
            return expr
        if expr.name in CALLABLE - self.defined and not isinstance(expr, QuotedAtom) and not expr.columns:
            return Call(ALIASES.get(expr.name, expr.name), expr.args)
        name = self.relation(expr.name)
        if not expr.columns:
            return Atom(name, expr.args)
        table = self.tables[name]
        given = {table.position(column.name): arg for column, arg in zip(expr.columns, expr.args)}
        return Atom(name, tuple(given.get(position, Wildcard()) for position in range(len(table.columns))))

    def with_own_indices(self, reduction):
        """The `j` of `sum(j: …)` is no other `j`, so it gets a name that nothing else has."""
        own = {index: f"{index}#{next(self.serial)}" for index in reduction.indices}

        def rename(expr):
            return Var(own.get(expr.name, expr.name)) if isinstance(expr, Var) else descend(expr, rename)

        operator = "avg" if reduction.name == "mean" else reduction.name
        return Reduce(operator, (rename(reduction.args[0]),), tuple(own.values()))
