"""The keys along the axes of arrays, and the queries that turn keys into positions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from sqlglot import exp

from tldb.analysis.helpers import canonical
from tldb.ir.expr import Access, Atom, Expr, Read, keys_of, transform, unique
from tldb.ir.module import Clause, Signature
from tldb.ir.types import FLOAT, INTEGER, Type
from tldb.plan.steps import group_name
from tldb.run.arrays import from_numpy
from tldb.run.spill import Spill
from tldb.sql import trees
from tldb.sql.engine import SqlEngine
from tldb.sql.matches import Matches


@dataclass(frozen=True, eq=False)
class KeyTable:
    """The sorted keys of one axis of some arrays. To SQL it is a tensor that gives each key its position."""

    name: str
    types: tuple[Type, ...]
    keys: pa.Table

    @property
    def has_null(self) -> bool:
        return any(column.null_count for column in self.keys.columns)


@dataclass(frozen=True)
class Numbers:
    values: np.ndarray | None  # None for the positions 0, 1, 2, …
    valid: np.ndarray | None = None


class KeyTables:
    """Equal keys share one table, so an axis that two arrays have in common needs no query."""

    def __init__(self, sql: SqlEngine, spill: Spill) -> None:
        self.of: dict[str, KeyTable] = {}  # by the name of a layout's group, or of a set with one column
        self._sql, self._signatures, self._spill = sql, sql.module.signatures, spill
        self._tables: dict[str, KeyTable] = {}
        self._listings: dict[object, KeyTable] = {}
        self._answers: dict[Clause, tuple[int, list[Numbers]]] = {}

    def interned(self, types: tuple[Type, ...], keys: pa.Table) -> KeyTable:
        keys = keys.rename_columns([f"c{k}" for k in range(keys.num_columns)])
        for table in self._tables.values():
            if table.types == types and len(table.keys) == len(keys) and table.keys.equals(keys):
                return table
        table = KeyTable(group_name("keys", len(self._tables)) + "@", types, keys)
        self._tables[table.name], self._signatures[table.name] = table, Signature(types, INTEGER, absent=True)
        return table

    def listing(self, types: tuple[Type, ...], clauses: Iterable[Clause]) -> KeyTable:
        """The keys that some rules give."""
        rules = unique(map(self._simplified, clauses))
        copied = {
            self._only_table(rule) if rule.body and rule.head == rule.body[0].children else None for rule in rules
        }
        if len(copied) == 1 and (table := copied.pop()) and table.types == types:
            return table
        return self._queried(types, rules)

    def ask(
        self, body: Iterable[Expr], positions: Sequence[Read], values: Sequence[Expr], ordered: bool = True
    ) -> tuple[int, list[Numbers]]:
        """The number of matches of a body, and for each of them some positions and then some values."""
        clause = self._simplified(Clause((*positions, *values), None, tuple(body)))
        table = self._only_table(clause)
        if table and not values and all(isinstance(part, Read) and part.atom == clause.body[0] for part in clause.head):
            return len(table.keys), [Numbers(None)] * len(positions)
        if (key := canonical(clause)) not in self._answers:
            self.load(clause.reads)
            matches = Matches(clause, self._sql.scope)
            columns = [
                matches.value(expr, INTEGER if k < len(positions) else FLOAT) for k, expr in enumerate(clause.head)
            ]
            query = matches.select([trees.named(column, f"c{k}") for k, column in enumerate(columns)])
            # A fixed order makes sums, and so whole trainings, independent of how the rows happen to be stored.
            rows = self._fetch(trees.ordered(query, len(columns) * ordered), clause.reads, kept=False)
            numbers = [
                self._numbers(column, k < len(positions)) for k, column in enumerate(rows.columns[: len(columns)])
            ]
            self._answers[key] = len(rows), numbers
        return self._answers[key]

    def resolved(self, expr: Expr) -> Expr:
        """The expression over the key tables that its names stand for."""

        def visit(node: Expr) -> Expr:
            if not isinstance(node, Access) or node.name not in self.of:
                return node
            table = self.of[node.name]
            return replace(node, name=table.name, strict=node.strict if table.has_null else frozenset(keys_of(node)))

        return transform(expr, visit)

    def load(self, names: Sequence[str]) -> None:
        """Give SQL the key tables among these names."""
        for name in (name for name in names if name in self._tables and name not in self._sql):
            keys = self._tables[name].keys
            self._sql.add_arrow(name, keys.append_column("position", from_numpy(np.arange(len(keys)))))

    def _fetch(self, query: trees.Sql, reads: Sequence[str], kept: bool) -> pa.Table:
        return self._sql.stream(query, reads, lambda batches, schema: self._spill.table(batches, schema, kept))

    def _numbers(self, column: pa.ChunkedArray, positions: bool) -> Numbers:
        starts = np.cumsum([0, *map(len, column.chunks)])
        chunks = [(slice(start, start + len(chunk)), chunk) for start, chunk in zip(starts, column.chunks)]
        if positions and not column.null_count and all(_counts_up(chunk, place.start) for place, chunk in chunks):
            return Numbers(None)
        values = self._spill.zeros((len(column),), np.int32 if positions else float)
        valid = self._spill.zeros((len(column),), bool) if column.null_count else None
        for place, chunk in chunks:
            # Any position will do for what is not found, and 1 is the value that harms the fewest functions.
            values[place] = (chunk.fill_null(0 if positions else 1) if chunk.null_count else chunk).to_numpy()
            if valid is not None:
                valid[place] = chunk.is_valid().to_numpy(zero_copy_only=False)
        return Numbers(values, valid)

    def _queried(self, types: tuple[Type, ...], rules: Sequence[Clause]) -> KeyTable:
        if (key := (types, frozenset(map(canonical, rules)))) not in self._listings:
            self.load(reads := [name for rule in rules for name in rule.reads])
            queries = []
            for rule in rules:
                matches = Matches(rule, self._sql.scope)
                keys = (matches.key(arg, type_) for arg, type_ in zip(rule.head, types))
                queries.append(matches.select([trees.named(value, f"c{k}") for k, value in enumerate(keys)]))
            query = trees.select([exp.Star()], trees.subquery(trees.union(queries), "keys")).distinct(copy=False)
            self._listings[key] = self.interned(types, self._fetch(trees.ordered(query, len(types)), reads, kept=True))
        return self._listings[key]

    def _simplified(self, clause: Clause) -> Clause:
        """The clause over key tables, each joined once."""
        for atom in (atom for atom in clause.atoms if atom.name not in self.of):
            signature = self._signatures[atom.name]
            if len(atom.args) == len(keys_of(atom)) == 1 and signature.value is None and not signature.bag:
                whole = Clause(atom.args, None, (Atom(atom.name, atom.args),))
                self.of[atom.name] = self._queried(signature.keys, [whole])
        clause = clause.map(self.resolved)
        tables = unique(atom for atom in clause.atoms if atom.name in self._tables)
        return replace(clause, body=(*tables, *(literal for literal in clause.body if literal not in tables)))

    def _only_table(self, clause: Clause) -> KeyTable | None:
        """The key table, if the body does nothing but go through all of one."""
        match clause.body:
            case [Atom(name, args, strict) as atom] if name in self._tables and len(keys_of(atom)) == len(args):
                return None if strict and self._tables[name].has_null else self._tables[name]
        return None


def _counts_up(positions: pa.Array, start: int) -> bool:
    return np.array_equal(positions.to_numpy(), np.arange(start, start + len(positions)))
