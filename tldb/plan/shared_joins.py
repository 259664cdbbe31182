"""Rules of one round that join their new rows to the same relation do so together: A·S ∪ B·S = (A ∪ B)·S."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from functools import partial

from tldb.analysis.helpers import Helpers
from tldb.ir.expr import Atom, Expr, Var, as_vars, keys_of, substitute, unique, variables
from tldb.ir.module import Clause, Definition
from tldb.ir.semiring import OR
from tldb.ir.typing import Typing


def with_shared_joins(definition: Definition, new: Collection[str], helpers: Helpers) -> Definition:
    """`new`: the relations that hold only what the last round added."""
    if definition.op is not OR:
        return definition
    groups: dict[object, list[tuple[Clause, Clause]]] = defaultdict(list)
    for clause in definition.clauses:
        renamed = _new_rows_first(clause, new)
        if renamed:
            keys, typing = _passed(renamed), Typing(renamed, helpers.module.signatures)
            part = Typing(Clause(keys, None, renamed.body[:1]), helpers.module.signatures)
            types = tuple(side.of(key) for side in (typing, part) for key in keys)
            groups[renamed.head, renamed.body[1], keys, types].append((clause, renamed))
        else:
            groups[clause] = [(clause, clause)]

    def merged(group: list[tuple[Clause, Clause]]) -> Clause:
        original, first = group[0]
        if len(group) == 1:
            return original
        parts = [Clause(_passed(first), None, clause.body[:1], clause.span) for _, clause in group]
        return Clause(first.head, None, (helpers.atom(definition.owner, OR, parts), first.body[1]), first.span)

    return definition.with_clauses(map(merged, groups.values()))


def _new_rows_first(clause: Clause, new: Collection[str]) -> Clause | None:
    """A plain join of new rows to others, its variables named by their places in the head and in the second atom."""
    plain = len(clause.atoms) == len(clause.body) == 2 and all(isinstance(arg, Var) for arg in clause.head)
    atoms: list[Atom] = sorted(clause.atoms, key=lambda atom: atom.name not in new)
    if not plain or [atom.name in new for atom in atoms] != [True, False]:
        return None
    if any(arg.children for atom in atoms for arg in atom.args) or not {*keys_of(atoms[0])} & {*keys_of(atoms[1])}:
        return None
    names = unique([*variables(*clause.head), *keys_of(atoms[1]), *keys_of(atoms[0])])
    renaming = {name: Var(f"x{number}") for number, name in enumerate(names)}
    return Clause(clause.head, None, tuple(atoms), clause.span).map(partial(substitute, values=renaming))


def _passed(clause: Clause) -> tuple[Expr, ...]:
    """What the rest of the clause needs from its first atom."""
    return as_vars(sorted({*keys_of(clause.atoms[0])} & {*variables(*clause.head, clause.body[1])}))
