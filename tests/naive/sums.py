"""Where an index is summed, and where it joins. Both follow from how an equation is written."""

from dataclasses import replace

from tests.naive.functions import COMPARISONS
from tldb.ir.expr import Access, Call, Reduce, Var, descend, is_call, variables

PRODUCTS = ("*", "/", "%")
OPERATORS = (*PRODUCTS, *COMPARISONS, "+", "neg", "^", "()", "not", "and", "or", "is null")

# The sum of the top-level terms. It differs from `+` in that it leaves out a term that reads an absent value.
TERMS = "terms"


def with_explicit_sums(equation):
    """The equation with its sums written out, and the indices over which its own operator reduces the right side."""
    value = mark_joins(equation.value, set(variables(*equation.body)))
    free = [index for index in variables(value) if index not in variables(equation.head, *equation.body)]
    in_products = [index for index in free if held_by_products(value, index)]

    if not equation.body and equation.op.name != "sum":
        nested = [index for index in in_products if not any(contracts(term, index) for term in terms(value))]
        reduced = [index for index in free if index not in nested]
        return replace(equation, value=sum_at_products(value, nested)), reduced

    in_terms = [index for index in free if index not in in_products]

    def sum_terms(expr):
        summed = (sum_over(in_terms, sum_at_products(term, in_products)) for term in terms(expr))
        return Call("+" if equation.body else TERMS, tuple(summed))

    if is_one_call(value):
        return replace(equation, value=value.with_args([sum_terms(value.args[0])])), []
    return replace(equation, value=sum_terms(value)), []


def terms(expr):
    return expr.args if is_call(expr, "+") else (expr,)


def is_one_call(expr):
    return isinstance(expr, Call) and expr.name not in OPERATORS and len(expr.args) == 1


def written_factors(expr):
    """The factors and divisors of a product, whatever its sign. Brackets make one factor."""
    if is_call(expr, "neg", *PRODUCTS):
        return [factor for operand in expr.args for factor in written_factors(operand)]
    return [expr]


def contracts(expr, index):
    """Whether this is a product in which two factors mention the index."""
    return sum(index in variables(factor) for factor in written_factors(expr)) >= 2


def held_by_products(expr, index):
    if contracts(expr, index):
        return True
    return expr != Var(index) and all(held_by_products(child, index) for child in expr.children)


def sum_at_products(expr, indices):
    here = [index for index in indices if contracts(expr, index)]
    deeper = [index for index in indices if index not in here]
    return sum_over(here, descend(expr, lambda child: sum_at_products(child, deeper)))


def sum_over(indices, expr):
    mentioned = tuple(index for index in indices if index in variables(expr))
    return Reduce("sum", (expr,), mentioned) if mentioned else expr


def mark_joins(expr, joined):
    """Note in each access the indices that join there, at which it finds nothing for NULL."""
    if isinstance(expr, Access):
        repeated = {arg.name for arg in expr.args if isinstance(arg, Var) and expr.args.count(arg) > 1}
        return replace(expr, strict=frozenset(joined | repeated))
    joined = joined | {index for index in variables(expr) if contracts(expr, index)}
    return descend(expr, lambda child: mark_joins(child, joined))
