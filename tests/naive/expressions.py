"""The value of an expression, given a value for each of its free variables."""

from itertools import product

from tests.naive.data import ABSENT, UNLISTED, exists, plain
from tests.naive.functions import COMPARISONS, DURATIONS, FUNCTIONS, KEEP_ZERO, OPERATORS
from tests.naive.sums import TERMS
from tldb.ir.expr import Access, Atom, Const, Duration, Read, Reduce, Var, Wildcard, is_call, walk


class Scope:
    """The expressions of one statement, over the relations and tensors that are known so far."""

    def __init__(self, known, exprs, declared=()):
        self.known, self.declared = known, dict(declared)
        self.accesses = [node for node in walk(*exprs) if isinstance(node, Access)]

    def domain(self, index):
        """The union of the axes and columns that it indexes."""
        keys = set(self.declared.get(index, ()))
        for access in self.accesses:
            for position, arg in enumerate(access.args):
                if isinstance(arg, Var) and arg.name == index:
                    keys |= self.known[access.name].axis(position)
        return keys

    def extensions(self, binding, indices):
        """The binding, with each combination of values for these further indices."""
        return [binding | dict(zip(indices, keys)) for keys in product(*map(self.domain, indices))]

    def value(self, expr, binding):
        match expr:
            case Const(Duration(amount, unit)):
                return amount * DURATIONS[unit]
            case Const(value):
                return value
            case Var(name):
                return binding[name]
            case Atom():
                return self.matching_rows(expr, binding) or UNLISTED
            case Read():
                return self.element(expr, binding)
            case Reduce(operator, (operand,), indices):
                return self.reduction(operator, operand, indices, binding)
        if is_call(expr, "if"):
            condition = plain(self.value(expr.args[0], binding))
            return ABSENT if condition is ABSENT else plain(self.value(expr.args[1 if condition else 2], binding))
        values = [self.value(arg, binding) for arg in expr.args]
        if is_call(expr, "^") and values[0] is UNLISTED and isinstance(expr.args[1], Const) and values[1] > 0:
            return UNLISTED
        return apply(expr.name, values)

    def key(self, access, binding):
        """The value of each argument by position, or None if nothing can be found at one of them."""
        key = {}
        for position, arg in enumerate(access.args):
            if not isinstance(arg, Wildcard):
                key[position] = plain(self.value(arg, binding))
                only_carried = isinstance(arg, Var) and arg.name not in access.strict
                if not exists(key[position]) and not only_carried:
                    return None
        return key

    def matching_rows(self, atom, binding):
        if (key := self.key(atom, binding)) is None:
            return 0
        return sum(all(row[position] == key[position] for position in key) for row in self.known[atom.name].rows)

    def element(self, read, binding):
        tensor, key = self.known[read.name], self.key(read, binding)
        return tensor.elsewhere if key is None else tensor.listed.get(tuple(key.values()), tensor.elsewhere)

    def reduction(self, operator, operand, indices, binding):
        bindings = self.extensions(binding, indices)
        if operator == "sum":
            return total([self.value(operand, each) for each in bindings])
        limits = [factor for factor in multiplied(operand) if isinstance(factor, Atom)]
        bindings = [each for each in bindings if all(self.matching_rows(atom, each) for atom in limits)]
        values = [plain(value) for each in bindings if exists(value := self.value(operand, each))]
        return OPERATORS[operator](values) if values else ABSENT


def multiplied(expr):
    """The factors of a product, without its divisors."""
    if is_call(expr, "*", "neg", "()"):
        return [factor for operand in expr.args for factor in multiplied(operand)]
    return multiplied(expr.args[0]) if is_call(expr, "/") else [expr]


def total(values):
    listed = [value for value in values if exists(value) and value is not UNLISTED]
    return OPERATORS["sum"](listed) if listed else UNLISTED


def apply(name, values):
    """A function or operator of values that may be absent, NULL or unlisted, in that order of precedence."""
    if name == "()":
        return values[0]
    if name == "is null":
        return not exists(values[0])
    if name == "coalesce":
        return plain(next(filter(exists, values), values[-1]))
    if name == TERMS and any(value is not ABSENT for value in values):
        return apply("+", [UNLISTED if value is ABSENT else value for value in values])
    if any(value is ABSENT for value in values):
        return ABSENT

    if name in ("not", "and", "or"):
        truths = [bool(plain(value)) for value in values]
        return {"not": not truths[0], "and": all(truths), "or": any(truths)}[name]
    if any(value is None for value in values):
        return False if name in COMPARISONS else None

    if name == "+":
        return total(values)
    if name == "*" and any(value is UNLISTED for value in values):
        return UNLISTED
    if (name == "/" or name in KEEP_ZERO) and values[0] is UNLISTED:
        return UNLISTED
    return FUNCTIONS[name](*map(plain, values))
