"""The columns and rows of a stored table that a module can see. No others need to be fetched."""

from __future__ import annotations

import datetime
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from tldb.ir.expr import Access, Call, Const, Scalar, Var, Wildcard, accesses
from tldb.ir.module import Clause, Module
from tldb.ir.types import Type
from tldb.ir.typing import Typing

_MIRRORED = {"=": "=", "==": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_EXACT = 2**53  # up to here, integers compare alike as floats
_MOST_ALTERNATIVES = 100


@dataclass(frozen=True)
class Comparison:
    column: int
    operator: str
    value: Scalar


@dataclass(frozen=True)
class Need:
    """Some columns, in the rows that pass all the comparisons of any one alternative."""

    columns: frozenset[int]
    alternatives: frozenset[frozenset[Comparison]] = frozenset([frozenset()])

    def covers(self, other: Need) -> bool:
        rows = all(any(ours <= theirs for ours in self.alternatives) for theirs in other.alternatives)
        return rows and self.columns >= other.columns


def needs(module: Module, tables: Collection[str]) -> dict[str, Need]:
    columns, alternatives = defaultdict[str, set[int]](set), defaultdict[str, set[frozenset[Comparison]]](set)
    for clause in (clause for definition in module.definitions.values() for clause in definition.clauses):
        for access in (access for access in accesses(*clause.parts) if access.name in tables):
            columns[access.name].update(k for k, arg in enumerate(access.args) if arg != Wildcard())
            alternatives[access.name].add(frozenset(_comparisons(access, clause, module)))
    return {
        name: Need(frozenset(columns[name]), frozenset(found if len(found) <= _MOST_ALTERNATIVES else [frozenset()]))
        for name, found in alternatives.items()
    }


def _comparisons(access: Access, clause: Clause, module: Module) -> Iterator[Comparison]:
    """What a row must pass for this access to it to matter."""
    for k, (arg, stored) in enumerate(zip(access.args, module.signatures[access.name].keys)):
        found = [("=", arg.value)] if isinstance(arg, Const) else []
        if isinstance(arg, Var) and access in clause.atoms and (bounds := list(_bounds(arg, clause))):
            converted = Typing(clause, module.signatures).of(arg).kind != stored.kind  # by a join, which may round it
            found = [] if converted else bounds
        yield from (Comparison(k, operator, value) for operator, value in found if _portable(stored, operator, value))


def _bounds(variable: Var, clause: Clause) -> Iterator[tuple[str, Scalar]]:
    for literal in clause.body:
        match literal:
            case Call(name, (left, Const(value))) if name in _MIRRORED and left == variable:
                yield name.replace("==", "="), value
            case Call(name, (Const(value), right)) if name in _MIRRORED and right == variable:
                yield _MIRRORED[name], value


def _portable(stored: Type, operator: str, value: Scalar) -> bool:
    """Whether every database keeps at least the rows that tldb would. Each orders text in its own way."""
    match value:
        case bool():
            return stored.kind == "boolean"
        case int():
            return stored.kind in ("integer", "decimal", "float") and abs(value) < _EXACT
        case float():
            return stored.kind == "float" and abs(value) < _EXACT
        case str():
            return stored.kind == "text" and operator == "=" and "\0" not in value
        case datetime.date():
            return stored.temporal and getattr(value, "tzinfo", None) is None
    return False
