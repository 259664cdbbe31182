"""Lowers rules and equations to the core, where nothing is implicit.

A core clause has no reductions in it, and its body binds every variable: each index ranges over the elements that can
make the right side other than 0, or else over an explicit domain. Whatever is nested becomes a helper.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tldb.analysis.domains import Domain, Domains
from tldb.analysis.helpers import Helpers
from tldb.analysis.safety import bound_variables, ranging_variables
from tldb.analysis.sums import one_call
from tldb.analysis.support import conjuncts, dropping_terms, given, guarded, listed, needs
from tldb.analysis.windows import lower_window
from tldb.ir.body import schedule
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
    Reduce,
    Var,
    Wildcard,
    Window,
    accesses,
    as_vars,
    call,
    descend,
    factors,
    is_call,
    joined,
    keys_of,
    operands,
    signed_terms,
    unique,
    variables,
    walk,
)
from tldb.ir.graph import connected
from tldb.ir.module import Array, Clause, Definition, Module, is_recursive
from tldb.ir.printer import show_clause
from tldb.ir.semiring import AVG, BY_REDUCER, MAX, OR, SUM, Semiring
from tldb.ir.typing import Typing

Joined = frozenset[str]  # the variables that join at some place in an expression, and so find nothing at NULL


class Lowering:
    """Replaces the definitions of a typed module, one stratum at a time."""

    def __init__(self, module: Module, training: bool) -> None:
        self.module, self.training = module, training
        self.helpers, self.domains = Helpers(module), Domains(module)
        self._domain_relations: dict[Domain, str] = {}

    def add(self, stratum: Sequence[Definition]) -> None:
        self.domains.add(stratum)
        if is_recursive(stratum):
            self.helpers.recursive.update(definition.name for definition in stratum)
        for definition in stratum:
            name, op = definition.name, definition.op
            lowered = [_Scope(self, name, clause).lower(op) for clause in definition.clauses]
            if op is AVG and len(lowered) > 1:
                lowered = [[self._whole(name, clauses)] for clauses in lowered]
            self.module.entries[name] = definition.with_clauses(clause for clauses in lowered for clause in clauses)

    def relation(self, owner: str, domain: Domain) -> str:
        """The name of a relation that holds a domain."""
        if domain not in self._domain_relations:
            origins = sorted(domain, key=lambda origin: show_clause("", OR, origin))
            match origins:
                case [Clause((Var() as key,), _, (Atom(name, (arg,)),))] if arg == key and self._is_set(name):
                    self._domain_relations[domain] = name
                case _:
                    clauses = [clause for origin in origins for clause in _Scope(self, owner, origin).lower(OR)]
                    nothing = Clause((ZERO,), None, (Const(False),))
                    self._domain_relations[domain] = self.helpers.define(owner, OR, clauses or [nothing])
        return self._domain_relations[domain]

    def _is_set(self, name: str) -> bool:
        return not self.module.signatures[name].bag

    def _whole(self, owner: str, clauses: list[Clause]) -> Clause:
        """A mean as one contribution to a mean of means."""
        keys = as_vars(f"x{k}" for k in range(len(clauses[0].head)))
        name = self.helpers.define(owner, AVG, clauses)
        return Clause(keys, Read(name, keys), (Atom(name, keys),), clauses[0].span)


class _Scope:
    """One rule or equation on its way to the core."""

    def __init__(self, lowering: Lowering, owner: str, clause: Clause) -> None:
        self._lowering, self._owner, self._clause = lowering, owner, clause
        self._signatures = lowering.module.signatures
        self._bound = bound_variables(clause)
        self._joined = self._bound - set(ranging_variables(clause))
        self._body: list[Expr] = []
        self._windows: dict[int, Read] = {}  # lowered twice, the dropout within one would be drawn twice

    def lower(self, op: Semiring) -> list[Clause]:
        head, value = self._clause.head, self._clause.value
        self._lower_body()
        if value is None:
            return [self._finish(head, None, self._body)]
        window = next((node for node in walk(value) if isinstance(node, Window)), None)
        if window and (self._clause.body or value is window):
            flat = self._flatten(value, self._joined)
            if set(variables(*head)).issuperset(variables(flat)):  # the body is only a mask, however often it matches
                return [self._finish(head, flat, [self._window(window).atom])]
        if self._clause.body:
            flat = self._flatten(value, self._joined)
            joins_away = any(self._bound.difference(variables(*head)).intersection(keys_of(a)) for a in accesses(value))
            sparse = op is SUM and joins_away and not self._bound.issuperset(variables(*head))
            return [self._finish(head, flat, self._body, sparse)]
        if op is not SUM:
            reduces = isinstance(value, Reduce) and BY_REDUCER[value.name] is op
            return self._reduction(op, head, value.children[0] if reduces else value, frozenset())
        typing = Typing(self._clause, self._signatures)
        if one_call(value) and _adds_numbers(value.children[0], typing):
            return [self._one_call(head, value)]
        terms = value.children if _adds_numbers(value, typing) else (value,)
        return [self._sum(head, term, frozenset()) for term in terms]

    def _lower_body(self) -> None:
        plan = schedule(self._clause.body, ranging_variables(self._clause))
        uses = Counter(arg.name for atom in plan.atoms for arg in atom.args if isinstance(arg, Var))
        self._body = [replace(a, strict=frozenset(name for name in keys_of(a) if uses[name] > 1)) for a in plan.atoms]
        self._body += [atom for part in (*self._clause.head, *plan.atoms) for atom in needs(part, self._signatures)]
        for literal in (*plan.binders, *plan.conditions):
            flat = self._flatten(literal, self._joined, truth=True)
            required = unique([*needs(flat, self._signatures), *self._implied(flat)])
            self._body += [atom for atom in required if atom not in self._body]
            self._body.append(flat)

    def _implied(self, condition: Expr) -> list[Atom]:
        """The element that must be listed because 0 fails the condition. Joining it spares going through a domain."""
        match condition:
            case Call(">" | ">=" | "==" as test, (Read() as read, Const(int(limit) | float(limit)))):
                return [read.atom] if limit > 0 or (limit == 0 and test == ">") else []
        return []

    def _flatten(self, expr: Expr, joined_here: Joined, truth: bool = False) -> Expr:
        """The expression with helpers in place of whatever is not pointwise. `truth`: only 0 or not matters."""
        match expr:
            case Access(_, args):
                repeated = [name for name in keys_of(expr) if args.count(Var(name)) > 1]
                access = replace(expr, strict=joined_here.intersection(keys_of(expr)).union(repeated))
                if truth or not self._counts_rows(access):
                    return access
                return self._helper(SUM, [Clause(as_vars(keys_of(access)), ONE, (access,), access.span)])
            case Reduce(name, (body,)):
                op = BY_REDUCER[name]
                return self._helper(op, self._reduction(op, as_vars(variables(expr)), body, joined_here))
            case Window():
                return self._window(expr)
            case Call("dropout", (argument, rate)):
                return self._dropout(self._flatten(argument, joined_here), self._flatten(rate, joined_here))
            case Call("*" | "/"):
                joined_here |= _shared(expr)
        logic = is_call(expr, "and", "or", "not")
        return descend(expr, lambda child: self._flatten(child, joined_here, logic))

    def _counts_rows(self, expr: Expr) -> bool:
        return isinstance(expr, Atom) and (self._signatures[expr.name].bag or Wildcard() in expr.args)

    def _one_call(self, head: tuple[Expr, ...], value: Expr) -> Clause:
        flat = self._flatten(value, frozenset())
        argument, conditions = dropping_terms(flat.children[0], self._signatures)
        return self._finish(head, descend(flat, lambda _: argument), conditions, sparse=True)

    def _reduction(self, op: Semiring, head: tuple[Expr, ...], expr: Expr, joined_here: Joined) -> list[Clause]:
        """The clauses that reduce an expression over all its variables but the head's."""
        if op is SUM:
            return [self._sum(head, expr, joined_here)]
        flat = self._flatten(expr, joined_here)
        limits = [
            lowered.atom
            for factor in factors(expr)
            if isinstance(factor, Atom)
            and isinstance(lowered := self._flatten(factor, joined_here | _shared(expr)), Access)
        ]
        if not limits and self._mostly_unlisted(head, flat):
            return self._counting_zeros(op, head, flat)
        return [self._finish(head, flat, limits)]

    def _sum(self, head: tuple[Expr, ...], term: Expr, joined_here: Joined) -> Clause:
        term = _without_sums(term)
        joined_here |= _shared(term)
        rows: list[Expr] = []

        def join_tables(factor: Expr) -> Expr:
            """A table that is a factor need not be counted first: joining it repeats the product as often."""
            if self._counts_rows(factor):
                rows.append(self._flatten(factor, joined_here, truth=True))
                return ONE
            if is_call(factor, "/"):
                return call("/", join_tables(factor.children[0]), factor.children[1], span=factor.span)
            if is_call(factor, "*"):
                return joined("*", map(join_tables, factor.children), ONE)
            return descend(factor, join_tables) if is_call(factor, "neg") else factor

        value = self._flatten(join_tables(term), joined_here)
        return self._finish(head, value, rows, sparse=True)

    def _mostly_unlisted(self, head: tuple[Expr, ...], value: Expr) -> bool:
        """Whether going through the whole domain could cost far more than going through what is listed."""
        sparse = [
            access
            for access in accesses(listed(value, self._signatures))
            if len(keys_of(access)) > 1 and not isinstance(self._lowering.module.entries[access.name], Array)
        ]
        never_null = not any(self._signatures[access.name].absent for access in accesses(value)) and not any(
            is_call(node, "%") or (isinstance(node, Call) and any(isinstance(arg, Var) for arg in node.args))
            for node in walk(value)
        )
        return bool(sparse) and never_null and not set(variables(*head)).issuperset(variables(value))

    def _counting_zeros(self, op: Semiring, head: tuple[Expr, ...], value: Expr) -> list[Clause]:
        """A reduction over a whole domain that visits only the listed elements, and counts the others."""
        keys = as_vars(name for name in variables(*head) if name in variables(value))
        reduced = [name for name in variables(value) if name not in variables(*head)]
        sizes = [self._helper(SUM, [self._finish((), ONE, [self._domain(name)])]) for name in reduced]
        size, over_listed = joined("*", sizes, ONE), self._finish(keys, value, [], sparse=True)
        if op is AVG:
            mean = call("/", self._helper(SUM, [over_listed]), size)
            return [self._finish(head, mean, [call(">", size, ZERO)])]
        count = self._helper(SUM, [replace(over_listed, value=ONE)])
        return [self._finish(head, value, [], sparse=True), self._finish(head, ZERO, [call("<", count, size)])]

    def _dropout(self, argument: Expr, rate: Expr) -> Expr:
        if not self._lowering.training:
            return call("float", argument, span=argument.span)
        # A helper of its own draws once for each element, however often the clause around it reads that element.
        op = MAX if needs(argument, self._signatures) else SUM
        value = call("dropout", argument, rate, span=argument.span)
        return self._helper(op, [self._finish(as_vars(variables(value)), value, [], op is SUM)], shared=False)

    def _window(self, window: Window) -> Read:
        if id(window) not in self._windows:
            self._windows[id(window)] = self._lowered_window(window)
        return self._windows[id(window)]

    def _lowered_window(self, window: Window) -> Read:
        keys = as_vars(variables(*self._clause.head))
        flat, conditions = self._flatten(window.args[0], self._joined), list[Expr]()
        whole_side = window is self._clause.value and not self._body
        if whole_side and _adds_numbers(window.args[0], Typing(self._clause, self._signatures)):
            flat, conditions = dropping_terms(flat, self._signatures)
        argument = self._finish(keys, flat, [*self._body, *conditions])
        return lower_window(window, self._helper(MAX, [argument]), self._helper)

    def _helper(self, op: Semiring, clauses: Sequence[Clause], shared: bool = True) -> Read:
        atom = self._lowering.helpers.atom(self._owner, op, clauses, shared)
        return Read(atom.name, atom.args, atom.strict, span=atom.span)

    def _finish(self, head: tuple[Expr, ...], value: Expr | None, body: Iterable[Expr], sparse: bool = False) -> Clause:
        """A core clause. If it is sparse, it visits only the elements that its value lists."""
        literals, wanted = list(body), variables(*head, *(() if value is None else (value,)))
        within_body = self._body and literals[: len(self._body)] == self._body
        required: list[Expr] = [] if value is None else list(needs(value, self._signatures))
        if value is not None and sparse:
            required += conjuncts(listed(value, self._signatures))
        known = unique([*literals, *required])
        literals += [atom for atom in unique(required) if isinstance(atom, Atom) and atom not in literals]
        for union in (part for part in unique(required) if is_call(part, "or")):
            if (rest := given(union, literals)) != TRUE:
                literals.append(rest if schedule(literals).bound.issuperset(variables(rest)) else self._union(rest))
        outer = [name for name in unique([*wanted, *variables(*literals)]) if name in self._bound]
        atoms = [literal for literal in literals if isinstance(literal, Atom)]
        if outer and not within_body and not any(set(keys_of(atom)).issuperset(outer) for atom in atoms):
            literals += self._context(outer)
        ranging = ranging_variables(self._clause)
        for name in sorted(unique([*wanted, *variables(*literals)]), key=lambda name: name not in ranging):
            if name not in schedule(literals).bound and (name not in self._bound or name in ranging):
                literals.append(self._domain(name))
        literals = [part if isinstance(part, Atom) else guarded(part, (), self._signatures) for part in literals]
        value = None if value is None else guarded(value, known, self._signatures)
        return Clause(head, value, tuple(literals), self._clause.span)

    def _union(self, alternatives: Expr) -> Atom:
        keys = as_vars(variables(alternatives))
        # Each alternative is lowered as the support of a product, so that nested unions and domains come with it.
        clauses = [self._finish(keys, _as_value(part), [], sparse=True) for part in operands(alternatives, "or")]
        return self._lowering.helpers.atom(self._owner, OR, [replace(clause, value=None) for clause in clauses])

    def _context(self, names: Sequence[str]) -> list[Atom]:
        """The values that the body, as far as it is lowered, gives to some of its variables.

        Parts of the body that share no variable get an atom each, so that their product is never listed.
        """
        usable = [literal for literal in self._body if self._bound.issuperset(variables(literal))]
        ranging = [self._domain(name) for name in ranging_variables(self._clause)]
        body = [*usable, *(atom for atom in ranging if not schedule(usable).bound.issuperset(keys_of(atom)))]
        body = [part if isinstance(part, Atom) else guarded(part, (), self._signatures) for part in body]
        groups = [group for group in connected(variables(*body), map(variables, body)) if group.intersection(names)]
        atoms = []
        for group in groups:
            others = frozenset().union(*groups) - group
            own = tuple(part for part in body if others.isdisjoint(variables(part)))
            clause = Clause(as_vars(name for name in names if name in group), None, own, self._clause.span)
            atoms.append(self._lowering.helpers.atom(self._owner, OR, [clause]))
        return atoms

    def _domain(self, index: str) -> Atom:
        domain = self._lowering.domains.of(self._clause, index)
        return Atom(self._lowering.relation(self._owner, domain), (Var(index),), span=self._clause.span)


def _adds_numbers(expr: Expr, typing: Typing) -> bool:
    return is_call(expr, "+") and all(typing.of(term).numeric for _, term in signed_terms(expr))


def _shared(product: Expr) -> Joined:
    mentions = Counter(name for factor in factors(product) for name in variables(factor))
    return frozenset(name for name, count in mentions.items() if count > 1)


def _without_sums(term: Expr) -> Expr:
    """A term without the sums around it, which its clause does by leaving their indices out of its head."""
    if isinstance(term, Reduce) and term.name == "sum":
        return _without_sums(term.args[0])
    return descend(term, _without_sums) if is_call(term, "neg") else term


def _as_value(condition: Expr) -> Expr:
    if isinstance(condition, Call):
        return call("*" if condition.name == "and" else "+", *map(_as_value, condition.args))
    return condition
