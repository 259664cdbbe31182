"""95% intervals from resampling whole groups of rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

Measure = Callable[[np.ndarray], Mapping[str, float]]  # from how often each row counts to metrics; NaN is undefined

_MOST_RESAMPLES, _FEWEST_RESAMPLES = 400, 40
_FEWEST_FOR_PERCENTILES = 200
_WORK = 20_000_000  # numbers that all the resamples together go through


class Estimate(NamedTuple):
    value: float | None
    low: float | None = None
    high: float | None = None


def estimates(measure: Measure, groups: np.ndarray, size: int, seed: int) -> dict[str, Estimate]:
    """`groups` numbers each row's group from 0 without gaps, and one measurement goes through `size` numbers."""
    random, count = np.random.default_rng(seed), int(groups.max()) + 1
    resamples = min(max(_WORK // size, _FEWEST_RESAMPLES), _MOST_RESAMPLES) if count > 1 else 0
    drawn = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(resamples))
    measured = [measure(times.astype(float)[groups]) for times in drawn]
    return {
        name: _estimate(float(value), np.array([metrics[name] for metrics in measured]))
        for name, value in measure(np.ones(len(groups))).items()
    }


def _estimate(value: float, resampled: np.ndarray) -> Estimate:
    defined = resampled[np.isfinite(resampled)]
    if not math.isfinite(value):
        return Estimate(None)
    if len(defined) < 2:
        return Estimate(value)
    if len(resampled) >= _FEWEST_FOR_PERCENTILES:
        low, high = np.percentile(defined, [2.5, 97.5]).tolist()
        return Estimate(value, min(low, value), max(high, value))
    # Few resamples say little about the tails, but so many rows make the metric about normal.
    margin = 1.96 * float(defined.std(ddof=1))
    return Estimate(value, max(value - margin, 0.0), value + margin)
