"""Foreign keys: names propose them, and values confirm them. The weaker the name, the more the values must show.

Only equality of values counts, never their size or order, so renumbering identifiers changes nothing.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tldb.data.session import Session
from tldb.discovery import names
from tldb.discovery.affinity import Affinity, affinity
from tldb.discovery.keys import unique_columns
from tldb.discovery.model import Link
from tldb.discovery.overlap import Overlap, overlaps
from tldb.discovery.profile import Column, Profile

_MOST = 0.9
_GLOBALLY_UNIQUE = 16  # characters from which two tables do not share values by chance


@dataclass(frozen=True)
class _Guess:
    link: Link
    column: str  # a column gets one link, and this is the one that this guess competes for
    affinity: Affinity
    contained: float = _MOST  # the least of each measure of Overlap that confirms it
    coverage: float = 0
    spread: float = 0

    def holds(self, found: Overlap) -> bool:
        return found.contained >= self.contained and found.coverage >= self.coverage and found.spread >= self.spread


class LinkFinder:
    """Finds links into some tables. Examples are a sample that is known to refer to something, so they need less."""

    def __init__(
        self,
        session: Session,
        tables: Mapping[str, Profile],
        keys: Mapping[str, tuple[str, ...]],
        examples: bool = False,
    ) -> None:
        self._session, self._tables, self._keys, self._examples = session, tables, keys, examples
        self._targets = [
            (table, table.columns[name])
            for table in tables.values()
            for name in table.columns
            if keys[table.name] == (name,) or name in unique_columns(table)
        ]

    def single(self, child: Profile, known: Sequence[Link] = ()) -> list[Link]:
        """The known links, and those of the other columns taken one by one."""
        taken = {name for link in known for name in link.columns}
        free = [column for column in child.columns.values() if column.can_identify and column.name not in taken]
        found = self._confirmed(child, [guess for column in free for guess in self._guesses(child, column)])
        named = {guess.link.table for guess in found if guess.affinity >= Affinity.PART}
        # Next to shop_id, a till_id with the same numbers is no second reference to the shop.
        links = [
            guess.link
            for guess in found
            if guess.affinity > Affinity.MARKED or not guess.coverage or guess.link.table not in named
        ]
        return [*known, *links]

    def with_composite(self, child: Profile, known: Sequence[Link], fixed: Collection[Link] = ()) -> list[Link]:
        """The known links and those to keys of several columns, which replace weaker guesses that are not fixed."""
        strength = {link: self._affinity(child, link) for link in known if link not in fixed}
        weak = {link.columns[0]: link for link in strength if strength[link] < Affinity.ROLE}
        linked = {name for link in known for name in link.columns} - weak.keys()
        settled = {link.table for link in fixed if len(link.columns) > 1}
        parents = [table for table in self._tables.values() if len(self._keys[table.name]) > 1]
        guesses = [
            guess
            for parent in parents
            if parent.name not in settled
            for guess in self._composite_guesses(child, parent, linked)
        ]
        found = self._confirmed(child, guesses)
        replaced = {weak.get(guess.column) for guess in found}
        links = [*(link for link in known if link not in replaced), *(guess.link for guess in found)]
        order = list(child.columns)
        return sorted(links, key=lambda link: ([order.index(name) for name in link.columns], link.table))

    def likeliest(self, child: Profile) -> list[Link]:
        """The one link that the values of an identifier support best, whatever its name."""
        first = next(iter(child.columns))
        guesses = [
            _Guess(Link((column.name,), parent.name, (key.name,)), "", Affinity.NONE)
            for column in child.columns.values()
            if column.can_identify and (names.is_marked(column.name) or column.name == first)
            if column.distinct > 2 and not names.is_quantity(column.name)
            for parent, key in self._targets
            if self._keys[parent.name] == (key.name,) and _meet(column, key)
            if not names.is_marked(column.name) or names.stem(column.name) in ((), ("entity",)) or column.is_lettered
        ]
        return [guess.link for guess in self._confirmed(child, guesses)]

    def _guesses(self, child: Profile, column: Column) -> list[_Guess]:
        rated = [
            (affinity(child.name, column.name, parent.name, key.name), parent, key)
            for parent, key in self._targets
            if parent is not child or (key is not column and not names.is_own_key(column.name, child.name))
        ]
        # A column that is named after one table does not fall back on the numbers of another.
        named = any(strength >= Affinity.SAME for strength, _, _ in rated) and not column.is_lettered
        guesses = [
            self._guess(child, column, parent, key, strength)
            for strength, parent, key in rated
            if _meet(column, key) and (strength >= Affinity.PART or not named)
        ]
        return [guess for guess in guesses if guess]

    def _guess(self, child: Profile, column: Column, parent: Profile, key: Column, strength: Affinity) -> _Guess | None:
        link = Link((column.name,), parent.name, (key.name,))
        is_key = not self._examples and self._keys[child.name] == (column.name,)
        own = is_key and names.is_own_key(column.name, child.name)
        if self._keys[parent.name] != (key.name,) and (own or not _names_other_key(column, key, strength)):
            return None
        if is_key and not _may_share_key(child, column, parent, key, strength):
            return None
        if strength >= Affinity.SAME and (column.is_text or names.is_marked(column.name)):
            return _Guess(link, column.name, strength, 0.1 if self._examples else 0.5)
        if column.distinct > 2 * key.distinct + 2:
            return None
        if strength >= Affinity.ROLE:
            is_flag = column.is_number and column.distinct <= 2 and not names.is_marked(column.name)
            flag_name = strength == Affinity.PART or (column.low, column.high) == (0, 1)
            return None if is_flag and flag_name else _Guess(link, column.name, strength, 0.8)
        if column.is_lettered:
            return _Guess(link, column.name, strength) if column.distinct > 2 or column.length > 2 else None
        if is_key or names.is_quantity(column.name) or column.distinct < 5:
            return None
        if strength >= Affinity.END:
            return _Guess(link, column.name, strength, spread=0.1 if strength == Affinity.PARTY else 0.3)
        least = 20 if strength == Affinity.MARKED else 100
        if parent is not child and column.repeats and column.distinct >= max(least, 0.7 * key.distinct):
            return _Guess(link, column.name, strength, 0.99, coverage=0.9 if strength == Affinity.MARKED else 0.98)
        return None

    def _composite_guesses(self, child: Profile, parent: Profile, linked: Collection[str]) -> Iterator[_Guess]:
        """All parts of the key but one must have namesakes in the child."""
        key = self._keys[parent.name]
        namesakes = {name.casefold(): name for name in child.columns}
        own_key = set() if self._examples else set(self._keys[child.name])
        for part in key:
            shared = {other: namesakes.get(other.casefold()) for other in key if other != part}
            for column in child.columns.values():
                columns = tuple(shared.get(other, column.name) or "" for other in key)
                if len(set(columns) - {""}) < len(key):
                    continue
                if not all(_meet(child.columns[a], parent.columns[b]) for a, b in zip(columns, key)):
                    continue
                link, strength = Link(columns, parent.name, key), affinity(child.name, column.name, parent.name, part)
                if set(columns) == own_key and (strength < Affinity.PART or _size(parent) <= _size(child)):
                    continue
                if column.name.casefold() == part.casefold():
                    if part == key[-1] and parent is not child and all(map(names.stem, key)):
                        yield _Guess(link, f"{parent.name}.{columns}", Affinity.SAME, 0.8)
                elif column.name not in linked and column.can_identify and strength > Affinity.NONE:
                    yield _Guess(link, column.name, strength, spread=0 if strength >= Affinity.ROLE else 0.1)

    def _affinity(self, child: Profile, link: Link) -> Affinity:
        if child.columns[link.columns[0]].is_lettered:
            return Affinity.SAME
        return affinity(child.name, link.columns[0], link.table, link.key[0])

    def _confirmed(self, child: Profile, guesses: Sequence[_Guess]) -> list[_Guess]:
        """For each column the best of its guesses that hold."""
        measured = zip(guesses, overlaps(self._session, child, [guess.link for guess in guesses], self._tables))

        def merit(pair: tuple[_Guess, Overlap]) -> tuple[object, ...]:
            guess, found = pair
            parent = self._tables[guess.link.table]
            primary = self._keys[parent.name] == guess.link.key
            closeness = found.coverage if guess.affinity < Affinity.SAME else 0
            seniority = _seniority(parent, parent.columns[guess.link.key[0]])
            return guess.affinity, round(found.contained, 1), primary, closeness, seniority

        ranked = sorted(((guess, found) for guess, found in measured if guess.holds(found)), key=merit)
        return list({guess.column: guess for guess, _ in ranked}.values())


def _meet(column: Column, key: Column) -> bool:
    return column.present > 0 and key.present > 0 and column.common_type(key) is not None


def _names_other_key(column: Column, key: Column, strength: Affinity) -> bool:
    """Whether a column is meant for a unique column that is not its table's key, as `item_sku` is."""
    if key.is_lettered and strength == Affinity.TABLE:
        return True
    return (
        strength >= Affinity.PART
        and names.is_identifier(key.name)
        and (names.words(column.name)[-1:] == names.words(key.name)[-1:])
    )


def _may_share_key(child: Profile, column: Column, parent: Profile, key: Column, strength: Affinity) -> bool:
    """Whether a table's key may itself refer to another table, which must then not refer back."""
    junior = _seniority(child, column) < _seniority(parent, key)
    if not names.is_own_key(column.name, child.name):
        return junior or strength == Affinity.TABLE
    same_thing = strength == Affinity.TABLE or (
        strength == Affinity.SAME and names.noun(column.name) == names.noun(key.name)
    )
    return junior and (same_thing or column.length >= _GLOBALLY_UNIQUE)


def _seniority(table: Profile, key: Column) -> tuple[object, ...]:
    """Of tables that share a key, the others link to the most senior."""
    named = names.names_table(key.name, table.name), names.is_own_key(key.name, table.name)
    return *named, key.distinct, *_size(table)[1:]


def _size(table: Profile) -> tuple[int, int, str]:
    return table.rows, -len(table.name), table.name
