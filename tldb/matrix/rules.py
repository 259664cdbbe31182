"""A clause as a chain of products, each chosen from the real sizes of its operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from tldb.ir.expr import Atom, keys_of, unique, variables
from tldb.ir.module import Clause
from tldb.matrix.filters import among, compared
from tldb.matrix.matching import Names
from tldb.matrix.packed import Matrix, union
from tldb.matrix.products import Operand, cheapest_way

Parts = Callable[[str], Sequence[Matrix]]  # matrices that are not empty, and whose union a name stands for


@dataclass(frozen=True, eq=False)
class Literal:
    test: str | None  # None for an atom to join, "not" for a negated one, or else a comparison
    relation: str
    names: Names


@dataclass(frozen=True)
class _Move:
    literal: Literal
    kept: Names  # the variables that are needed afterwards
    rest: tuple[Literal, ...]
    filters: bool


class Rule:
    """The clause must be as `plan.in_matrices` leaves it."""

    def __init__(self, clause: Clause) -> None:
        self.head = tuple(name for arg in clause.head for name in arg.free)
        self._literals = tuple(
            Literal(None, part.name, keys_of(part))
            if isinstance(part, Atom)
            else Literal(part.name, inner.name, keys_of(inner))  # type: ignore[attr-defined]
            if isinstance(inner := part.children[0], Atom)
            else Literal(part.name, "", tuple(variables(arg)[0] for arg in part.children))  # type: ignore[attr-defined]
            for part in clause.body
        )
        self.atoms = [literal for literal in self._literals if literal.test is None]
        self._start, self._moves = cache(self._started), cache(self._possible_moves)

    def apply(self, atom: Literal, matrix: Matrix, parts: Parts) -> list[Matrix]:
        """What the rule gives where one atom reads only this matrix, in parts."""
        names, rest = self._start(atom)
        found = [Operand(atom.names, matrix).projected(names).matrix]
        while rest and found:
            current, moves = Operand(names, union(found)), self._moves(names, rest)
            if moves[0].filters:
                move, found = moves[0], _filtered(current, moves[0], parts)
            else:
                move, found = _joined(current, moves, parts)
            names, rest, found = move.kept, move.rest, [part for part in found if len(part)]
        return [Operand(names, part).projected(self.head).matrix for part in found]

    def _started(self, atom: Literal) -> tuple[Names, tuple[Literal, ...]]:
        rest = tuple(literal for literal in self._literals if literal is not atom)
        return self._needed(atom.names, rest), rest

    def _needed(self, names: Names, rest: Sequence[Literal]) -> Names:
        """Those of the head come first and in its order, which spares a sort at the end."""
        later = {name for literal in rest for name in literal.names}
        return unique([*(name for name in self.head if name in names), *(name for name in names if name in later)])

    def _possible_moves(self, names: Names, rest: tuple[Literal, ...]) -> list[_Move]:
        """A filter if one can be applied, or else the atoms that are worth joining next."""
        filters = [literal for literal in rest if set(names).issuperset(literal.names)]
        atoms = [literal for literal in rest if literal.test is None]
        linked = [literal for literal in atoms if not set(names).isdisjoint(literal.names)]
        moves = []
        for literal in filters[:1] or linked or atoms:
            others = tuple(other for other in rest if other is not literal)
            moves.append(_Move(literal, self._needed((*names, *literal.names), others), others, bool(filters)))
        return moves


def _filtered(current: Operand, move: _Move, parts: Parts) -> list[Matrix]:
    literal = move.literal
    if literal.test not in (None, "not"):
        found = [compared(current, str(literal.test), *literal.names)]
    else:
        found = [among(current, Operand(literal.names, part), bool(literal.test)) for part in parts(literal.relation)]
        found = found or ([current.matrix] if literal.test else [])
    return [Operand(current.names, part).projected(move.kept).matrix for part in found if len(part)]


def _joined(current: Operand, moves: Sequence[_Move], parts: Parts) -> tuple[_Move, list[Matrix]]:
    options = [
        (
            move,
            [
                cheapest_way(current, Operand(move.literal.names, part), move.kept)
                for part in parts(move.literal.relation)
            ],
        )
        for move in moves
    ]
    move, ways = options[0] if len(options) == 1 else min(options, key=lambda pair: sum(way.seconds for way in pair[1]))
    current.matrix.algebra.resources.spent += sum(way.seconds for way in ways)
    return move, [part for way in ways for part in way.take()]
