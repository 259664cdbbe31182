"""The two kinds of step that Spark cannot take as one query: recursions, and products with dense arrays."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from tldb.data.spark import DataFrame, SparkSession
from tldb.ir.module import Definition
from tldb.ir.types import FLOAT
from tldb.plan.steps import Method, Step
from tldb.sql import trees
from tldb.sql.dense import DenseProduct, dense_product
from tldb.sql.dialects.base import blaming
from tldb.sql.engine import SqlEngine
from tldb.sql.matches import Matches
from tldb.sql.select import VALUE, column_names
from tldb.sql.trees import Relation, Sql, column, named, template


class SparkEngine(SqlEngine):
    session: SparkSession

    def add(self, step: Step) -> None:
        if step.method is not Method.ONCE:
            loop, state = self._in_stored_rounds(step)
            for output in step.outputs:
                self.place(output, loop.relation(output).at(*state))
        elif product := dense_product(step.definitions[0], self.module):
            self._add_product(step.definitions[0], product)
        else:
            super().add(step)

    def frame(self, name: str, columns: Sequence[str]) -> DataFrame:
        """A relation without keys gives one truth value, as it does in a file."""
        query = self.answer(name, columns)
        query.set("expressions", query.expressions if columns else [named(template("COUNT(*) > 0"), VALUE)])
        return self._run(self.session.detached, query, self.tables([name]))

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
