"""The options that every way of running a program shares."""

from __future__ import annotations

from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from tldb.errors import Error, listing, suggestion

ENGINES = ("auto", "sql", "matrix", "jax")
PRECISIONS = ("float32", "float64")

_TOLERANCE = {"float32": 2e-6, "float64": 1e-10}
_EPSILON = {"float32": 2.0**-23, "float64": 2.0**-52}


@dataclass(frozen=True)
class Settings:
    engine: str = "auto"
    precision: str = "float64"
    seed: int = 0
    tolerance: float | None = None
    max_rounds: int | None = None

    def __post_init__(self) -> None:
        check_choice("engine", self.engine, ENGINES)
        check_choice("precision", self.precision, PRECISIONS)
        check_count("seed", self.seed, least=0)
        if self.seed >= 2**32:
            raise Error(f"seed must be less than 2^32, not {self.seed}")
        if self.tolerance is not None:
            check_positive("tolerance", self.tolerance)
        if self.max_rounds is not None:
            check_count("max_rounds", self.max_rounds)

    @classmethod
    def of(cls, options: dict[str, Any], **defaults: Any) -> Settings:
        known = [option.name for option in fields(cls)]
        for name in options.keys() - known:
            raise Error(f"there is no option `{name}`", hint=suggestion(name, known))
        return cls(**{**defaults, **options})

    def convergence(self, precision: str) -> tuple[float, float]:
        """An element has settled when it moves by at most a * |itself| + b * |the tensor's largest|: (a, b)."""
        return self.tolerance or _TOLERANCE[precision], 4 * _EPSILON[precision]

    @property
    def iteration_rounds(self) -> int:
        """How often a recursion may recompute the same elements before it counts as divergent."""
        return self.max_rounds or 10_000

    @property
    def growth_rounds(self) -> int:
        """How long a recursion may go on inventing or improving values."""
        return self.max_rounds or 200_000


def check_choice(option: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise Error(f"{option} must be one of {listing(choices)}, not {value!r}")


def check_count(option: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise Error(f"{option} must be a whole number of at least {least}, not {value!r}")


def check_positive(option: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < float("inf"):
        raise Error(f"{option} must be a number above 0, not {value!r}")
