"""Which literal of a body gives each variable its value. The order in which they are written plays no part."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from tldb.ir.expr import Atom, Call, Expr, Var, is_call, keys_of, variables


@dataclass(frozen=True)
class Schedule:
    atoms: tuple[Atom, ...]
    binders: tuple[Call, ...]  # `=`(y, value) and `in`(i, start, stop), each after those whose variable it uses
    conditions: tuple[Expr, ...]  # here `=` and `in` only test
    bound: frozenset[str]


def schedule(body: Iterable[Expr], given: Iterable[str] = ()) -> Schedule:
    """Sort a body's literals by what they do. A variable that none of them can bind is missing from `bound`."""
    literals = tuple(body)
    atoms = tuple(literal for literal in literals if isinstance(literal, Atom))
    waiting = [literal for literal in literals if not isinstance(literal, Atom)]
    bound = {*given, *keys_of(*atoms)}
    binders = []
    while ready := [(binder, literal) for literal in waiting if (binder := _as_binder(literal, bound))]:
        # Where several could bind, the choice must not depend on their order: it may decide the variable's type.
        binder, literal = ready[0] if len(ready) == 1 else min(ready, key=lambda pair: (pair[0].name, repr(pair[0])))
        waiting.remove(literal)
        binders.append(binder)
        bound.update(variables(binder))
    return Schedule(atoms, tuple(binders), tuple(waiting), frozenset(bound))


def _as_binder(literal: Expr, bound: set[str]) -> Call | None:
    if not isinstance(literal, Call) or not is_call(literal, "=", "in"):
        return None
    for target, *sources in [literal.args, literal.args[::-1]] if literal.name == "=" else [literal.args]:
        if isinstance(target, Var) and target.name not in bound and bound.issuperset(variables(*sources)):
            return literal.with_args((target, *sources))
    return None
