"""A module: the definitions that a query needs, and the data that they read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from tldb.errors import Span
from tldb.ir.expr import Atom, Const, Expr, Var, accesses, is_call, keys_of, unique, variables
from tldb.ir.semiring import OR, Semiring
from tldb.ir.types import Type

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa


@dataclass(frozen=True)
class Clause:
    """One rule or equation. Each match of the body gives `value` (None in a rule) to the element `head`.

    A literal of the body is an atom to join, a binding `=`(y, value), a range `in`(i, start, stop), or a condition.
    """

    head: tuple[Expr, ...]
    value: Expr | None
    body: tuple[Expr, ...]
    span: Span | None = field(default=None, compare=False, repr=False)
    declared: tuple[Expr, ...] = ()  # until domains are explicit: an atom for each declared axis of the head

    @cached_property
    def atoms(self) -> tuple[Atom, ...]:
        return tuple(literal for literal in self.body if isinstance(literal, Atom))

    @property
    def parts(self) -> tuple[Expr, ...]:
        return (*self.head, *self.body, *self.declared, *(() if self.value is None else (self.value,)))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return variables(*self.parts)

    @cached_property
    def reads(self) -> tuple[str, ...]:
        return unique(access.name for access in accesses(*self.parts))

    @property
    def contracts(self) -> bool:
        """Whether it sums over an index that ties two matrices, or anything larger, together."""
        wide = [set(keys_of(atom)) for atom in self.atoms if len(keys_of(atom)) > 1]
        shared = {name for k, names in enumerate(wide) for other in wide[:k] for name in names & other}
        return not shared.issubset(variables(*self.head))

    @property
    def only_filters(self) -> bool:
        """Whether one atom has all the variables that are joined or counted through."""
        keys = [set(keys_of(atom)) for atom in self.atoms]
        ranges = any(is_call(literal, "in") for literal in self.body)
        return not ranges and (not keys or set().union(*keys) in keys)

    def map(self, function: Callable[[Expr], Expr]) -> Clause:
        value = None if self.value is None else function(self.value)
        head, body, declared = (tuple(map(function, part)) for part in (self.head, self.body, self.declared))
        return Clause(head, value, body, self.span, declared)


@dataclass(frozen=True)
class Definition:
    """A derived relation or tensor: what its clauses give, combined by its operator."""

    name: str
    op: Semiring
    clauses: tuple[Clause, ...]
    helps: str | None = None  # the program's own name, if the compiler made this definition on its behalf

    @property
    def owner(self) -> str:
        return self.helps or self.name

    @property
    def arity(self) -> int:
        return len(self.clauses[0].head)

    @property
    def span(self) -> Span | None:
        return self.clauses[0].span

    @cached_property
    def reads(self) -> tuple[str, ...]:
        return unique(name for clause in self.clauses for name in clause.reads)

    @property
    def columns(self) -> tuple[str, ...]:
        """A name for each key column: the first variable that a head has there."""
        heads = zip(*(clause.head for clause in self.clauses))
        named = (next((arg.name for arg in args if isinstance(arg, Var)), None) for args in heads)
        return distinct_names((name or f"x{k}" for k, name in enumerate(named)), () if self.op is OR else ["value"])

    def with_clauses(self, clauses: Iterable[Clause]) -> Definition:
        return replace(self, clauses=tuple(clauses))


@dataclass(frozen=True)
class Table:
    """A stored table. Unlike a derived relation it may hold a row twice."""

    name: str
    columns: tuple[str, ...]
    types: tuple[Type, ...]


@dataclass(frozen=True)
class Facts:
    """Rows that the program spells out. Like a table's, they may repeat."""

    name: str
    columns: tuple[str, ...]
    rows: tuple[tuple[Const, ...], ...]


@dataclass(frozen=True, eq=False)
class Array:
    """A dense tensor whose values are given: a literal or a parameter. Without values it is the set of its keys."""

    name: str
    keys: tuple[pa.Array, ...]  # of each axis, sorted
    types: tuple[Type, ...]
    values: np.ndarray | None

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(f"x{k}" for k in range(len(self.keys)))


Entry = Definition | Table | Facts | Array


@dataclass(frozen=True)
class Signature:
    keys: tuple[Type, ...]
    value: Type | None = None  # None for a relation
    absent: bool = False  # an element that is not listed has no value, where otherwise it is 0
    bag: bool = False  # rows may repeat

    @property
    def columns(self) -> tuple[Type, ...]:
        return self.keys if self.value is None else (*self.keys, self.value)


@dataclass
class Module:
    entries: dict[str, Entry] = field(default_factory=dict)
    signatures: dict[str, Signature] = field(default_factory=dict)
    params: frozenset[str] = frozenset()

    @property
    def definitions(self) -> Mapping[str, Definition]:
        return {name: entry for name, entry in self.entries.items() if isinstance(entry, Definition)}

    def free_name(self, name: str) -> str:
        return distinct_names([name], self.entries)[0]

    def copy(self) -> Module:
        return Module(dict(self.entries), dict(self.signatures), self.params)


def is_recursive(stratum: Sequence[Definition]) -> bool:
    return len(stratum) > 1 or stratum[0].name in stratum[0].reads


def dependencies(definitions: Mapping[str, Definition]) -> dict[str, tuple[str, ...]]:
    return {name: definition.reads for name, definition in definitions.items()}


def distinct_names(names: Iterable[str], taken: Iterable[str] = ()) -> tuple[str, ...]:
    """The names, with a suffix on any that SQL would confuse with an earlier or a taken one.

    >>> distinct_names(["x", "X", "value"], taken=["value"])
    ('x', 'X_2', 'value_2')
    """
    seen = {name.casefold() for name in taken}
    result = []
    for name in names:
        candidate, number = name, 1
        while candidate.casefold() in seen:
            number += 1
            candidate = f"{name}_{number}"
        seen.add(candidate.casefold())
        result.append(candidate)
    return tuple(result)
