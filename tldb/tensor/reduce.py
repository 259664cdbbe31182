"""From the values of a clause's matches to the block of its head."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import jax
import jax.numpy as jnp

from tldb.ir.expr import Expr, Read, factors, is_call, operands
from tldb.ir.semiring import AVG, MIN, OR, SUM, Semiring
from tldb.tensor.grounded import Array, Block, GroundClause, GroundDefinition, Index, Scatter
from tldb.tensor.pointwise import Context, Mask, Pointwise, all_of, only
from tldb.tensor.sparse import sparse_times_dense


def compute(definition: GroundDefinition, context: Context) -> Block:
    op, shape = definition.op, definition.shape
    clauses = [_Clause(definition.name, clause, shape, context) for clause in definition.clauses]
    if not clauses:
        return Block(jnp.zeros(shape, context.dtype), jnp.zeros((1,) * len(shape), bool))
    masks = [clause.listed() for clause in clauses]
    listed = None if any(mask is None for mask in masks) else reduce(operator.or_, masks)
    if op is OR:
        values = jnp.ones(shape, context.dtype)
    elif op in (SUM, AVG):
        values = reduce(operator.add, (clause.sum() for clause in clauses))
        if op is AVG:
            values = values / only(listed, reduce(operator.add, (clause.count() for clause in clauses)), 1)
    else:
        extremes = (only(mask, clause.extreme(op), _worst(op)) for clause, mask in zip(clauses, masks))
        values = reduce(jnp.minimum if op is MIN else jnp.maximum, extremes)
    return Block(jnp.broadcast_to(only(listed, values), shape), listed)


def product_parts(clause: GroundClause) -> tuple[tuple[Expr, ...], tuple[Expr, ...]]:
    """The factors of a clause's value, and the conditions without which it is 0."""
    assert clause.value is not None
    value, given = clause.value, {column.expr for column in clause.columns}
    if is_call(value, "listed") and value not in given:
        return factors(value.children[1], given), operands(value.children[0], "and", given)
    return factors(value, given), ()


def _worst(op: Semiring) -> float:
    return math.inf if op is MIN else -math.inf


def _span(array: Array) -> frozenset[int]:
    return frozenset(k for k, size in enumerate(array.shape) if size != 1)


class _Clause(Pointwise):
    def __init__(self, name: str, clause: GroundClause, shape: tuple[int, ...], context: Context) -> None:
        super().__init__(name, clause, context)
        self._shape = shape
        self._joins = {gather.atom: self.listed_in(gather) for gather in clause.gathers if gather.joined}
        self._tests = [self.holds(condition) for condition in clause.conditions]
        self._tests.append(None if clause.value is None else self.value(clause.value).valid)
        self._masks = [mask for mask in (*self._joins.values(), *self._tests) if mask is not None]

    def listed(self) -> Mask:
        if not self._masks and all(scatter.covers for scatter in self.clause.scatters):
            return None
        return self.count() > 0

    def count(self) -> Array:
        return self._contract([], self._masks, self.clause.scatters)

    def sum(self) -> Array:
        assert self.clause.value is not None
        total = self._sparse_product() if self.clause.matrix else None
        if total is None:
            parts, guards = product_parts(self.clause)
            masks = [mask for mask in (*self._masks, *map(self.holds, guards)) if mask is not None]
            spans = [_span(array) for array in (*(self.value(part).numbers for part in parts), *masks)]
            if frozenset().union(*spans) in spans:  # no einsum can do with less than the largest of its operands
                parts, masks = (self.clause.value,), self._masks
            total = self._contract([self._factor(part, masks) for part in parts], masks, self.clause.scatters)
        return total if self.clause.scale is None else total * self.clause.scale

    def extreme(self, op: Semiring) -> Array:
        assert self.clause.value is not None
        active = all_of(self._masks)
        values = only(active, self.value(self.clause.value, active).numbers, _worst(op))
        kept = [scatter.component for scatter in self.clause.scatters]
        reduced = [k for k in range(self.rank) if k not in kept]
        values = (jnp.min if op is MIN else jnp.max)(values, reduced).transpose([sorted(kept).index(k) for k in kept])
        for axis, scatter in enumerate(self.clause.scatters):
            if scatter.rows is not None and values.shape[axis] != 1:
                segments = jax.ops.segment_min if op is MIN else jax.ops.segment_max
                values = self._scattered(segments, values, axis, scatter)
        return values

    def _factor(self, part: Expr, masks: Sequence[Array]) -> Array:
        if isinstance(part, Read):
            return self.value(part).numbers
        whole = part is self.clause.value
        span = _span(self.value(part).numbers)
        return self.value(part, all_of(mask for mask in masks if whole or _span(mask) <= span)).numbers

    def _sparse_product(self) -> Array | None:
        """The sum as a sparse matrix times a block, unless some mask ties the sparse axis to another."""
        matrix, scatters = self.clause.matrix, list(self.clause.scatters)
        assert matrix is not None
        gather = self.clause.gathers[matrix.gather]
        index = gather.indices[matrix.axis]
        component = index.component
        parts, guards = product_parts(self.clause)
        # The block is 0 where it lists nothing, so its own mask is not needed.
        others = [mask for atom, mask in self._joins.items() if atom != gather.atom]
        others += [self.holds(guard) for guard in guards if guard != gather.atom]
        masks = [mask for mask in (*others, *self._tests) if mask is not None]
        masks += [self.along(i.component, i.found) for i in gather.indices if i.found is not None]
        values = [
            self._factor(part, masks) for part in parts if not (isinstance(part, Read) and part.atom == gather.atom)
        ]
        if gather.absent or any({component} < _span(array) for array in (*values, *masks)):
            return None

        def on_sparse_axis(arrays: list[Array], wanted: bool) -> list[Array]:
            return [array for array in arrays if (_span(array) <= {component}) == wanted]

        ones = self.along(component, jnp.ones(self.clause.sizes[component], self.context.dtype))
        weights = only(all_of(on_sparse_axis(masks, True)), reduce(operator.mul, on_sparse_axis(values, True), ones))
        axis = next(axis for axis, scatter in enumerate(scatters) if scatter.component == component)
        block = jnp.moveaxis(self.context.blocks[gather.atom.name].values, matrix.axis, 0)
        flat = sparse_times_dense(
            matrix, scatters[axis].rows, index.rows, weights.ravel(), block.reshape(len(block), -1)
        )
        product = jnp.moveaxis(flat.reshape(-1, *block.shape[1:]), 0, matrix.axis)
        indices = [Index(component, None) if other is index else other for other in gather.indices]
        scatters[axis] = replace(scatters[axis], rows=None, counts=None)
        rest = [self.gathered(product, indices), *on_sparse_axis(values, False)]
        return self._contract(rest, on_sparse_axis(masks, False), scatters)

    def _contract(self, values: Sequence[Array], masks: Sequence[Array], scatters: Sequence[Scatter]) -> Array:
        """The sum of the product of some values, over the matches that pass every mask, for each head element."""
        arrays = self._operands(values, masks)
        spanned = frozenset().union(*map(_span, arrays))
        kept = [scatter.component for scatter in scatters]
        spans = [sorted(_span(array)) for array in arrays]
        squeezed = [array.reshape([array.shape[k] for k in span]) for array, span in zip(arrays, spans)]
        arguments = [item for pair in zip(squeezed, spans) for item in pair]
        total = jnp.einsum(*arguments, [k for k in kept if k in spanned], precision="highest", optimize="greedy")
        total = jnp.expand_dims(total, [axis for axis, k in enumerate(kept) if k not in spanned])
        repeats = math.prod(size for k, size in enumerate(self.clause.sizes) if k not in spanned and k not in kept)
        total = total if repeats == 1 else total * float(repeats)
        for axis, scatter in enumerate(scatters):
            if scatter.rows is not None and scatter.component in spanned:
                total = self._scattered(jax.ops.segment_sum, total, axis, scatter)
            elif scatter.counts is not None:
                counts = jnp.expand_dims(scatter.counts, [other for other in range(len(kept)) if other != axis])
                total = only(None if scatter.covers else counts > 0, total * counts.astype(total.dtype))
        return total

    def _operands(self, values: Sequence[Array], masks: Sequence[Array]) -> list[Array]:
        """As few arrays as can hold the values and masks without any of them growing."""
        spans = {_span(array) for array in (*values, *masks)} or {frozenset()}
        widest = sorted((span for span in spans if not any(span < other for other in spans)), key=sorted)
        widest.sort(key=lambda span: math.prod(self.clause.sizes[k] for k in span))
        result = []
        for span in widest:
            own = [value for value in values if next(other for other in widest if _span(value) <= other) == span]
            product = reduce(operator.mul, own) if own else jnp.ones((1,) * self.rank, self.context.dtype)
            result.append(only(all_of(mask for mask in masks if _span(mask) <= span), product))
        return result

    def _scattered(self, segments: Callable[..., Array], values: Array, axis: int, scatter: Scatter) -> Array:
        moved = segments(jnp.moveaxis(values, axis, 0), scatter.rows, self._shape[axis], indices_are_sorted=True)
        return jnp.moveaxis(moved, 0, axis)
