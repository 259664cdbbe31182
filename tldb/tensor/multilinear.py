"""One JAX primitive for every sparse product.

A *form* is a sum, over some matches, of a product of one element from each of its slots. Given arrays for all slots
but one, it gives the array for that one. Its derivatives are the same form with another slot left open, so forward and
reverse differentiation, to any order, run on the form's own kernels.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Protocol

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tldb.tensor.grounded import Array

Shape = tuple[int, ...]


class Form(Protocol):
    """A pytree of index arrays. The open slot's operand is None, and `shape` is its shape."""

    def anywhere(self, operands: Sequence[Array], shape: Shape) -> Array: ...

    def on_cpu(self, operands: Sequence[Array], shape: Shape) -> Array: ...


@dataclass(frozen=True)
class _Call:
    """The primitive's arguments are the operands that are given, and then the leaves of the form."""

    form: Any
    shapes: tuple[Shape, ...]
    open: int

    def operands(self, args: Sequence[Any]) -> list[Any]:
        return [*args[: self.open], None, *args[self.open : len(self.shapes) - 1]]

    def leaves(self, args: Sequence[Any]) -> Sequence[Any]:
        return args[len(self.shapes) - 1 :]


_primitive = Primitive("multilinear")


def fill_slot(form: Form, operands: Sequence[Array | None], shape: Shape) -> Array:
    """The array, of that shape, for the one slot whose operand is None."""
    leaves, tree = jax.tree.flatten(form)
    shapes = tuple(shape if operand is None else operand.shape for operand in operands)
    open_slot = next(slot for slot, operand in enumerate(operands) if operand is None)
    given = (operand for operand in operands if operand is not None)
    return _primitive.bind(*given, *leaves, call=_Call(tree, shapes, open_slot))


def rows_of(array: Array, positions: Array) -> Array:
    return array.at[positions].get(mode="promise_in_bounds", wrap_negative_indices=False)


def added_to_rows(array: Array, positions: Array, values: Array, in_order: bool = False) -> Array:
    place = array.at[positions]
    return place.add(values, indices_are_sorted=in_order, mode="promise_in_bounds", wrap_negative_indices=False)


def _run(*args: Array, call: _Call, on_cpu: bool = False) -> Array:
    form = jax.tree.unflatten(call.form, call.leaves(args))
    return (form.on_cpu if on_cpu else form.anywhere)(call.operands(args), call.shapes[call.open])


def _jvp(args: Sequence[Array], tangents: Sequence[Array], call: _Call) -> tuple[Array, Array]:
    terms = [
        _primitive.bind(*args[:k], tangent, *args[k + 1 :], call=call)
        for k, tangent in enumerate(tangents[: len(call.shapes) - 1])
        if not isinstance(tangent, ad.Zero)
    ]
    result = _primitive.bind(*args, call=call)
    return result, reduce(operator.add, terms) if terms else jax.numpy.zeros_like(result)


def _transpose(cotangent: Array, *args: Array, call: _Call) -> list[Array | None]:
    operands = call.operands(args)
    linear = next(slot for slot, operand in enumerate(operands) if ad.is_undefined_primal(operand))
    operands[call.open] = ad.instantiate_zeros(cotangent)
    del operands[linear]
    result = _primitive.bind(*operands, *call.leaves(args), call=replace(call, open=linear))
    return [result if ad.is_undefined_primal(arg) else None for arg in args]


def _batched(args: Sequence[Array], axes: Sequence[int | None], call: _Call) -> tuple[Array, int]:
    return jax.vmap(partial(_run, call=call), tuple(axes))(*args), 0


_primitive.def_impl(jax.jit(_run, static_argnames="call"))
_primitive.def_abstract_eval(lambda first, *_, call: first.update(shape=call.shapes[call.open], weak_type=False))
mlir.register_lowering(_primitive, mlir.lower_fun(_run, multiple_results=False))
mlir.register_lowering(_primitive, mlir.lower_fun(partial(_run, on_cpu=True), multiple_results=False), platform="cpu")
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batched
