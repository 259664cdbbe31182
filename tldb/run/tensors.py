"""The JAX steps of a run: moves their inputs into arrays, grounds them, and runs those that are not being learned."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax
import numpy as np

from tldb.data.duck import DatabaseError
from tldb.errors import Error
from tldb.ir.module import Definition
from tldb.ir.semiring import OR
from tldb.ir.types import FLOAT
from tldb.plan.recursion import no_fixpoint
from tldb.plan.steps import Layout, Method, Step
from tldb.run.arrays import Keyed
from tldb.run.exactness import integers_were_exact
from tldb.run.grounding import Grounder
from tldb.run.spill import Spill
from tldb.settings import Settings
from tldb.sql.engine import SqlEngine
from tldb.tensor.cache import compilation_cache
from tldb.tensor.grounded import Block, Convergence, GroundStep, on_device, precision
from tldb.tensor.products import with_products
from tldb.tensor.replay import run_step

_BYTES_PER_CELL = 9
_GROUNDED_SHARE = 0.5  # of the memory; grounded data beyond that goes to files
_UNLIMITED = 2**31 - 2


class Unsuitable(Error):
    """The data turned out to be such that only SQL can do a step."""


def check_size(blamed: Definition, shape: Sequence[int], memory: float, hint: str = "restrict it with a body") -> None:
    if _BYTES_PER_CELL * math.prod(shape) > memory:
        message = f"`{blamed.owner}` needs an array of {' × '.join(map(str, shape))}, too large for memory"
        raise Unsuitable(message, blamed.span, hint)


class TensorEngine:
    def __init__(self, sql: SqlEngine, held: dict[str, Keyed], settings: Settings, memory: float) -> None:
        self._grounder, self._signatures = Grounder(sql, Spill(_GROUNDED_SHARE * memory)), sql.module.signatures
        self._held, self._settings, self._memory = held, settings, memory

    def block(self, name: str, layout: Layout, step: Step | None = None) -> Block:
        """A relation or tensor as an array, loaded from SQL if need be."""
        if name not in self._held:
            self._grounder.find_keys(name, layout)
            self._check_size(name, layout, step)
            self._held[name] = self._grounder.load(name, layout)
        self._grounder.adopt(name, held := self._held[name])
        return Block(None if held.values is None else np.asarray(held.values, float), held.listed)

    def ground(self, step: Step, dtype: str) -> tuple[GroundStep, dict[str, Block]]:
        """The step, and those of its inputs that have values already. Its outputs get their keys."""
        inputs = {name: self.block(name, step.layouts[name], step) for name in step.reads if name in step.layouts}
        try:
            self._grounder.find_result_keys(step)
            for definition in step.definitions:
                self._check_size(definition.name, step.layouts[definition.name], step)
            definitions = tuple(self._grounder.ground(definition, step) for definition in step.definitions)
        except DatabaseError as error:
            raise error.blaming(step.definitions[-1]) from error
        grounded = GroundStep(step.outputs, self._convergence(step, dtype), definitions)
        if step.learned:
            self._hold(step, dict.fromkeys(step.outputs, Block(None, None)))
        return grounded, {name: block for name, block in inputs.items() if block.values is not None}

    def run(self, step: Step, dtype: str) -> None:
        grounded, inputs = self.ground(step, dtype)
        (grounded,) = with_products([grounded], {name: b.values.shape for name, b in inputs.items()}, learned=False)
        with precision(dtype), compilation_cache():
            blocks, settled = run_step(on_device(grounded, dtype), on_device(inputs, dtype), dtype)
        blocks = jax.device_get(blocks)
        if not all(settled.values()):
            raise no_fixpoint(step, self._settings)
        # An einsum cannot tell a 0 that is not listed from one that is, and only the second makes NaN of infinity.
        if any(np.isnan(block.values).any() for block in blocks.values()):
            raise Unsuitable("it meets NaN")
        if not integers_were_exact(step.definitions, grounded.definitions, inputs | blocks, self._signatures, dtype):
            raise Unsuitable("its integers are too large for floats")
        self._hold(step, blocks)

    def _hold(self, step: Step, blocks: dict[str, Block]) -> None:
        for name, block in blocks.items():
            layout = step.layouts[name]
            self._held[name] = Keyed(layout, self._grounder.keys(name, layout), block.values, block.listed)

    def _check_size(self, name: str, layout: Layout, step: Step | None) -> None:
        """What is learned may never be computed whole, so its training checks it."""
        if step and not step.learned:
            check_size(step.definitions[-1], [len(keys) for keys in self._grounder.keys(name, layout)], self._memory)

    def _convergence(self, step: Step, dtype: str) -> Convergence | None:
        if step.method is Method.ONCE:
            return None
        settings, monotone = self._settings, step.method is Method.SEMI_NAIVE
        exact = frozenset(name for name in step.outputs if monotone or self._signatures[name].value != FLOAT)
        stale = settings.growth_rounds if monotone else settings.iteration_rounds
        rounds = _UNLIMITED if monotone and step.definitions[-1].op is OR else max(stale, settings.growth_rounds)
        return Convergence(exact, *settings.convergence(dtype), stale, rounds)
