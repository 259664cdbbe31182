"""Expressions: immutable trees, each node with a source span that equality ignores."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import is_
from typing import NamedTuple, Self, TypeVar

from tldb.errors import Span


class Duration(NamedTuple):
    amount: int
    unit: str


Scalar = bool | int | float | str | datetime.date | Duration


@dataclass(frozen=True)
class Expr:
    span: Span | None = field(default=None, compare=False, repr=False, kw_only=True)

    @property
    def children(self) -> tuple[Expr, ...]:
        return ()

    @property
    def free(self) -> tuple[str, ...]:
        return ()


@dataclass(frozen=True)
class Var(Expr):
    name: str

    @property
    def free(self) -> tuple[str, ...]:
        return (self.name,)


@dataclass(frozen=True)
class Wildcard(Expr):
    """An argument that matches anything."""


@dataclass(frozen=True)
class Const(Expr):
    value: Scalar
    kind: type = field(init=False, repr=False)  # keeps 1, 1.0 and true apart

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", type(self.value))


@dataclass(frozen=True)
class Node(Expr):
    """An expression with operands."""

    name: str
    args: tuple[Expr, ...]

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.args

    @cached_property
    def free(self) -> tuple[str, ...]:
        return variables(*self.args)

    def with_args(self, args: Iterable[Expr]) -> Self:
        new = tuple(args)
        return self if len(new) == len(self.args) and all(map(is_, new, self.args)) else replace(self, args=new)


@dataclass(frozen=True)
class Call(Node):
    """A built-in function or an operator. `+` and `*` take any number of operands; `a - b` is `a + neg(b)`."""


@dataclass(frozen=True)
class Access(Node):
    """A look at one element of a relation or tensor.

    NULL is a key like any other, except that the access sees no row with NULL under a variable in `strict`.
    """

    strict: frozenset[str] = frozenset()

    @property
    def atom(self) -> Atom:
        return Atom(self.name, self.args, self.strict, span=self.span)


@dataclass(frozen=True)
class Atom(Access):
    """True where a relation holds, or where a tensor lists an element. As a literal of a body, it is joined."""

    columns: tuple[Var, ...] = ()  # of a table that is read by column name, until the table is known


@dataclass(frozen=True)
class Read(Access):
    """A tensor's element: if it is not listed, then 0, or NULL for a tensor that has absent values."""


@dataclass(frozen=True)
class Reduce(Node):
    """`sum(j: …)` and its kin. The name is the operator and the one argument is what it reduces."""

    indices: tuple[str, ...]

    @cached_property
    def free(self) -> tuple[str, ...]:
        return tuple(name for name in variables(*self.args) if name not in self.indices)


@dataclass(frozen=True)
class Window(Node):
    """`softmax`, `rank` and their kin: a function of the elements that agree on `within` and differ along `along`."""

    within: tuple[str, ...]
    along: tuple[str, ...]

    @cached_property
    def free(self) -> tuple[str, ...]:
        return unique([*self.within, *self.along, *variables(*self.args)])


ZERO, ONE, TRUE = Const(0), Const(1), Const(True)
T = TypeVar("T")


def call(name: str, *args: Expr, span: Span | None = None) -> Call:
    return Call(name, args, span=span)


def is_call(expr: Expr | None, *names: str) -> bool:
    return isinstance(expr, Call) and expr.name in names


def is_positive(expr: Expr) -> bool:
    return isinstance(expr, Const) and isinstance(expr.value, int | float) and expr.value > 0


def joined(name: str, operands: Iterable[Expr], neutral: Expr) -> Expr:
    """The operands under an associative operator, without its neutral element."""
    kept = tuple(operand for operand in operands if operand != neutral)
    return Call(name, kept, span=kept[0].span) if len(kept) > 1 else kept[0] if kept else neutral


def walk(*exprs: Expr) -> Iterator[Expr]:
    """Every node, parents first and from left to right."""
    stack = list(reversed(exprs))
    while stack:
        yield (expr := stack.pop())
        stack.extend(reversed(expr.children))


def descend(expr: Expr, function: Callable[[Expr], Expr]) -> Expr:
    """The node with the function applied to each of its operands."""
    return expr.with_args(map(function, expr.args)) if isinstance(expr, Node) else expr


def transform(expr: Expr, function: Callable[[Expr], Expr]) -> Expr:
    """Rebuild a tree from the leaves up."""
    return function(descend(expr, lambda child: transform(child, function)))


def unique(items: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))


def variables(*exprs: Expr) -> tuple[str, ...]:
    """The free variables, in order of first mention."""
    return unique([name for expr in exprs for name in expr.free])


def as_vars(names: Iterable[str]) -> tuple[Expr, ...]:
    return tuple(map(Var, names))


def keys_of(*nodes: Node) -> tuple[str, ...]:
    """The variables that are arguments by themselves, and so are bound where such a node is joined."""
    return unique(arg.name for node in nodes for arg in node.args if isinstance(arg, Var))


def mention(name: str, *exprs: Expr) -> Span | None:
    """The place where a variable first occurs."""
    return next((node.span for node in walk(*exprs) if node == Var(name) and node.span), None)


def accesses(*exprs: Expr) -> Iterator[Access]:
    return (node for node in walk(*exprs) if isinstance(node, Access))


def substitute(expr: Expr, values: Mapping[str, Expr]) -> Expr:
    """Replace variables. No index of a reduction may share a name with one of them."""

    def renamed(name: str) -> str:
        value = values.get(name)
        return value.name if isinstance(value, Var) else name

    def visit(node: Expr) -> Expr:
        if isinstance(node, Var) and node.name in values:
            return replace(values[node.name], span=node.span)
        if isinstance(node, Access):
            return replace(node, strict=frozenset(map(renamed, node.strict)))
        if isinstance(node, Window):
            return replace(node, within=tuple(map(renamed, node.within)), along=tuple(map(renamed, node.along)))
        return node

    return transform(expr, visit)


def operands(expr: Expr, operator: str, whole: Container[Expr] = ()) -> tuple[Expr, ...]:
    """The operands of nested uses of an associative operator. Those in `whole` are not taken apart."""
    if is_call(expr, operator) and expr not in whole:
        return tuple(part for operand in expr.children for part in operands(operand, operator, whole))
    return (expr,)


def signed_terms(expr: Expr) -> list[tuple[bool, Expr]]:
    """The operands of a `+`, each with whether it is subtracted."""
    first, *rest = expr.children
    return [(False, first), *((True, term.children[0]) if is_call(term, "neg") else (False, term) for term in rest)]


def factors(expr: Expr, whole: Container[Expr] = ()) -> tuple[Expr, ...]:
    """The factors of a product. A divisor `b` is the factor `1 / b`, and a sign is the factor -1."""
    if not is_call(expr, "*", "neg", "/") or expr in whole:
        return (expr,)
    first, *rest = expr.children
    if is_call(expr, "/"):
        return (expr,) if first == ONE else (*factors(first, whole), call("/", ONE, *rest, span=expr.span))
    sign = (Const(-1),) if is_call(expr, "neg") else ()
    return (*sign, *(factor for operand in expr.children for factor in factors(operand, whole)))
