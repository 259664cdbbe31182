"""Writes out the reductions that an equation leaves implicit."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from tldb.analysis.safety import bound_variables
from tldb.errors import Error, listing
from tldb.ir.expr import (
    Access,
    Call,
    Expr,
    Reduce,
    Var,
    Window,
    accesses,
    descend,
    factors,
    is_call,
    mention,
    transform,
    variables,
    walk,
)
from tldb.ir.functions import CONDITIONS, FUNCTIONS
from tldb.ir.module import Clause
from tldb.ir.semiring import REDUCER, SUM, Semiring

Places = dict[int, list[str]]  # from the identity of a node to the indices that are summed around it


def explicit_sums(name: str, op: Semiring, clause: Clause) -> Clause:
    """The equation with a reduction for each index that neither its head nor its body has."""
    assert clause.value is not None
    kept = {*variables(*clause.head), *bound_variables(clause)}
    indices = [index for index in variables(clause.value) if index not in kept]
    if op is SUM or clause.body:
        if name == "Loss" and indices and not clause.body and one_call(clause.value):
            hint = f"write `sum({indices[-1]}: …)` around the call or inside it, whichever is meant"
            raise Error("`Loss` cannot be one call around an implicit sum", clause.value.span, hint)
        value = _summed(clause.value, indices)
    else:
        value = _reduced(clause.value, indices, op)
    for window in (node for node in walk(value) if isinstance(node, Window)):
        for index in set(variables(window)) - kept:
            hint = f"sum it inside, as in `{window.name}(sum({index}: …))`, or add it to the head"
            raise Error(f"`{window.name}` cannot be reduced over `{index}`", window.span, hint)
    return replace(clause, value=value)


def without_brackets(expr: Expr) -> Expr:
    return transform(expr, lambda node: node.children[0] if is_call(node, "()") else node)


def one_call(value: Expr) -> bool:
    """Whether a right side is one call, whose argument's terms may then count as top level."""
    return isinstance(value, Window) or (is_call(value, *FUNCTIONS) and len(value.children) == 1)


def top_terms(value: Expr) -> tuple[Expr, ...]:
    return value.children if is_call(value, "+") else (value,)


def _summed(value: Expr, indices: list[str]) -> Expr:
    places: Places = defaultdict(list)
    for index in indices:
        for place in _products(value, index) or _terms(value, index):
            places[id(place)].append(index)
    return _wrap(value, places)


def _reduced(value: Expr, indices: list[str], op: Semiring) -> Expr:
    top = {id(_unsigned(term)) for term in top_terms(value)}
    places: Places = defaultdict(list)
    reduced = []
    for index in indices:
        products = _products(value, index)
        if products and top.isdisjoint(map(id, products)):
            for product in products:
                places[id(product)].append(index)
        else:
            reduced.append(index)
    reducer = REDUCER[op]
    if indices and not reduced:
        message = f"`{op.symbol}` has nothing to reduce: the products inside sum over {listing(indices)}"
        hint = f"write `{reducer}({indices[0]}: …)` around the right side, or `=` and `sum({indices[0]}: …)` inside it"
        raise Error(message, value.span, hint)
    for term in top_terms(value):
        own = [index for index in reduced if index in variables(term)]
        if own and own != reduced:
            others = [index for index in reduced if index not in own]
            message = f"the terms disagree on what `{op.symbol}` reduces: this one lacks {listing(others)}"
            hint = f"write `sum({others[0]}: …)` around a term, or `{reducer}({', '.join(reduced)}: …)` around them all"
            raise Error(message, term.span, hint)
    value = _wrap(value, places)
    return Reduce(reducer, (value,), tuple(reduced), span=value.span) if reduced else value


def _products(expr: Expr, index: str) -> list[Expr] | None:
    """The outermost products in which two factors mention the index, or None if a mention lies outside them."""
    if index not in variables(expr):
        return []
    if is_call(expr, "*", "/") and sum(index in variables(factor) for factor in factors(expr)) > 1:
        return [expr]
    if isinstance(expr, Var | Access):
        return None
    found = [_products(child, index) for child in expr.children]
    return None if None in found else [product for products in found for product in products or ()]


def _terms(value: Expr, index: str) -> list[Expr]:
    inside_call = one_call(value)
    terms = [term for term in top_terms(value.children[0] if inside_call else value) if index in variables(term)]
    for term in terms:
        if not _exposed(term, index) or (inside_call and not _product_or_power(term)):
            hint = f"write `sum({index}: …)` around the part that is summed, or add `{index}` to the head"
            raise Error(f"it is not clear where `{index}` is summed", mention(index, term), hint)
    return [_unsigned(term) for term in terms]


def _exposed(expr: Expr, index: str) -> bool:
    """Whether the index is mentioned outside every call and divisor."""
    if isinstance(expr, Var | Access):
        return index in variables(expr)
    if is_call(expr, "/"):
        return _exposed(expr.children[0], index)
    transparent = isinstance(expr, Call) and expr.name in ("+", "*", "neg", "()", "^", "%", *CONDITIONS)
    linear = isinstance(expr, Reduce) and expr.name == "sum"
    return (transparent or linear) and any(_exposed(child, index) for child in expr.children)


def _product_or_power(term: Expr) -> bool:
    parts = factors(without_brackets(term))
    tensors = [part for part in parts if any(access.args for access in accesses(part))]
    return len(tensors) > 1 or any(is_call(part, "^") for part in tensors)


def _unsigned(term: Expr) -> Expr:
    return term.children[0] if is_call(term, "neg") else term


def _wrap(expr: Expr, places: Places) -> Expr:
    result = descend(expr, lambda child: _wrap(child, places))
    return Reduce("sum", (result,), tuple(places[id(expr)]), span=expr.span) if id(expr) in places else result
