"""Where an expression has a value at all, and where it may be other than 0."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from tldb.ir.expr import (
    ONE,
    TRUE,
    ZERO,
    Access,
    Atom,
    Call,
    Const,
    Expr,
    Read,
    accesses,
    call,
    descend,
    factors,
    is_call,
    is_positive,
    joined,
    operands,
    unique,
)
from tldb.ir.functions import FUNCTIONS
from tldb.ir.module import Signature

_DROPPABLE = "droppable"  # around a term that counts as 0 where it reads an absent value


def needs(expr: Expr, signatures: Mapping[str, Signature]) -> tuple[Atom, ...]:
    """The elements without which the expression has no value."""
    if isinstance(expr, Read) and signatures[expr.name].absent:
        return (expr.atom,)
    if is_call(expr, "coalesce", "is null", _DROPPABLE):
        return ()
    children = expr.children[:1] if is_call(expr, "if") else expr.children
    return unique(atom for child in children for atom in needs(child, signatures))


def dropping_terms(total: Expr, signatures: Mapping[str, Signature]) -> tuple[Expr, list[Expr]]:
    """A sum in which each term is dropped by itself if it reads an absent value, and the condition that not all are."""
    risky = [any(signatures[access.name].absent for access in accesses(term)) for term in total.children]
    terms = [call(_DROPPABLE, term) if risk else term for term, risk in zip(total.children, risky)]
    valued = (_all([*needs(term, signatures), call("not", call("is null", term))]) for term in total.children)
    return call("+", *terms, span=total.span), [call("or", *valued)] if all(risky) else []


def listed(expr: Expr, signatures: Mapping[str, Signature]) -> Expr:
    """The condition under which the expression lists an element."""
    if isinstance(expr, Access):
        return expr.atom
    if not isinstance(expr, Call):
        return TRUE
    if expr.name == "*":
        return _all([listed(arg, signatures) for arg in expr.args])
    if expr.name == "+":
        return _any([listed(arg, signatures) for arg in expr.args])
    if expr.name == _DROPPABLE:
        return _all([*needs(expr.args[0], signatures), listed(expr.args[0], signatures)])
    positive_power = expr.name == "^" and is_positive(expr.args[1])
    if positive_power or expr.name in ("/", "neg") or (expr.name in FUNCTIONS and FUNCTIONS[expr.name].keeps_zero):
        return listed(expr.args[0], signatures)
    return TRUE


def conjuncts(condition: Expr) -> tuple[Expr, ...]:
    return () if condition == TRUE else operands(condition, "and")


def given(condition: Expr, known: Collection[Expr]) -> Expr:
    """What is left of a condition where some of its parts are known to hold."""
    if condition in known:
        return TRUE
    if is_call(condition, "and", "or"):
        return (_all if is_call(condition, "and") else _any)([given(part, known) for part in condition.children])
    return condition


def guarded(expr: Expr, known: Collection[Expr], signatures: Mapping[str, Signature]) -> Expr:
    """The expression in its final form: a product of an element that is not listed is 0, whatever else it holds."""

    def inside(part: Expr) -> Expr:
        if not is_call(part, "*", "/", "neg"):
            return guarded(part, known, signatures)
        if is_call(part, "/"):
            return call("/", inside(part.children[0]), guarded(part.children[1], known, signatures), span=part.span)
        return descend(part, inside)

    if isinstance(expr, Atom) and expr in known:
        return ONE
    if is_call(expr, _DROPPABLE):
        term = call("coalesce", guarded(expr.children[0], known, signatures), ZERO)
        return call("if", _all(list(needs(expr.children[0], signatures))), term, ZERO)
    if not is_call(expr, "*", "/"):
        return descend(expr, lambda child: guarded(child, known, signatures))
    condition = given(listed(expr, signatures), known)
    product = inside(expr)
    if is_call(product, "*"):
        product = joined("*", product.children, ONE)
    harmless = sum(not _finite_constant(factor) for factor in factors(product)) < 2
    return product if condition == TRUE or harmless else call("listed", condition, product, span=expr.span)


def _all(conditions: list[Expr]) -> Expr:
    return joined("and", unique(part for condition in conditions for part in conjuncts(condition)), TRUE)


def _any(conditions: list[Expr]) -> Expr:
    alternatives = unique(part for condition in conditions for part in operands(condition, "or"))
    return TRUE if TRUE in alternatives else joined("or", alternatives, Const(False))


def _finite_constant(factor: Expr) -> bool:
    if is_call(factor, "/"):
        return isinstance(divisor := factor.children[1], Const) and bool(divisor.value)
    return isinstance(factor, Const)
