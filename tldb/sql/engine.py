"""Runs the statements of a script."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

import pyarrow as pa

from tldb.data.duck import DatabaseError
from tldb.data.session import Session
from tldb.ir.module import Definition, Module, Table
from tldb.plan.estimates import Size
from tldb.plan.steps import Method, Step
from tldb.settings import Settings
from tldb.sql import trees
from tldb.sql.dialects.base import DUCKDB, blaming
from tldb.sql.script import Pending, Script
from tldb.sql.standard_loops import StandardLoop
from tldb.sql.trees import Relation, Sql

T = TypeVar("T")

_MOST_CARRIED = 128  # tables in one statement; DuckDB computes them in parallel, but plans more of them slowly
_MOST_PARTS = 256


class SqlEngine(Script):
    """A step is run as part of the statement that reads it, so that DuckDB can optimise them together."""

    def __init__(self, module: Module, settings: Settings, session: Session, shared: Collection[str]) -> None:
        super().__init__(module, settings, session.locate, session.dialect)
        self.session, self._shared = session, shared  # what several steps read

    def add(self, step: Step) -> None:
        carried = [self.pending[table].step for table in self.carried(self.tables(step.reads))]
        # DuckDB cannot foresee the size of a recursion, and orders its joins better on what it has stored.
        recursion = any(part.method is not Method.ONCE for part in (step, *filter(None, carried)))
        if recursion or len(carried) >= _MOST_CARRIED:
            self.store(step.reads)
        for table in (self.module.entries.get(name) for name in step.reads if step.method is not Method.ONCE):
            if isinstance(table, Table):
                self.session.hold(table.name)
                self.place(table.name, Relation(self.session.locate(table.name), table.columns))
        super().add(step)

    def add_if_small(self, step: Step, most: int) -> bool:
        """Run recursive rules until they have found so many rows, and keep them only if they have ended before."""
        self.add(step)
        (table,) = set(self.tables(step.outputs))
        rows = trees.all_of([table]).limit(most, copy=False)
        stored = self._run(self.session.store, rows, [table], step.definitions[-1])
        small = self.session.fetch(trees.template("SELECT COUNT(*) FROM t", t=trees.table(*stored)))[0][0] < most
        self.move(table, stored)
        for name in () if small else step.outputs:
            del self._relations[name]
        return small

    def add_arrow(self, name: str, rows: pa.Table) -> None:
        """Rows from outside, converted to the types that the name's signature states."""
        columns = [f"c{k}" for k in range(rows.num_columns)]
        types = self.module.signatures[name].columns
        values = [trees.named(trees.cast(trees.column(c), type_), c) for c, type_ in zip(columns, types)]
        source = trees.table(*self.session.register(rows.rename_columns(columns)))
        self.place(name, Relation(self.session.store(trees.select(values, source)), tuple(columns)))

    def add_stream(self, name: str, rows: Any, joined: bool) -> None:
        """Rows of the right types, from a source that can be scanned again. DuckDB must know their number to join."""
        path, columns = self.session.register(rows), tuple(rows.schema.names)
        if joined:
            path = self.session.store(trees.all_of(path))
        self.place(name, Relation(path, columns[: len(self.module.signatures[name].columns)]))

    def store(self, names: Sequence[str]) -> None:
        """Compute these now, for whatever reads them later."""
        wanted = self.tables(names)
        shared = set(self.tables(name for name in self._shared if name in self._relations))
        for table in self.carried(wanted):
            if table in wanted or table in shared:
                self._store(table)

    def arrow(self, query: Sql, reads: Sequence[str], blamed: Definition | None = None) -> pa.Table:
        return self._run(self.session.arrow, query, self.tables(reads), blamed)

    def count(self, name: str) -> int:
        query = trees.select([trees.template("COUNT(*)")], self.relation(name).aliased("answer"))
        return int(self._run(self.session.fetch, query, self.tables([name]))[0][0])

    def stream(self, query: Sql, reads: Sequence[str], take: Callable[[Iterator[pa.RecordBatch], pa.Schema], T]) -> T:
        """Hand over the rows a batch at a time, so that they need not fit in memory."""
        return self._run(lambda statement: self.session.stream(statement, take), query, self.tables(reads))

    def size(self, name: str) -> Size:
        """Counted exactly, so that the plan of a training does not depend on the order of the rows."""
        self.store([name])
        relation = self.relation(name)
        keys = relation.columns[: len(self.module.signatures[name].keys)]
        counts = [trees.template("GREATEST(COUNT(DISTINCT c), 1)", c=trees.column(key)) for key in keys]
        query = trees.select([trees.template("COUNT(*)"), *counts], relation.aliased("measured"))
        ((rows, *distinct),) = self.session.fetch(query)
        return Size(rows, tuple(distinct))

    def _run(
        self, action: Callable[[Sql], T], query: Sql | str, tables: Sequence[str], blamed: Definition | None = None
    ) -> T:
        """Do something with a query, or a pending table's. If the data makes that fail, name the statement at fault."""
        own = [query] if isinstance(query, str) else []
        try:
            return action(
                self.statement(self.pending[query].built() if isinstance(query, str) else query.copy(), tables)
            )
        except DatabaseError as error:
            for failure in (failure for failure in self.failures if failure.message in error.message):
                raise failure from None
            if not error.in_the_data and not error.out_of_memory:
                raise
            failed = error
        with suppress(DatabaseError):  # the first error may have ended a transaction of the user's
            if not failed.out_of_memory:
                for table in self.carried(tables):
                    self._store(table)
            elif self._spilled([*self.carried(tables), *own]):
                return self._run(action, query, tables, blamed)
            elif self.session.setting("threads") > 1:
                with self.session.changed("threads", 1):  # each thread needs memory that cannot be spilled
                    return self._run(action, query, tables, blamed)
            elif steps := [step for table in self.carried(tables) if (step := self.pending[table].step)]:
                blamed = blamed or steps[-1].definitions[-1]
        if blamed:
            raise failed.blaming(blamed) from failed
        raise failed

    def _store(self, table: str) -> None:
        pending = self.pending[table]
        blamed = pending.step.definitions[-1] if pending.step else None
        self.move(table, self._run(self.session.store, table, pending.tables, blamed))

    def _spilled(self, tables: Sequence[str]) -> bool:
        """DuckDB keeps all of a recursive table in memory, so run any such in rounds that can spill."""
        steps = {table: self.pending[table].step for table in tables}
        loops = {table: step for table, step in steps.items() if step and step.method is not Method.ONCE}
        for table, step in loops.items():
            _, state = self._in_stored_rounds(step)
            self.pending[table] = Pending(trees.all_of(state).copy, ())
        return bool(loops)

    def _in_stored_rounds(self, step: Step) -> tuple[StandardLoop, tuple[str, ...]]:
        """The table of the last round. Each is stored, so that no plan is longer than a round, and then dropped."""
        self.store(step.reads)
        loop = StandardLoop(step, self._table_name(f"{step.outputs[0]}.loop"), self.scope, self._settings)
        self.failures.append(loop.failure)
        blamed, parts = step.definitions[-1], 1

        def stored(query: Sql) -> tuple[str, ...]:
            return self._run(self.session.store, query, [], blamed)

        def following(state: tuple[str, ...]) -> tuple[str, ...]:
            """DuckDB needs some memory for each key of a grouping even as it spills, so they may be taken in parts."""
            nonlocal parts
            while step.method is Method.SEMI_NAIVE and self.dialect is DUCKDB and parts <= _MOST_PARTS:
                paths: list[tuple[str, ...]] = []
                try:
                    paths += (self.session.store(loop.next_state(state, (k, parts))) for k in range(parts))
                    return stored(trees.union([trees.all_of(path) for path in paths])) if parts > 1 else paths.pop()
                except DatabaseError as error:
                    if not error.out_of_memory:
                        break
                    parts *= 2
                finally:
                    for path in paths:
                        self.session.drop(path)
            return stored(loop.next_state(state))

        with blaming(blamed):
            state = stored(loop.first_state())
            for rounds in count():
                if loop.has_ended(self.session.fetch, state, rounds):
                    break
                state, last = following(state), state
                self.session.drop(last)
        return loop, state
