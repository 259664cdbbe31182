"""A tensor once it is grounded on the host, and the ways to make it a function on the device."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import jax
import numpy as np

from tldb.errors import Error
from tldb.ir.module import Array as KeyedArray
from tldb.ir.module import Definition
from tldb.plan.recursion import no_fixpoint
from tldb.plan.steps import dense_layout
from tldb.run.arrays import positions_in
from tldb.run.job import Job
from tldb.run.tensors import check_size
from tldb.tensor.cache import compilation_cache
from tldb.tensor.grounded import Array, Graph, on_device, precision
from tldb.tensor.multilinear import Shape
from tldb.tensor.products import with_products
from tldb.training.cutter import Cutter, Draw
from tldb.training.demand import Demand
from tldb.training.examples import Examples, find_examples
from tldb.training.footprint import footprint
from tldb.training.function import Failure, Function, Params
from tldb.training.hoisting import with_listings

_TOO_LARGE = "restrict it with a body, or train in smaller parts with `batch`"
_OVERDRAFT = 2.5  # XLA fuses many blocks away, so a graph whose footprint is somewhat too large may still fit


@dataclass(frozen=True)
class Grounded:
    function: Function  # with all its data, on the host
    parameters: dict[str, KeyedArray]
    definitions: Mapping[str, Definition]
    memory: float  # bytes that its arrays may take on the device

    def on_device(self) -> tuple[Function, Params]:
        with compilation_cache():
            return self.whole(), self.start()

    def start(self, sharding: Any = None) -> Params:
        return on_device({name: array.values for name, array in self.parameters.items()}, self._dtype, sharding)

    def whole(self) -> Function:
        """Over all examples. If their blocks do not fit in memory together, it goes through them a piece at a time."""
        if split := self._split():
            cutter, shares = split
            if cutter.count * cutter.own_bytes(cutter.graphs(shares[:1])[0]) <= self.memory:
                return replace(self.rest(cutter.examples), pieces=cutter.pieces(shares))
        return self._at_once()

    def evaluator(self) -> Callable[[Params], Array]:
        """Like `whole`, but with no gradient, and so with no need to hold the data of all pieces at once."""
        if not (split := self._split()):
            return self._at_once()
        cutter, shares = split
        rest = self.rest(cutter.examples)

        def evaluate(params: Params) -> Array:
            parts = (replace(rest, pieces=cutter.pieces([share])).tallies(params) for share in shares)
            tallies = reduce(lambda total, part: jax.tree.map(operator.add, total, part), parts)
            return replace(rest, given=tallies)(params)

        return evaluate

    def rest(self, examples: Examples, sharding: Any = None) -> Function:
        """The function, once it is given pieces of the sums over the examples."""
        return self._placed(self._prune(examples.rest), sharding)

    def examples(self, more_than: int) -> Examples | None:
        return find_examples(self.function.graph, self.function.target, self._shapes, more_than)

    def cutter(self, examples: Examples, draw: Draw, devices: int) -> Cutter:
        """With as few pieces for each device as fit in memory, or failing that, as few as there can be."""
        fewest = cutter = Cutter(examples, self._shapes, self._dtype, draw, devices)
        most = min(map(len, draw.values())) // devices * devices
        while (needed := footprint(self._first_piece(cutter, draw), self._dtype)) > self.memory:
            if cutter.count == most:
                self._check_sizes(self._first_piece(fewest, draw))
                return fewest
            count = min(cutter.count * math.ceil(needed / self.memory), most)
            cutter = Cutter(examples, self._shapes, self._dtype, draw, count)
        return cutter

    def _at_once(self) -> Function:
        function = self._placed(self._pruned)
        with precision(self._dtype):
            return replace(function, graph=with_listings(function.graph, self._shapes, self._dtype))

    def _placed(self, graph: Graph, sharding: Any = None) -> Function:
        self._check_sizes(graph)
        graph = replace(graph, steps=with_products(graph.steps, self._shapes | graph.shapes, learned=True))
        return on_device(replace(self.function, graph=graph), self._dtype, sharding)

    def _first_piece(self, cutter: Cutter, draw: Draw) -> Graph:
        return cutter.demand(cutter.shares(draw)[0]).cut()

    def _split(self) -> tuple[Cutter, list[Draw]] | None:
        """All examples in pieces, if the whole does not fit and they help."""
        pieces = math.ceil(footprint(self._pruned, self._dtype) / self.memory)
        if pieces < 2 or not (examples := self.examples(more_than=pieces)):
            return None
        draw = {total: np.arange(total, dtype=np.int32) for total in examples.totals}
        if (cutter := self.cutter(examples, draw, devices=1)).count == 1:
            return None
        cutter.make_room(shares := cutter.shares(draw), more_to_come=False)
        return cutter, shares

    @cached_property
    def _pruned(self) -> Graph:
        return self._prune(self.function.graph)

    def _prune(self, graph: Graph) -> Graph:
        return Demand(graph, self._shapes, {}).cut()

    def _check_sizes(self, graph: Graph) -> None:
        for definition in graph.definitions:
            check_size(self.definitions[definition.name], definition.shape, self.memory, _TOO_LARGE)
        if (needed := footprint(graph, self._dtype)) > _OVERDRAFT * self.memory:
            raise Error(f"a step needs about {needed / 1e6:,.0f} MB, too much for memory", hint=_TOO_LARGE)

    @property
    def _shapes(self) -> dict[str, Shape]:
        return dict(self.function.parameter_shapes)

    @property
    def _dtype(self) -> str:
        return self.function.dtype


def ground_function(job: Job, answer: Definition, dropout: bool) -> Grounded:
    compiled = job.compile(answer, dropout)
    target, axes = compiled.target, compiled.axes()
    signature = compiled.module.signatures[target]
    if signature.value and not signature.value.numeric:
        raise Error(f"a function must give numbers, but this is {signature.value}", answer.span)
    run = job.run(compiled, [target, *axes], learning=True)
    constants = dict(run.constants)
    if target not in run.plan.work.learned:
        constants[target] = run.tensors.block(target, dense_layout(len(axes)))
    keys = [run.held[axis].keys[0] if axis in run.held else run.rows(axis, ("key",)) for axis in axes]
    keys = [table.column(0).combine_chunks().sort() for table in keys]
    held, placement = run.held[target], {}
    for g, (group, table) in enumerate(zip(held.layout, held.keys)):
        for k, found in zip(group, positions_in([keys[k] for k in group], table.columns)):
            placement[k] = np.expand_dims(found, [other for other in range(len(held.layout)) if other != g])
    entries = compiled.module.entries
    parameters = {name: e for name in sorted(compiled.module.params) if isinstance(e := entries[name], KeyedArray)}
    constants = {name: block for name, block in constants.items() if name not in parameters}
    function = Function(
        graph=Graph(tuple(grounded for _, grounded in run.grounded), constants).leading_to([target]),
        placement=tuple(placement[k] for k in range(len(axes))),
        target=target,
        shape=tuple(map(len, keys)),
        fill="nan" if signature.absent else "0",
        parameter_shapes=tuple((name, tuple(map(len, array.keys))) for name, array in parameters.items()),
        dtype=job.settings.precision,
        failures=tuple(
            Failure(step.outputs[0], no_fixpoint(step, job.settings).args)
            for step, grounded in run.grounded
            if grounded.convergence
        ),
    )
    definitions = {definition.name: definition for step, _ in run.grounded for definition in step.definitions}
    return Grounded(function, parameters, definitions, run.plan.device.memory)
