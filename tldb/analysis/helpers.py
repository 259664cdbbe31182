"""Definitions that the compiler adds to a module on behalf of the program's own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from tldb.analysis.signatures import infer
from tldb.ir.expr import Atom, Var, as_vars, substitute, variables
from tldb.ir.module import Clause, Definition, Module
from tldb.ir.semiring import Semiring


class Helpers:
    """Adds helpers to a module, and hands out the same one where the same thing is asked for twice."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.recursive: set[str] = set()  # their helpers may be part of a loop, where no other reader can reach them
        self._known: dict[tuple[object, ...], str] = {}
        self._counts: Counter[str] = Counter()

    def define(self, owner: str, op: Semiring, clauses: Iterable[Clause], shared: bool = True) -> str:
        clauses = tuple(clauses)
        key = (op, frozenset(Counter(map(canonical, clauses)).items()), owner in self.recursive and owner)
        if shared and key in self._known:
            return self._known[key]
        name = owner
        while name in self.module.entries or name == owner:
            self._counts[owner] += 1
            name = f"{owner}.{self._counts[owner]}"
        self.module.entries[name] = definition = Definition(name, op, clauses, helps=owner)
        infer([definition], self.module.signatures)
        self._known[key] = name
        return name

    def atom(self, owner: str, op: Semiring, clauses: Sequence[Clause], shared: bool = True) -> Atom:
        """Define a helper whose clauses have the same variables in their heads, and refer to it by those."""
        names = variables(*clauses[0].head)
        # Where no clause can give a NULL key, saying so lets SQL join on plain equality.
        strict = [name for name in names if all(any(name in a.strict for a in clause.atoms) for clause in clauses)]
        return Atom(self.define(owner, op, clauses, shared), as_vars(names), frozenset(strict), span=clauses[0].span)


def canonical(clause: Clause) -> Clause:
    """The clause with its variables named in order of first mention."""
    renaming = {name: Var(f"#{number}") for number, name in enumerate(clause.variables)}
    return clause.map(lambda part: substitute(part, renaming))
