"""Statements as they are written. Their expressions are IR nodes whose names are not yet resolved.

The parser makes a `Var` of every bare name that is not capitalised and a `Read` of every other, an `Atom` of every
`name(…)`, and keeps brackets as the call `()`, because they decide where an index is summed.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tldb.errors import Span
from tldb.ir.expr import Atom, Expr, Read, Scalar
from tldb.ir.semiring import Semiring

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class QuotedAtom(Atom):
    """An atom whose name is in backticks, so that it is never taken for a function."""


@dataclass(frozen=True)
class Rule:
    head: Atom
    body: tuple[Expr, ...]


@dataclass(frozen=True)
class Equation:
    head: Read
    dotted: tuple[str, ...]
    op: Semiring
    value: Expr
    body: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Elements:
    """Nested lists `[…]` and maps `{key: …}` of numbers."""

    values: np.ndarray
    keys: tuple[tuple[Scalar, ...] | None, ...]  # None for an axis that is written as a list
    span: Span


@dataclass(frozen=True)
class TensorLiteral:
    head: Read
    op: Semiring
    elements: Elements


@dataclass(frozen=True)
class ColumnAxis:
    relation: str
    column: str
    span: Span


@dataclass(frozen=True)
class StoredValue:
    """`stored("file")`: the values of a parameter are in a file beside the program."""

    file: str
    span: Span


@dataclass(frozen=True)
class Declaration:
    """`param` or `tensor`."""

    learned: bool
    name: str
    axes: tuple[Expr | ColumnAxis, ...]
    type: str | None
    start: Expr | Elements | StoredValue | None
    span: Span  # of the name
    start_span: Span  # of `= start`, or the empty place where that would be


@dataclass(frozen=True)
class Query:
    body: tuple[Expr, ...]
    span: Span


Statement = Rule | Equation | TensorLiteral | Declaration | Query
