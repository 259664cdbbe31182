"""Finds the clauses that are sparse products, and builds the index arrays of their forms.

Without one, a clause gathers every factor for each match, which holds matches × features numbers at once.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from tldb.ir.expr import Expr, Read, walk
from tldb.ir.semiring import AVG, SUM
from tldb.tensor.grounded import RESULT, WEIGHTS, GroundClause, GroundDefinition, GroundStep, Product, Slot
from tldb.tensor.grouped import Tiles
from tldb.tensor.multilinear import Shape
from tldb.tensor.sparse import FixedMatrix, Pattern

Span = frozenset[int]  # the components along which something varies

_LEAST_WIDTH_WITH_HEADS = 4
_LEAST_GROUP = 2  # matches for each matrix, on average


def with_products(steps: Iterable[GroundStep], inputs: Mapping[str, Shape], learned: bool) -> tuple[GroundStep, ...]:
    """`inputs` has the shapes of what the steps read."""
    steps = tuple(steps)
    shapes = {**inputs, **{d.name: d.shape for step in steps for d in step.definitions}}
    return tuple(step.map(lambda d: definition_with_products(d, shapes, learned)) for step in steps)


def definition_with_products(
    definition: GroundDefinition, shapes: Mapping[str, Shape], learned: bool
) -> GroundDefinition:
    def with_product(clause: GroundClause) -> GroundClause:
        largest_first = sorted(range(len(clause.sizes)), key=lambda k: -clause.sizes[k])
        found = (_Along(k, clause, definition.shape, shapes, learned).product() for k in largest_first)
        return replace(clause, product=next(filter(None, found), None))

    if definition.op not in (SUM, AVG):
        return definition
    return replace(definition, clauses=tuple(map(with_product, definition.clauses)))


class _Along:
    """A clause, seen as a sum over the matches of one of its components."""

    def __init__(self, k: int, clause: GroundClause, head: Shape, shapes: Mapping[str, Shape], learned: bool) -> None:
        self._k, self._clause, self._shapes, self._learned = k, clause, shapes, learned
        self._kept = {scatter.component for scatter in clause.scatters}
        scattered = [
            (s.rows, size) for s, size in zip(clause.scatters, head) if s.component == k and s.rows is not None
        ]
        self._scatter = scattered[0] if scattered else None
        self._spans = [clause.span(gather.atom) for gather in clause.gathers]

    def product(self) -> Product | None:
        if self._clause.sizes[self._k] < 2:
            return None
        tables = sorted(self._tables(), key=lambda number: -self._cells(self._spans[number] - {self._k}))
        if len(tables) > 1 and (product := self._grouped(*tables[:2]) or self._sampled(*tables[:2])):
            return product
        return next(filter(None, map(self._spread, tables)), None)

    def _tables(self) -> list[int]:
        """The gathers with a row for each match, which the clause only multiplies by."""
        assert self._clause.value is not None
        reads = Counter(node.atom for node in walk(self._clause.value) if isinstance(node, Read))
        plain = {part.atom for part in self._clause.factors if isinstance(part, Read) and reads[part.atom] == 1}
        return [
            number
            for number, gather in enumerate(self._clause.gathers)
            if gather.atom in plain and not gather.absent and all(self._shapes[gather.atom.name])
            if {self._k} < self._spans[number]
        ]

    def _spread(self, table: int) -> Product | None:
        """`Out[n, h, d] = Att[n, m, h] Z[m, h, d]`"""
        own, heads = self._spans[table] - {self._k}, self._weights_span(table)
        width = own - heads
        narrow = not width or (heads and self._cells(width) < _LEAST_WIDTH_WITH_HEADS)
        if self._scatter is None or narrow or not heads <= own or not self._looks_up(table):
            return None
        (rows, size), (columns, count) = self._scatter, self._positions(table)
        pattern = Pattern.of(rows, columns, (size, count), True, self._learned)
        slots = _slot(WEIGHTS, heads), _slot(RESULT, heads, width), _slot(table, heads, width)
        weights = self._fixed_weights(table) if self._learned and not heads else None
        return Product(self._k, slots, size, pattern, None if weights is None else FixedMatrix.of(pattern, weights))

    def _fixed_weights(self, table: int) -> np.ndarray | None:
        """The product of all else that varies with the match, unless that reads a block or has conditions."""
        clause, k = self._clause, self._k
        columns = {column.expr: column.values for column in clause.columns if column.valid is None}
        others = [part for part in self._other_factors(table) if k in clause.span(part)]
        tests = (*clause.conditions, *clause.guards)
        alone = all(k not in span for number, span in enumerate(self._spans) if number != table)
        if not (alone and columns.keys() >= set(others)) or any(k in clause.span(test) for test in tests):
            return None
        found = [i.found for i in clause.gathers[table].indices if i.component == k and i.found is not None]
        weights = reduce(np.multiply, (columns[part] for part in others), np.ones(clause.sizes[k]))
        return np.where(np.all(found, axis=0), weights, 0)

    def _sampled(self, left: int, right: int) -> Product | None:
        """`Score[n, m, h] = Q[n, h, d] K[m, h, d] :- Edge(n, m)`"""
        own = self._spans[left] - {self._k}
        width = own - self._kept - self._used_by_others(left, right)
        if self._spans[left] != self._spans[right] or not width or not (self._looks_up(left) and self._looks_up(right)):
            return None
        (rows, size), (columns, count), heads = self._positions(left), self._positions(right), own - width
        pattern = Pattern.of(rows, columns, (size, count), False, self._learned)
        slots = _slot(RESULT, heads), _slot(left, heads, width), _slot(right, heads, width)
        return Product(self._k, slots, None, pattern)

    def _grouped(self, matrices: int, table: int) -> Product | None:
        """`Out[n, d] = Edge(n, r, m) X[m, w] V[r, w, d]`"""
        inner, outer = self._spans[table] - {self._k}, self._spans[matrices] - self._spans[table]
        summed = inner.isdisjoint(self._kept | self._used_by_others(matrices, table))
        if not (outer and inner < self._spans[matrices] and summed):
            return None
        if self._scatter and self._weights_span(matrices, table):
            return None
        (groups, count), matches = self._positions(matrices), self._clause.sizes[self._k]
        if matches < _LEAST_GROUP * count:
            return None
        rows, size = self._scatter or (np.arange(matches, dtype=np.int32), None)
        (columns, length), width = self._positions(table), self._cells(inner)
        tiles = Tiles.of(rows, columns, groups, [(length, width), (count, width, self._cells(outer))])
        slots = _slot(WEIGHTS), _slot(RESULT, outer), _slot(table, inner), _slot(matrices, inner, outer)
        return Product(self._k, slots, size, tiles)

    def _other_factors(self, *tables: int) -> list[Expr]:
        atoms = {self._clause.gathers[number].atom for number in tables}
        return [part for part in self._clause.factors if not (isinstance(part, Read) and part.atom in atoms)]

    def _other_spans(self, *tables: int) -> list[Span]:
        return [self._clause.span(part) for part in (*self._other_factors(*tables), *self._clause.conditions)]

    def _used_by_others(self, *tables: int) -> Span:
        return Span().union(*self._other_spans(*tables))

    def _weights_span(self, *tables: int) -> Span:
        """Along what else the other factors vary, where they vary with the match."""
        return Span().union(*(span for span in self._other_spans(*tables) if self._k in span)) - {self._k}

    def _looks_up(self, table: int) -> bool:
        own = [index for index in self._clause.gathers[table].indices if index.component == self._k]
        return len(own) > 1 or own[0].rows is not None

    def _positions(self, table: int) -> tuple[np.ndarray, int]:
        """Each match's row in a block whose axes of this component are made one, and the number of those rows."""
        gather, count = self._clause.gathers[table], 1
        flat: np.ndarray = np.zeros((), np.int32)
        for index, size in zip(gather.indices, self._shapes[gather.atom.name]):
            if index.component == self._k:
                rows = np.arange(size, dtype=np.int32) if index.rows is None else index.rows
                flat, count = rows if count == 1 else flat * size + rows, count * size
        return flat, count

    def _cells(self, span: Span) -> int:
        return math.prod(self._clause.sizes[k] for k in span)


def _slot(source: int, *axes: Span) -> Slot:
    return Slot(source, tuple(tuple(sorted(span)) for span in axes))
