"""Takes the steps of a plan in order, and moves data between the engines where a step needs that."""

from __future__ import annotations

import time
from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa

from tldb.data.destinations import Receive
from tldb.data.session import Session
from tldb.ir.module import Array
from tldb.plan.splitter import Plan
from tldb.plan.steps import Measured, Step
from tldb.run.arrays import Keyed
from tldb.run.limits import share_memory
from tldb.settings import Settings
from tldb.sql import trees
from tldb.sql.dialects.base import DUCKDB
from tldb.sql.engine import SqlEngine

if TYPE_CHECKING:
    from tldb.run.found import Found
    from tldb.run.matrices import MatrixEngine
    from tldb.run.tensors import TensorEngine
    from tldb.tensor.grounded import Block, GroundStep


_MOST_SORTED_ROWS = 1_000_000
_FEW_FOUND_ROWS = 3000


class Run:
    """Computes what does not depend on a parameter that is being learned, and grounds what does."""

    def __init__(
        self, plan: Plan, session: Session, settings: Settings, measuring: bool = False, earlier: Run | None = None
    ) -> None:
        """`earlier` is a run on the same data, whose matrix steps need not be repeated."""
        self._matrices: MatrixEngine | None = earlier._matrices if earlier else None
        self.plan, self.module, self._settings, self._measuring = plan, plan.work.module, settings, measuring
        readers = Counter(name for step in plan.steps for name in step.reads)
        shared = [name for name, count in readers.items() if count > 1]
        self.sql = _sql_engine(session)(self.module, settings, session, shared)
        self.held = {
            name: Keyed.given(entry) for name, entry in self.module.entries.items() if isinstance(entry, Array)
        }
        self.found: dict[str, Found] = {}  # by matrix steps
        self.grounded: list[tuple[Step, GroundStep]] = []
        self.constants: dict[str, Block] = {}  # what the grounded steps read, parameters included
        self.measured: dict[tuple[str, ...], Measured] = {}
        self._take_all(plan.steps)
        self._take_all(
            plan.add_learned({name: self.sql.size(name) for name in plan.learned_inputs if name in self.sql})
        )

    @cached_property
    def tensors(self) -> TensorEngine:
        from tldb.run.tensors import TensorEngine

        return TensorEngine(self.sql, self.held, self._settings, self.plan.device.memory)

    def rows(self, name: str, columns: tuple[str, ...]) -> pa.Table:
        """The keys and then any value. A relation without keys has one column, of no meaning."""
        if (name in self.found or name not in self.sql) and (signature := self.module.signatures[name]).keys:
            rows = self.found[name].rows() if name in self.found else self.held[name].rows(signature)
            return rows.rename_columns(columns)
        self.to_sql(name)
        return self.sql.arrow(self.sql.answer(name, columns), [name])

    def is_sorted(self, name: str) -> bool:
        return name in self.found and self.found[name].is_sorted

    def count(self, name: str) -> int:
        if name in self.found:
            return len(self.found[name])
        return self.sql.count(name) if name in self.sql else self.held[name].count()

    def count_answer(self, name: str, columns: tuple[str, ...]) -> int:
        return self.count(name) if self.module.signatures[name].keys else len(self.rows(name, columns))

    def write(self, name: str, columns: tuple[str, ...], receive: Receive) -> int:
        """Write an answer, sorted unless that would take long. Gives its number of rows."""
        in_order = name not in self.sql and self.is_sorted(name) and not self.plan.is_joined(name)
        self.to_sql(name)
        self.sql.store([name])
        count, query = self.count_answer(name, columns), self.sql.answer(name, columns)
        if not columns:
            query = trees.select([trees.named(trees.literal(bool(count)), "value")])
        query = trees.ordered(query, len(columns) if count <= _MOST_SORTED_ROWS and not in_order else 0)
        receive(self.sql.session.connection, self.sql.session.local(query))
        return count

    def _take_all(self, steps: list[Step]) -> None:
        for step in steps:
            self._settings.check_time()
            started = time.perf_counter()
            moved = self._take(step)
            if self._measuring:
                self.sql.store([name for name in step.outputs if name in self.sql])
                seconds = time.perf_counter() - started
                self.measured[step.outputs] = Measured(seconds, tuple(map(self.count, step.outputs)), moved)

    def _take(self, step: Step) -> str | None:
        if step.engine != "sql":
            share_memory(self.sql.session, self._settings, with_arrays=True)
        if step.engine == "matrix":
            return self._take_on_matrices(step)
        for name in step.reads:
            if name not in step.layouts or name in self.found:
                self.to_sql(name)
        if step.engine == "sql":
            self.sql.add(step)
            return None
        from tldb.run.tensors import Unsuitable

        self.sql.store([name for name in step.reads if name in self.sql])  # grounding reads each several times
        if step.learned and not self._measuring:
            grounded, inputs = self.tensors.ground(step, self._settings.precision)
            self.grounded.append((step, grounded))
            self.constants |= inputs
            return None
        try:
            hoisted = self.plan.goal.learning and not step.learned
            self.tensors.run(step, "float64" if hoisted else self._settings.precision)
        except Unsuitable as reason:
            self._take_in_sql(step)
            return reason.message
        return None

    def _take_on_matrices(self, step: Step) -> str | None:
        from tldb.matrix.resources import Unfit
        from tldb.run.matrices import MatrixEngine

        if step.may_be_small and self._ends_soon_in_sql(step):
            return "it has few rows"
        for name in step.reads:
            if name not in self.found or any(name in definition.reads for definition in step.seeds):
                self.to_sql(name)
        try:
            self._matrices = self._matrices or MatrixEngine(self._settings, self.plan.device)
            self.found |= self._matrices.run(step, self.sql, self.found)
            return None
        except Unfit as unfit:
            reason = str(unfit)
        self._take_in_sql(step)  # out here, the matrices have been freed
        return reason

    def _ends_soon_in_sql(self, step: Step) -> bool:
        *helpers, rules = self.plan.in_sql(step)
        for helper in helpers:
            self._take(helper)
        for name in rules.reads:
            self.to_sql(name)
        return self.sql.add_if_small(rules, _FEW_FOUND_ROWS)

    def _take_in_sql(self, step: Step) -> None:
        share_memory(self.sql.session, self._settings, with_arrays=bool(self.found or self.held))
        for replacement in self.plan.in_sql(step):
            self._take(replacement)

    def to_sql(self, name: str) -> None:
        if name not in self.sql and name in self.found:
            self.sql.add_stream(name, self.found[name], joined=self.plan.is_joined(name))
        elif name not in self.sql:
            self.sql.add_arrow(name, self.held[name].rows(self.module.signatures[name]))


def _sql_engine(session: Session) -> type[SqlEngine]:
    if session.dialect is DUCKDB:
        return SqlEngine
    from tldb.sql.on_spark import SparkEngine

    return SparkEngine
