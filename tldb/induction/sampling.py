"""Which examples are searched, and which of those are held out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tldb.errors import Error
from tldb.induction.rows import labels_of
from tldb.induction.task import Task

_MOST_FITTED = 200_000

_MOST_SEARCHED = 20_000
_HELD_OUT = 0.2
_FEWEST_EXAMPLES = 10


@dataclass(frozen=True)
class Sample:
    rows: pa.Table
    training: int  # the others, which are the latest if there is a time, validate


def search_sample(rows: pa.Table, task: Task, seed: int) -> Sample:
    """Rare classes are kept whole, as far as possible."""
    if len(rows) < _FEWEST_EXAMPLES:
        raise Error(f"there are only {len(rows)} examples, and learning takes at least {_FEWEST_EXAMPLES}")
    generator = np.random.default_rng(seed)
    classes = np.zeros(len(rows), int) if task.kind == "number" else labels_of(rows[task.target], task)
    chosen, room = [], _MOST_SEARCHED
    for left, label in zip(range(classes.max() + 1, 0, -1), np.argsort(np.bincount(classes))):
        chosen.append(generator.permutation(np.flatnonzero(classes == label))[: room // left])
        room -= len(chosen[-1])
    order = generator.permutation(np.concatenate(chosen))
    training = round(len(order) * (1 - _HELD_OUT))
    if task.time:
        times = rows[task.time].to_numpy()
        order = order[np.argsort(times[order], kind="stable")]
        period_start = int(np.searchsorted(times[order], times[order[training]]))
        training = period_start if period_start >= len(order) / 2 else training
    return Sample(rows.take(order), training)


def fitting_sample(rows: pa.Table, seed: int) -> pa.Table:
    if len(rows) <= _MOST_FITTED:
        return rows
    return rows.take(np.sort(np.random.default_rng(seed).choice(len(rows), _MOST_FITTED, replace=False)))
