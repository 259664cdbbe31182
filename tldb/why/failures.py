"""Where each statement that could give a fact or an element fails to."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tldb.ir.body import schedule
from tldb.ir.expr import Atom, Call, Expr, Read, Var, accesses, keys_of, variables
from tldb.ir.module import Clause
from tldb.why.evidence import MOST_LEVELS, Evidence
from tldb.why.inquiry import Values, among, spread
from tldb.why.steps import Condition, Match, Premise, Reason, Step

_MOST_MISSING = 2  # of missing facts under the one that was asked about


class Failures:
    def __init__(self, evidence: Evidence, reading: Callable[[Expr], Expr] = lambda literal: literal) -> None:
        """`reading` may put a cheaper literal in the place of one."""
        self._evidence, self._inquiry, self._reading = evidence, evidence.inquiry, reading
        self._seen: dict[str, Step] = {}

    def missing(self, name: str, known: Mapping[int, Any], text: str, level: int = 0) -> Step:
        """Why a relation has no fact with these keys at these positions."""
        if text not in self._seen:
            self._seen[text] = step = Step("missing", name, tuple(known.values()), text)
            if level <= _MOST_MISSING:
                step.reasons = self.reasons(name, known, level)
        return self._seen[text]

    def reasons(self, name: str, known: Mapping[int, Any], level: int = 0) -> list[Reason]:
        rows = [tuple(known.values())]
        wanted, reasons = self._inquiry.given(name, rows, known), []
        for clause in map(spread, self._inquiry.definitions[name].clauses):
            if self._evidence.is_written_fact(clause):
                continue
            head = [clause.head[k] for k in known]
            plain = [arg if isinstance(arg, Var) else Var(f"key {k}") for k, arg in enumerate(head)]
            tests = [Call("==", (arg, key)) for arg, key in zip(head, plain) if arg != key]
            (keys,) = accesses(*among(wanted, plain, rows))
            match = self._longest(clause, keys.atom, tests, level)
            reasons.append(Reason(self._evidence.source(clause), [match], fails=True))
        return reasons

    def _longest(self, clause: Clause, keys: Atom, tests: list[Call], level: int) -> Match:
        """A match of as much of the body as has one, and then what fails."""
        values = self._inquiry.example([keys])
        if values is None:
            return Match([Condition("the head repeats a variable where the keys differ", holds=False)])
        null = "it gives a null, which joins nothing" if clause.value is None else "the right side gives no value"
        held, failure = list[Expr](), list[Premise]([Condition(null, holds=False)])
        waiting = [*tests, *clause.body]
        while waiting:
            literal = _next(waiting, set(variables(keys, *held)))
            waiting.remove(literal)
            longer = self._example([*held, literal], keys)
            if longer is None:
                failure = self._failure(self._blamed(literal, waiting), held, keys, values, level)
                break
            held, values = [*held, literal], longer
        part = replace(clause, head=keys.args, value=None, body=tuple(x for x in held if x not in tests))
        match = self._evidence.match(part, values, MOST_LEVELS)  # what holds is only named
        return replace(match, premises=[*match.premises, *failure])

    def _example(self, literals: list[Expr], keys: Atom, also: tuple[Expr, ...] = ()) -> Values | None:
        return self._inquiry.example([*map(self._reading, literals), keys], also)

    def _blamed(self, literal: Expr, later: list[Expr]) -> Expr:
        """The compiler joins a tensor on behalf of a condition that reads it, which is what the author knows."""
        reads = ((read, part) for part in later for read in accesses(part) if isinstance(read, Read))
        return next((part for read, part in reads if read.atom == literal), literal)

    def _failure(self, literal: Expr, held: list[Expr], keys: Atom, values: Values, level: int) -> list[Premise]:
        evidence, bound = self._evidence, set(variables(keys, *held))
        if isinstance(literal, Atom):
            return [self._no_match(literal, held, keys, bound, level)]
        if isinstance(literal, Call) and literal.name == "not" and isinstance(atom := literal.args[0], Atom):
            witness = spread(Clause(keys.args, None, (atom,)), prefix="#not")
            if found := self._inquiry.example([*map(self._reading, held), *witness.body, keys]):
                return [_fails(evidence.text(literal, found)), *evidence.match(witness, found, 0).premises]
        reads = tuple(read for read in accesses(literal) if isinstance(read, Read) and bound >= set(variables(read)))
        values = self._example(held, keys, reads) or values
        return [_fails(evidence.text(literal, values)), *evidence.elements(reads, values, level=0)]

    def _no_match(self, atom: Atom, held: list[Expr], keys: Atom, bound: set[str], level: int) -> Premise:
        known = {k: arg for k, arg in enumerate(atom.args) if bound >= set(variables(arg))}
        values = self._example(held, keys, tuple(known.values())) or {}
        text = self._evidence.text(atom, values)
        if self._evidence.is_derived(atom):
            return self.missing(atom.name, {k: values[arg] for k, arg in known.items()}, text, level + 1)
        if self._evidence.is_helper(atom.name):
            text = ", ".join(self._evidence.text(arg, values) for arg in atom.args)
            return Condition(f"nothing that the statement reads has the key {text}", holds=False)
        if self._evidence.is_table(atom):
            return Condition(f"no row matches {text}", holds=False)
        return Condition(f"`{atom.name}` lists no element for {text.removeprefix(atom.name)}", holds=False)


def _fails(text: str) -> Condition:
    return Condition(f"{text} fails", holds=False)


def _next(waiting: list[Expr], bound: set[str]) -> Expr:
    """The literal to try next: the first that can be told, but an atom that joins nothing only after all the others."""

    def ready(literal: Expr) -> bool:
        return schedule([literal], bound).bound >= set(variables(literal))

    def rank(literal: Expr) -> int:
        if not isinstance(literal, Atom):
            return 1 if ready(literal) else 4
        return 3 if not ready(literal) else 2 if keys_of(literal) and bound.isdisjoint(keys_of(literal)) else 1

    return min(waiting, key=rank)
