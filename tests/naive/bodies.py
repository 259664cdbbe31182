"""The matches of a body, and the rows that a rule derives from them."""

from tests.naive.data import ABSENT, plain
from tests.naive.expressions import Scope
from tests.naive.functions import COMPARISONS
from tests.naive.sums import mark_joins
from tldb.ir.expr import Atom, Call, Read, Var, Wildcard, is_call, variables, walk


def derived_rows(rule, known):
    head = [mark_joins(arg, set(variables(*rule.body))) for arg in rule.head.args]
    scope = Scope(known, head)
    rows = {tuple(plain(scope.value(arg, match)) for arg in head) for match in matches(rule.body, known)}
    return {row for row in rows if ABSENT not in row}


def matches(body, known):
    """One binding of the variables for each choice of a row for every positive atom, if the conditions hold."""
    atoms, conditions = split(body)
    bindings = [{}]
    for atom in atoms:
        rows = known[atom.name].rows
        bindings = [match for each in bindings for row in rows if (match := unify(atom, row, each)) is not None]

    # A variable that nothing binds ranges over the axes of the tensors that it indexes.
    bound = {*variables(*atoms), *map(target, conditions)}
    ranging = [name for name in variables(*body) if name not in bound]
    axes = Scope(known, [node for node in walk(*conditions) if isinstance(node, Read)])
    bindings = [extended for each in bindings for extended in axes.extensions(each, ranging)]

    scope = Scope(known, conditions)
    pending = [mark_joins(condition, joining(body)) for condition in conditions]
    bound = {*variables(*atoms), *ranging}
    while pending:
        condition = next(condition for condition in pending if needs(condition) <= bound)
        pending.remove(condition)
        if set(variables(condition)) <= bound:
            bindings = [each for each in bindings if holds(scope.value(condition, each))]
        else:
            name = target(condition)
            bindings = [each | {name: value} for each in bindings for value in offered(condition, scope, each)]
            bound.add(name)
    return bindings


def split(body):
    """The positive atoms, over nothing but variables, and the conditions: `p(x + 1)` is `p(y), y == x + 1`."""
    atoms, conditions = [], [literal for literal in body if not isinstance(literal, Atom)]

    def variable_for(arg):
        if isinstance(arg, Var | Wildcard):
            return arg
        fresh = Var(f"#{len(conditions)}")
        conditions.append(Call("==", (fresh, arg)))
        return fresh

    for literal in body:
        if isinstance(literal, Atom):
            atoms.append(literal.with_args(map(variable_for, literal.args)))
    return atoms, conditions


def unify(atom, row, binding):
    binding = dict(binding)
    for arg, value in zip(atom.args, row, strict=True):
        if isinstance(arg, Wildcard):
            continue
        if arg.name not in binding:
            binding[arg.name] = value
        elif not joins(binding[arg.name], value):
            return None
    return binding


def joins(a, b):
    return a is not None and b is not None and COMPARISONS["=="](a, b)


def joining(body):
    """The variables that the body mentions more than once. The others are only carried, so they may be NULL."""
    mentions = [node.name for node in walk(*body) if isinstance(node, Var)]
    return {name for name in variables(*body) if mentions.count(name) > 1}


def target(condition):
    """The variable that `y = …` or `i in …` can bind."""
    if is_call(condition, "=", "in") and isinstance(condition.args[0], Var):
        return condition.args[0].name
    return None


def needs(condition):
    return set(variables(*condition.args[1:]) if target(condition) else variables(condition))


def offered(condition, scope, binding):
    values = [plain(scope.value(arg, binding)) for arg in condition.args[1:]]
    if ABSENT in values:
        return []
    if condition.name == "=":
        return values
    return [] if None in values else range(*values)


def holds(value):
    return value is not ABSENT and bool(plain(value))
