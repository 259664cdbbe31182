"""The SQL steps of a plan as common table expressions, from which statements are put together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from sqlglot import exp

from tldb.errors import Error
from tldb.ir.expr import Scalar
from tldb.ir.graph import postorder
from tldb.ir.module import Facts, Module, Table, distinct_names
from tldb.ir.types import BOOLEAN, Type
from tldb.plan.siblings import Family, Sibling
from tldb.plan.steps import Method, Step
from tldb.settings import Settings
from tldb.sql import trees
from tldb.sql.dialects.base import DUCKDB, Dialect, Recursion, blaming
from tldb.sql.loops import Loop
from tldb.sql.matches import Scope
from tldb.sql.select import column_names, definition_query, siblings_query
from tldb.sql.trees import Relation, Sql

_DEEPEST = 8  # DuckDB's planning takes time that is exponential in the length of a chain of inlined tables
_LONGEST_NAME = 48  # bytes; PostgreSQL cuts a name at 63, and suffixes need room


@dataclass(frozen=True)
class Pending:
    """A query that has not been run. Statements that read it carry it along."""

    query: Callable[[], Sql]  # built anew each time, since what it reads may have been stored meanwhile
    tables: Sequence[str]  # that it reads
    step: Step | None = None
    inlined: bool = False  # so that each reader can use the indexes of the table behind it

    def built(self) -> Sql:
        with blaming(self.step.definitions[-1]) if self.step else nullcontext():
            return self.query()


class Script:
    def __init__(
        self, module: Module, settings: Settings, locate: Callable[[str], tuple[str, ...]], dialect: Dialect = DUCKDB
    ) -> None:
        self.module, self._settings, self.dialect = module, settings, dialect
        self.scope = Scope(module, self.relation, dialect)
        self.pending: dict[str, Pending] = {}  # by the name of the common table
        self.failures: list[Error] = []
        self._families: dict[Family, tuple[str, tuple[str, ...], dict[str, Sibling]]] = {}
        tables = [entry for entry in module.entries.values() if isinstance(entry, Table)]
        self._relations = {table.name: Relation(locate(table.name), table.columns) for table in tables}
        self._taken = {relation.path[-1] for relation in self._relations.values()}

    def __contains__(self, name: str) -> bool:
        return name in self._relations or isinstance(self.module.entries.get(name), Facts)

    def relation(self, name: str) -> Relation:
        if name not in self._relations and isinstance(facts := self.module.entries[name], Facts):
            self.add_rows(name, facts.columns, [[cell.value for cell in row] for row in facts.rows])
        return self._relations[name]

    def place(self, name: str, relation: Relation) -> None:
        self._relations[name] = relation

    def add(self, step: Step) -> None:
        if step.sibling:
            self._add_sibling(step, step.sibling)
            return
        name = self._table_name(step.outputs[0])
        if step.method is Method.ONCE:
            query: Callable[[], Sql] = partial(definition_query, step.definitions[0], self.scope)
            self._relations[step.outputs[0]] = Relation((name,), column_names(step.definitions[0]))
        else:
            loop = self._loop_kind()(step, self._table_name(f"{name}.loop"), self.scope, self._settings)
            query = loop.query
            self._relations |= {output: loop.relation(output).at(name) for output in step.outputs}
            self.failures.append(loop.failure)
        self.pending[name] = Pending(query, self.tables(step.reads), step)

    def _loop_kind(self) -> type[Loop]:
        if self.dialect.recursion is Recursion.KEYED:
            return Loop
        from tldb.sql.standard_loops import StandardLoop

        return StandardLoop

    def _add_sibling(self, step: Step, sibling: Sibling) -> None:
        name, keys, siblings = self._families.get(sibling.family, ("", (), {}))
        if name not in self.pending:
            name, keys, siblings = self._table_name(f"{step.outputs[0]} and others"), sibling.definition.columns, {}
            self._families[sibling.family] = name, keys, siblings
            query = partial(siblings_query, siblings, keys, self.scope)
            self.pending[name] = Pending(query, self.tables(step.reads), step)
        own = _fresh(step.outputs[0], [*keys, *siblings])
        self._relations[step.outputs[0]] = Relation((name,), (*keys, own), trees.is_not_null(trees.column(own)), True)
        siblings[own] = sibling

    def add_rows(self, name: str, columns: Sequence[str], rows: Iterable[Sequence[Scalar]]) -> None:
        """Rows that are spelled out in the SQL."""
        types = self.module.signatures[name].columns

        def literal(cell: Scalar, type_: Type) -> Sql:
            return self.dialect.literal(int(cell) if isinstance(cell, bool) and type_ != BOOLEAN else cell)

        tuples = [exp.Tuple(expressions=list(map(literal, row, types)) or [trees.literal(True)]) for row in rows]
        source, cells = self.dialect.spelled_out(tuples, columns) if tuples else (None, [exp.Null() for _ in columns])
        values = [trees.named(trees.cast(cell, type_), c) for cell, type_, c in zip(cells, types, columns)]
        self.add_query(name, name, trees.select(values, source, [] if tuples else [trees.literal(False)]), columns)

    def add_query(self, name: str, title: str, query: Sql, columns: Sequence[str], inlined: bool = False) -> None:
        """From here on, a relation or tensor is the rows of this query, which reads no common table."""
        table = self._table_name(title)
        self.pending[table] = Pending(query.copy, (), inlined=inlined)
        self._relations[name] = Relation((table,), tuple(columns))

    def carried(self, tables: Sequence[str]) -> list[str]:
        """The pending tables that a query of these tables needs, in order."""
        return postorder({table: pending.tables for table, pending in self.pending.items()}, tables)

    def statement(self, query: Sql, tables: Sequence[str]) -> Sql:
        carried, depths = [], dict[str, int]()
        for table in self.carried(tables):
            carried.append(trees.common_table(table, self.pending[table].built()))
            depths[table] = (
                1 + max((depths.get(read, 0) for read in self.pending[table].tables), default=0)
            ) % _DEEPEST
            if not depths[table] and self.dialect.name == trees.DIALECT:
                carried[-1].set("materialized", True)
            elif self.pending[table].inlined and self.dialect.inlines_on_request:
                carried[-1].set("materialized", False)
        return trees.with_tables(query, carried)

    def answer(self, name: str, columns: Sequence[str]) -> exp.Select:
        """A query for all of a relation or tensor, under these column names. A scalar always has its row."""
        relation, signature = self.relation(name), self.module.signatures[name]
        values = [trees.column(own) for own in relation.columns]
        if signature.value and not signature.keys:
            values = [trees.template("MAX(v)" if signature.absent else "COALESCE(MAX(v), 0)", v=values[0])]
        values = list(map(self.dialect.shown, values, signature.columns))
        return trees.select(list(map(trees.named, values, columns)), relation.aliased("answer"))

    def move(self, table: str, path: tuple[str, ...]) -> None:
        """Note that a pending table has been computed and stored."""
        del self.pending[table]
        moved = {name: relation for name, relation in self._relations.items() if relation.path == (table,)}
        self._relations |= {name: relation.at(*path) for name, relation in moved.items()}

    def tables(self, names: Iterable[str]) -> list[str]:
        """The common tables that hold these relations and tensors."""
        return [path[0] for name in names if len(path := self.relation(name).path) == 1]

    def _table_name(self, name: str) -> str:
        self._taken.add(name := _fresh(name, self._taken))
        return name


def _fresh(name: str, taken: Iterable[str]) -> str:
    return distinct_names([name.encode()[:_LONGEST_NAME].decode(errors="ignore")], taken)[0]
