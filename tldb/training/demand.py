"""Which parts of a grounded function some of its matches depend on, and a function cut down to those."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tldb.tensor.grounded import GroundClause, GroundDefinition, GroundStep, Index, Scatter

Rows = np.ndarray | None  # sorted positions; None for all of them
Term = tuple[str, int]  # a definition's name, and the number of a clause


@dataclass(frozen=True)
class Sample:
    component: int
    matches: np.ndarray


class Demand:
    """Follows gathers backwards from the last step. Nothing within a recursion can be left out."""

    def __init__(self, steps: Sequence[GroundStep], samples: Mapping[Term, Sample], narrow: bool = False) -> None:
        """With `narrow`, an axis is followed even where no sample limits it, to find what is never read."""
        self._steps, self._samples, self._narrow = steps, samples, narrow
        self._wanted: dict[tuple[str, int], list[Rows]] = {}
        self._rows: dict[tuple[str, int], Rows] = {}
        self._matches: dict[Term, dict[int, np.ndarray]] = {}
        for step in reversed(steps):
            for definition in step.definitions:
                for axis in range(len(definition.shape)):
                    self._rows[definition.name, axis] = None if step.convergence else self.read(definition.name, axis)
                for number, clause in enumerate(definition.clauses):
                    self._matches[definition.name, number] = matches = dict(self._chosen(definition, number))
                    self._want_inputs(clause, matches)

    def read(self, name: str, axis: int) -> Rows:
        """The positions on an axis that are read."""
        wanted = self._wanted.get((name, axis), [None])
        return None if any(rows is None for rows in wanted) else np.unique(np.concatenate(wanted))  # type: ignore[arg-type]

    def steps(self, padded: dict[object, int]) -> tuple[GroundStep, ...]:
        """The steps, cut down. Sizes are padded to those in `padded`, which grow, so that few shapes are compiled."""

        def size(key: object, count: int) -> int:
            if count >= padded.get(key, 0):
                padded[key] = count + count // 4 + 2
            return padded[key]

        sizes = {key: size(key, len(rows)) for key, rows in self._rows.items() if rows is not None}

        def definition(old: GroundDefinition) -> GroundDefinition:
            shape = tuple(sizes.get((old.name, axis), whole) for axis, whole in enumerate(old.shape))
            clauses = []
            for number, clause in enumerate(old.clauses):
                matches = self._matches[old.name, number]
                lengths = {k: len(chosen) for k, chosen in matches.items()}
                for axis, scatter in enumerate(clause.scatters):
                    if (k := scatter.component) in matches:
                        lengths[k] = shape[axis] if scatter.rows is None else size((old.name, number, k), lengths[k])
                clauses.append(self._clause(old.name, clause, matches, lengths, shape) if matches else clause)
                clauses[-1] = self._renumbered(clauses[-1])
            return replace(old, shape=shape, clauses=tuple(clauses))

        return tuple(replace(step, definitions=tuple(map(definition, step.definitions))) for step in self._steps)

    def _chosen(self, definition: GroundDefinition, number: int) -> Iterator[tuple[int, np.ndarray]]:
        if sample := self._samples.get((definition.name, number)):
            yield sample.component, sample.matches
        for axis, scatter in enumerate(definition.clauses[number].scatters):
            rows = self._rows[definition.name, axis]
            if rows is not None and scatter.rows is None:
                yield scatter.component, rows
            elif rows is not None and scatter.rows is not None and scatter.counts is not None:
                starts, counts = np.searchsorted(scatter.rows, rows), scatter.counts[rows]
                yield scatter.component, np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum())

    def _want_inputs(self, clause: GroundClause, matches: Mapping[int, np.ndarray]) -> None:
        for gather in clause.gathers:
            for axis, index in enumerate(gather.indices):
                chosen = matches.get(index.component)
                if chosen is None and self._narrow:
                    chosen = np.arange(clause.sizes[index.component])
                rows = None if chosen is None else chosen if index.rows is None else index.rows[chosen]
                if rows is not None and index.found is not None:
                    rows = rows[index.found[chosen]]
                self._wanted.setdefault((gather.atom.name, axis), []).append(rows)

    def _clause(
        self,
        name: str,
        clause: GroundClause,
        matches: Mapping[int, np.ndarray],
        lengths: Mapping[int, int],
        shape: tuple[int, ...],
    ) -> GroundClause:
        """Padding repeats real matches, so that it holds no NaN, and sends them to a last row that nothing reads."""
        padded = {k: np.resize(chosen, lengths[k]).astype(np.int32) for k, chosen in matches.items()}

        def cut(component: int, array: np.ndarray | None) -> np.ndarray | None:
            return array[padded[component]] if array is not None and component in padded else array

        def index(old: Index) -> Index:
            rows = padded.get(old.component) if old.rows is None else cut(old.component, old.rows)
            return Index(old.component, rows, cut(old.component, old.found))

        def scatter(axis: int, old: Scatter) -> Scatter:
            if old.component not in matches or old.rows is None:
                return old
            rows = np.full(lengths[old.component], shape[axis] - 1, np.int32)
            real = matches[old.component]
            rows[: len(real)] = np.searchsorted(self._rows[name, axis], old.rows[real])  # type: ignore[arg-type]
            return replace(Scatter.to(old.component, rows, shape[axis]), covers=old.covers)

        return replace(
            clause,
            sizes=tuple(lengths.get(k, size) for k, size in enumerate(clause.sizes)),
            gathers=tuple(replace(gather, indices=tuple(map(index, gather.indices))) for gather in clause.gathers),
            columns=tuple(
                replace(column, values=cut(column.component, column.values), valid=cut(column.component, column.valid))
                for column in clause.columns
            ),
            scatters=tuple(scatter(axis, old) for axis, old in enumerate(clause.scatters)),
            matrix=None,
        )

    def _renumbered(self, clause: GroundClause) -> GroundClause:
        """The clause with positions in the blocks as they are cut down."""

        def index(name: str, axis: int, old: Index) -> Index:
            rows = self._rows.get((name, axis))
            return old if rows is None else replace(old, rows=np.searchsorted(rows, old.rows).astype(np.int32))  # type: ignore[arg-type]

        gathers = (
            replace(gather, indices=tuple(index(gather.atom.name, *pair) for pair in enumerate(gather.indices)))
            for gather in clause.gathers
        )
        return replace(clause, gathers=tuple(gathers))
