"""Contracts a body two atoms at a time, as an einsum does, and drops each variable as soon as nothing needs it."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations

from tldb.analysis.helpers import Helpers
from tldb.ir.body import schedule
from tldb.ir.expr import (
    ONE,
    ZERO,
    Atom,
    Expr,
    Read,
    Var,
    Wildcard,
    Window,
    accesses,
    as_vars,
    factors,
    joined,
    keys_of,
    operands,
    signed_terms,
    variables,
    walk,
)
from tldb.ir.module import Clause, Definition
from tldb.ir.semiring import OR, SUM, Semiring
from tldb.ir.typing import Typing
from tldb.plan.estimates import Estimates, Extent

_WORTHWHILE_SHRINKING = 2.0
_WORTHWHILE_FAN_OUT = 1.5
_SEARCHED_PARTS, _SEARCH_WIDTH = 4, 3  # the last few contractions try several pairs, and earlier ones only the best
_ONCE = 0.01  # the weight of work that is not repeated

LEAST_DENSITY = 0.05  # of a relation that may be worth holding as a dense array

# What a repeated product of arrays costs, in units of one cell of its result.
_GATHERED_CELL, _READ_CELL, _SPARSE_PRODUCT, _DENSE_PRODUCT = 0.5, 0.3, 0.15, 0.03


@dataclass(frozen=True)
class Policy:
    """What the engine that will run a clause gains from."""

    arrays: Collection[str] = ()  # tensors held as arrays: JAX needs a contraction of those spelled out in pairs
    repeated: Collection[str] = ()  # what changes between rounds or training steps; work on the rest is done once
    isolate: bool = False  # make a tensor of each table's part in the clause, so that it can become an array


@dataclass(frozen=True)
class _Part:
    members: frozenset[int]
    matches: Extent
    result: Extent  # after dropping the variables that nothing else needs
    cost: float
    halves: tuple[_Part, ...] = ()


def contract(definition: Definition, helpers: Helpers, estimates: Estimates, policy: Policy) -> Definition:
    """The definition with helpers for the parts of its bodies that are better reduced first."""
    if definition.op.times is None:
        return definition
    return definition.with_clauses(
        _Contraction(definition, clause, helpers, estimates, policy).rewritten() for clause in definition.clauses
    )


class _Contraction:
    def __init__(
        self, definition: Definition, clause: Clause, helpers: Helpers, estimates: Estimates, policy: Policy
    ) -> None:
        self._owner, self._op, self._clause = definition.owner, definition.op, clause
        self._helpers, self._estimates, self._policy = helpers, estimates, policy
        plan = schedule(clause.body)
        self._atoms, self._binders, self._conditions = plan.atoms, plan.binders, list(plan.conditions)
        self._factors = self._split_value()
        self._needs: dict[frozenset[int], set[str]] = {}
        self._pairs: dict[tuple[frozenset[int], frozenset[int]], _Part] = {}

    def rewritten(self) -> Clause:
        if not self._applies():
            return self._clause
        before = list(self._factors)
        leaves = [self._part(frozenset([k]), self._leaf_extent(k), ()) for k in range(len(self._atoms))]
        root = self._search(leaves)
        atoms = [atom for half in root.halves for atom in self._emit(half, root)]
        value = self._clause.value if self._factors == before else self._value(self._op, self._factors)
        return replace(self._clause, value=value, body=(*atoms, *self._binders, *self._conditions))

    def _applies(self) -> bool:
        plain = all(isinstance(arg, Var) or not variables(arg) for atom in self._atoms for arg in atom.args)
        windowed = any(isinstance(node, Window) for node in walk(*self._clause.parts))
        droppable = set(keys_of(*self._atoms)) - set(variables(*self._clause.head))
        wildcards = any(Wildcard() in atom.args for atom in self._atoms)
        if len(self._atoms) == 2 and not self._policy.isolate:
            droppable -= set(keys_of(self._atoms[0])) & set(keys_of(self._atoms[1]))
        return len(self._atoms) > 1 and plain and not windowed and bool(droppable or wildcards)

    def _split_value(self) -> list[Expr]:
        value = self._clause.value
        if value is None:
            return []
        if self._op is SUM:
            return list(factors(value))
        terms = operands(value, "+")
        typing = Typing(self._clause, self._helpers.module.signatures)
        numeric = len(terms) > 1 and all(typing.of(term).numeric for _, term in signed_terms(value))
        return list(terms) if numeric else [value]

    def _value(self, op: Semiring, parts: list[Expr]) -> Expr | None:
        return None if op is OR else joined(str(op.times), parts, ONE if op is SUM else ZERO)

    def _belongs(self, expr: Expr, atoms: Collection[Atom], others: Collection[Atom]) -> bool:
        """Whether a factor or a condition can be applied once these atoms are joined, and should be."""
        names, read = variables(expr), {access.atom for access in accesses(expr)}
        related = bool(names) or not read.isdisjoint(atoms)
        return related and set(keys_of(*atoms)).issuperset(names) and read.isdisjoint(others)

    def _sides(self, members: frozenset[int]) -> tuple[list[Atom], list[Atom]]:
        inside = [atom for k, atom in enumerate(self._atoms) if k in members]
        return inside, [atom for k, atom in enumerate(self._atoms) if k not in members]

    def _needed(self, members: frozenset[int]) -> set[str]:
        """The variables that the rest of the clause needs from some of its atoms."""
        if members not in self._needs:
            inside, others = self._sides(members)
            later = [expr for expr in (*self._factors, *self._conditions) if not self._belongs(expr, inside, others)]
            self._needs[members] = set(variables(*self._clause.head, *others, *self._binders, *later))
        return self._needs[members]

    def _leaf_extent(self, k: int) -> Extent:
        inside, others = self._sides(frozenset([k]))
        return self._estimates.body([*inside, *(c for c in self._conditions if self._belongs(c, inside, others))])

    def _part(self, members: frozenset[int], matches: Extent, halves: tuple[_Part, ...]) -> _Part:
        result = matches.project(self._needed(members))
        once = self._policy.repeated and not self._reads(members, self._policy.repeated)
        part = _Part(members, matches, result, 0, halves)
        for edges in (half for half in halves if self._picks_matrices(half, part)):
            return replace(part, cost=self._one_pass_work(edges, part))
        work = self._array_work(part) if self._replayed(part) else (matches.rows + result.rows) * (_ONCE if once else 1)
        return replace(part, cost=work + sum(half.cost for half in halves))

    def _replayed(self, part: _Part) -> bool:
        names = (self._atoms[k].name for k in part.members)
        return any(name in self._policy.repeated and name in self._policy.arrays for name in names)

    def _array_work(self, part: _Part) -> float:
        """A multiplication costs far less than a cell to hold, and least between dense axes."""
        if not part.halves:
            return 0
        dense = part.matches.distinct.keys() - self._edges(part).distinct.keys()
        rate = _DENSE_PRODUCT if len(dense) > 1 and not dense.issubset(part.result.distinct) else _SPARSE_PRODUCT
        read = sum(self._cells(half, half.result) for half in part.halves)
        return rate * self._cells(part, part.matches) + _READ_CELL * read + self._cells(part, part.result)

    def _one_pass_work(self, edges: _Part, part: _Part) -> float:
        """Of a part and that half of it together, with what they are made of."""
        inputs = (*edges.halves, *(half for half in part.halves if half is not edges))
        gathered, matches = self._cells(edges, edges.matches), self._edges(edges).rows
        outputs = self._cells(part, part.matches) / max(self._cells(edges, edges.result), 1)
        moved = _GATHERED_CELL * (gathered + matches * outputs) + self._cells(part, part.result)
        return _DENSE_PRODUCT * gathered * outputs + moved + sum(half.cost for half in inputs)

    def _edges(self, part: _Part) -> Extent:
        """The join of a part's sparse atoms. Each variable that they do not have can be an axis of its own."""
        extents = (self._estimates.atom(self._atoms[k]) for k in sorted(part.members))
        sparse = (extent for extent in extents if extent.rows < LEAST_DENSITY * math.prod(extent.distinct.values()))
        return reduce(Extent.join, sparse, Extent(1, {}))

    def _cells(self, part: _Part, extent: Extent) -> float:
        edges = self._edges(part)
        axes = (count for name, count in extent.distinct.items() if name not in edges.distinct)
        return edges.project(extent.distinct).rows * math.prod(axes)

    def _picks_matrices(self, part: _Part, parent: _Part) -> bool:
        """Whether the part has about a row of features for each edge, which the parent multiplies by the edge's matrix.

        The tensor engine does both in one pass, and so need not hold those rows.
        """
        if not (part.halves and self._replayed(parent)):
            return False
        (other,) = (half for half in parent.halves if half is not part)
        edges, theirs = self._edges(part), other.result.distinct.keys()
        tied, features = edges.distinct.keys(), part.result.distinct.keys() - edges.distinct.keys()
        matrices = bool(features and theirs & tied) and features < theirs - tied and not self._edges(other).distinct
        shrinks = edges.rows >= _WORTHWHILE_SHRINKING * edges.project(part.result.distinct).rows
        return matrices and not shrinks and features.isdisjoint(parent.result.distinct)

    def _reads(self, members: frozenset[int], names: Collection[str]) -> bool:
        return any(self._atoms[k].name in names for k in members)

    def _search(self, parts: list[_Part]) -> _Part:
        if len(parts) == 1:
            return parts[0]
        pairs = list(combinations(parts, 2))
        linked = [(a, b) for a, b in pairs if a.result.distinct.keys() & b.result.distinct.keys()]
        merged = sorted((self._merge(a, b) for a, b in linked or pairs), key=_own_cost)
        outcomes = (
            self._search([part, *(other for other in parts if other.members.isdisjoint(part.members))])
            for part in merged[: _SEARCH_WIDTH if len(parts) <= _SEARCHED_PARTS else 1]
        )
        return min(outcomes, key=lambda part: part.cost)

    def _merge(self, a: _Part, b: _Part) -> _Part:
        known = self._pairs.get((a.members, b.members))
        if known is None or any(old is not new for old, new in zip(known.halves, (a, b))):
            known = self._part(a.members | b.members, a.result.join(b.result), (a, b))
        self._pairs[a.members, b.members] = known
        return known

    def _emit(self, part: _Part, parent: _Part) -> list[Atom]:
        """The atoms that stand for a part: its own, or one for a helper that reduces them."""
        inside, others = self._sides(part.members)
        atoms = [atom for half in part.halves for atom in self._emit(half, part)] or inside
        if not self._worth_reducing(part, parent, atoms):
            return atoms
        kept = [name for name in keys_of(*atoms) if name in self._needed(part.members)]
        conditions = [expr for expr in self._conditions if self._belongs(expr, atoms, others)]
        own = [expr for expr in self._factors if self._belongs(expr, atoms, others)]
        self._conditions = [expr for expr in self._conditions if expr not in conditions]
        self._factors = [expr for expr in self._factors if expr not in own]
        op = self._op if own or not self._op.idempotent else OR
        clause = Clause(as_vars(kept), self._value(op, own), (*atoms, *conditions), self._clause.span)
        helper = self._helpers.atom(self._owner, op, [clause])
        if op is not OR:
            self._factors.append(Read(helper.name, helper.args, helper.strict, span=helper.span))
        return [helper]

    def _worth_reducing(self, part: _Part, parent: _Part, atoms: list[Atom]) -> bool:
        drops = not self._needed(part.members).issuperset(keys_of(*atoms))
        only_isolates = self._policy.isolate and not self._policy.arrays  # the clause has been contracted before
        if (only_isolates and part.halves) or self._picks_matrices(part, parent):
            return False
        if self._reads(part.members, self._policy.arrays):
            return drops
        if self._policy.isolate and not part.halves and len(part.result.distinct) > 1:
            return drops or self._helpers.module.signatures[atoms[0].name].bag or Wildcard() in atoms[0].args
        if part.halves and drops and self._reads(parent.members, self._policy.arrays):
            return True
        # DuckDB joins a whole body faster than its parts, unless duplicates pile up and the next join multiplies them.
        shrinks = part.matches.rows >= _WORTHWHILE_SHRINKING * part.result.rows
        return shrinks and parent.matches.rows >= _WORTHWHILE_FAN_OUT * part.result.rows


def _own_cost(part: _Part) -> float:
    return part.cost - sum(half.cost for half in part.halves)
