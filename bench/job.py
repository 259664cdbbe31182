"""What a benchmark is made of. Only the standard library is used here, since peers have their own environments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Figures = Mapping[str, int | float | str]


class Missing(Exception):
    """A peer or a data set is not on this machine. The message goes into the results, so it names no path."""


@dataclass(frozen=True)
class Contestant:
    name: str
    entry: str  # "module:function", which a worker calls with `arguments` to get a Trial
    arguments: Mapping[str, Any] = field(default_factory=dict)  # JSON values; paths become text
    versus: tuple[str, ...] = ()  # the contestants that its time is divided by
    python_variable: str | None = None  # the environment variable that names its interpreter, if it needs its own
    timeout: float | None = None  # replaces the job's
    slower_than: str | None = None  # an earlier contestant that does a part of its work: if that is stopped, so is this


@dataclass(frozen=True)
class Job:
    name: str
    title: str
    contestants: Callable[[], Sequence[Contestant]]  # also prepares the data, or raises Missing
    expected: Figures = field(default_factory=dict)  # the parts of the answer that are known in advance
    tolerance: float = 1e-9  # relative, for the floats in an answer
    limits: Mapping[str, float] = field(default_factory=dict)  # replaces fields of the worker's `Limits`
    section: str = "results"  # the table of the docs that shows it


@dataclass(frozen=True)
class Outcome:
    answer: Figures = field(default_factory=dict)  # compared between contestants, wherever two give the same key
    figures: Figures = field(default_factory=dict)  # only reported


@dataclass(frozen=True)
class Trial:
    run: Callable[[], Any]  # timed
    inspect: Callable[[Any], Outcome]  # gets what the last run gave, after time and memory are measured
    is_process: bool = False  # `run` starts a process and gives its `peak_bytes`; there is no warm-up
    versions: Mapping[str, str] = field(default_factory=dict)
