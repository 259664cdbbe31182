"""Estimates of sizes, from the statistics of stored tables. Keys are taken to be uniform and independent."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

from tldb.ir.body import schedule
from tldb.ir.expr import Atom, Call, Const, Expr, Var, Wildcard, accesses, is_call, variables
from tldb.ir.graph import strata
from tldb.ir.module import Array, Definition, Facts, Module, Table, dependencies, is_recursive

_ROUNDS = 3  # of a recursion that are followed; later ones cannot be foreseen
_KEPT_BY_CONDITION = 0.5
_UNKNOWN_RANGE = 10
_HUGE = 1e30


class Statistics(Protocol):
    def rows(self, table: str) -> int: ...

    def distinct(self, table: str, column: int) -> float: ...


@dataclass(frozen=True)
class Size:
    rows: float
    distinct: tuple[float, ...]

    @property
    def cells(self) -> float:
        return _product(self.distinct)


@dataclass(frozen=True)
class Extent:
    """The size of a join, and how many values each of its variables takes."""

    rows: float
    distinct: Mapping[str, float]

    def join(self, other: Extent) -> Extent:
        shared = self.distinct.keys() & other.distinct.keys()
        keys = max(side.project(shared).rows for side in (self, other)) if shared else 1
        distinct = {**self.distinct, **other.distinct}
        distinct |= {name: min(self.distinct[name], other.distinct[name]) for name in shared}
        return Extent(min(self.rows * other.rows / max(keys, 1), _HUGE), distinct).scaled(1)

    def project(self, names: Iterable[str]) -> Extent:
        distinct = {name: self.distinct[name] for name in names if name in self.distinct}
        return Extent(min(self.rows, _product(distinct.values())), distinct)

    def scaled(self, share: float) -> Extent:
        rows = self.rows * share
        return Extent(rows, {name: min(count, max(rows, 1)) for name, count in self.distinct.items()})

    def values(self, expr: Expr) -> float:
        return self.project(variables(expr)).rows


class Estimates:
    """Asks for a table's statistics only when some estimate needs them."""

    def __init__(self, module: Module, statistics: Statistics) -> None:
        self._module, self._statistics = module, statistics
        self._sizes: dict[str, Size] = {}
        self._bounds: dict[str, float] = {}
        self._shares: dict[str, tuple[str, float]] = {}

    def assume(self, name: str, size: Size) -> None:
        self._sizes[name] = size

    def assume_share(self, name: str, whole: str, share: float) -> None:
        self._shares[name] = whole, share

    def size(self, name: str) -> Size:
        if name in self._shares:
            whole, share = self._shares[name]
            rows = self.size(whole).rows * share
            return Size(rows, tuple(min(count, max(rows, 1)) for count in self.size(whole).distinct))
        if name not in self._sizes:
            match self._module.entries[name]:
                case Definition():
                    unknown = {key: d for key, d in self._module.definitions.items() if key not in self._sizes}
                    for stratum in strata(dependencies(unknown), [name]):
                        self._estimate([unknown[member] for member in stratum])
                case Array(_, keys):
                    self._sizes[name] = Size(_product(map(len, keys)), tuple(map(len, keys)))
                case Facts(_, _, facts):
                    self._sizes[name] = Size(len(facts), tuple(len(set(column)) for column in zip(*facts)))
        return self._sizes[name]

    def rows(self, name: str) -> float:
        return self._statistics.rows(name) if self._stored(name) else self.size(name).rows

    def most_rows(self, name: str) -> float:
        """A bound that takes no statistics of columns."""
        entry = self._module.entries[name]
        if not isinstance(entry, Definition) or name in self._sizes:
            return self.rows(name)
        if name not in self._bounds:
            self._bounds[name] = _HUGE  # for what reads it while it is worked out, as a recursion does
            ranges = any(is_call(literal, "in") for clause in entry.clauses for literal in clause.body)
            products = (_product(self.most_rows(atom.name) for atom in clause.atoms) for clause in entry.clauses)
            self._bounds[name] = _HUGE if ranges else sum(products)
        return self._bounds[name]

    def atom(self, atom: Atom) -> Extent:
        rows, distinct = self.rows(atom.name), dict[str, float]()
        for k, arg in enumerate(atom.args):
            if isinstance(arg, Wildcard):
                continue
            count = self._distinct(atom.name, k)
            if isinstance(arg, Var) and arg.name not in distinct:
                distinct[arg.name] = count
            else:
                rows /= max(count, 1)
        return Extent(rows, distinct).scaled(1)

    def body(self, literals: Iterable[Expr]) -> Extent:
        plan = schedule(literals)
        extent = reduce(Extent.join, map(self.atom, plan.atoms), Extent(1, {}))
        for binder in plan.binders:
            (name,) = variables(binder.args[0])
            match binder:
                case Call("=", (_, value)):
                    extent = Extent(extent.rows, {**extent.distinct, name: extent.values(value)})
                case Call(_, (_, Const(int(start)), Const(int(stop)))):
                    extent = extent.join(Extent(max(stop - start, 0), {name: max(stop - start, 1)}))
                case _:
                    extent = extent.join(Extent(_UNKNOWN_RANGE, {name: _UNKNOWN_RANGE}))
        for condition in plan.conditions:
            equal = is_call(condition, "=", "==") and not any(accesses(condition))
            extent = extent.scaled(1 / max(1, *map(extent.values, condition.children)) if equal else _KEPT_BY_CONDITION)
        return extent

    def _distinct(self, name: str, column: int) -> float:
        return self._statistics.distinct(name, column) if self._stored(name) else self.size(name).distinct[column]

    def _stored(self, name: str) -> bool:
        return isinstance(self._module.entries.get(name), Table)

    def _estimate(self, stratum: Sequence[Definition]) -> None:
        self._sizes |= {definition.name: Size(0, (1,) * definition.arity) for definition in stratum}
        for _ in range(_ROUNDS + min(len(stratum), _ROUNDS) if is_recursive(stratum) else 1):
            for definition in stratum:
                self._sizes[definition.name] = self._definition(definition)

    def _definition(self, definition: Definition) -> Size:
        rows, distinct = 0.0, [1.0] * definition.arity
        for clause in definition.clauses:
            extent = self.body(clause.body)
            rows += extent.project(variables(*clause.head)).rows
            distinct = [max(count, extent.values(arg)) for count, arg in zip(distinct, clause.head)]
        return Size(min(rows, _product(distinct)), tuple(distinct))


def _product(counts: Iterable[float]) -> float:
    return min(math.prod(map(float, counts)), _HUGE)
