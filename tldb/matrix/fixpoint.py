"""Semi-naive evaluation on matrices."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tldb.ir.module import Definition
from tldb.matrix.algebra import Algebra, Least
from tldb.matrix.growing import Growing
from tldb.matrix.packed import Matrix, Pile, union
from tldb.matrix.rules import Rule
from tldb.matrix.shortcuts import Search, Sweep
from tldb.matrix.sparse import Shape, Sparse
from tldb.plan.rates import RATES
from tldb.plan.recursion import MOST_IMPROVEMENTS
from tldb.settings import Settings

_WHOLE_SHARE = 0.8  # where so much is new, one product of whole relations replaces one for each new part
_MOST_UNREAD = 2**23  # bytes; a longer list is no cheaper to read at once, and dear to keep sorted
_PATIENCE = 0.5
_SPARE_ROUNDS = 1000  # rounding errors may go round a cycle of length 0 a few times


class Diverged(Exception):
    """Values still improve after more rounds than are allowed, or than any path without a cycle could take."""


class Fixpoint:
    """Each member in turn runs until it has nothing more to add by itself, so the others see fewer, larger changes."""

    def __init__(
        self,
        definitions: Sequence[Definition],
        shapes: Mapping[str, Shape],
        inputs: Mapping[str, Matrix],
        algebra: Algebra,
        settings: Settings,
    ) -> None:
        self._rules = {definition.name: list(map(Rule, definition.clauses)) for definition in definitions}
        self._members = {name: Growing(algebra, shapes[name]) for name in self._rules}
        self._inputs = {name: [matrix] if len(matrix) else [] for name, matrix in inputs.items()}
        self._shortcuts = {
            d.name: (Search(d, shapes[d.name], algebra), Sweep(d, shapes[d.name], algebra)) for d in definitions
        }
        self._resources, self._settings = algebra.resources, settings
        self._most_rounds = settings.growth_rounds if isinstance(algebra, Least) else None
        self._readers = {name: [d.name for d in definitions if name in d.reads] for name in self._rules}
        # By reader and by what it reads: the elements that it has yet to see. None stands for all of them.
        self._unread: dict[str, dict[str, Pile | None]] = {name: defaultdict(Pile) for name in self._rules}

    def run(self) -> dict[str, Matrix]:
        for name, rules in self._rules.items():
            for rule in (rule for rule in rules if not any(atom.relation in self._members for atom in rule.atoms)):
                self._apply_whole(name, rule)
        sweeps = 0
        while any(self._unread.values()):
            self._check(sweeps := sweeps + 1)
            for name in self._rules:
                self._settle(name)
        return {name: member.contents() for name, member in self._members.items()}

    def _settle(self, name: str) -> None:
        unread, others = self._unread[name], [other for other in self._readers[name] if other != name]
        resources, rounds = self._resources, 0
        started, next_look = resources.spent, 0.0
        while unread:
            self._check(rounds := rounds + 1)
            resources.spent += RATES.matrix_round
            if name in unread and (spent := resources.spent - started) > next_look:
                next_look = 1.3 * spent
                if self._took_shortcut(name, spent):
                    started, next_look = resources.spent, 0
                    continue
            self._round(name, [name] if name in unread and rounds > 1 else list(unread))
            for reader in others:
                waiting = self._unread[reader].get(name)
                if waiting and sum(part.nbytes for part in waiting.parts if isinstance(part, Sparse)) > _MOST_UNREAD:
                    self._round(reader, [name])

    def _took_shortcut(self, name: str, spent: float) -> bool:
        """How long the rounds will go on is unknown, so a shortcut is taken once they have cost a part of its price."""
        member, (search, sweep) = self._members[name], self._shortcuts[name]
        searching, sweeping = search.seconds(self._parts), sweep.seconds(member, self._parts)
        if spent < _PATIENCE * min(searching, sweeping):
            return False
        if searching <= sweeping:
            found = search.reached(self._news(name, self._unread[name][name]).sparse(), self._parts)
            if found is None:
                return False
            self._add(name, [found])
        elif sweep.close(member, self._parts):
            for reader in self._readers[name]:
                self._unread[reader][name] = None
        else:
            return False
        del self._unread[name][name]
        return True

    def _news(self, name: str, unread: Pile | None) -> Matrix:
        return self._members[name].contents() if unread is None else union(unread.parts)

    def _round(self, name: str, reads: Sequence[str]) -> None:
        news = {read: self._news(read, self._unread[name].pop(read)) for read in reads}
        for rule in self._rules[name]:
            atoms = [atom for atom in rule.atoms if atom.relation in news]
            shares = (len(news[atom.relation]) / self._members[atom.relation].changes for atom in atoms)
            if len(atoms) > 1 and sum(shares) >= _WHOLE_SHARE:
                self._apply_whole(name, rule)
                continue
            for atom in atoms:
                self._add(name, rule.apply(atom, news[atom.relation], self._parts))

    def _apply_whole(self, name: str, rule: Rule) -> None:
        first = min(rule.atoms, key=lambda atom: sum(map(len, self._parts(atom.relation))))
        for part in list(self._parts(first.relation)):
            self._add(name, rule.apply(first, part, self._parts))

    def _add(self, name: str, found: list[Matrix]) -> None:
        while found:
            if len(new := self._members[name].absorb(found.pop())):
                for unread in (self._unread[reader][name] for reader in self._readers[name]):
                    if unread is not None:
                        unread.add(new)

    def _parts(self, name: str) -> Sequence[Matrix]:
        return self._inputs[name] if name in self._inputs else self._members[name].parts()

    def _check(self, rounds: int) -> None:
        self._settings.check_time()
        if self._most_rounds is None:
            return
        members = self._members.values()
        elements, changes = sum(m.most_elements for m in members), sum(m.changes for m in members)
        if rounds > min(self._most_rounds, elements + _SPARE_ROUNDS) or changes > MOST_IMPROVEMENTS + 100 * elements:
            raise Diverged
