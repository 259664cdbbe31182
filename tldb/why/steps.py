"""What an explanation is made of. Steps form a graph: one that is needed twice is there once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tldb.ir.semiring import Semiring
from tldb.why.sources import Source
from tldb.why.values import Keys


@dataclass(eq=False)
class Step:
    """A fact, a missing fact, an element of a tensor, or a part of a statement such as a nested sum."""

    kind: Literal["fact", "missing", "element", "part"]
    name: str
    keys: Keys
    text: str
    value: Any = None
    level: int = 0  # how many tensors lie between the question and this step
    height: int = 0  # of a fact's proof
    op: Semiring | None = None  # that combines an element's reasons
    reasons: list[Reason] | None = None  # None until the step is followed, which it may never be
    followable: bool = False  # there is more to tell, though perhaps no room for it
    idle: int = 0  # the equations that give an element nothing

    @property
    def premises(self) -> Iterator[Premise]:
        return (premise for reason in self.reasons or () for match in reason.matches for premise in match.premises)


@dataclass
class Reason:
    """What one statement gives, or where it fails."""

    source: Source | None
    matches: list[Match]  # the first few
    count: int = 1
    contribution: Any = None
    fails: bool = False  # the one match covers a part of the body, and what fails comes after that


@dataclass
class Match:
    premises: list[Premise]
    bindings: Mapping[str, Any] = field(default_factory=dict)  # of the variables that the head lacks
    value: Any = None


@dataclass(frozen=True)
class Row:
    table: str
    columns: Mapping[str, Any]
    mentioned: tuple[str, ...]  # the columns that the statement asks about


@dataclass(frozen=True)
class Condition:
    text: str
    holds: bool = True


Premise = Step | Row | Condition
