"""One call of the API: a program, a session on a database, and the settings to run them with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from tldb.analysis.build import Compiled, compile_query
from tldb.analysis.resolve import Param, Resolved
from tldb.data.session import Session
from tldb.errors import Error
from tldb.ir.module import Array, Definition
from tldb.plan.recursion import NoFixpoint
from tldb.plan.splitter import Goal, Plan, split
from tldb.run.limits import device_of
from tldb.run.runner import Run
from tldb.settings import Settings
from tldb.sql.dialects.base import DUCKDB


@dataclass(frozen=True)
class Job:
    program: Resolved
    session: Session
    settings: Settings
    parameter: Callable[[Job, Param], Array]

    def compile(self, answer: Definition, dropout: bool = False) -> Compiled:
        return compile_query(self.program, answer, self.session, lambda param: self.parameter(self, param), dropout)

    def plan(
        self, compiled: Compiled, targets: Sequence[str] = (), learning: bool = False, reordering: bool = True
    ) -> Plan:
        on_spark = self.session.dialect is not DUCKDB
        if on_spark and self.settings.engine not in ("auto", "sql"):
            raise Error(f"the engine `{self.settings.engine}` would bring Spark's tables to this machine")
        goal = Goal(targets or [compiled.target], "sql" if on_spark else self.settings.engine, learning, reordering)
        device = device_of(self.session, self.settings)
        return split(compiled.module, goal, self.session.reading(compiled.module), device)

    def run(
        self, compiled: Compiled, targets: Sequence[str] = (), learning: bool = False, earlier: Run | None = None
    ) -> Run:
        session = self.session.reading(compiled.module, fetch=True)
        plan = self.plan(compiled, targets, learning)
        try:
            return Run(plan, session, self.settings, earlier=earlier)
        except NoFixpoint:
            if not plan.is_reordered:
                raise
        # As written, it may take fewer rounds, or never enter a cycle that improves on itself.
        return Run(self.plan(compiled, targets, learning, reordering=False), session, self.settings, earlier=earlier)

    def rows(self, answer: Definition) -> pa.Table:
        compiled = self.compile(answer)
        return self.run(compiled).rows(compiled.target, compiled.columns)
