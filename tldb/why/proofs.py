"""Proofs of least height.

The rules become a `min=` program that gives each fact the height of its lowest proof. A second program walks back from
the question through the matches that attain those heights. Then one query for each rule tells a match for each fact.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tldb.ir.expr import ONE, ZERO, Atom, Expr, Read, Var, Wildcard, as_vars, call
from tldb.ir.module import Clause, Definition, Signature
from tldb.ir.semiring import MIN, OR
from tldb.ir.types import INTEGER
from tldb.why.evidence import Evidence
from tldb.why.inquiry import Values, among, spread
from tldb.why.steps import Reason, Step
from tldb.why.values import Keys, identity

_HEIGHT = Var("#height")


class Proofs:
    """For some facts of one relation, which need not hold."""

    def __init__(self, evidence: Evidence, name: str, asked: Sequence[Keys]) -> None:
        self._evidence, self._name, self._asked = evidence, name, asked
        self._inquiry = inquiry = evidence.inquiry
        self._question = inquiry.given(name, asked)
        self._pins = self._pinned()
        self._clauses = {name: list(map(spread, inquiry.definitions[name].clauses)) for name in self._pins}
        self._heights = {
            name: inquiry.declare(Signature(inquiry.signatures[name].keys, INTEGER, absent=True)) for name in self._pins
        }
        inquiry.define([self._height_definition(name) for name in self._pins])

    def reading_heights(self, literal: Expr) -> Expr:
        """The literal, which now reads only the part of a relation that bears on the question."""
        if isinstance(literal, Atom) and literal.name in self._heights:
            return replace(literal, name=self._heights[literal.name])
        return literal

    def any_holds(self) -> bool:
        return self._inquiry.example(self._start().body) is not None

    def prove(self, steps: Sequence[Step]) -> None:
        """Give these steps their reasons, and likewise all the facts that they rest on."""
        best, waiting = self._best_matches(), list(steps)
        while waiting:
            step = waiting.pop()
            if step.reasons is None and (found := best.get((step.name, identity(step.keys)))):
                clause, values = found
                match = self._evidence.match(clause, values, step.level)
                step.reasons, step.height = [Reason(self._evidence.source(clause, values), [match])], values[_HEIGHT]
                waiting += [part for part in match.premises if isinstance(part, Step) and part.kind == "fact"]

    def _pinned(self) -> dict[str, dict[int, int]]:
        """For each relation that a proof may use: the columns that always hold a key of the question, and which.

        A path from Alice needs only the paths from Alice, which spares computing all the others.
        """
        pins = {self._name: {k: k for k in range(len(self._asked[0]))}}
        waiting = [self._name]
        while waiting:
            for clause in self._inquiry.definitions[name := waiting.pop()].clauses:
                fixed = {clause.head[k]: key for k, key in pins[name].items()}
                for atom in self._derived(clause):
                    here = {k: fixed[arg] for k, arg in enumerate(atom.args) if isinstance(arg, Var) and arg in fixed}
                    kept = dict(here.items() & pins.get(atom.name, here).items())
                    if kept != pins.get(atom.name):
                        pins[atom.name] = kept
                        waiting.append(atom.name)
        return pins

    def _derived(self, clause: Clause) -> list[Atom]:
        return [atom for atom in clause.atoms if self._evidence.is_derived(atom)]

    def _height_of(self, atom: Atom) -> Read:
        return Read(self._heights[atom.name], atom.args, atom.strict)

    def _height(self, clause: Clause) -> Expr:
        below = [self._height_of(atom) for atom in self._derived(clause)]
        if not below:
            return ZERO if self._evidence.is_written_fact(clause) else ONE
        return call("+", call("max", *below) if len(below) > 1 else below[0], ONE)

    def _height_definition(self, name: str) -> Definition:
        clauses, pins = [], self._pins[name]
        for clause in self._clauses[name]:
            body = list(map(self.reading_heights, clause.body))
            inherited = (set(self._pins[atom.name].values()) for atom in self._derived(clause))
            if pins and set(pins.values()) not in inherited:
                pinned = {key: clause.head[k] for k, key in pins.items()}
                args = (pinned.get(key, Wildcard()) for key in range(len(self._asked[0])))
                body += among(self._question, args, self._asked, clause)
            clauses.append(Clause(clause.head, self._height(clause), tuple(body), clause.span))
        return Definition(self._heights[name], MIN, tuple(clauses), helps=name)

    def _start(self) -> Clause:
        """The facts that were asked about and hold, with their heights."""
        keys = as_vars(f"x{k}" for k in range(len(self._asked[0])))
        height = Read(self._heights[self._name], keys)
        return Clause((*keys, height), None, (height.atom, *among(self._question, keys, self._asked)))

    def _best_matches(self) -> dict[tuple[str, Keys], tuple[Clause, Values]]:
        inquiry = self._inquiry
        needed = {name: inquiry.declare(Signature((*inquiry.signatures[name].keys, INTEGER))) for name in self._pins}
        walk_back = {name: [self._start()] if name == self._name else [] for name in self._pins}
        attaining = []
        for name, clause in ((name, clause) for name, clauses in self._clauses.items() for clause in clauses):
            wanted = among(needed[name], (*clause.head, _HEIGHT), None, clause)
            body = (*map(self.reading_heights, clause.body), *wanted, call("==", self._height(clause), _HEIGHT))
            attaining.append((name, clause, replace(clause, body=body)))
            for atom in self._derived(clause):
                walk_back[atom.name].append(Clause((*atom.args, self._height_of(atom)), None, body, clause.span))
        inquiry.define([Definition(needed[name], OR, tuple(walk_back[name]), helps=name) for name in self._pins])
        return {
            (name, keys): (clause, found.first[0])
            for name, clause, probe in reversed(attaining)
            for keys, found in inquiry.matches(probe).items()
        }
