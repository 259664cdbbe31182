"""Which rows of each block of a grounded graph its results depend on, and the graph cut down to those."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tldb.ir.expr import Window, walk
from tldb.tensor.grounded import Block, Graph, GroundClause, GroundDefinition, Index, Scatter
from tldb.tensor.multilinear import Shape

Axis = tuple[str, int]
Term = tuple[str, int]  # a definition's name, and the number of a clause

_WORTH_CUTTING = 0.8  # of an axis. For more than that, gathering the rows costs what leaving out the rest would save
_SORTED_SHARE = 1 / 16  # of an axis. For more positions than that, a table as long as the axis beats sorting them


@dataclass(frozen=True, eq=False)
class Rows:
    """Some positions on an axis, or some matches of a component, in order."""

    label: object  # the same for each batch
    positions: np.ndarray


class Demand:
    """Follows gathers backwards from the last step. Nothing within a recursion or a rank can be left out."""

    def __init__(
        self,
        graph: Graph,
        parameters: Mapping[str, Shape],
        samples: Mapping[Term, tuple[int, Rows]],
        whole: Collection[Axis] = (),
        most: float = _WORTH_CUTTING,
    ) -> None:
        """`samples` limits some clauses to some matches of a component.

        An axis is left whole if it is in `whole`, or if over the share `most` of it is wanted.
        """
        self._graph, self._samples, self._whole, self._most = graph, samples, whole, most
        self._shapes = {**parameters, **graph.shapes}
        self._wanted: dict[Axis, list[Rows | np.ndarray | None]] = {}
        self._rows: dict[Axis, Rows] = {}
        self._matches: dict[Term, dict[int, Rows]] = {}
        for step in reversed(graph.steps):
            for definition in reversed(step.definitions):
                if not step.convergence and not any(map(_ranks, definition.clauses)):
                    self._settle(definition.name, definition.clauses)
                for number, clause in enumerate(definition.clauses):
                    self._matches[definition.name, number] = matches = dict(self._chosen(definition, number))
                    self._want_inputs(clause, matches)
        for name in graph.constants:
            self._settle(name, ())

    @property
    def whole(self) -> set[Axis]:
        return {(name, axis) for name, shape in self._shapes.items() for axis in range(len(shape))} - self._rows.keys()

    @property
    def counts(self) -> dict[object, int]:
        """How many positions there are under each label."""
        chosen = (rows for matches in self._matches.values() for rows in matches.values())
        return {rows.label: len(rows.positions) for rows in (*self._rows.values(), *chosen)}

    def read(self, name: str, axis: int) -> np.ndarray | None:
        """The positions on an axis that are read, or None for all of them."""
        wanted = [w.positions if isinstance(w, Rows) else w for w in self._wanted.get((name, axis), [None])]
        given = [positions for positions in wanted if positions is not None]
        return _union(given, self._shapes[name][axis]) if len(given) == len(wanted) else None

    def cut(self, lengths: Mapping[object, int] | None = None) -> Graph:
        """The graph with only what is wanted. A definition that does not change stays the same object.

        With `lengths`, the positions under each label are padded to that many, and the structure of the result does not
        depend on the samples. All but the samples themselves need room for one more position than they have.
        """
        cut = _Cut(self._rows, self._matches, self._shapes, lengths)
        constants = {name: cut.block(name, block) for name, block in self._graph.constants.items()}
        return Graph(tuple(step.map(cut.definition) for step in self._graph.steps), constants)

    def _settle(self, name: str, clauses: Sequence[GroundClause]) -> None:
        for axis, size in enumerate(self._shapes[name]):
            if (name, axis) in self._whole or not size:
                continue
            first, *others = self._wanted.get((name, axis), [None])
            in_step = all(clause.scatters[axis].rows is None for clause in clauses)
            if in_step and isinstance(first, Rows) and all(other is first for other in others):
                rows = first  # so that the readers need no gather
            elif (positions := self.read(name, axis)) is not None:
                rows = Rows((name, axis), _at_least_one(positions))
            else:
                continue
            if len(rows.positions) <= self._most * size:
                self._rows[name, axis] = rows

    def _chosen(self, definition: GroundDefinition, number: int) -> Iterator[tuple[int, Rows]]:
        if sample := self._samples.get((definition.name, number)):
            yield sample
        for axis, scatter in enumerate(definition.clauses[number].scatters):
            rows = self._rows.get((definition.name, axis))
            if rows and scatter.rows is not None and scatter.counts is not None:
                starts, counts = np.searchsorted(scatter.rows, rows.positions), scatter.counts[rows.positions]
                offsets = (starts - counts.cumsum() + counts).astype(np.int32)
                matches = np.repeat(offsets, counts) + np.arange(counts.sum(), dtype=np.int32)
                yield scatter.component, Rows((definition.name, number, axis), matches)
            elif rows:
                yield scatter.component, rows

    def _want_inputs(self, clause: GroundClause, matches: Mapping[int, Rows]) -> None:
        for gather in clause.gathers:
            for axis, index in enumerate(gather.indices):
                wanted: Rows | np.ndarray | None = matches.get(index.component)
                if index.rows is not None:
                    chosen = _at_least_one(wanted.positions) if isinstance(wanted, Rows) else slice(None)
                    wanted = index.rows[chosen] if index.found is None else index.rows[chosen][index.found[chosen]]
                self._wanted.setdefault((gather.atom.name, axis), []).append(wanted)


@dataclass(frozen=True)
class _Cut:
    """Padding repeats real matches, so that it holds no NaN, and sends them to a last row that nothing reads."""

    rows: Mapping[Axis, Rows]
    matches: Mapping[Term, Mapping[int, Rows]]
    shapes: Mapping[str, Shape]
    lengths: Mapping[object, int] | None

    def block(self, name: str, block: Block) -> Block:
        axes = range(len(self.shapes[name]))
        own = {axis: self._padded(self.rows[name, axis]) for axis in axes if (name, axis) in self.rows}

        def cut(array: np.ndarray) -> np.ndarray:
            for axis in (axis for axis in own if array.shape[axis] > 1):
                array = array.take(own[axis], axis)
            return array

        return Block(cut(block.values), None if block.listed is None else cut(block.listed))

    def definition(self, old: GroundDefinition) -> GroundDefinition:
        names = (old.name, *old.reads)
        if not any(self.matches[old.name, number] for number in range(len(old.clauses))) and not any(
            (name, axis) in self.rows for name in names for axis in range(len(self.shapes[name]))
        ):
            return old
        clauses = (self._clause(old.name, clause, self.matches[old.name, k]) for k, clause in enumerate(old.clauses))
        shape = tuple(self._size(old.name, axis) for axis in range(len(old.shape)))
        return replace(old, shape=shape, clauses=tuple(clause for clause in clauses if all(clause.sizes)))

    def _clause(self, name: str, clause: GroundClause, matches: Mapping[int, Rows]) -> GroundClause:
        padded = {k: self._padded(rows) for k, rows in matches.items()}

        def cut(component: int, array: np.ndarray | None) -> np.ndarray | None:
            return array[padded[component]] if array is not None and component in padded else array

        def index(name: str, axis: int, old: Index) -> Index:
            k, kept = old.component, self.rows.get((name, axis))
            if old.rows is None and kept is matches.get(k):
                return old
            rows = padded[k] if old.rows is None else cut(k, old.rows)
            assert rows is not None
            rows = _renumbered(rows, kept.positions, self.shapes[name][axis]) if kept else rows
            found = cut(k, old.found)
            if self.lengths is None and (found is None or found.all()):
                return Index(k, None if _is_identity(rows, self._size(name, axis)) else rows)
            return Index(k, rows, found)

        def scatter(axis: int, old: Scatter) -> Scatter:
            if old.component not in matches or old.counts is None:
                return old
            kept, size = self.rows[name, axis].positions, self._size(name, axis)
            rows = np.repeat(np.arange(len(kept), dtype=np.int32), old.counts[kept])
            if self.lengths is None:
                return Scatter.to(old.component, None if _is_identity(rows, size) else rows, size)
            rows = np.pad(rows, (0, len(padded[old.component]) - len(rows)), constant_values=size - 1)
            return replace(Scatter.to(old.component, rows, size), covers=old.covers)

        return replace(
            clause,
            sizes=tuple(len(padded[k]) if k in padded else size for k, size in enumerate(clause.sizes)),
            gathers=tuple(
                replace(gather, indices=tuple(index(gather.atom.name, *pair) for pair in enumerate(gather.indices)))
                for gather in clause.gathers
            ),
            columns=tuple(
                replace(column, values=cut(column.component, column.values), valid=cut(column.component, column.valid))
                for column in clause.columns
            ),
            scatters=tuple(scatter(axis, old) for axis, old in enumerate(clause.scatters)),
        )

    def _size(self, name: str, axis: int) -> int:
        if rows := self.rows.get((name, axis)):
            return len(rows.positions) if self.lengths is None else self.lengths[rows.label]
        return self.shapes[name][axis]

    def _padded(self, rows: Rows) -> np.ndarray:
        if self.lengths is None:
            return rows.positions
        positions, length = _at_least_one(rows.positions), self.lengths[rows.label]
        return np.tile(positions, -(-length // len(positions)))[:length]


def _ranks(clause: GroundClause) -> bool:
    return any(isinstance(node, Window) for node in walk(*filter(None, [clause.value]), *clause.conditions))


def _at_least_one(positions: np.ndarray) -> np.ndarray:
    """Padding needs something to repeat."""
    return positions if len(positions) else np.zeros(1, np.int32)


def _is_identity(rows: np.ndarray, size: int) -> bool:
    return len(rows) == size and np.array_equal(rows, np.arange(size, dtype=np.int32))


def _union(parts: Sequence[np.ndarray], size: int) -> np.ndarray:
    if sum(map(len, parts)) < _SORTED_SHARE * size:
        positions = np.sort(np.concatenate(parts))
        return positions[np.diff(positions, prepend=-1) > 0]
    wanted = np.zeros(size, bool)
    for positions in parts:
        wanted[positions] = True
    return np.flatnonzero(wanted).astype(np.int32)


def _renumbered(positions: np.ndarray, kept: np.ndarray, size: int) -> np.ndarray:
    """Where some positions lie among those that are kept. One that is not kept gets any place."""
    if len(positions) < _SORTED_SHARE * size:
        return np.searchsorted(kept[:-1], positions).astype(np.int32)
    places = np.zeros(size, np.int32)
    places[kept] = np.arange(len(kept), dtype=np.int32)
    return places[positions]
