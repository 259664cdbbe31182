"""The parts of rules, and a matrix that sums any quantity over all of them at once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tldb.induction.wording import rounded

_CUTS = (0.02, 0.07, 0.15, 0.27, 0.4, 0.5, 0.6, 0.73, 0.85, 0.93, 0.98)  # quantiles that are tried as thresholds
_RAMPS = ((0.03, 0.97), (0.03, 0.5), (0.5, 0.97))
_MOST_CATEGORIES = 24


@dataclass(frozen=True)
class Values:
    """A feature for each example, and NaN where it has none. A category is its position in `categories`."""

    numbers: np.ndarray
    categories: list[Any] | None = None

    @classmethod
    def of(cls, column: pa.ChunkedArray, categorical: bool) -> Values:
        if not categorical:
            return cls(column.cast(pa.float64(), safe=False).to_numpy())
        counted = pc.value_counts(column.drop_null())
        order = pc.sort_indices(counted, [("counts", "descending"), ("values", "ascending")])
        ordered = counted.field("values").take(order)
        return cls(pc.index_in(column, ordered).cast(pa.float64()).to_numpy(), ordered[:_MOST_CATEGORIES].to_pylist())

    @cached_property
    def cuts(self) -> list[float]:
        return thresholds(self.numbers)

    @cached_property
    def ramps(self) -> list[tuple[float, float, float]]:
        """The bounds and the centre of each."""
        if len(self.cuts) < 3:
            return []
        known = np.sort(self.numbers[np.isfinite(self.numbers)])
        spread = self.cuts[-1] - self.cuts[0]
        bounds = {
            (_round_down(low, spread), _round_down(high, spread)) for low, high in _quantiles(known, _RAMPS).tolist()
        }
        return [(a, b, _round_down(float(known.clip(a, b).mean()), (b - a) / 5)) for a, b in sorted(bounds) if a < b]


@dataclass(frozen=True, order=True)
class Test:
    """A condition on a feature. Where the feature has no value, only `null` holds."""

    feature: int
    operator: str  # ">=", "<", "==", "!=", "null" or "known"
    value: float = 0

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        if self.operator in ("null", "known"):
            return np.isnan(numbers) == (self.operator == "null")
        if self.operator == "!=":
            return (numbers != self.value) & ~np.isnan(numbers)
        if self.operator == "==":
            return numbers == self.value
        return numbers >= self.value if self.operator == ">=" else numbers < self.value

    @property
    def opposite(self) -> Test:
        pairs = {">=": "<", "==": "!=", "null": "known"}
        return Test(self.feature, (pairs | {b: a for a, b in pairs.items()})[self.operator], self.value)


@dataclass(frozen=True)
class Ramp:
    """A feature between two bounds, so that no number of rows can push a prediction to certainty."""

    feature: int
    low: float
    high: float
    centre: float  # where it adds nothing, as for an example without a value

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        scaled = (numbers.clip(self.low, self.high) - self.centre) / (self.high - self.low)
        scaled[np.isnan(scaled)] = 0
        return scaled


@dataclass(frozen=True)
class Term:
    tests: tuple[Test, ...] = ()
    ramp: Ramp | None = None
    output: int = 0

    @property
    def parts(self) -> tuple[Test | Ramp, ...]:
        return (*self.tests, self.ramp) if self.ramp else self.tests

    def extended(self, part: Test | Ramp) -> Term:
        if isinstance(part, Ramp):
            return Term(self.tests, part, self.output)
        return Term(tuple(sorted({*self.tests, part})), self.ramp, self.output)

    def without(self, test: Test) -> Term:
        return Term(tuple(other for other in self.tests if other != test), self.ramp, self.output)

    def values(self, features: Sequence[Values], examples: np.ndarray | slice) -> np.ndarray:
        result = np.ones(features[0].numbers[examples].shape, np.float32)
        for part in self.parts:
            result *= part(features[part.feature].numbers[examples])
        return result


def thresholds(numbers: np.ndarray, cuts: Sequence[float] | np.ndarray = _CUTS) -> list[float]:
    """Round numbers that split the values at about these quantiles, or between each two if there are few."""
    known = np.sort(numbers[np.isfinite(numbers)])
    if not len(known) or known[0] == known[-1]:
        return []
    distinct = known[1:][known[1:] > known[:-1]]
    if len(distinct) > len(cuts):  # where many values tie, the cut that matters is the one just above them
        distinct = distinct[np.minimum(np.searchsorted(distinct, _quantiles(known, cuts), "right"), len(distinct) - 1)]
    spread = float(np.ptp(_quantiles(known, (0.1, 0.9))) or np.ptp(known))
    return sorted({cut for value in distinct.tolist() if (cut := _round_down(value, spread)) > known[0]})


def _quantiles(ordered: np.ndarray, shares: Any) -> np.ndarray:
    return ordered[(np.asarray(shares) * (len(ordered) - 1)).astype(int)]


def _round_down(value: float, spread: float) -> float:
    """To two digits, or to as many more as tell apart values that lie so close together."""
    digits = min(2 + max(0, round(math.log10(abs(value) / spread + 1e-9))), 15)
    near = rounded(value, digits)
    return near if near <= value else rounded(near - 10 ** (math.floor(math.log10(abs(near))) - digits + 1), digits + 1)


class Basis:
    """Each part is the difference of two rows of one matrix, so that a test and its opposite share a row."""

    def __init__(self, features: Sequence[Values], chosen: Sequence[int]) -> None:
        examples = len(features[0].numbers)
        rows: list[np.ndarray] = [np.zeros(examples, bool), np.ones(examples, bool)]
        found: list[tuple[Test | Ramp, int, int, int]] = []  # a part, its two rows, and the row of its square
        for feature in chosen:
            numbers, known = features[feature].numbers, 1
            if (missing := np.isnan(numbers)).any():
                rows.append(~missing)
                known = len(rows) - 1
                found += [(Test(feature, "known"), known, 0, known), (Test(feature, "null"), 1, known, 1)]
            for part in _parts(feature, features[feature]):
                rows.append(part(numbers).astype(np.float32) if isinstance(part, Ramp) else part(numbers))
                row = len(rows) - 1
                if isinstance(part, Ramp):
                    rows.append(rows[-1] ** 2)
                    found.append((part, row, 0, row + 1))
                else:
                    found += [(part, row, 0, row), (part.opposite, known, row, known)]
        self.matrix = np.array(rows, np.float32)
        self.parts = [part for part, *_ in found]
        self._plus, self._minus, self._square = np.array([indices for _, *indices in found], int).reshape(-1, 3).T
        self._positions = {part: k for k, part in enumerate(self.parts)}
        # Parts in one group are alternatives, of which only the best is worth a closer look.
        kinds = [(part.feature, getattr(part, "operator", "")) for part in self.parts]
        self.groups = np.unique(np.array([f"{feature} {kind}" for feature, kind in kinds]), return_inverse=True)[1]

    def values(self, term: Term, features: Sequence[Values], examples: slice) -> np.ndarray:
        """As `Term.values`, but from the rows that are here already."""
        if not term.parts or any(part not in self._positions for part in term.parts):
            return term.values(features, examples)
        rows = [self._positions[part] for part in term.parts]
        return (self.matrix[self._plus[rows], examples] - self.matrix[self._minus[rows], examples]).prod(0)

    def sums(self, quantities: np.ndarray, examples: slice) -> tuple[np.ndarray, np.ndarray]:
        """For each part and each row of quantities, their sum weighted by the part, and by its square."""
        totals = self.matrix[:, examples] @ quantities.T
        return totals[self._plus] - totals[self._minus], totals[self._square] - totals[self._minus]


def _parts(feature: int, values: Values) -> Iterator[Test | Ramp]:
    if values.categories is not None:
        yield from (Test(feature, "==", code) for code in range(len(values.categories)))
        return
    yield from (Test(feature, ">=", cut) for cut in values.cuts)
    yield from (Ramp(feature, *bounds) for bounds in values.ramps)
