"""Turns matches into premises, and keeps the steps among those that are still to be followed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from tldb.analysis.build import Compiled
from tldb.analysis.symbols import Symbols
from tldb.errors import Span
from tldb.ir.expr import (
    ONE,
    Atom,
    Expr,
    Read,
    Var,
    Wildcard,
    Window,
    accesses,
    descend,
    unique,
    variables,
    walk,
)
from tldb.ir.functions import RANKS
from tldb.ir.module import Clause, Facts, Table
from tldb.ir.printer import show
from tldb.why.inquiry import Inquiry, Values, is_spread
from tldb.why.sources import Source, Sources
from tldb.why.steps import Condition, Match, Premise, Row, Step
from tldb.why.values import Keys, identity, spelled

MOST_LEVELS = 5
_MOST_AT_ONCE = 50  # elements of one tensor, or facts of one relation, that a level follows


class Evidence:
    def __init__(self, inquiry: Inquiry, compiled: Compiled, symbols: Symbols, rows: int) -> None:
        self.inquiry, self.rows = inquiry, rows
        self._written, self._symbols = compiled.written, symbols
        parts = [
            part for definition in self._written.values() for clause in definition.clauses for part in clause.parts
        ]
        self.windows = {node.span: node for node in walk(*parts) if isinstance(node, Window)}
        self._steps: dict[tuple[str, Keys], Step] = {}
        self._waiting: list[Step] = []
        self._sources, self._fact_spans = cache(Sources), cache(self._spans_of_facts)

    def is_derived(self, literal: Expr) -> bool:
        """Whether it is an atom over one of the program's own relations."""
        return isinstance(literal, Atom) and literal.name in self._symbols.defined and self._is_relation(literal.name)

    def is_table(self, atom: Atom) -> bool:
        return isinstance(self.inquiry.entries[atom.name], Table)

    def is_helper(self, name: str) -> bool:
        """Whether the compiler made it."""
        return name not in self._symbols.defined and not isinstance(self.inquiry.entries[name], Table)

    def is_written_fact(self, clause: Clause) -> bool:
        return clause.value is None and all(self._is_facts(literal) for literal in clause.body)

    def step(self, name: str, keys: Keys, level: int, value: Any = None, follow: bool = True) -> Step:
        """The one step for a fact that holds, or for an element."""
        if (key := (name, identity(keys))) not in self._steps:
            kind: Any = "fact" if self._is_relation(name) else "part" if self.is_helper(name) else "element"
            self._steps[key] = Step(kind, name, keys, self.label(name, keys), value, level)
        step = self._steps[key]
        step.level = min(step.level, level)
        if follow and name in self.inquiry.definitions:
            step.followable = True
            self._waiting += [step] if step.level < MOST_LEVELS else []
        return step

    def waiting(self) -> Iterator[tuple[str, list[Step]]]:
        """The steps to follow, by name and a level at a time. Following them may bring more."""
        while self._waiting:
            named, waiting, self._waiting = defaultdict(list), self._waiting, []
            for step in unique(waiting):
                named[step.name].append(step)
            for name, steps in named.items():
                if steps := [step for step in steps if step.reasons is None][:_MOST_AT_ONCE]:
                    yield name, steps

    def match(self, clause: Clause, values: Values, level: int) -> Match:
        """What a match rests on. That of an equation leaves out what its keys and the equation itself already say."""
        terse, premises = clause.value is not None, list[Premise]()
        lone_count = clause.value == ONE and len(clause.body) == 1
        for literal in clause.body:
            if not isinstance(literal, Atom):
                premises += [] if terse else [Condition(self.text(literal, values))]
                continue
            only_keys = terse and not lone_count and self.is_table(literal) and set(literal.args) <= set(clause.head)
            if literal.span != clause.span and not only_keys:  # a domain has the place of its whole statement
                premises += self._joined(literal, values, level + terse)
        has_rows = any(isinstance(premise, Row) for premise in premises)
        premises += self.elements(clause.parts, values, level, follow_ranks=not has_rows)
        others = [name for name in clause.variables if name not in variables(*clause.head) and not is_spread(Var(name))]
        return Match(premises, {name: values[Var(name)] for name in others}, clause.value and values[clause.value])

    def elements(self, parts: Iterable[Expr], values: Values, level: int, follow_ranks: bool = True) -> list[Step]:
        """The elements that these read, other than the values of a literal."""
        steps = []
        for read in (access for access in accesses(*parts) if isinstance(access, Read)):
            name, keys = read.name, tuple(values[arg] for arg in read.args)
            if any(values[Var(joined)] is None for joined in read.strict):  # a join finds nothing at NULL
                continue
            if name in self._symbols.defined or name in self.inquiry.definitions:
                follow = not self._is_literal(name) and (follow_ranks or not self._is_rank(name))
                steps.append(self.step(name, keys, level + (not self.is_helper(name)), values[read], follow))
        return list(unique(steps))

    def source(self, clause: Clause, values: Values | None = None) -> Source | None:
        """The statement behind a clause. Written facts share a clause, so for them it takes a match to tell."""
        span = clause.span
        for atom in (atom for atom in clause.atoms if values and self._is_facts(atom)):
            span = self._fact_spans(atom.name).get(identity(values and values[arg] for arg in atom.args), span)
        return self._sources(span.text).around(span) if span else None

    def label(self, name: str, keys: Keys) -> str:
        return show((Atom if self._is_relation(name) else Read)(name, tuple(map(self._constant, keys))))

    def text(self, expr: Expr, values: Values) -> str:
        """The expression with values for the variables that have one, and with the names of a table's columns."""

        def filled(node: Expr) -> Expr:
            if is_spread(node):
                return Wildcard()
            if (isinstance(node, Var) or (isinstance(node, Read) and self.is_helper(node.name))) and node in values:
                return self._constant(values[node])
            node = descend(node, filled)
            if isinstance(node, Atom) and isinstance(table := self.inquiry.entries[node.name], Table):
                named = {column: arg for column, arg in zip(table.columns, node.args) if arg != Wildcard()}
                return replace(node, args=tuple(named.values()), columns=tuple(map(Var, named)))
            return node

        return show(filled(expr))

    def _joined(self, atom: Atom, values: Values, level: int) -> list[Premise]:
        entry, keys = self.inquiry.entries[atom.name], tuple(values[arg] for arg in atom.args)
        if isinstance(entry, Table):
            mentioned = tuple(column for column, arg in zip(entry.columns, atom.args) if not is_spread(arg))
            return [Row(entry.name, dict(zip(entry.columns, keys)), mentioned)]
        return [self.step(atom.name, keys, level)] if self.is_derived(atom) else []

    def _constant(self, value: Any) -> Expr:
        """A node that prints as the value."""
        bare = isinstance(value, str) and value in self._symbols.constants and value.isidentifier()
        return Var(value if bare and value[0].isupper() else spelled(value))

    def _is_relation(self, name: str) -> bool:
        return self.inquiry.signatures[name].value is None

    def _is_facts(self, literal: Expr) -> bool:
        return isinstance(literal, Atom) and isinstance(self.inquiry.entries[literal.name], Facts)

    def _is_literal(self, name: str) -> bool:
        """Whether the program spells out all the elements of a tensor, in lists or maps."""
        values = [clause.value for clause in self._written_clauses(name)]
        return bool(values) and all(isinstance(value, Read) and self.is_helper(value.name) for value in values)

    def _written_clauses(self, name: str) -> tuple[Clause, ...]:
        return self._written[name].clauses if name in self._written else ()

    def _is_rank(self, name: str) -> bool:
        values = [clause.value for clause in self._written_clauses(name)]
        return any(isinstance(value, Window) and value.name in RANKS for value in values)

    def _spans_of_facts(self, name: str) -> dict[Keys, Span | None]:
        facts = self.inquiry.entries[name]
        assert isinstance(facts, Facts)
        return {identity(cell.value for cell in row): row[0].span for row in reversed(facts.rows)}
