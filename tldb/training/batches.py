"""Mini-batches: samples of the examples, each with just the part of the grounded graph that they depend on."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from tldb.tensor.pieces import COPIED, mesh_of
from tldb.training.cutter import Draw
from tldb.training.function import Function
from tldb.training.grounded import Grounded

_MEASURED = 32  # pieces, from which the shapes of all are chosen


class Batches(Iterator[Function]):
    def __init__(self, draws: Iterator[Draw], loss_of: Callable[[Draw], Function]) -> None:
        self._draws, self._loss_of = draws, loss_of

    def __next__(self) -> Function:
        return self._loss_of(next(self._draws))

    def skip(self, count: int) -> None:
        self._draws = islice(self._draws, count, None)


def batches(loss: Grounded, size: int, seed: int, mesh: Mesh | None = None) -> Batches | None:
    """The loss of one batch after another, or None if one batch would hold all the data."""
    examples = loss.examples(more_than=size)
    if examples is None:
        return None
    draws = _draws(examples.totals, size, seed)
    first = next(draws)
    cutter = loss.cutter(examples, first, mesh.size if mesh else 1)
    measured = [first, *islice(draws, math.ceil(_MEASURED / cutter.count) - 1)]
    cutter.make_room([share for draw in measured for share in cutter.shares(draw)], more_to_come=True)
    rest = loss.rest(examples, NamedSharding(mesh, COPIED) if mesh else None)
    return Batches(chain(measured, draws), lambda draw: replace(rest, pieces=cutter.pieces(cutter.shares(draw), mesh)))


def mesh_for(size: int) -> Mesh | None:
    """The devices that share each batch: all of this process, unless the caller has chosen one."""
    devices = [] if jax.default_device.value else jax.local_devices()[:size]
    return mesh_of(devices) if len(devices) > 1 else None


def _draws(totals: list[int], size: int, seed: int) -> Iterator[Draw]:
    orders = {total: _epochs(total, size, np.random.default_rng([seed, total])) for total in totals}
    while True:
        yield {total: next(order) for total, order in orders.items()}


def _epochs(total: int, size: int, generator: np.random.Generator) -> Iterator[np.ndarray]:
    """Batches of one size, which go through all matches in a new order each time."""
    waiting = generator.permutation(total)
    while True:
        if len(waiting) < size:
            waiting = np.concatenate([waiting, generator.permutation(total)])
        yield np.sort(waiting[:size])
        waiting = waiting[size:]
