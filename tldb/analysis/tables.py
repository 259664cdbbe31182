"""Ties the atoms that a program does not define to the tables of a database."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Protocol

from tldb.analysis.names import function_hint
from tldb.analysis.resolve import ANSWER
from tldb.analysis.symbols import Symbols
from tldb.errors import Error, counted, listing, suggestion
from tldb.ir.expr import Atom, Call, Expr, Wildcard, as_vars, transform, walk
from tldb.ir.functions import FUNCTIONS
from tldb.ir.module import Clause, Definition, Table
from tldb.ir.types import BOOLEAN


class Catalog(Protocol):
    @property
    def names(self) -> Collection[str]: ...

    def table(self, name: str) -> Table: ...


class TableBinder:
    def __init__(self, symbols: Symbols, own: Collection[str], catalog: Catalog) -> None:
        self._symbols, self._own, self._catalog = symbols, own, catalog
        self.tables: dict[str, Table] = {}
        for name, symbol in symbols.defined.items():
            if name in catalog.names:
                hint = f"a program never changes a table: use another name, such as `{_other_spelling(name)}`"
                raise Error(f"`{name}` is a table of the database, so it cannot be defined", symbol.span, hint)

    def bind(self, definition: Definition) -> Definition:
        """The definition with each table under its own name, and with an argument for each of its columns."""
        for node in (node for clause in definition.clauses for node in walk(*clause.body)):
            if isinstance(node, Call) and node.name in FUNCTIONS:
                self._refuse_ambiguous(node)
        return definition.with_clauses(c.map(lambda part: transform(part, self._bind)) for c in definition.clauses)

    def bind_query(self, answer: Definition) -> Definition:
        """Like `bind`, but the bare name of a table stands for all its columns."""
        (clause,) = answer.clauses
        match clause.body:
            case [Atom(name, ()) as atom] if name not in self._own:
                columns = as_vars(self._table(atom).columns)
                answer = answer.with_clauses([Clause(columns, None, (atom.with_args(columns),), clause.span)])
        return self.bind(answer)

    def _refuse_ambiguous(self, test: Call) -> None:
        name = test.name
        if FUNCTIONS[name].gives == BOOLEAN and matching(name, self._catalog.names):
            hint = "put the name in backticks to read the table, or rename the table to call the function"
            raise Error(f"`{name}` is both a table and a built-in function", test.span, hint)

    def _bind(self, atom: Expr) -> Expr:
        if not isinstance(atom, Atom) or atom.name in self._own:
            return atom
        table = self._table(atom)
        if not atom.columns:
            if len(atom.args) != len(table.columns):
                message = f"the table `{table.name}` has {counted(len(table.columns), 'column')}, not {len(atom.args)}"
                hint = f"give all of {listing(table.columns, 30)}, or name some: `{atom.name}({table.columns[0]}: x)`"
                raise Error(message, atom.span, hint)
            return replace(atom, name=table.name)
        args: dict[str, Expr] = {}
        for written, arg in zip(atom.columns, atom.args):
            found = matching(written.name, table.columns)
            if not found:
                hint = suggestion(written.name, table.columns) or f"its columns are {listing(table.columns, 30)}"
                raise Error(f"the table `{table.name}` has no column `{written.name}`", written.span, hint)
            if found[0] in args:
                raise Error(f"the column `{written.name}` is named twice", written.span)
            args[found[0]] = arg
        return Atom(table.name, tuple(args.get(column, Wildcard()) for column in table.columns), span=atom.span)

    def _table(self, atom: Atom) -> Table:
        names = self._catalog.names
        found = matching(atom.name, names)
        if len(found) > 1:
            raise Error(f"`{atom.name}` could be any of the tables {listing(found)}", atom.span)
        if not found:
            raise Error(f"unknown name `{atom.name}`: it is neither defined nor a table", atom.span, self._hint(atom))
        if found[0] not in self.tables:
            self.tables[found[0]] = self._catalog.table(found[0])
        return self.tables[found[0]]

    def _hint(self, atom: Atom) -> str:
        names = [name for name in self._catalog.names if not name.startswith(ANSWER)]
        if atom.name == "Example":
            return "`predict` supplies a model's examples; to run it as a plain program, give it a table of that name"
        close = suggestion(atom.name, [*names, *self._symbols.defined]) or function_hint(atom.name)
        return close or (f"the tables are {listing(sorted(names))}" if names else "no data source has any table")


def matching(name: str, known: Collection[str]) -> list[str]:
    """The names that SQL would take this one for."""
    return [name] if name in known else [other for other in known if other.casefold() == name.casefold()]


def _other_spelling(name: str) -> str:
    return name.capitalize() if name != name.capitalize() else f"My{name}"
