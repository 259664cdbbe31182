"""A plan's JAX steps once SQL has grounded them: index arrays, in pytrees that can be passed to a jitted function.

Each clause has one axis for each of its components (see `tldb.plan.factoring`), with a position for each match.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import jax
import numpy as np
from jax.tree_util import register_dataclass, register_pytree_node

from tldb.ir.expr import Access, Atom, Expr, Window, factors, is_call, operands
from tldb.ir.semiring import Semiring

Array = Any  # NumPy's until it is put on the device
T = TypeVar("T")


def precision(dtype: str) -> AbstractContextManager[object]:
    """Lets JAX use this type for a while. The caller's own setting stays as it is."""
    return jax.enable_x64(True) if dtype == "float64" else nullcontext()


def on_device(tree: T, dtype: str, sharding: Any = None) -> T:
    """A pytree with its arrays on the device, and its floats in one precision."""
    converted = jax.tree.map(lambda array: np.asarray(array, dtype if array.dtype.kind == "f" else None), tree)
    with precision(dtype):
        return jax.device_put(converted, sharding)


def starts_of(positions: np.ndarray, size: int) -> np.ndarray:
    """Where each position of an axis starts among some sorted ones, and then their number."""
    return np.searchsorted(positions, np.arange(size + 1, dtype=positions.dtype)).astype(np.int32)


def pytree(*static: str) -> Callable[[type[T]], type[T]]:
    """Makes a dataclass a pytree. A change in one of its static fields means a new compilation."""

    def register(cls: Any) -> type[T]:
        return register_dataclass(cls, [field.name for field in fields(cls) if field.name not in static], list(static))

    return register


def flat_pytree(*static: str) -> Callable[[type[T]], type[T]]:
    """Like `pytree`, but each object is walked only once, and not on each call of a jitted function."""

    def register(cls: Any) -> type[T]:
        dynamic = [field.name for field in fields(cls) if field.name not in static]

        def flatten(self: Any) -> tuple[list[Array], tuple[Any, ...]]:
            if "_flat" not in vars(self):
                leaves, structure = jax.tree.flatten([getattr(self, name) for name in dynamic])
                vars(self)["_flat"] = leaves, (structure, *(getattr(self, name) for name in static))
            return vars(self)["_flat"]

        def unflatten(fixed: tuple[Any, ...], leaves: Iterable[Array]) -> T:
            return cls(**dict(zip(dynamic, fixed[0].unflatten(leaves))), **dict(zip(static, fixed[1:])))

        register_pytree_node(cls, flatten, unflatten)
        return cls

    return register


@pytree()
@dataclass(frozen=True)
class Block:
    """A relation or tensor, with one axis for each group of its layout."""

    values: Array  # 0 where nothing is listed
    listed: Array | None  # None: everywhere. An axis of size 1 stands for all of that axis


@pytree("component")
@dataclass(frozen=True)
class Index:
    """For each match of a component, its position on one axis of a block."""

    component: int
    rows: Array | None  # None: the matches are the positions, in order
    found: Array | None = None  # None: every match has a position


@pytree("atom", "joined", "absent")
@dataclass(frozen=True)
class Gather:
    atom: Atom
    joined: bool  # a match counts only where the block lists an element
    absent: bool  # elsewhere it reads as NULL, and not as 0
    indices: tuple[Index, ...]


@pytree("expr", "component")
@dataclass(frozen=True)
class Column:
    """A part of the clause that SQL has computed for each match of a component."""

    expr: Expr
    component: int
    values: Array
    valid: Array | None  # None: never NULL


@pytree("component", "covers")
@dataclass(frozen=True)
class Scatter:
    """For each match of a component, its position on one axis of the head. These never decrease."""

    component: int
    rows: Array | None  # None: the matches are the positions, in order
    counts: Array | None  # of matches, for each position
    covers: bool  # no count is 0

    @classmethod
    def to(cls, component: int, rows: np.ndarray | None, size: int) -> Scatter:
        counts = None if rows is None else np.diff(starts_of(rows, size))
        return cls(component, rows, counts, covers=counts is None or bool(counts.all()))


WEIGHTS, RESULT = -1, -2


@dataclass(frozen=True)
class Slot:
    source: int  # the number of a gather, RESULT, or WEIGHTS for the other factors that vary with the match
    axes: tuple[tuple[int, ...], ...]  # the components that make up each of its axes but the first


@pytree("component", "slots", "size")
@dataclass(frozen=True)
class Product:
    """The part of a sum that a form of `tldb.tensor.multilinear` computes, over the matches of one component."""

    component: int
    slots: tuple[Slot, ...]
    size: int | None  # of the head's axis that it scatters to. None: it gives a row for each match
    form: Any
    fixed: Any = None  # the same form with its weights built in, if they are data alone


@pytree("value", "conditions", "sizes")
@dataclass(frozen=True)
class GroundClause:
    value: Expr | None
    conditions: tuple[Expr, ...]
    sizes: tuple[int, ...]
    gathers: tuple[Gather, ...]
    columns: tuple[Column, ...]
    scatters: tuple[Scatter, ...]
    product: Product | None = None
    scale: Array | None = None  # makes the tally of a mini-batch stand for the whole

    def span(self, expr: Expr) -> frozenset[int]:
        """The components along which a part of the clause can vary."""
        components: Iterable[int]
        if expr in self._given:
            components = (column.component for column in self.columns if column.expr == expr)
        elif isinstance(expr, Access):
            components = (i.component for gather in self.gathers if gather.atom == expr.atom for i in gather.indices)
        elif isinstance(expr, Window) or is_call(expr, "dropout"):
            components = range(len(self.sizes))
        else:
            components = (k for child in expr.children for k in self.span(child))
        return frozenset(k for k in components if self.sizes[k] > 1)

    @property
    def factors(self) -> tuple[Expr, ...]:
        assert self.value is not None
        return factors(self.value.children[1] if self._guarded else self.value, self._given)

    @property
    def guards(self) -> tuple[Expr, ...]:
        """The conditions without which the product of the factors is 0."""
        return operands(self.value.children[0], "and", self._given) if self.value and self._guarded else ()

    @property
    def _given(self) -> set[Expr]:
        return {column.expr for column in self.columns}

    @property
    def _guarded(self) -> bool:
        return is_call(self.value, "listed") and self.value not in self._given


@pytree()
@dataclass(frozen=True)
class Listing:
    """Where a definition lists an element, if that is the same for all values of the parameters."""

    listed: Array | None


@pytree("name", "op", "shape")
@dataclass(frozen=True)
class GroundDefinition:
    name: str
    op: Semiring
    shape: tuple[int, ...]
    clauses: tuple[GroundClause, ...]
    listing: Listing | None = None

    @property
    def reads(self) -> set[str]:
        return {gather.atom.name for clause in self.clauses for gather in clause.gathers}


@dataclass(frozen=True)
class Convergence:
    """When a recursion has settled, and when it has failed to. See `Settings`."""

    exact: frozenset[str]  # the outputs that must stop changing altogether
    relative: float
    noise: float
    most_stale: int
    most_rounds: int


@pytree("outputs", "convergence")
@dataclass(frozen=True)
class GroundStep:
    outputs: tuple[str, ...]
    convergence: Convergence | None  # None unless it is recursive
    definitions: tuple[GroundDefinition, ...]

    @property
    def reads(self) -> set[str]:
        names = {name for definition in self.definitions for name in definition.reads}
        return names - {definition.name for definition in self.definitions}

    def map(self, function: Callable[[GroundDefinition], GroundDefinition]) -> GroundStep:
        return replace(self, definitions=tuple(map(function, self.definitions)))


@pytree()
@dataclass(frozen=True)
class Graph:
    """Steps in order, with the blocks that they read besides the parameters."""

    steps: tuple[GroundStep, ...]
    constants: dict[str, Block]

    @property
    def definitions(self) -> list[GroundDefinition]:
        return [definition for step in self.steps for definition in step.definitions]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        constants = {name: block.values.shape for name, block in self.constants.items()}
        return constants | {definition.name: definition.shape for definition in self.definitions}

    def leading_to(self, names: Iterable[str]) -> Graph:
        needed, steps = set(names), []
        for step in reversed(self.steps):
            if needed.intersection(step.outputs):
                needed |= step.reads
                steps.append(step)
        return Graph(tuple(reversed(steps)), {name: block for name, block in self.constants.items() if name in needed})
