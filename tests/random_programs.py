"""Seeded generators of small valid programs and their tables."""

import json
import random
from dataclasses import dataclass

import pyarrow as pa

from tests.naive.checks import model_of

STORED = {"u": 1, "e": 2, "f": 2, "t": 3}

# No generated value lands on one of these, so rounding cannot decide a comparison.
THRESHOLDS = ("-0.371", "0.137", "0.613", "1.291")
FUNCTIONS = ("relu", "abs", "tanh", "sin", "sig", "cos", "softplus")
LARGEST_VALUE = 1e4


@dataclass
class Generated:
    statements: list[tuple[str, list[str]]]  # what precedes `:-`, and the literals that follow it
    tables: dict[str, pa.Table]
    queries: list[str]

    def text(self, statements=None):
        statements = statements or self.statements
        return "\n".join(f"{head} :- {', '.join(body)}" if body else head for head, body in statements)

    def shuffled_text(self, seed):
        rng = random.Random(seed)
        statements = [(head, rng.sample(body, len(body))) for head, body in self.statements]
        return self.text(rng.sample(statements, len(statements)))

    def __str__(self):
        """In the format of the corpus, to which a failure can be copied."""
        lines = []
        for name, table in self.tables.items():
            kinds = {pa.int64(): "int", pa.float64(): "float", pa.string(): "text"}
            header = ", ".join(f"{column.name} {kinds[column.type]}" for column in table.schema)
            rows = "; ".join(" ".join(map(str, row.values())) for row in table.to_pylist())
            lines.append(f"table {name}({header}): {rows.replace('None', 'null')}")
        return "\n".join([*lines, self.text()])


class Generator:
    """Tables of keys, `w` with two keys and a number, and the parts of a body."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.integer_keys = self.chance(0.7)
        self.keys = [0, 1, 2, 3] if self.integer_keys else ["a", "b", "c", "d"]
        self.null_rate = self.pick([0, 0, 0.15])
        self.statements, self.relations = [], dict(STORED)
        self.tables = {name: pa.table(self.key_columns(arity)) for name, arity in STORED.items()}
        columns = self.key_columns(2)
        numbers, kind = self.pick([([-2, -1, 0, 1, 2, 3], pa.int64()), ([-1.5, -0.25, 0.0, 0.5, 2.0], pa.float64())])
        self.tables["w"] = pa.table(columns | {"v": self.column(numbers, kind, len(columns["c0"]))})

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, options):
        return self.rng.choice(list(options))

    def column(self, values, kind, length):
        return pa.array([None if self.chance(self.null_rate) else self.pick(values) for _ in range(length)], kind)

    def key_columns(self, arity):
        length = 0 if self.chance(0.04) else self.rng.randint(1 + arity, 1 + 3 * arity)
        kind = pa.int64() if self.integer_keys else pa.string()
        return {f"c{position}": self.column(self.keys, kind, length) for position in range(arity)}

    def constant(self):
        # The last key lies outside the axis of a list, where a constant is an error.
        return json.dumps(self.pick(self.keys[:-1]))

    def arguments(self, count, names, wildcards=True):
        def argument():
            if not names or self.chance(0.08):
                return self.constant()
            return "_" if wildcards and self.chance(0.1) else self.pick(names)

        return [argument() for _ in range(count)]

    def atom(self, name, args):
        if name in STORED and set(args) != {"_"} and self.chance(0.3):
            args = [f"c{position}: {arg}" for position, arg in enumerate(args) if arg != "_"]
        return f"{name}({', '.join(args)})"

    def body(self, positive, negated, most_atoms, names="xyzs"):
        """Literals, and the variables that they bind."""
        literals, mentioned = [], set()
        for _ in range(self.pick([1, 2, *range(1, most_atoms + 1)])):
            name = self.pick(positive)
            args = self.arguments(self.relations[name], names)
            if self.chance(0.6):
                args = self.rng.sample(names, len(args))
            literals.append(self.atom(name, args))
            mentioned.update(args)
        bound = [name for name in names if name in mentioned]
        if self.chance(0.3):
            name = self.pick(negated)
            literals.append("not " + self.atom(name, self.arguments(self.relations[name], bound)))
        if bound and self.chance(0.3):
            literals.append(self.condition(bound))
        return literals, bound

    def condition(self, bound):
        def comparison():
            (other,) = self.arguments(1, bound, wildcards=False)
            return f"{self.pick(bound)} {self.pick(['==', '!=', '!=', '<', '<=', '>='])} {other}"

        null_test = f"{self.pick(bound)} is {self.pick(['null', 'not null', 'not null'])}"
        return self.pick([comparison(), f"not {comparison()}", f"{comparison()} or {comparison()}", null_test])


class RuleGenerator(Generator):
    def program(self):
        for stratum in range(self.rng.randint(1, 3)):
            lower = list(self.relations)
            group = [f"{letter}{stratum}" for letter in "PQ"[: self.pick([1, 1, 2])]]
            self.relations |= {name: self.pick([1, 2, 2, 2, 3]) for name in group}
            for name in group:
                self.rule(name, lower, lower, most_atoms=2)
                for _ in range(self.pick([0, 1, 1, 2])):
                    self.rule(name, [*lower, *group * 3], lower, most_atoms=5)
                if self.relations[name] == 2 and self.chance(0.5):
                    self.closure(name, [other for other in self.relations if self.relations[other] == 2])
        derived = [name for name in self.relations if name not in STORED]
        pattern = [self.pick(["x", "y", "_", self.constant()]) for _ in range(self.relations[derived[-1]])]
        return Generated(self.statements, self.tables, [*derived, self.atom(derived[-1], pattern)])

    def rule(self, name, positive, negated, most_atoms):
        literals, bound = self.body(positive, negated, most_atoms)
        if self.integer_keys and bound and self.chance(0.2):
            literals.append(self.pick([f"n = ({self.pick(bound)} + 1) % 4", f"n in 0..{self.pick(bound)}"]))
            bound.append("n")
        args = self.arguments(self.relations[name], bound, wildcards=False)
        if len(bound) >= len(args) and self.chance(0.6):
            args = self.rng.sample(bound, len(args))
        self.statements.append((self.atom(name, args), literals))
        if self.chance(0.1):
            self.statements.append((self.atom(name, self.arguments(len(args), [])), []))

    def closure(self, name, binary):
        """The shapes of recursion that engines treat specially, which chance alone would seldom produce."""
        a, b = self.pick(binary), self.pick(binary)
        shapes = [
            [f"{name}(x, y)", f"{a}(y, z)"],
            [f"{a}(x, y)", f"{name}(y, z)"],
            [f"{name}(x, y)", f"{name}(y, z)"],
            [f"{a}(y, x)", f"{name}(y, s)", f"{b}(s, z)"],
            [f"{name}(z, x)"],
        ]
        self.statements.append((f"{name}(x, z)", self.pick(shapes)))


class EquationGenerator(Generator):
    def __init__(self, seed, learned):
        super().__init__(seed)
        self.learned, self.tensors, self.serial = learned, {}, 0

    def program(self):
        self.relations["R"] = 2
        self.define("R(x, y)", f"{self.pick('ef')}(x, y)")
        self.define(f"S[x, y] {self.pick(['=', '=', 'min='])} v", "w(x, y, v)")
        self.define(f"M[x] {self.pick(['=', 'max=', 'avg='])} v", "w(x, _, v)")
        self.tensors |= {"S": 2, "M": 1}
        self.literal("A", 1)
        self.literal("B", 2)

        kinds = [self.plain] * 4 + [self.with_body] * 4 + [self.within_group, self.recursive, self.masked]
        names = [f"T{number}" for number in range(self.rng.randint(1, 3))]
        for name in names:
            self.tensors[name] = self.pick(kinds)(name)
        if self.learned:
            for name in names:
                indices = ", ".join("ijk"[: self.tensors[name]])
                self.define(f"Loss = sum({indices}: sin({name}[{indices}]))" if indices else f"Loss = sin({name})")
            self.define("Loss = 0.1 A[i]^2 + 0.1 B[i, j]^2")
        return Generated(self.statements, self.tables, ["Loss"] if self.learned else names)

    def define(self, head, *body):
        self.statements.append((head, list(body)))

    def literal(self, name, rank):
        as_lists = self.integer_keys and self.chance(0.7)
        keys = sorted(self.rng.sample(self.keys, 3))
        numbers = self.pick([[-2, -1, 0, 1, 2], [-1.5, -0.5, 0.0, 0.25, 1.0]])

        def nested(depth):
            if depth == 0:
                return f"{self.rng.uniform(-1, 1):.6f}" if self.learned else str(self.pick(numbers))
            if as_lists:
                return f"[{', '.join(nested(depth - 1) for _ in keys)}]"
            return "{" + ", ".join(f"{json.dumps(key)}: {nested(depth - 1)}" for key in keys) + "}"

        if self.learned:
            self.tables[f"keys_{name}"] = pa.table({"id": keys})
            axes = ", ".join(["3" if as_lists else f"keys_{name}.id"] * rank)
            self.define(f"param {name}[{axes}] = {nested(rank)}")
        else:
            self.define(f"{name} = {nested(rank)}")
        self.tensors[name] = rank

    def access(self, indices, needed=(), relations=True):
        """A read at some of these indices, which has all the needed ones."""
        favoured = [*self.tensors, *list(self.tensors)[-2:], *(["A", "B"] if self.learned else [])]
        ranks = self.tensors | self.relations
        name = self.pick(n for n in [*favoured, *(["R", "e", "u", "t"] * relations)] if ranks[n] >= len(needed))
        args = [*needed, *self.arguments(ranks[name] - len(needed), indices, wildcards=name in self.relations)]
        self.rng.shuffle(args)
        if name in self.relations:
            return self.atom(name, args)
        return f"{name}[{', '.join(args)}]" if args else name

    def fresh_index(self):
        self.serial += 1
        return f"n{self.serial}"

    def number(self):
        return self.pick(["2", "3", "0.5", "1.25"])

    def factor(self, indices, depth):
        """One that leaves no further index to be summed outside it."""
        read, other, inner = self.access(indices), self.access(indices), self.fresh_index()
        options = [
            read,
            read,
            self.number(),
            f"{self.pick(FUNCTIONS)}({read})",
            f"({read} {self.pick('+-')} {self.pick([other, self.number()])})",
            f"{read}^2",
            f"{self.pick(['min', 'max', 'coalesce'])}({read}, {other})",
            f"if({read} > {self.pick(THRESHOLDS)}, {other}, {self.number()})",
            f"({read} < {self.pick(THRESHOLDS)})",
        ]
        if depth:
            contracted = f"{self.access(indices, [inner])} {self.access(indices, [inner])}"
            reducer = self.pick(["sum", "mean", "min", "max"])
            options.append(f"{self.pick(FUNCTIONS)}({contracted} + {other})")
            options.append(f"{reducer}({inner}: {self.term(indices, [inner], depth - 1)})")
            options.append(f"{reducer}({inner}: {self.access(indices, [inner], relations=False)} + {other})")
        return self.pick(options)

    def term(self, outer, needed, depth=1):
        """A product in which each needed index is in a factor of its own right, so that it may be summed."""
        indices = list(dict.fromkeys([*outer, *needed]))
        factors = [self.access(indices, needed[start : start + 2]) for start in range(0, len(needed), 2)]
        factors += [self.factor(indices, depth) for _ in range(self.pick([0, 1, 1, 2]) if factors else 1)]
        self.rng.shuffle(factors)
        divisor = f" / (1 + abs({self.access(indices)}))" if self.chance(0.1) else ""
        return " ".join(factors) + divisor

    def terms(self, outer, needed):
        """A sum that mentions each needed index, and may leave `j` and `k` to be summed."""
        text = self.term(outer, [*needed, *self.pick([[], ["j"], ["j"], ["j", "k"]])])
        for _ in range(self.pick([0, 0, 1, 2])):
            text += f" {self.pick('+-')} {self.term(outer, self.pick([[], [], ['j']]))}"
        return text

    def one_call(self, function, outer, needed):
        contracted = f"{self.access(outer, [*needed[:1], 'j'])} {self.access(outer, [*needed[1:], 'j'])}"
        return f"{function}({contracted} + {self.term(outer, [])})"

    def head(self, name, indices):
        return f"{name}[{', '.join(indices)}]" if indices else name

    def plain(self, name):
        indices = self.pick([[], ["p"], ["p"], ["p", "q"], ["p", "q"]])
        operator = self.pick(["=", "=", "=", "max=", "min=", "avg="])
        for _ in range(self.pick([1, 1, 2])):
            if operator != "=":
                value = self.term(indices, [*indices, "j"])
                value += self.pick(["", "", f" + {self.access(indices, ['j'])}", f" - {self.access(indices)}"])
            elif self.chance(0.25):
                value = self.one_call(self.pick(FUNCTIONS), indices, indices)
            else:
                value = self.terms(indices, indices)
            self.define(f"{self.head(name, indices)} {operator} {value}")
        return len(indices)

    def with_body(self, name, extra_literals=()):
        rank, operator = self.pick([0, 1, 1, 2, 2]), self.pick(["=", "=", "=", "max=", "min=", "avg="])
        for _ in range(self.pick([1, 1, 2])):
            literals, bound = self.body(self.relations, self.relations, most_atoms=2, names="xyz")
            literals += extra_literals
            weighted = self.chance(0.3)
            if weighted or extra_literals:
                literals.append("w(x, y, v)" if weighted else "e(x, y)")
                bound = sorted({*bound, "x", "y"})
            indices = [self.pick([*bound, *bound, free]) for free in "pq"[:rank]]
            unbound = [index for index in indices if index not in bound]
            value = self.terms([*bound, *unbound], unbound)
            if weighted:
                value = self.pick([f"v {value}", f"v + {value}"])
            if self.integer_keys and bound and self.chance(0.1):
                value += f" + {self.pick(bound)}"
            self.define(f"{self.head(name, indices)} {operator} {value}", *literals)
        return rank

    def masked(self, name):
        """A comparison of a tensor selects the matches, by itself or through a relation."""
        read = self.access(["x", "y"], ["x"], relations=False)
        comparison = f"{read} {self.pick('<>')} {self.pick(THRESHOLDS)}"
        if self.chance(0.3):
            return self.with_body(name, [comparison])
        mask = f"Mask{name}"
        self.define(f"{mask}(x, y)", "f(x, y)", comparison)
        if self.chance(0.4):
            self.define(f"{mask}(x, z)", f"{mask}(x, y)", f"{self.pick([mask, 'e'])}(y, z)")
        return self.with_body(name, [self.pick([f"{mask}(x, y)", f"{mask}(x, _)", f"not {mask}(x, y)"])])

    def within_group(self, name):
        head = f"{name}[{self.pick(['x, y.', 'x., y', 'x., y.'])}]"
        body = self.pick([[], ["R(x, y)"], ["e(x, y)"], ["t(x, y, _)"], ["w(x, y, v)"]])
        function = self.pick(["softmax", "softmax", "log_softmax", "rank", "dense_rank", "row_number"])
        if "softmax" in function:
            value = self.one_call(function, ["x", "y"], ["x", "y"])
        else:
            # These arguments are computed without rounding, so every engine sees the same ties.
            exact = ["B[x, y]", "A[x] + B[y, x]", *(["v", "S[x, y]"] if body == ["w(x, y, v)"] else [])]
            value = f"{function}({self.pick(exact)})"
        self.define(f"{head} = {value}", *body)
        return 2

    def recursive(self, name):
        """Each of these contracts, or improves along edges of positive cost."""
        start, cost = self.access(["x"], ["x"]), f"abs({self.access(['x', 'y'])}) + 0.5"
        reward, own = self.access(["x", "y"]), f"{name}[x]"
        operator, value, body = self.pick(
            [
                ("=", f"0.1 R(x, y) {own}", []),
                ("=", f"0.05 tanh({reward}) {own}", ["e(x, y)"]),
                ("=", f"tanh(0.1 R(x, y) {own} + A[y])", []),
                ("min=", f"{own} + {cost}", ["e(x, y)"]),
                ("min=", own, ["R(x, y)"]),
                ("max=", f"{own} - ({cost})", ["f(x, y)"]),
                ("max=", f"{reward} + 0.5 {own}", ["e(x, y)"]),
                ("avg=", f"{reward} - 0.5 {own}", ["R(x, y)"]),
            ]
        )
        self.define(f"{own} {operator} {start}", "u(x)")
        self.define(f"{name}[y] {operator} {value}", *body)
        return 1


def rules(seed):
    return RuleGenerator(seed).program()


def equations(seed, learned=False):
    """With `learned`, the literals are parameters and the program defines `Loss`."""
    attempt = 0
    while True:
        generated = EquationGenerator(f"{seed}.{attempt}", learned).program()
        model = model_of(generated.text(), generated.tables)
        names = [name for name in model.definitions if name.startswith("T")]
        # Large values overflow, or leave `sin` and differences with few correct digits.
        if all(abs(row[-1] or 0) < LARGEST_VALUE for name in names for row in model.query(name)):
            return generated
        attempt += 1
