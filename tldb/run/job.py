"""One call of the API: a program, a session on a database, and the settings to run them with."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from tldb.analysis.build import Compiled, compile_query
from tldb.analysis.resolve import Param, Resolved
from tldb.data.session import Session
from tldb.ir.module import Array, Definition
from tldb.plan.costs import Device
from tldb.plan.splitter import Goal, Plan, split
from tldb.run.runner import Run
from tldb.settings import Settings

_JAX_START_UP = 0.8  # seconds


@dataclass(frozen=True)
class Job:
    program: Resolved
    session: Session
    settings: Settings
    parameter: Callable[[Job, Param], Array]

    def compile(self, answer: Definition, dropout: bool = False) -> Compiled:
        return compile_query(self.program, answer, self.session, lambda param: self.parameter(self, param), dropout)

    def plan(self, compiled: Compiled, targets: Sequence[str] = (), learning: bool = False) -> Plan:
        goal = Goal(targets or [compiled.target], self.settings.engine, learning)
        return split(compiled.module, goal, self.session, self._device())

    def run(self, compiled: Compiled, targets: Sequence[str] = (), learning: bool = False) -> Run:
        return Run(self.plan(compiled, targets, learning), self.session, self.settings)

    def rows(self, answer: Definition) -> pa.Table:
        compiled = self.compile(answer)
        return self.run(compiled).rows(compiled.target, compiled.columns)

    def _device(self) -> Device:
        memory = self.session.memory / 2  # DuckDB has its own data to keep meanwhile
        ((threads,),) = self.session.fetch("SELECT current_setting('threads')")
        if (jax := sys.modules.get("jax")) is None:
            return Device(memory, _JAX_START_UP, threads)
        on_device = (jax.devices()[0].memory_stats() or {}).get("bytes_limit", memory)
        return Device(min(memory, on_device), 0, threads)
