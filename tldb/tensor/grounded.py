"""A plan's JAX steps once SQL has grounded them: index arrays, in pytrees that can be passed to a jitted function.

Each clause has one axis for each of its components (see `tldb.plan.factoring`), with a position for each match.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import jax
import numpy as np
from jax.tree_util import register_dataclass

from tldb.ir.expr import Atom, Expr
from tldb.ir.semiring import Semiring

Array = Any  # NumPy's until it is put on the device
T = TypeVar("T")


def precision(dtype: str) -> AbstractContextManager[object]:
    """Lets JAX use this type for a while. The caller's own setting stays as it is."""
    return jax.enable_x64(True) if dtype == "float64" else nullcontext()


def on_device(tree: T, dtype: str) -> T:
    """A pytree with its arrays on the device, and its floats in one precision."""

    def put(array: Array) -> Array:
        return jax.device_put(array.astype(dtype, copy=False) if array.dtype.kind == "f" else array)

    return jax.tree.map(put, tree)


def pytree(*static: str) -> Callable[[type[T]], type[T]]:
    """Makes a dataclass a pytree. A change in one of its static fields means a new compilation."""

    def register(cls: Any) -> type[T]:
        return register_dataclass(cls, [field.name for field in fields(cls) if field.name not in static], list(static))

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
        counts = None if rows is None else np.bincount(rows, minlength=size).astype(np.int32)
        return cls(component, rows, counts, covers=counts is None or bool(counts.all()))


@pytree("gather", "axis")
@dataclass(frozen=True)
class SparseMatrix:
    """A gather and the scatter that follows it, as a matrix in compressed rows, and its transpose."""

    gather: int
    axis: int
    starts: Array
    order: Array  # of the matches, by column
    transposed_columns: Array
    transposed_starts: Array


@pytree("value", "conditions", "sizes")
@dataclass(frozen=True)
class GroundClause:
    value: Expr | None
    conditions: tuple[Expr, ...]
    sizes: tuple[int, ...]
    gathers: tuple[Gather, ...]
    columns: tuple[Column, ...]
    scatters: tuple[Scatter, ...]
    matrix: SparseMatrix | None = None
    scale: Array | None = None  # makes a mini-batch's sum stand for the whole


@pytree("name", "op", "shape")
@dataclass(frozen=True)
class GroundDefinition:
    name: str
    op: Semiring
    shape: tuple[int, ...]
    clauses: tuple[GroundClause, ...]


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
        names = {gather.atom.name for d in self.definitions for clause in d.clauses for gather in clause.gathers}
        return names - {definition.name for definition in self.definitions}
