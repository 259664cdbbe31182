"""The options that every way of running a program shares."""

from __future__ import annotations

import math
import re
import time
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from tldb.errors import Error, listing, suggestion

ENGINES = ("auto", "sql", "matrix", "jax")
PRECISIONS = ("float32", "float64")

_LEAST_MEMORY, _MOST_MEMORY = 300e6, 1e15
_TOLERANCE = {"float32": 2e-6, "float64": 1e-10}
_EPSILON = {"float32": 2.0**-23, "float64": 2.0**-52}


@dataclass(frozen=True)
class Settings:
    engine: str = "auto"
    precision: str = "float64"
    seed: int = 0
    tolerance: float | None = None
    max_rounds: int | None = None
    memory: int | str | None = None  # bytes, or text such as "4GB"
    threads: int | None = None
    timeout: float | None = None  # seconds, from when the settings are made

    def __post_init__(self) -> None:
        check_choice("engine", self.engine, ENGINES)
        check_choice("precision", self.precision, PRECISIONS)
        check_count("seed", self.seed, least=0)
        if self.seed >= 2**32:
            raise Error(f"seed must be less than 2^32, not {self.seed}")
        for name in ("tolerance", "timeout"):
            if getattr(self, name) is not None:
                check_positive(name, getattr(self, name))
        self.__dict__["_started"] = time.monotonic()
        for name in ("max_rounds", "threads"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if self.memory is not None:
            byte_count(self.memory)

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
    def seconds_left(self) -> float:
        return math.inf if self.timeout is None else self.timeout - (time.monotonic() - self.__dict__["_started"])

    def check_time(self) -> None:
        if self.timeout is not None and self.seconds_left <= 0:
            raise overdue(self.timeout)

    @property
    def memory_bytes(self) -> float | None:
        return None if self.memory is None else byte_count(self.memory)

    @property
    def iteration_rounds(self) -> int:
        """How often a recursion may recompute the same elements before it counts as divergent."""
        return self.max_rounds or 10_000

    @property
    def growth_rounds(self) -> int:
        """How long a recursion may go on inventing or improving values."""
        return self.max_rounds or 200_000


def overdue(timeout: float) -> Error:
    return Error(f"stopped at the time limit of {timeout:g} s")


def byte_count(memory: int | str) -> float:
    """
    >>> byte_count("1.5 GB"), byte_count("512MiB")
    (1500000000.0, 536870912.0)
    """
    if not (parts := re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([kmgt])(i?))?b?", str(memory).strip().lower())):
        raise Error(f'memory must be a size such as "4GB" or "512MiB", not {memory!r}')
    count = float(parts[1]) * (1024 if parts[3] else 1000) ** " kmgt".index(parts[2] or " ")
    if not _LEAST_MEMORY <= count <= _MOST_MEMORY:
        raise Error(
            f"memory must be between {_LEAST_MEMORY / 1e6:.0f}MB and {_MOST_MEMORY / 1e12:.0f}TB, not {memory!r}"
        )
    return count


def check_choice(option: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise Error(f"{option} must be one of {listing(choices)}, not {value!r}")


def check_count(option: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise Error(f"{option} must be a whole number of at least {least}, not {value!r}")


def check_positive(option: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < float("inf"):
        raise Error(f"{option} must be a number above 0, not {value!r}")
