"""From the values of a clause's matches to the block of its head."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import jax
import jax.numpy as jnp

from tldb.ir.expr import Expr, Read
from tldb.ir.semiring import AVG, MIN, OR, SUM, Semiring
from tldb.tensor.grounded import (
    RESULT,
    WEIGHTS,
    Array,
    Block,
    Gather,
    GroundClause,
    GroundDefinition,
    Product,
    Scatter,
    Slot,
)
from tldb.tensor.multilinear import fill_slot
from tldb.tensor.pointwise import Context, Mask, Pointwise, all_of, only


def compute(definition: GroundDefinition, context: Context) -> Block:
    op, shape = definition.op, definition.shape
    clauses = [_Clause(definition.name, clause, shape, context) for clause in definition.clauses]
    tallied = [_Tally(*context.tallies[definition.name])] if definition.name in context.tallies else []
    terms: list[_Clause | _Tally] = [*clauses, *tallied]
    if not terms:
        return Block(jnp.zeros(shape, context.dtype), jnp.zeros((1,) * len(shape), bool))
    if definition.listing:
        listed = definition.listing.listed
    else:
        masks = [term.listed() for term in terms]
        listed = None if any(mask is None for mask in masks) else reduce(operator.or_, masks)
    if op is OR:
        values = jnp.ones(shape, context.dtype)
    elif op in (SUM, AVG):
        values = reduce(operator.add, (term.sum() for term in terms))
        if op is AVG:
            values = values / jnp.maximum(reduce(operator.add, (term.count() for term in terms)), 1)
    else:
        own = [listed] if len(clauses) == 1 else [clause.listed() for clause in clauses]
        extremes = (only(mask, clause.extreme(op), _worst(op)) for clause, mask in zip(clauses, own))
        values = reduce(jnp.minimum if op is MIN else jnp.maximum, extremes)
    return Block(jnp.broadcast_to(only(listed, values), shape), listed)


def tally(scalar: GroundDefinition, context: Context) -> Array:
    """The sum of a scalar's matches, and their number. Tallies of parts of the matches add up."""
    clauses = [_Clause(scalar.name, clause, (), context) for clause in scalar.clauses]
    parts = ((jnp.stack([part.sum(), part.count()]), part.clause.scale) for part in clauses)
    return reduce(operator.add, (own if scale is None else own * scale for own, scale in parts))


@dataclass(frozen=True)
class _Tally:
    total: Array
    matches: Array

    def listed(self) -> Mask:
        return self.matches > 0

    def count(self) -> Array:
        return self.matches

    def sum(self) -> Array:
        return self.total


def _worst(op: Semiring) -> float:
    return math.inf if op is MIN else -math.inf


def _span(array: Array) -> frozenset[int]:
    return frozenset(k for k, size in enumerate(array.shape) if size != 1)


def _components(slot: Slot) -> list[int]:
    return [k for axis in slot.axes for k in axis]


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
        product = self.clause.product
        if product and any(_span(mask) - {product.component} for mask in self._table_masks(product)):
            total = self._with_product(product, counting=True)
            if total is not None:
                return total
        return self._contract([], self._masks, self.clause.scatters)

    def sum(self) -> Array:
        assert self.clause.value is not None
        if self.clause.product and (total := self._with_product(self.clause.product)) is not None:
            return total
        parts = self.clause.factors
        masks = [mask for mask in (*self._masks, *map(self.holds, self.clause.guards)) if mask is not None]
        spans = [_span(array) for array in (*(self.value(part).numbers for part in parts), *masks)]
        if frozenset().union(*spans) in spans:  # no einsum can do with less than the largest of its operands
            parts, masks = (self.clause.value,), self._masks
        else:
            # An operand that is one block alone is 0 already where that lists nothing.
            wide = [(part, span) for part, span in zip(parts, spans) if span]
            alone = [part for part, span in wide if sum(span <= other or other <= span for _, other in wide) == 1]
            needless = [self._joins.get(part.atom) for part in alone if isinstance(part, Read)]
            masks = [mask for mask in masks if not any(mask is other for other in needless)]
        return self._contract([self._factor(part, masks) for part in parts], masks, self.clause.scatters)

    def extreme(self, op: Semiring) -> Array:
        assert self.clause.value is not None
        active = all_of(self._masks)
        values = only(active, self.value(self.clause.value, active).numbers, _worst(op))
        kept = [scatter.component for scatter in self.clause.scatters]
        reduced = [k for k in range(self.rank) if k not in kept]
        if _span(values).isdisjoint(reduced):  # JAX would still work out which element wins
            values = values.squeeze(reduced)
        else:
            values = (jnp.min if op is MIN else jnp.max)(values, reduced)
        values = values.transpose([sorted(kept).index(k) for k in kept])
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

    def _tables(self, product: Product) -> list[Gather]:
        return [self.clause.gathers[slot.source] for slot in product.slots if slot.source >= 0]

    def _table_masks(self, product: Product) -> list[Array]:
        return [mask for gather in self._tables(product) if (mask := self._joins.get(gather.atom)) is not None]

    def _with_product(self, product: Product, counting: bool = False) -> Array | None:
        """The sum or the count by way of a sparse product, unless some mask varies in a way that it cannot."""
        k, slots = product.component, {slot.source: slot for slot in product.slots}
        values, masks = self._beside(self._tables(product), k, counting)

        def is_weight(array: Array) -> bool:
            return WEIGHTS in slots and (k in _span(array) if product.size else _span(array) == {k})

        summed = {c for slot in product.slots for c in _components(slot)} - set(_components(slots[RESULT]))
        for array in (*values, *masks):
            if _span(array) - {k, *_components(slots[WEIGHTS])} if is_weight(array) else _span(array) & summed:
                return None

        def operand(slot: Slot) -> Array | None:
            if slot.source == RESULT:
                return None
            if slot.source != WEIGHTS:
                return self._merged(self._table(self.clause.gathers[slot.source], k, counting), k, slot)
            ones = self.along(k, jnp.ones(self.clause.sizes[k], self.context.dtype))
            weights = only(all_of(filter(is_weight, masks)), reduce(operator.mul, filter(is_weight, values), ones))
            return self._merged(weights, k, slot)

        rows = product.size or self.clause.sizes[k]
        form, given = (
            (product.fixed, product.slots[1:]) if product.fixed and not counting else (product.form, product.slots)
        )
        result = fill_slot(form, list(map(operand, given)), self._merged_shape(rows, slots[RESULT]))
        scatters = [
            replace(scatter, rows=None, counts=None) if product.size and scatter.component == k else scatter
            for scatter in self.clause.scatters
        ]
        values, masks = ([array for array in arrays if not is_weight(array)] for arrays in (values, masks))
        return self._contract([self._unmerged(result, k, slots[RESULT]), *values], masks, scatters, summed)

    def _beside(self, tables: Sequence[Gather], k: int, counting: bool) -> tuple[list[Array], list[Array]]:
        """The other factors and the masks. A table is 0 where it lists nothing, which spares it a mask of its size."""
        atoms, guards = {gather.atom for gather in tables}, () if counting else self.clause.guards
        masks = [mask for atom, mask in self._joins.items() if atom not in atoms]
        masks += [*self._tests, *(self.holds(guard) for guard in guards if guard not in atoms)]
        for gather in (gather for gather in tables if gather.joined or not counting):
            own = self.listed_in(gather)
            narrow = own is None or _span(own) <= {k}
            masks += (
                [own] if narrow else [self.along(i.component, i.found) for i in gather.indices if i.found is not None]
            )
        present = [mask for mask in masks if mask is not None]
        parts = () if counting else self.clause.factors
        others = (part for part in parts if not (isinstance(part, Read) and part.atom in atoms))
        return [self._factor(part, present) for part in others], present

    def _table(self, gather: Gather, k: int, counting: bool) -> Array:
        block = self.context.blocks[gather.atom.name]
        values = (
            only(block.listed if gather.joined else None, jnp.ones_like(block.values)) if counting else block.values
        )
        return self.gathered(values, gather.indices, but=k)

    def _merged_shape(self, rows: int, slot: Slot) -> tuple[int, ...]:
        return rows, *(math.prod(self.clause.sizes[c] for c in axis) for axis in slot.axes)

    def _merged(self, array: Array, k: int, slot: Slot) -> Array:
        """An array with an axis for each component, in the shape of a slot."""
        own = _components(slot)
        array = jnp.broadcast_to(array, [self.clause.sizes[c] if c in own else n for c, n in enumerate(array.shape)])
        return jnp.moveaxis(array, [k, *own], range(len(own) + 1)).reshape(self._merged_shape(array.shape[k], slot))

    def _unmerged(self, array: Array, k: int, slot: Slot) -> Array:
        own = _components(slot)
        array = array.reshape(len(array), *(self.clause.sizes[c] for c in own), *[1] * (self.rank - len(own) - 1))
        return jnp.moveaxis(array, range(len(own) + 1), [k, *own])

    def _contract(
        self, values: Sequence[Array], masks: Sequence[Array], scatters: Sequence[Scatter], summed: Collection[int] = ()
    ) -> Array:
        """The sum of the product of some values, over the matches that pass every mask, for each head element.

        The values hold their sums over the components in `summed` already.
        """
        arrays = self._operands(values, masks)
        spanned = frozenset().union(*map(_span, arrays))
        kept = [scatter.component for scatter in scatters]
        spans = [sorted(_span(array)) for array in arrays]
        squeezed = [array.reshape([array.shape[k] for k in span]) for array, span in zip(arrays, spans)]
        arguments = [item for pair in zip(squeezed, spans) for item in pair]
        total = jnp.einsum(*arguments, [k for k in kept if k in spanned], precision="highest", optimize="greedy")
        total = jnp.expand_dims(total, [axis for axis, k in enumerate(kept) if k not in spanned])
        repeats = math.prod(size for k, size in enumerate(self.clause.sizes) if k not in {*spanned, *kept, *summed})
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
