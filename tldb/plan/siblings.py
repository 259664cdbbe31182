"""Aggregates over the same join. SQL computes such siblings in one pass, however their filters and values differ."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from tldb.ir.expr import Atom, Const, Expr, Var, Wildcard, Window, call, is_call, substitute, variables, walk
from tldb.ir.module import Clause, Definition, Signature
from tldb.ir.semiring import OR
from tldb.ir.types import Type
from tldb.ir.typing import Typing


@dataclass(frozen=True)
class Family:
    """What siblings have in common. Each variable is named after the place where it first occurs."""

    head: tuple[Expr, ...]
    join: tuple[Expr, ...]
    reads: frozenset[str]
    keys: tuple[Type, ...]


@dataclass(frozen=True)
class Sibling:
    definition: Definition
    family: Family
    filters: tuple[Expr, ...]
    value: Expr


def _as_sibling(definition: Definition, signatures: Mapping[str, Signature]) -> Sibling | None:
    clause, *others = definition.clauses
    if others or definition.op is OR or clause.value is None or not clause.atoms or not _is_plain(clause, signatures):
        return None
    places: dict[str, Expr] = {}
    filters: list[Expr] = []
    atoms = []
    for number, atom in enumerate(clause.atoms):
        args = list(atom.args)
        for k, arg in enumerate(atom.args):
            place = Var(f"#{number}.{k}")
            if isinstance(arg, Var):
                places.setdefault(arg.name, place)
            elif signatures[atom.name].bag and isinstance(arg, Wildcard | Const):
                args[k] = place
                filters += [call("==", place, arg)] if isinstance(arg, Const) else []
        atoms.append(atom.with_args(args))
    tests = [substitute(literal, places) for literal in clause.body if not isinstance(literal, Atom)]
    # An equality of variables may be what keeps the join small.
    equalities = [test for test in tests if is_call(test, "==") and len(variables(test)) > 1]
    head, join = (tuple(substitute(part, places) for part in parts) for parts in (clause.head, atoms))
    family = Family(head, (*join, *equalities), frozenset(definition.reads), signatures[definition.name].keys)
    filters += [test for test in tests if test not in equalities]
    return Sibling(definition, family, tuple(filters), substitute(clause.value, places))


def find_siblings(definitions: Mapping[str, Definition], signatures: Mapping[str, Signature]) -> dict[str, Sibling]:
    """The definitions with several siblings. Sharing their join gains more than contracting each of them would."""
    shapes = Counter(map(_shape, definitions.values()))
    likely = (definition for definition in definitions.values() if shapes[_shape(definition)] > 1)
    siblings = [sibling for definition in likely if (sibling := _as_sibling(definition, signatures))]
    sizes = Counter(sibling.family for sibling in siblings)
    return {sibling.definition.name: sibling for sibling in siblings if sizes[sibling.family] > _few(sibling)}


def _shape(definition: Definition) -> object:
    return definition.arity, frozenset(definition.reads)


def _few(sibling: Sibling) -> int:
    return 1 if len(sibling.family.join) < 3 else 2


def _is_plain(clause: Clause, signatures: Mapping[str, Signature]) -> bool:
    if any(is_call(literal, "=", "in") for literal in clause.body):
        return False
    typing = Typing(clause, signatures)
    return not any(isinstance(node, Window) or _may_fail(node, typing) for node in walk(*clause.parts))


def _may_fail(node: Expr, typing: Typing) -> bool:
    """A sibling's expressions are also evaluated on rows that only the others want."""
    if is_call(node, "int", "float", "date", "timestamp"):
        return not typing.of(node.children[0]).temporal
    overflows = is_call(node, "+", "*") and typing.of(node).kind in ("integer", "decimal")
    return overflows or is_call(node, "make_date", "regexp")
