"""The splitter: a function from a module, statistics and a device to a plan."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tldb.errors import Error
from tldb.ir.expr import accesses
from tldb.ir.graph import strata
from tldb.ir.module import Definition, Module, dependencies, is_recursive
from tldb.ir.semiring import OR
from tldb.plan.closures import linearised
from tldb.plan.contraction import Policy
from tldb.plan.costs import Device
from tldb.plan.demand import restricted
from tldb.plan.estimates import Size, Statistics
from tldb.plan.in_jax import suits_tensors, tensor_steps
from tldb.plan.in_matrices import matrix_step
from tldb.plan.in_sql import sql_step, sql_step_seconds
from tldb.plan.matrix_costs import is_better_on_matrices, matrix_seconds, may_be_small, may_suit_matrices
from tldb.plan.rates import RATES
from tldb.plan.recursion import method_for
from tldb.plan.siblings import find_siblings
from tldb.plan.steps import Method, Step
from tldb.plan.workspace import Workspace


@dataclass(frozen=True)
class Goal:
    targets: Sequence[str]
    engine: str = "auto"
    learning: bool = False  # whatever depends on a parameter must be differentiable
    reordering: bool = True  # a recursion may be made linear, or be walked from the other end


def split(module: Module, goal: Goal, statistics: Statistics, device: Device) -> Plan:
    on_arrays = goal.engine == "jax" or (goal.learning and module.params)  # which are closed sooner by squaring
    if goal.reordering and not on_arrays:
        module = linearised(module)
    module = restricted(module, goal.targets, statistics, goal.reordering)
    plan = Plan(module, goal, statistics, device)
    if not goal.learning and 0 < plan.saving <= device.start_up:
        return Plan(module, goal, statistics, replace(device, start_up=math.inf))  # without JAX
    return plan


class Plan:
    """The steps for a goal, in order. Each stratum goes where it is cheapest, given where its inputs are."""

    def __init__(self, module: Module, goal: Goal, statistics: Statistics, device: Device) -> None:
        self.goal, self.device = goal, device
        self.work = Workspace(module, statistics, goal.learning)
        self.steps: list[Step] = []
        self.saving = 0.0  # seconds that JAX is expected to save where it was a free choice
        self._strata: dict[tuple[str, ...], Sequence[Definition]] = {}
        definitions = module.definitions
        self._siblings = find_siblings(definitions, module.signatures)
        self._waiting: list[list[Definition]] = []
        for names in strata(dependencies(definitions), goal.targets):
            self.work.note_learned(stratum := [definitions[name] for name in names])
            if names[0] in self.work.learned:
                self._waiting.append(stratum)
            else:
                self._add(stratum)

    @property
    def learned_inputs(self) -> list[str]:
        """What the learned definitions read from the steps so far."""
        reads = {name for stratum in self._waiting for definition in stratum for name in definition.reads}
        return sorted(reads & self.work.planned)

    def add_learned(self, observed: Mapping[str, Size]) -> list[Step]:
        """Plan what is learned. It is replayed so often that it pays to wait for the real sizes of its inputs."""
        for name, size in observed.items():
            self.work.estimates.assume(name, size)
        before = len(self.steps)
        while self._waiting:
            self._add(self._waiting.pop(0))
        return self.steps[before:]

    def seconds(self, step: Step) -> float:
        """A step's expected cost. Except for JAX it is worked out only on request, since that takes statistics."""
        if step.engine == "jax":
            return step.seconds
        return (sql_step_seconds if step.engine == "sql" else matrix_seconds)(step, self.work)

    @property
    def is_reordered(self) -> bool:
        return any(re.search(r"\.(step|via)(_\d+)?$", name) for name in self.work.module.definitions)

    def is_joined(self, name: str) -> bool:
        """Whether SQL does more with a relation than go through its rows once."""
        readers = [step for step in self.steps if name in step.reads]
        clauses = (clause for step in readers for d in (*step.seeds, *step.definitions) for clause in d.clauses)
        repeated = any(step.method is not Method.ONCE or step.engine == "jax" for step in readers)
        atoms = ({access.atom for access in accesses(*clause.parts)} for clause in clauses if name in clause.reads)
        return repeated or any(len(own) > 1 for own in atoms)

    def in_sql(self, step: Step) -> list[Step]:
        """Steps to stand in for one that another engine could not take on after all."""
        replacement = sql_step(self._strata[step.outputs], self.work)
        helpers = self.work.unplanned(replacement.reads)
        self.work.planned.update(helper.name for helper in helpers)
        return [*(sql_step([helper], self.work) for helper in helpers), replacement]

    def _add(self, stratum: list[Definition]) -> None:
        work = self.work
        once, name = method_for(stratum, work.signatures) is Method.ONCE, stratum[0].name
        in_sql = name not in work.learned and self.goal.engine != "jax" and not work.arrays.keys() & stratum[0].reads
        if once and in_sql and name in self._siblings:
            work.planned.add(name)
            self.steps.append(replace(sql_step(stratum, work), sibling=self._siblings[name]))
            return
        if name not in work.learned and (step := self._matrix_step(stratum)):
            self._append(step, stratum)
            return
        if once:
            arrays = work.learned if self.goal.engine in ("sql", "matrix") else work.arrays
            stratum = [work.contracted(stratum[0], Policy(arrays, repeated=work.learned))]
            self._route_helpers(stratum[0].reads)
        self._route(stratum)

    def _route_helpers(self, names: Sequence[str]) -> None:
        for helper in self.work.unplanned(names):
            self.work.note_learned([helper])
            self._route([helper])

    def _route(self, stratum: list[Definition]) -> None:
        step = self._learned_step(stratum) if stratum[0].name in self.work.learned else self._cheapest_step(stratum)
        self._append(step, stratum)

    def _append(self, step: Step, stratum: list[Definition]) -> None:
        self.work.planned.update(definition.name for definition in step.definitions)
        for helper in self.work.unplanned(step.reads):
            self.work.planned.add(helper.name)
            self.steps.append(sql_step([helper], self.work))
        if step.engine == "jax":
            self.work.arrays |= {name: step.layouts[name] for name in step.outputs}
        if step.engine == "matrix" and stratum[0].op is OR:
            self.work.matrices.update(step.outputs)
        self._strata[step.outputs] = stratum
        self.steps.append(step)

    def _matrix_step(self, stratum: list[Definition]) -> Step | None:
        work, forced = self.work, self.goal.engine == "matrix"
        promising = self.goal.engine == "auto" and (is_recursive(stratum) or may_suit_matrices(stratum, work))
        if not forced and not promising:
            return None
        step = matrix_step(stratum, work)
        if step is None or forced:
            return step
        better = is_better_on_matrices(step, stratum, work, self.device)
        return replace(step, may_be_small=may_be_small(step, work)) if better else None

    def _cheapest_step(self, stratum: list[Definition]) -> Step:
        in_sql, forced = sql_step(stratum, self.work), self.goal.engine == "jax"
        if self.device.start_up == math.inf:
            return in_sql
        if self.goal.engine in ("sql", "matrix") or not suits_tensors(stratum, self.work, forced):
            return in_sql
        if not forced and self._is_done_before_jax_compiles(in_sql):
            return in_sql
        fitting = [step for step in tensor_steps(stratum, self.work, self.device) if step.bytes <= self.device.memory]
        best = min(fitting, key=lambda step: step.seconds, default=in_sql)
        if forced or best is in_sql:
            return best
        saving = self.seconds(in_sql) - best.seconds
        self.saving += max(saving, 0)
        return best if saving > 0 else in_sql

    def _is_done_before_jax_compiles(self, step: Step) -> bool:
        if step.method is not Method.ONCE or not self.work.arrays.keys().isdisjoint(step.reads):
            return False
        at_worst = RATES.sql_match * self.work.estimates.most_rows(step.outputs[0])
        return at_worst <= RATES.compiled_clause or self.seconds(step) <= RATES.compiled_clause

    def _learned_step(self, stratum: list[Definition]) -> Step:
        for definition in stratum:
            value = self.work.signatures[definition.name].value
            if value and not value.numeric:
                raise Error(f"`{definition.owner}` depends on a parameter, so it must hold numbers", definition.span)
        steps = tensor_steps(stratum, self.work, self.device)
        return min(steps, key=lambda step: (max(step.bytes, self.device.memory), step.seconds))
