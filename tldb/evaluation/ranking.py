"""What follows from ordering rows by a score. They are sorted once, and a resample is a weight for each of them."""

from __future__ import annotations

import math

import numpy as np

_BINS = 10
_CURVE_POINTS = 200


class Ranking:
    """Rows from the highest score to the lowest. Methods take the rows' weights in that order: `weights[order]`."""

    def __init__(self, scores: np.ndarray, outcomes: np.ndarray) -> None:
        self.order = np.argsort(-scores, kind="stable")
        self._scores, self._outcomes = scores[self.order], outcomes[self.order].astype(float)
        self._cuts = np.flatnonzero(np.diff(self._scores, prepend=np.inf, append=-np.inf))  # never inside a tie
        even = np.linspace(0, len(scores), _BINS + 1)[1:-1]
        after = np.searchsorted(self._cuts, even)
        nearest = np.where(self._cuts[after] - even <= even - self._cuts[after - 1], after, after - 1)
        self._bin_starts = np.unique([0, *self._cuts[nearest], len(scores)])[:-1]

    def gains(self, weights: np.ndarray) -> Gains:
        return Gains(_running(weights)[self._cuts], _running(weights * self._outcomes)[self._cuts])

    def calibration_error(self, weights: np.ndarray) -> float:
        gaps = np.add.reduceat(weights * (self._scores - self._outcomes), self._bin_starts)
        return np.abs(gaps).sum() / weights.sum()

    def bins(self) -> list[dict[str, float]]:
        """Up to ten groups of about equal size, from the lowest scores to the highest."""
        sizes = np.diff(self._bin_starts, append=len(self.order))
        predicted, actual = (np.add.reduceat(part, self._bin_starts) / sizes for part in (self._scores, self._outcomes))
        rows = zip(predicted.tolist(), actual.tolist(), sizes.tolist())
        return [dict(zip(("predicted", "actual", "examples"), row)) for row in rows][::-1]


class Gains:
    """How many rows, and how many positive ones, lie above each threshold. A straight line shares a tie fairly."""

    def __init__(self, seen: np.ndarray, hits: np.ndarray) -> None:
        self._seen, self._hits, self._new_hits = seen, hits, np.diff(hits)
        self.positives, self._negatives = hits[-1], seen[-1] - hits[-1]
        self._defined = self.positives > 0 and self._negatives > 0

    def auroc(self) -> float:
        if not self._defined:
            return math.nan
        misses = self._seen - self._hits
        inverted = (self._new_hits * (misses[1:] + misses[:-1])).sum() / 2
        return 1 - inverted / (self.positives * self._negatives)

    def average_precision(self) -> float:
        if not self._defined:
            return math.nan
        return (self._new_hits * self._hits[1:] / np.maximum(self._seen[1:], 1)).sum() / self.positives

    def precision(self, share: float) -> float:
        """Among this share of the rows, from the top."""
        top = share * self._seen[-1]
        return float(np.interp(top, self._seen, self._hits)) / top

    def curve(self) -> list[tuple[float, float]]:
        """The share of the positives that each share of the rows holds."""
        shares = np.linspace(0, 1, _CURVE_POINTS + 1)
        found = np.interp(shares * self._seen[-1], self._seen, self._hits) / self.positives
        return list(zip(shares.tolist(), found.tolist()))


def _running(values: np.ndarray) -> np.ndarray:
    totals = np.zeros(len(values) + 1)
    np.cumsum(values, out=totals[1:])
    return totals
