"""The two kinds of step that Spark cannot take as one query: recursions, and products with dense arrays."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from sqlglot import exp

from tldb.data.spark import DataFrame, SparkSession
from tldb.ir.module import Definition
from tldb.ir.types import FLOAT
from tldb.plan import recursion
from tldb.plan.steps import Method, Step
from tldb.sql import trees
from tldb.sql.dense import DenseProduct, dense_product
from tldb.sql.dialects.base import blaming
from tldb.sql.engine import SqlEngine
from tldb.sql.matches import Matches
from tldb.sql.select import VALUE, column_names
from tldb.sql.standard_loops import FRESH, StandardLoop
from tldb.sql.trees import Relation, Sql, column, named, template


class SparkEngine(SqlEngine):
    session: SparkSession

    def add(self, step: Step) -> None:
        if step.method is not Method.ONCE:
            self._add_recursion(step)
        elif product := dense_product(step.definitions[0], self.module):
            self._add_product(step.definitions[0], product)
        else:
            super().add(step)

    def frame(self, name: str, columns: Sequence[str]) -> DataFrame:
        """A relation without keys gives one truth value, as it does in a file."""
        query = self.answer(name, columns)
        query.set("expressions", query.expressions if columns else [named(template("COUNT(*) > 0"), VALUE)])
        return self._run(self.session.detached, query, self.tables([name]))

    def _add_recursion(self, step: Step) -> None:
        """Each round is stored, so that no plan is longer than one round, and the round before it is dropped."""
        self.store(step.reads)
        loop = StandardLoop(step, self._table_name(f"{step.outputs[0]}.loop"), self.scope, self._settings)
        self.failures.append(loop.failure)
        blamed = step.definitions[-1]

        def stored(state: Sql) -> tuple[str, ...]:
            return self._run(self.session.store, state, [], blamed)

        with blaming(blamed):
            state = stored(loop.first_state())
            for rounds in count():
                if self._has_ended(step, loop, state, rounds):
                    break
                state, last = stored(loop.next_state(state)), state
                self.session.drop(last)
        for output in step.outputs:
            self.place(output, loop.relation(output).at(*state))

    def _has_ended(self, step: Step, loop: StandardLoop, state: tuple[str, ...], rounds: int) -> bool:
        if step.method is Method.ITERATED:  # its rounds fail by themselves at their limits
            return bool(self.session.fetch(template("SELECT settled FROM t LIMIT 1", t=trees.table(*state)))[0][0])
        sizes = template(f"SELECT COUNT(CASE WHEN {FRESH} THEN 1 END), COUNT(*) FROM t", t=trees.table(*state))
        ((fresh, rows),) = self.session.fetch(sizes)
        too_many = step.invents and rows > recursion.MOST_INVENTED_ROWS
        if fresh and loop.may_not_end and (too_many or rounds > self._settings.growth_rounds):
            raise loop.failure
        return not fresh

    def _add_product(self, definition: Definition, product: DenseProduct) -> None:
        with blaming(definition):
            matches = Matches(product.sparse, self.scope)
            cells = list(map(matches.key, product.sparse.head[:-1], product.columns.values()))
            cells.append(matches.value(factor := product.sparse.head[-1], FLOAT))
            matches.where += matches.not_null(factor)
            rows = matches.select(list(map(named, cells, product.columns)))

        def store(query: Sql) -> tuple[str, ...]:
            typed = [named(trees.cast(exp.Null(), type_), name) for name, type_ in product.results.items()]
            return self.session.store_mapped(query, product.kept, product.on_batches(), trees.select(typed))

        parts = self._run(store, rows, self.tables(product.sparse.reads), definition)
        *names, _ = own = column_names(definition)
        keys = [named(column(f"k{k}"), name) for k, name in enumerate(names)]
        total = trees.select([*keys, named(template(f"SUM({VALUE})"), VALUE)], Relation(parts, ()).aliased("parts"))
        total.group_by(*(trees.literal(k + 1) for k in range(len(keys))), copy=False)
        self.add_query(definition.name, definition.name, total, own)
