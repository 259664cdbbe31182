"""The value of an expression for each match of a grounded clause.

Every array has one axis for each component, of size 1 where the value does not depend on that component.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp

from tldb.ir.expr import Atom, Call, Const, Expr, Read, Window
from tldb.plan.factoring import ordinal
from tldb.tensor import noise
from tldb.tensor.functions import NUMERIC, TESTS, rank
from tldb.tensor.grounded import Array, Block, Gather, GroundClause, Index

Mask = Array | None  # None: true everywhere


@dataclass(frozen=True)
class Context:
    blocks: Mapping[str, Block]
    dtype: str
    key: Array | None = None  # for dropout, which is off without one
    tallies: Mapping[str, Array] = field(default_factory=dict)  # sums and counts that were made apart, by scalar


class Value(NamedTuple):
    numbers: Array
    valid: Mask = None  # false for NULL


def all_of(masks: Iterable[Mask]) -> Mask:
    present = [mask for mask in masks if mask is not None]
    return reduce(operator.and_, present) if present else None


def only(mask: Mask, numbers: Array, otherwise: float = 0) -> Array:
    return numbers if mask is None else jnp.where(mask, numbers, otherwise)


class Pointwise:
    def __init__(self, name: str, clause: GroundClause, context: Context) -> None:
        self._name, self.clause, self.context = name, clause, context
        self.rank = len(clause.sizes)
        self._columns = {column.expr: column for column in clause.columns}
        self._gathers = {gather.atom: gather for gather in clause.gathers}

    def along(self, component: int, array: Array) -> Array:
        """A one-dimensional array, on the axis of its component."""
        return array.reshape([-1 if k == component else 1 for k in range(self.rank)])

    def gathered(self, array: Array, indices: Sequence[Index], but: int | None = None) -> Array:
        """The elements of a block's array that the matches read. The axis of the component `but` keeps all rows."""
        if not array.size:
            return jnp.zeros((1,) * self.rank, array.dtype)
        axes = [[g for g, index in enumerate(indices) if index.component == k] for k in range(self.rank)]
        sizes = array.shape
        array = array.transpose([g for own in axes for g in own]).reshape(
            [math.prod(sizes[g] for g in a) for a in axes]
        )
        for k, own in enumerate(axes):
            varying = [g for g in own if sizes[g] > 1]
            if k != but and (len(varying) > 1 or (varying and indices[varying[0]].rows is not None)):
                flat = jnp.zeros((), jnp.int32)
                for g in varying:
                    rows = indices[g].rows
                    flat = flat * sizes[g] + (jnp.arange(sizes[g], dtype=jnp.int32) if rows is None else rows)
                array = array.at[(slice(None),) * k + (flat,)].get(
                    mode="promise_in_bounds", wrap_negative_indices=False
                )
        return array

    def found(self, gather: Gather) -> Mask:
        return all_of(self.along(index.component, index.found) for index in gather.indices if index.found is not None)

    def listed_in(self, gather: Gather) -> Mask:
        listed = self.context.blocks[gather.atom.name].listed
        return all_of([self.found(gather), None if listed is None else self.gathered(listed, gather.indices)])

    def holds(self, expr: Expr) -> Mask:
        """Where a condition is true."""
        if isinstance(expr, Atom) and expr in self._gathers:
            return self.listed_in(self._gathers[expr])
        if isinstance(expr, Call) and expr not in self._columns:
            if expr.name in ("and", "or", "not"):
                parts = [self._whole(self.holds(arg)) for arg in expr.args]
                return ~parts[0] if expr.name == "not" else reduce(getattr(operator, f"{expr.name}_"), parts)
            if expr.name == "is null":
                return ~self._whole(self.value(expr.args[0]).valid)
            if expr.name in TESTS:
                sides = [self.value(arg) for arg in expr.args]
                return all_of([TESTS[expr.name](*(side.numbers for side in sides)), *(side.valid for side in sides)])
        value = self.value(expr)
        return all_of([value.numbers != 0, value.valid])

    def value(self, expr: Expr, active: Mask = None) -> Value:
        """No gradient, and so no NaN, comes from the matches that are not active."""
        if expr in self._columns:
            column = self._columns[expr]
            valid = None if column.valid is None else self.along(column.component, column.valid)
            return Value(self._number(self.along(column.component, column.values)), valid)
        match expr:
            case Const(number):
                return Value(self._number(float(number)))  # type: ignore[arg-type]
            case Read():
                return self._read(self._gathers[expr.atom], active)
            case Window():
                return self._rank(expr)
            case Call(name, args) if name in NUMERIC:
                values = [self.value(arg, active) for arg in args]
                numbers = [value.numbers for value in values]
                if name in ("^", "pow") and isinstance(args[1], Const) and args[1].value in range(-16, 17):
                    numbers[1] = int(args[1].value)  # type: ignore[arg-type]
                return Value(self._number(NUMERIC[name](*numbers)), all_of(value.valid for value in values))
            case Call("if" | "listed" | "coalesce" | "%" | "dropout"):
                return self._special(expr, active)
        return Value(self._number(self._whole(self.holds(expr))))

    def _special(self, expr: Call, active: Mask) -> Value:
        first, second, *rest = expr.args
        if expr.name == "listed":
            product = self.value(second, all_of([active, listed := self.holds(first)]))
            return Value(only(listed, product.numbers), product.valid)
        if expr.name in ("%", "dropout"):
            a, b = self.value(first, active), self.value(second, active)
            if expr.name == "dropout":
                return Value(self._dropout(a.numbers, b.numbers), all_of([a.valid, b.valid]))
            divides = b.numbers != 0
            return Value(jnp.fmod(a.numbers, only(divides, b.numbers, 1)), all_of([a.valid, b.valid, divides]))
        if expr.name == "if":
            chosen, a_expr, b_expr = self._whole(self.holds(first)), second, rest[0]
        else:
            chosen, a_expr = self._whole(self.value(first).valid), first
            b_expr = expr.with_args(expr.args[1:]) if rest else second
        a, b = self.value(a_expr, all_of([active, chosen])), self.value(b_expr, all_of([active, ~chosen]))
        sure = b.valid is None and (a.valid is None or expr.name == "coalesce")
        valid = None if sure else jnp.where(chosen, self._whole(a.valid), self._whole(b.valid))
        return Value(jnp.where(chosen, a.numbers, b.numbers), valid)

    def _read(self, gather: Gather, active: Mask) -> Value:
        numbers = only(self.found(gather), self.gathered(self.context.blocks[gather.atom.name].values, gather.indices))
        if active is not None:
            numbers = jnp.where(active, numbers, jax.lax.stop_gradient(numbers))
        return Value(numbers, self.listed_in(gather) if gather.absent else None)

    def _dropout(self, numbers: Array, rate: Array) -> Array:
        if self.context.key is None:
            return numbers
        kept = noise.uniform(self.context.key, self._name, self.clause.sizes) >= rate
        return only(kept, numbers / (1 - rate))

    def _rank(self, window: Window) -> Value:
        def whole(array: Array) -> Array:
            return jnp.broadcast_to(array, self.clause.sizes)

        def keys(names: Sequence[str]) -> list[Array]:
            columns = (self._columns[ordinal(name)] for name in names)
            return [whole(self.along(column.component, column.values)) for column in columns]

        listed = self._whole(all_of(self.listed_in(gather) for gather in self.clause.gathers if gather.joined))
        argument = whole(self.value(window.args[0]).numbers)
        return Value(rank(window.name, argument, whole(listed), keys(window.within), keys(window.along)))

    def _number(self, value: Array) -> Array:
        array = jnp.asarray(value, self.context.dtype)
        return array if array.ndim == self.rank else array.reshape((1,) * self.rank)

    def _whole(self, mask: Mask) -> Array:
        return jnp.ones((1,) * self.rank, bool) if mask is None else mask
