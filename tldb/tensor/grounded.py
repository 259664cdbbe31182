"""A plan's JAX steps once SQL has grounded them: index arrays, in pytrees that can be passed to a jitted function.

Each clause has one axis for each of its components (see `tldb.plan.factoring`), with a position for each match.
"""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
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


def static(**options: Any) -> Any:
    return field(metadata={"static": True}, **options)


@register_dataclass
@dataclass(frozen=True)
class Block:
    """A relation or tensor, with one axis for each group of its layout."""

    values: Array  # 0 where nothing is listed
    listed: Array | None  # None: everywhere. An axis of size 1 stands for all of that axis


@register_dataclass
@dataclass(frozen=True)
class Index:
    """For each match of a component, its position on one axis of a block."""

    component: int = static()
    rows: Array | None  # None: the matches are the positions, in order
    found: Array | None = None  # None: every match has a position


@register_dataclass
@dataclass(frozen=True)
class Gather:
    atom: Atom = static()
    joined: bool = static()  # a match counts only where the block lists an element
    absent: bool = static()  # elsewhere it reads as NULL, and not as 0
    indices: tuple[Index, ...]


@register_dataclass
@dataclass(frozen=True)
class Column:
    """A part of the clause that SQL has computed for each match of a component."""

    expr: Expr = static()
    component: int = static()
    values: Array
    valid: Array | None  # None: never NULL


@register_dataclass
@dataclass(frozen=True)
class Scatter:
    """For each match of a component, its position on one axis of the head. These never decrease."""

    component: int = static()
    rows: Array | None  # None: the matches are the positions, in order
    counts: Array | None  # of matches, for each position
    covers: bool = static()  # no count is 0

    @classmethod
    def to(cls, component: int, rows: np.ndarray | None, size: int) -> Scatter:
        counts = None if rows is None else np.bincount(rows, minlength=size).astype(np.int32)
        return cls(component, rows, counts, covers=counts is None or bool(counts.all()))


@register_dataclass
@dataclass(frozen=True)
class SparseMatrix:
    """A gather and the scatter that follows it, as a matrix in compressed rows, and its transpose."""

    gather: int = static()
    axis: int = static()
    starts: Array
    order: Array  # of the matches, by column
    transposed_columns: Array
    transposed_starts: Array


@register_dataclass
@dataclass(frozen=True)
class GroundClause:
    value: Expr | None = static()
    conditions: tuple[Expr, ...] = static()
    sizes: tuple[int, ...] = static()
    gathers: tuple[Gather, ...]
    columns: tuple[Column, ...]
    scatters: tuple[Scatter, ...]
    matrix: SparseMatrix | None = None
    scale: Array | None = None  # makes a mini-batch's sum stand for the whole


@register_dataclass
@dataclass(frozen=True)
class GroundDefinition:
    name: str = static()
    op: Semiring = static()
    shape: tuple[int, ...] = static()
    clauses: tuple[GroundClause, ...]


@dataclass(frozen=True)
class Convergence:
    """When a recursion has settled, and when it has failed to. See `Settings`."""

    exact: frozenset[str]  # the outputs that must stop changing altogether
    relative: float
    noise: float
    most_stale: int
    most_rounds: int


@register_dataclass
@dataclass(frozen=True)
class GroundStep:
    outputs: tuple[str, ...] = static()
    convergence: Convergence | None = static()  # None unless it is recursive
    definitions: tuple[GroundDefinition, ...]

    @property
    def reads(self) -> set[str]:
        names = {gather.atom.name for d in self.definitions for clause in d.clauses for gather in clause.gathers}
        return names - {definition.name for definition in self.definitions}
