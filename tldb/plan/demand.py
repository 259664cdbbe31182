"""Backward chaining: a definition that is read only at some keys is computed only there (magic sets).

Two things make a demand worth passing down. A constant or a selective table limits a recursion, as in
`Ancestor(Alice, x)?`. And a table limits an outer product, as `ratings(u, i, r)` does `Guess[u, i] = U[u, k] V[i, k]`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tldb.analysis.signatures import infer
from tldb.ir.expr import (
    Access,
    Atom,
    Const,
    Expr,
    Var,
    Wildcard,
    Window,
    accesses,
    call,
    is_call,
    keys_of,
    unique,
    variables,
    walk,
)
from tldb.ir.graph import connected, postorder, strata
from tldb.ir.module import Array, Clause, Definition, Module, dependencies, is_recursive
from tldb.ir.semiring import OR
from tldb.ir.typing import Typing
from tldb.plan.estimates import Estimates, Statistics
from tldb.plan.reversal import walked

_LARGE_PRODUCT = 1_000_000  # elements
_WORTHWHILE_SHARE = 0.05  # of its keys
_SELECTIVE_SHARE = 0.5  # of the keys of a recursion

_Reader = tuple[Clause, Access, Collection[str]]  # a read, in its clause, with the names of the clause's stratum


@dataclass(frozen=True)
class _Use:
    access: Access
    drivers: tuple[Expr, ...]  # the literals of its clause that limit its keys
    bound: frozenset[int]


def restricted(module: Module, targets: Sequence[str], statistics: Statistics, reversing: bool) -> Module:
    return _Demand(module, targets, statistics, reversing).module


class _Demand:
    def __init__(self, module: Module, targets: Sequence[str], statistics: Statistics, reversing: bool) -> None:
        self.module, self._reversing = module.copy(), reversing
        self._given, self._estimates = module, Estimates(module, statistics)  # know nothing of what is added here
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
        on_recursion = first.name in self._above_recursion
        if not outer and not on_recursion:
            return stratum
        uses = [self._use(*reader, not on_recursion) for name in members for reader in readers[name]]
        bound = {name: set(self._restrictable(definition)) for name, definition in members.items()}
        for use in uses:
            bound[use.access.name] &= use.bound
        wanted_as = {name: self.module.free_name(f"{name}.wanted") for name in members}
        reversal = self._reversal(stratum, uses, sorted(bound[first.name]), wanted_as[first.name])
        inner = [] if reversal else self._within(members, bound)
        if not all(bound.values()) or (not on_recursion and not self._pays(first, uses, bound[first.name])):
            return stratum

        def demand(name: str, args: Sequence[Expr]) -> Atom:
            return Atom(wanted_as[name], tuple(args[k] for k in sorted(bound[name])))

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
        if members.keys().isdisjoint(name for definition in demands for name in definition.reads):
            self._demands.update(rules)  # any other would tie what the recursion reads into it
        if reversal and reversal[:-1]:
            infer(reversal[:-1], self.module.signatures)

        def guarded(name: str, clause: Clause) -> Clause:
            guard = demand(name, clause.head)
            implied = any(atom.name == name and demand(name, atom.args) == guard for atom in clause.atoms)
            return clause if implied else replace(clause, body=(guard, *clause.body))

        stratum = reversal or [d.with_clauses(guarded(d.name, clause) for clause in d.clauses) for d in stratum]
        self.module.entries |= {definition.name: definition for definition in (*demands, *stratum)}
        return stratum

    def _reversal(
        self, stratum: list[Definition], uses: Sequence[_Use], bound: list[int], wanted: str
    ) -> list[Definition] | None:
        """It pairs each wanted key with what that reaches, so it pays only if they are fewer than the riding keys."""
        first, drivers = stratum[0], [use for use in uses if any(accesses(*use.drivers))]
        if (
            not (self._reversing and bound and len(stratum) == 1 and is_recursive(stratum))
            or first.name in self._learned
        ):
            return None
        if drivers:
            riding = (count for k, count in enumerate(self._estimates.size(first.name).distinct) if k not in bound)
            if sum(map(self._wanted_rows, drivers)) > math.prod(riding):
                return None
        return walked(first, bound, wanted, self.module)

    def _wanted_rows(self, use: _Use) -> float:
        names = [access.name for access in accesses(*use.drivers)]
        if self._demands.isdisjoint(names):
            return self._estimates.body(use.drivers).project(variables(use.access)).rows
        return min(map(self._rows, names))

    def _use(self, clause: Clause, access: Access, reader: Collection[str], of_product: bool) -> _Use:
        usable = self._usable(clause, access, reader)
        drivers: list[Expr] = [atom for atom in usable if atom.name in self._demands]
        if of_product:
            widest = max(usable, key=lambda atom: len({*keys_of(atom)} & {*keys_of(access)}), default=None)
            drivers += [widest] if widest and len({*keys_of(widest)} & {*keys_of(access)}) > 1 else []
        use = self._limited(clause, access, unique([*drivers, *self._equalities(clause, access)]), ())
        return use if use.bound or of_product else self._selective_use(clause, access, usable, use)

    def _equalities(self, clause: Clause, access: Access) -> list[Expr]:
        """Tests such as `x == 1` on a key that is read, as bindings."""
        found: list[Expr] = []
        for test in (literal for literal in clause.body if is_call(literal, "=", "==")):
            for key, value in (test.children, test.children[::-1]):
                if isinstance(key, Var) and key in access.args and self._is_constant(value, access.name):
                    typing = Typing(clause, self.module.signatures)
                    found += [call("=", key, value)] if typing.of(key).kind == typing.of(value).kind else []
        return found

    def _is_constant(self, expr: Expr, read: str) -> bool:
        scalars = (self._is_plain(access.atom, read) for access in accesses(expr))
        return expr != Wildcard() and not variables(expr) and all(scalars)

    def _selective_use(self, clause: Clause, access: Access, usable: Sequence[Atom], unlimited: _Use) -> _Use:
        """The use as limited by the atom, or the linked atoms, that leave the fewest of its keys, if those are few."""
        tests = [part for part in clause.body if not any(accesses(part)) and not is_call(part, "in")]
        atoms = [atom for atom in usable if atom.name not in self._demands]
        groups = connected(clause.variables, map(keys_of, atoms))
        linked = (tuple(atom for atom in atoms if group.intersection(keys_of(atom))) for group in groups)
        best, least = unlimited, _SELECTIVE_SHARE
        for chosen in unique([*((atom,) for atom in atoms), *linked]):
            if known := set(keys_of(*chosen)) if set(keys_of(*chosen)) & set(keys_of(access)) else None:
                drivers = (*chosen, *(test for test in tests if known.issuperset(variables(test))))
                use, extent = self._limited(clause, access, drivers, ()), self._estimates.body(drivers)
                keys = self._estimates.size(access.name).distinct
                share = min((extent.values(access.args[k]) / keys[k] for k in use.bound), default=1)
                best, least = (use, share) if share < least else (best, least)
        return best

    def _usable(self, clause: Clause, access: Access, reader: Collection[str]) -> list[Atom]:
        """The atoms that can be computed before what is read, and that no other demand will change."""
        return [
            atom
            for atom in clause.atoms
            if atom.name in self._demands or (atom.name not in reader and self._is_plain(atom, access.name))
        ]

    def _is_plain(self, atom: Atom, read: str) -> bool:
        if atom.name not in self._given.entries:
            return False
        needs = {atom.name, *postorder(self._graph, [atom.name])}
        simple = all(not arg.children for arg in atom.args) and not isinstance(self.module.entries[atom.name], Array)
        return simple and needs.isdisjoint([read, *self._above_recursion, *self._products, *self._learned])

    def _limited(self, clause: Clause, access: Access, drivers: Sequence[Expr], given: Collection[str]) -> _Use:
        """A key of another type is not passed on, since the comparison would then be made in another type."""
        known, keys = {*given, *variables(*drivers)}, self.module.signatures[access.name].keys
        limited = [
            k
            for k, arg in enumerate(access.args)
            if (arg.name in known if isinstance(arg, Var) else self._is_constant(arg, access.name))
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
            found: list[tuple[_Use, tuple[str, tuple[Expr, ...]] | None]] = [
                (use, (name, clause.head))
                for name, definition in members.items()
                for clause in definition.clauses
                for use in self._passed_on(clause, definition, members, bound)
            ]
            if all(bound[use.access.name] <= use.bound for use, _ in found):
                return found
            for use, _ in found:
                bound[use.access.name] &= use.bound

    def _passed_on(
        self, clause: Clause, owner: Definition, members: Collection[str], bound: Mapping[str, Collection[int]]
    ) -> Iterator[_Use]:
        """The recursive reads of a clause, the best known first. In a rule, each tells the next ones its keys."""
        given = [arg.name for k, arg in enumerate(clause.head) if k in bound[owner.name] and isinstance(arg, Var)]
        waiting, earlier = [access for access in accesses(*clause.parts) if access.name in members], list[Atom]()

        def use_of(access: Access, passing: Sequence[Atom]) -> _Use:
            wanted = variables(*(arg for k, arg in enumerate(access.args) if k in bound[access.name]))
            usable = [] if set(given).issuperset(wanted) else [*passing, *self._usable(clause, access, members)]
            groups = connected(clause.variables, [given, *map(keys_of, usable)])
            reached = next((group for group in groups if given and given[0] in group), frozenset())
            return self._limited(
                clause, access, [atom for atom in usable if reached.intersection(keys_of(atom))], given
            )

        def merit(use: _Use) -> tuple[bool, int]:
            return use.bound.issuperset(bound[use.access.name]), len(use.bound.intersection(bound[use.access.name]))

        while waiting:
            yield (use := max((use_of(access, passing) for access in waiting for passing in ((), earlier)), key=merit))
            waiting.remove(use.access)
            plain = not any(arg.children for arg in use.access.args)
            earlier += [use.access.atom] if owner.op is OR and plain and use.access in clause.body else []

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
        wanted = sum(min((self._rows(atom.name) for atom in accesses(*use.drivers)), default=1) for use in uses)
        keys = replace(size, distinct=tuple(size.distinct[k] for k in bound)).cells
        # A whole row for each wanted key is as fast as a dense product, and a mini-batch can then take just its own.
        whole_rows = definition.name in self._learned and len(bound) < definition.arity
        return wanted < (1 if whole_rows else _WORTHWHILE_SHARE) * keys

    def _rows(self, name: str) -> float:
        if name not in self._demands:
            return self._estimates.rows(name)
        rules = self.module.definitions[name].clauses
        if self._demands.isdisjoint(read for rule in rules for read in rule.reads):
            return sum(self._estimates.body(rule.body).project(variables(*rule.head)).rows for rule in rules)
        return sum(min((self._rows(a.name) for a in rule.atoms if a.name != name), default=1) for rule in rules)

    def _is_outer_product(self, definition: Definition) -> bool:
        """Whether it may list every pair of keys, and so far more than any table holds."""

        def spreads(clause: Clause) -> bool:
            keys = {arg.name for arg in clause.head if isinstance(arg, Var)}
            limits = (atom for atom in clause.atoms if atom.name not in self._products)
            return len(keys) > 1 and not any(keys <= set(keys_of(atom)) for atom in limits)

        return definition.op is not OR and any(map(spreads, definition.clauses))
