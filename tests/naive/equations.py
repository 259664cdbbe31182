"""The axes and the listed elements that one equation gives its head."""

from collections import defaultdict

from tests.naive.bodies import matches
from tests.naive.data import UNLISTED, exists, plain
from tests.naive.expressions import Scope
from tests.naive.functions import OPERATORS, WITHIN_GROUP
from tests.naive.sums import with_explicit_sums
from tldb.ir.expr import Reduce, Var, accesses, descend, is_call, variables


class Evaluation:
    def __init__(self, equation, known, declared_axes):
        self.equation, reduced = with_explicit_sums(equation)
        self.head, self.operator = equation.head, equation.op.name
        self.value = self.equation.value
        if not equation.body and self.operator != "sum":
            self.value = Reduce(self.operator, (self.value,), tuple(reduced))

        declared = {arg.name: axis for arg, axis in zip(self.head.args, declared_axes) if isinstance(arg, Var)}
        self.scope = Scope(known, [equation.value], declared)
        self.bound = set(variables(*equation.body))
        self.unbound = [index for index in variables(self.head) if index not in self.bound]
        self.matches = matches(equation.body, known)

    def axes(self):
        def domain(index):
            if not isinstance(index, Var):
                return {plain(self.scope.value(index, {}))}
            if index.name in self.bound:
                return {match[index.name] for match in self.matches}
            return self.scope.domain(index.name)

        return [domain(index) for index in self.head.args]

    def elements(self):
        bindings = [each for match in self.matches for each in self.scope.extensions(match, self.unbound)]
        value = self.with_groups_computed(self.value, bindings)
        if value != self.value:
            # An element takes part in its group once, however many matches give it.
            read = variables(self.head, value)
            bindings = list({tuple(each[name] for name in read): each for each in bindings}.values())

        lists_zeros = self.lists_every_match()
        contributions = defaultdict(list)
        for binding in bindings:
            result = self.scope.value(value, binding)
            if exists(result) and (lists_zeros or result is not UNLISTED):
                contributions[self.key(binding)].append(plain(result))
        return {key: OPERATORS[self.operator](values) for key, values in contributions.items()}

    def key(self, binding):
        return tuple(plain(self.scope.value(index, binding)) for index in self.head.args)

    def lists_every_match(self):
        if self.operator != "sum":
            return True
        joined_away = self.bound - set(variables(self.head))
        stays_sparse = self.unbound and joined_away & set(variables(*accesses(self.value)))
        return bool(self.equation.body) and not stays_sparse

    def with_groups_computed(self, expr, bindings):
        """The expression with a variable in place of each function within a group. The bindings gain its value."""
        expr = descend(expr, lambda child: self.with_groups_computed(child, bindings))
        if not is_call(expr, *WITHIN_GROUP):
            return expr
        indices = variables(self.head)
        within = [index for index in indices if index not in (self.equation.dotted or indices)]

        groups = defaultdict(lambda: defaultdict(list))
        for binding in bindings:
            group = groups[tuple(binding[index] for index in within)]
            if exists(argument := self.scope.value(expr.args[0], binding)):
                group[self.key(binding)].append(plain(argument))

        results = {}
        for group in groups.values():
            greatest = {key: OPERATORS["max"](arguments) for key, arguments in group.items()}
            results |= {key: WITHIN_GROUP[expr.name](key, greatest) for key in greatest}
        for binding in bindings:
            binding[repr(expr)] = results.get(self.key(binding))
        return Var(repr(expr))
