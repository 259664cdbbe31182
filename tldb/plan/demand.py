"""Backward chaining: a definition that is read only at some keys is computed only there (magic sets).

Two things make a demand worth passing down. A constant limits a recursion, as in `Ancestor(Alice, x)?`. And a table
limits an outer product, as `ratings(u, i, r)` does `Guess[u, i] = U[u, k] V[i, k]`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from tldb.analysis.signatures import infer
from tldb.ir.expr import Access, Atom, Const, Expr, Var, Window, accesses, keys_of, unique, walk
from tldb.ir.graph import connected, postorder, strata
from tldb.ir.module import Array, Clause, Definition, Module, dependencies, is_recursive
from tldb.ir.semiring import OR
from tldb.ir.typing import Typing
from tldb.plan.estimates import Estimates, Statistics

_LARGE_PRODUCT = 1_000_000  # elements
_WORTHWHILE_SHARE = 0.05

_Reader = tuple[Clause, Access, Collection[str]]  # a read, in its clause, with the names of the clause's stratum


@dataclass(frozen=True)
class _Use:
    access: Access
    drivers: tuple[Atom, ...]  # the atoms of its clause that limit its keys
    bound: frozenset[int]


def restricted(module: Module, targets: Sequence[str], statistics: Statistics) -> Module:
    return _Demand(module, targets, statistics).module


class _Demand:
    def __init__(self, module: Module, targets: Sequence[str], statistics: Statistics) -> None:
        self.module, self._estimates = module.copy(), Estimates(module, statistics)
        self._graph, self._demands = dependencies(definitions := module.definitions), set[str]()
        ordered = [[definitions[name] for name in names] for names in strata(self._graph, targets)]
        self._above_recursion, self._products, self._learned = set[str](), set[str](), set(module.params)
        for stratum in ordered:
            names, reads = [d.name for d in stratum], [name for d in stratum for name in d.reads]
            self._above_recursion.update(names if is_recursive(stratum) or self._above_recursion & {*reads} else ())
            self._products.update(names if not is_recursive(stratum) and self._is_outer_product(stratum[0]) else ())
            self._learned.update(names if self._learned.intersection(reads) else ())
        readers: dict[str, list[_Reader]] = defaultdict(list)
        for stratum in reversed(ordered):
            names = [definition.name for definition in stratum]
            if set(names).isdisjoint(targets):
                stratum = self._restrict(stratum, readers)
            for clause in (clause for definition in stratum for clause in definition.clauses):
                for access in (access for access in accesses(*clause.parts) if access.name not in names):
                    readers[access.name].append((clause, access, names))

    def _restrict(self, stratum: list[Definition], readers: Mapping[str, list[_Reader]]) -> list[Definition]:
        members = {definition.name: definition for definition in stratum}
        first = stratum[0]
        outer = first.name in self._products
        recursive = first.name in self._above_recursion
        if not outer and not recursive:
            return stratum
        uses = [self._use(*reader, not recursive) for name in members for reader in readers[name]]
        bound = {name: set(self._restrictable(definition)) for name, definition in members.items()}
        for use in uses:
            bound[use.access.name] &= use.bound
        inner = self._within(members, bound)
        if not all(bound.values()) or (not recursive and not self._pays(first, uses, bound[first.name])):
            return stratum

        def demand(name: str, args: Sequence[Expr]) -> Atom:
            return Atom(f"{name}.wanted", tuple(args[k] for k in sorted(bound[name])))

        rules: dict[str, list[Clause]] = defaultdict(list)
        for use, owner in [*((use, None) for use in uses), *inner]:
            wanted = demand(use.access.name, use.access.args)
            body = (*([demand(*owner)] if owner else []), *use.drivers)
            if body[:1] != (wanted,):
                rules[wanted.name].append(Clause(wanted.args, None, body, use.access.span))
        demands = [Definition(name, OR, unique(clauses)) for name, clauses in rules.items()]
        if len(demands) < len(members):
            return stratum
        infer(demands, self.module.signatures)
        self._demands.update(rules)
        stratum = [
            d.with_clauses(replace(c, body=(demand(d.name, c.head), *c.body)) for c in d.clauses) for d in stratum
        ]
        self.module.entries |= {definition.name: definition for definition in (*demands, *stratum)}
        return stratum

    def _use(self, clause: Clause, access: Access, reader: Collection[str], from_tables: bool) -> _Use:
        usable = self._usable(clause, access, reader)
        drivers = [atom for atom in usable if atom.name in self._demands]
        if from_tables:
            widest = max(usable, key=lambda atom: len({*keys_of(atom)} & {*keys_of(access)}), default=None)
            drivers += [widest] if widest and len({*keys_of(widest)} & {*keys_of(access)}) > 1 else []
        return self._limited(clause, access, unique(drivers), ())

    def _usable(self, clause: Clause, access: Access, reader: Collection[str]) -> list[Atom]:
        """The atoms that can be computed before what is read, and that no other demand will change."""
        return [
            atom
            for atom in clause.atoms
            if atom.name in self._demands or (atom.name not in reader and self._is_plain(atom, access.name))
        ]

    def _is_plain(self, atom: Atom, read: str) -> bool:
        needs = {atom.name, *postorder(self._graph, [atom.name])}
        simple = all(not arg.children for arg in atom.args) and not isinstance(self.module.entries[atom.name], Array)
        return simple and needs.isdisjoint([read, *self._above_recursion, *self._products, *self._learned])

    def _limited(self, clause: Clause, access: Access, drivers: Sequence[Atom], given: Collection[str]) -> _Use:
        """A key of another type is not passed on, since the comparison would then be made in another type."""
        known, keys = {*given, *keys_of(*drivers)}, self.module.signatures[access.name].keys
        limited = [
            k
            for k, arg in enumerate(access.args)
            if isinstance(arg, Const) or (isinstance(arg, Var) and arg.name in known)
        ]
        typing = Typing(clause, self.module.signatures) if limited else None
        return _Use(
            access,
            tuple(drivers),
            frozenset(k for k in limited if typing and typing.of(access.args[k]).kind == keys[k].kind),
        )

    def _within(
        self, members: Mapping[str, Definition], bound: dict[str, set[int]]
    ) -> list[tuple[_Use, tuple[str, tuple[Expr, ...]] | None]]:
        """The uses inside a recursion, each with the head that it serves. `bound` shrinks to what they all keep."""
        while True:
            found: list[tuple[_Use, tuple[str, tuple[Expr, ...]] | None]] = []
            for name, clause in ((name, clause) for name, d in members.items() for clause in d.clauses):
                given = [arg.name for k, arg in enumerate(clause.head) if k in bound[name] and isinstance(arg, Var)]
                for access in (access for access in accesses(*clause.parts) if access.name in members):
                    usable = [] if set(given) >= set(keys_of(access)) else self._usable(clause, access, members)
                    groups = connected(clause.variables, [given, *map(keys_of, usable)])
                    reached = next((group for group in groups if given and given[0] in group), frozenset())
                    drivers = [atom for atom in usable if reached.intersection(keys_of(atom))]
                    wanted = {
                        arg.name
                        for k, arg in enumerate(access.args)
                        if k in bound[access.name] and isinstance(arg, Var)
                    }
                    found.append(
                        (
                            self._limited(clause, access, [] if wanted <= {*given} else drivers, given),
                            (name, clause.head),
                        )
                    )
            if all(bound[use.access.name] <= use.bound for use, _ in found):
                return found
            for use, _ in found:
                bound[use.access.name] &= use.bound

    def _restrictable(self, definition: Definition) -> list[int]:
        """Not a computed key, nor one along which a rank compares the elements."""

        def allows(clause: Clause, arg: Expr) -> bool:
            along = [name for node in walk(*clause.parts) if isinstance(node, Window) for name in node.along]
            joined = isinstance(arg, Var) and arg.name in keys_of(*clause.atoms) and arg.name not in along
            return joined or isinstance(arg, Const)

        return [k for k in range(definition.arity) if all(allows(c, c.head[k]) for c in definition.clauses)]

    def _pays(self, definition: Definition, uses: Sequence[_Use], bound: Collection[int]) -> bool:
        size = self._estimates.size(definition.name)
        if size.rows < _LARGE_PRODUCT:
            return False
        wanted = sum(min((self._rows(atom.name) for atom in use.drivers), default=1) for use in uses)
        keys = replace(size, distinct=tuple(size.distinct[k] for k in bound)).cells
        return wanted < _WORTHWHILE_SHARE * keys

    def _rows(self, name: str) -> float:
        if name not in self._demands:
            return self._estimates.rows(name)
        rules = self.module.definitions[name].clauses
        return sum(min((self._rows(a.name) for a in rule.atoms if a.name != name), default=1) for rule in rules)

    def _is_outer_product(self, definition: Definition) -> bool:
        """Whether it may list every pair of keys, and so far more than any table holds."""

        def spreads(clause: Clause) -> bool:
            keys = {arg.name for arg in clause.head if isinstance(arg, Var)}
            limits = (atom for atom in clause.atoms if atom.name not in self._products)
            return len(keys) > 1 and not any(keys <= set(keys_of(atom)) for atom in limits)

        return definition.op is not OR and any(map(spreads, definition.clauses))
