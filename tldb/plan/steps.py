"""A plan: the steps that compute a module's targets, each on one engine."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from tldb.ir.module import Definition
from tldb.plan.siblings import Sibling

# How the tensor engine holds a tensor: its columns in groups, with one array axis for each group and one position on
# that axis for each combination of keys that occurs. A table is one group, and a dense matrix has one for each column.
Layout = tuple[tuple[int, ...], ...]


class Method(Enum):
    ONCE = "once"
    SEMI_NAIVE = "semi-naive"  # each round only adds to, or improves on, what the rounds before it found
    ITERATED = "iterated"  # each round computes everything anew, until it settles


@dataclass(frozen=True)
class Step:
    engine: str
    method: Method
    outputs: tuple[str, ...]
    definitions: tuple[Definition, ...]  # of one round, in order, with the helpers that only the round can see
    seeds: tuple[Definition, ...] = ()  # what SQL computes first: the start of its recursion, or a matrix step's inputs
    layouts: Mapping[str, Layout] = field(default_factory=dict)  # of what JAX holds; it reads the rest through SQL
    learned: bool = False  # depends on a parameter that is being trained
    invents: bool = False  # a recursion that computes new keys, and so may have no end
    may_be_small: bool = False  # a matrix step whose inputs may take far longer to load than SQL to answer
    sibling: Sibling | None = None  # if SQL can compute it together with others
    seconds: float = 0  # expected of a JAX step, as is
    bytes: float = 0  # the memory of its arrays

    @property
    def reads(self) -> tuple[str, ...]:
        """What the step needs from outside itself."""
        own = {definition.name for definition in (*self.seeds, *self.definitions)}
        own |= {*self.outputs, *map(delta_name, self.outputs)}
        reads = (name for definition in (*self.seeds, *self.definitions) for name in definition.reads)
        return tuple(name for name in dict.fromkeys(reads) if name not in own)


@dataclass(frozen=True)
class Measured:
    """What a step really took."""

    seconds: float
    rows: tuple[int, ...]  # of each output
    moved_to_sql: str | None = None  # the reason


def delta_name(name: str) -> str:
    """The name for what the last round of a semi-naive step added."""
    return f"{name}.new"


def group_name(name: str, group: int) -> str:
    """The name for the tensor that gives each key of a layout's group its position."""
    return f"{name}@{group}"


def dense_layout(arity: int) -> Layout:
    return tuple((column,) for column in range(arity))
