"""Divides a clause between the engines.

The variables of a clause fall into *components* that nothing sparse ties to each other. SQL lists the matches of each
component by itself, with their positions in the arrays that the clause reads. JAX then works on one axis for each
component. In `H[n, d] = Edge(n, m) X[m, d]` the components are the edges (n, m) and the features d; in a dense product
each index is a component of its own, and the clause is an einsum.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tldb.errors import Error
from tldb.ir.body import schedule
from tldb.ir.expr import (
    Access,
    Atom,
    Call,
    Const,
    Expr,
    Var,
    Window,
    accesses,
    is_call,
    substitute,
    unique,
    variables,
    walk,
)
from tldb.ir.functions import CONDITIONS, MATHEMATICS, OPERATORS
from tldb.ir.graph import connected
from tldb.ir.module import Clause, Definition, Signature
from tldb.ir.printer import show
from tldb.ir.typing import Typing
from tldb.plan.steps import Layout, dense_layout, group_name

_NO_VARIABLE = ""  # stands in for the variables of a part that has none


class NotForTensors(Error):
    """A clause asks of an array what only SQL can do."""


@dataclass(frozen=True)
class Place:
    """One group of an array, and the component whose matches say where to look in it."""

    component: int
    keys: Atom  # over the tensor that gives the group's positions


@dataclass(frozen=True)
class Factored:
    bodies: tuple[tuple[Expr, ...], ...]  # of each component
    columns: Mapping[Expr, int]  # what SQL computes for each match, and of which component
    arrays: Mapping[Atom, tuple[Place, ...]]
    joined: frozenset[Atom]  # the arrays that must list an element for a match to count
    conditions: tuple[Expr, ...]  # those that depend on arrays
    value: Expr | None
    head: tuple[Place, ...]
    head_layout: Layout


def choose_layouts(
    definitions: Sequence[Definition], inputs: Mapping[str, Layout], signatures: Mapping[str, Signature]
) -> dict[str, Layout]:
    """The densest layouts that all clauses of some definitions can write to, along with those of their inputs."""
    layouts = {**inputs, **{definition.name: dense_layout(definition.arity) for definition in definitions}}
    changed = True
    while changed:
        changed = False
        for definition in definitions:
            for clause in definition.clauses:
                layout = factor(definition.name, clause, layouts, signatures).head_layout
                changed |= layout != layouts[definition.name]
                layouts[definition.name] = layout
    return layouts


def factor(name: str, clause: Clause, layouts: Mapping[str, Layout], signatures: Mapping[str, Signature]) -> Factored:
    """Factor a clause of the definition `name`. The tensors in `layouts` are arrays."""
    return _Factoring(name, clause, layouts, signatures).result()


def ordinal(variable: str) -> Expr:
    """A number for each key of a variable, from the greatest key down."""
    return Window("dense_rank", (Var(variable),), (), ())


class _Factoring:
    def __init__(
        self, name: str, clause: Clause, layouts: Mapping[str, Layout], signatures: Mapping[str, Signature]
    ) -> None:
        self._layouts = layouts
        self._clause = clause = self._without_array_bindings(clause)
        self._typing = Typing(clause, signatures)
        self._head = Atom(name, clause.head)
        self._static = [literal for literal in clause.body if not self._reads_array(literal)]
        self._conditions = [part for part in clause.body if self._reads_array(part) and not isinstance(part, Atom)]
        self._computed = [*self._conditions, *(() if clause.value is None else (clause.value,))]
        self._arrays = unique(access.atom for access in accesses(*clause.parts) if access.name in layouts)
        for key in (*clause.head, *(arg for access in accesses(*clause.parts) for arg in access.args)):
            if self._reads_array(key):
                raise NotForTensors(f"`{show(key)}` is learned, so it cannot be a key", key.span or clause.span)
        whole = [*self._static, *self._leaves(self._computed, together=False)]
        whole += [keys for atom in (*self._arrays, self._head) for keys in self._group_keys(atom)]
        links = [variables(part) or (_NO_VARIABLE,) for part in whole]
        components = connected(unique(name for link in links for name in link), links)
        self._component = {name: k for k, component in enumerate(components) for name in component}
        self._count = len(components)

    def result(self) -> Factored:
        joined = [atom for atom in self._clause.atoms if atom.name in self._layouts]
        literals = [*self._static, *(keys for atom in joined for keys in self._group_keys(atom))]
        head = self._places(self._head)
        written: dict[int, list[int]] = {place.component: [] for place in head}
        for place, group in zip(head, self._layouts[self._head.name]):
            written[place.component] += group
        return Factored(
            bodies=tuple(tuple(part for part in literals if self._home(part) == k) for k in range(self._count)),
            columns={leaf: self._home(leaf) for leaf in self._leaves(self._computed, together=True)},
            arrays={atom: self._places(atom) for atom in self._arrays},
            joined=frozenset(joined),
            conditions=tuple(self._conditions),
            value=self._clause.value,
            head=head,
            head_layout=tuple(tuple(sorted(group)) for group in written.values()),
        )

    def _reads_array(self, expr: Expr) -> bool:
        return any(
            (isinstance(node, Access) and node.name in self._layouts) or is_call(node, "dropout") for node in walk(expr)
        )

    def _without_array_bindings(self, clause: Clause) -> Clause:
        """SQL cannot bind a variable to what an array holds, so each use of the variable reads the array itself."""
        while binder := next(filter(self._reads_array, schedule(clause.body).binders), None):
            if binder.name != "=":
                raise NotForTensors("a range cannot depend on a learned value", binder.span)
            inline = partial(substitute, values={variables(binder.args[0])[0]: binder.args[1]})
            rest = tuple(part for part in clause.body if part not in (binder, binder.with_args(binder.args[::-1])))
            clause = replace(clause, body=rest).map(inline)
        return clause

    def _group_keys(self, atom: Atom) -> list[Atom]:
        return [
            Atom(group_name(atom.name, g), args, atom.strict.intersection(variables(*args)))
            for g, group in enumerate(self._layouts[atom.name])
            for args in [tuple(atom.args[column] for column in group)]
        ]

    def _home(self, *parts: Expr) -> int:
        return self._component[(*variables(*parts), _NO_VARIABLE)[0]]

    def _places(self, atom: Atom) -> tuple[Place, ...]:
        return tuple(Place(self._home(keys), keys) for keys in self._group_keys(atom))

    def _leaves(self, exprs: Sequence[Expr], together: bool) -> Iterator[Expr]:
        """The parts that SQL computes: the least that it must or, `together`, the most that one component allows."""
        for expr in exprs:
            numeric = self._is_arithmetic(expr)
            if not self._reads_array(expr):
                if isinstance(expr, Const) and self._typing.of(expr).numeric:
                    continue
                # Keys are compared in SQL, where no two of them round to one float.
                divisible = numeric and not is_call(expr, *CONDITIONS, "%")
                if divisible and not (together and len({self._component[name] for name in variables(expr)}) == 1):
                    yield from self._leaves(expr.children, together)
                else:
                    yield expr
            elif isinstance(expr, Window):
                yield from map(ordinal, (*expr.within, *expr.along))
            elif numeric:
                yield from self._leaves(expr.children, together)
            elif not isinstance(expr, Access):
                raise NotForTensors(f"`{show(expr)}` mixes a learned value with text or dates", expr.span)

    def _is_arithmetic(self, expr: Expr) -> bool:
        known = isinstance(expr, Call) and (expr.name in MATHEMATICS or expr.name in OPERATORS)
        return known and all(self._typing.of(part).numeric for part in (expr, *expr.children))
