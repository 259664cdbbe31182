"""Grounds a step for the tensor engine: SQL finds the keys of its results, and the positions that each match reads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tldb.ir.expr import Atom, Expr, Read, as_vars, unique
from tldb.ir.graph import strata
from tldb.ir.module import Clause, Definition, Signature, dependencies, is_recursive
from tldb.ir.semiring import OR
from tldb.ir.types import Type
from tldb.plan.factoring import Factored, Place, factor
from tldb.plan.in_sql import plain_recursion
from tldb.plan.steps import Layout, Step, group_name
from tldb.run.arrays import Keyed
from tldb.run.keys import KeyTables, Numbers
from tldb.run.spill import Spill
from tldb.sql.engine import SqlEngine
from tldb.tensor.grounded import Column, Gather, GroundClause, GroundDefinition, Index, Scatter


class Grounder:
    def __init__(self, sql: SqlEngine, spill: Spill) -> None:
        self._sql, self._signatures, self._spill = sql, sql.module.signatures, spill
        self._tables = KeyTables(sql, spill)

    def keys(self, name: str, layout: Layout) -> tuple[pa.Table, ...]:
        return tuple(self._tables.of[group_name(name, g)].keys for g in range(len(layout)))

    def adopt(self, name: str, held: Keyed) -> None:
        """Take note of the keys of an array that is there already."""
        for g, (group, keys) in enumerate(zip(held.layout, held.keys)):
            if group_name(name, g) not in self._tables.of:
                self._tables.of[group_name(name, g)] = self._tables.interned(self._types(name, group), keys)

    def find_keys(self, name: str, layout: Layout) -> None:
        """The keys that something in SQL has as an array."""
        atom = self._whole(name)
        for g, group in enumerate(layout):
            rule = Clause(tuple(atom.args[k] for k in group), None, (atom,))
            self._tables.of[group_name(name, g)] = self._tables.listing(self._types(name, group), [rule])

    def load(self, name: str, layout: Layout) -> Keyed:
        """Something in SQL as an array, over the keys that `find_keys` found."""
        atom, keys = self._whole(name), self.keys(name, layout)
        positions = [Read(group_name(name, g), tuple(atom.args[k] for k in group)) for g, group in enumerate(layout)]
        value = [Read(name, atom.args)] if self._signatures[name].value else []
        size, found = self._tables.ask([atom], positions, value, ordered=False)
        where = tuple(
            np.arange(size, dtype=np.int32) if part.values is None else part.values for part in found[: len(layout)]
        )
        values, listed = (self._spill.zeros(tuple(map(len, keys)), dtype) for dtype in (float, bool))
        if size:
            values[where], listed[where] = np.squeeze(found[-1].values) if value else 1, True  # type: ignore[arg-type]
        return Keyed(layout, keys, values, None if size == listed.size else listed)

    def find_result_keys(self, step: Step) -> None:
        """The keys that a step can give. In a recursion they are themselves the least fixpoint of some rules."""
        rules: dict[str, Definition] = {}
        for definition in step.definitions:
            factored = [factor(definition.name, c, step.layouts, self._signatures) for c in definition.clauses]
            for g, group in enumerate(step.layouts[definition.name]):
                clauses = (
                    Clause(parts.head[g].keys.args, None, parts.bodies[parts.head[g].component], clause.span)
                    for clause, parts in zip(definition.clauses, factored)
                )
                name = group_name(definition.name, g)
                rules[name] = Definition(name, OR, tuple(clauses))
                self._signatures[name] = Signature(self._types(definition.name, group))
        for names in strata(dependencies(rules), rules):
            if is_recursive(stratum := [rules[name] for name in names]):
                rules |= self._solved(stratum)
            for name in names:
                self._tables.of[name] = self._tables.listing(self._signatures[name].keys, rules[name].clauses)

    def ground(self, definition: Definition, step: Step) -> GroundDefinition:
        shape = tuple(map(len, self.keys(definition.name, step.layouts[definition.name])))
        factored = (factor(definition.name, clause, step.layouts, self._signatures) for clause in definition.clauses)
        clauses = map(self._clause, factored)
        return GroundDefinition(definition.name, definition.op, shape, tuple(filter(None, clauses)))

    def _solved(self, stratum: list[Definition]) -> dict[str, Definition]:
        """Recursive rules, as rules that copy their fixpoint."""
        stratum = [d.with_clauses(clause.map(self._tables.resolved) for clause in d.clauses) for d in stratum]
        step = plain_recursion(stratum, self._signatures)
        self._tables.load(step.reads)
        self._sql.add(step)
        self._sql.store(step.outputs)
        atoms = map(self._whole, step.outputs)
        return {atom.name: Definition(atom.name, OR, (Clause(atom.args, None, (atom,)),)) for atom in atoms}

    def _clause(self, factored: Factored) -> GroundClause | None:
        """None if it has no matches."""
        places = unique([*factored.head, *(place for places in factored.arrays.values() for place in places)])
        sizes: list[int] = []
        found: dict[Place | Expr, Numbers] = {}
        for k, body in enumerate(factored.bodies):
            own = [place for place in places if place.component == k]
            columns = [expr for expr, component in factored.columns.items() if component == k]
            positions = [Read(place.keys.name, place.keys.args, place.keys.strict) for place in own]
            size, numbers = self._tables.ask(body, positions, columns)
            if not size:
                return None
            sizes.append(size)
            found |= zip([*own, *columns], numbers)

        def rows(place: Place) -> np.ndarray | None:
            values, size = found[place].values, sizes[place.component]
            return np.arange(size, dtype=np.int32) if values is None and size != self._size(place) else values

        def gather(atom: Atom) -> Gather:
            indices = tuple(Index(place.component, rows(place), found[place].valid) for place in factored.arrays[atom])
            joined = atom in factored.joined
            return Gather(atom, joined, self._signatures[atom.name].absent and not joined, indices)

        return GroundClause(
            factored.value,
            factored.conditions,
            tuple(sizes),
            tuple(map(gather, factored.arrays)),
            tuple(Column(expr, k, found[expr].values, found[expr].valid) for expr, k in factored.columns.items()),
            tuple(Scatter.to(place.component, rows(place), self._size(place)) for place in factored.head),
        )

    def _size(self, place: Place) -> int:
        return len(self._tables.of[place.keys.name].keys)

    def _whole(self, name: str) -> Atom:
        return Atom(name, as_vars(f"k{k}" for k in range(len(self._signatures[name].keys))))

    def _types(self, name: str, group: Sequence[int]) -> tuple[Type, ...]:
        return tuple(self._signatures[name].keys[column] for column in group)
