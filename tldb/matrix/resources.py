"""The memory and the threads that the matrix engine may use."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")

_COUNTED_BYTES = 2**18  # smaller arrays are too many to keep track of, and too few to matter


class Unfit(Exception):
    """The data turned out to be such that only SQL can do the work. The message says why."""


class Resources:
    def __init__(self, memory: float, threads: int, has_accelerator: bool = False) -> None:
        self._memory, self._threads, self.has_accelerator = memory, threads, has_accelerator
        self._held: dict[int, int] = {}
        self.spent = 0.0  # seconds, by the estimates

    @property
    def free(self) -> float:
        return self._memory - sum(self._held.copy().values())

    def need(self, size: float) -> None:
        """Call this before taking so many bytes."""
        if size >= _COUNTED_BYTES and size > self.free:
            raise Unfit("its matrices would not fit in memory")

    def hold(self, array: np.ndarray) -> np.ndarray:
        """Count an array against the budget for as long as it lives."""
        if array.nbytes >= _COUNTED_BYTES and id(array) not in self._held:
            self._held[id(array)] = array.nbytes
            weakref.finalize(array, self._held.pop, id(array))
        return array

    def map(self, work: Callable[[T], R], tasks: Sequence[T], least: int = 3) -> list[R]:
        """NumPy releases the interpreter's lock, so tasks run side by side where they are at `least` so many."""
        if len(tasks) < least or self._threads < 2:
            return list(map(work, tasks))
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(min(self._threads, len(tasks)))
        try:
            return list(pool.map(work, tasks))
        finally:
            pool.shutdown(cancel_futures=True)


def by_load(loads: np.ndarray, most: int) -> list[slice]:
    """Stretches of items with about so much load each, given the running total of the loads."""
    starts = np.diff(loads // most, prepend=-1).nonzero()[0].tolist()
    return list(map(slice, starts, [*starts[1:], len(loads)]))


def slices(count: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, count)) for start in range(0, count, max(step, 1))]
