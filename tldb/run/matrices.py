"""The matrix steps of a run: fetches their inputs, numbers the keys, and finds the fixpoint."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tldb.ir.expr import Atom, Var, accesses, as_vars, is_call, variables
from tldb.ir.functions import COMPARISONS
from tldb.ir.graph import postorder
from tldb.ir.module import Clause, Definition, Table, dependencies
from tldb.ir.semiring import MAX, OR
from tldb.ir.types import FLOAT, Type
from tldb.matrix.algebra import Algebra, Bits, Least
from tldb.matrix.fixpoint import Diverged, Fixpoint
from tldb.matrix.packed import Matrix, Packed
from tldb.matrix.resources import Resources, Unfit
from tldb.matrix.sparse import Shape, Sparse, checked, strides
from tldb.plan.costs import Device
from tldb.plan.in_matrices import Column, key_classes, times_of
from tldb.plan.recursion import no_fixpoint
from tldb.plan.steps import Method, Step
from tldb.run.found import Found
from tldb.run.numbering import Numbering, as_numpy, numbered
from tldb.settings import Settings
from tldb.sql import trees
from tldb.sql.engine import SqlEngine
from tldb.sql.select import clause_query

_MOST_REPEATING_ROWS = 5_000_000
_BYTES_PER_FETCHED_CELL = 40


class MatrixEngine:
    """For one state of the data. It keeps what it finds, since several queries may need the same recursion."""

    def __init__(self, settings: Settings, device: Device) -> None:
        self._settings, self._resources = settings, Resources(device.memory, device.threads)
        self._known: dict[object, dict[str, Found]] = {}

    def run(self, step: Step, sql: SqlEngine, earlier: Mapping[str, Found]) -> dict[str, Found]:
        graph = dependencies(sql.module.definitions)
        read = {*step.reads, *(name for needed in postorder(graph, step.reads) for name in graph[needed])}
        key = step.definitions, step.seeds, frozenset(sql.module.entries[name] for name in read)
        if key not in self._known:
            self._known[key] = _MatrixStep(sql, earlier, self._settings, self._resources).run(step)
        return self._known[key]


class _MatrixStep:
    def __init__(self, sql: SqlEngine, found: Mapping[str, Found], settings: Settings, resources: Resources) -> None:
        self._sql, self._found, self._settings, self._resources = sql, found, settings, resources
        self._signatures = sql.module.signatures

    def run(self, step: Step) -> dict[str, Found]:
        first = step.definitions[0]
        times = np.add if times_of(step) == "+" else np.maximum
        algebra = Bits(self._resources) if first.op is OR else Least(self._resources, times)
        sign = -1 if first.op is MAX else 1  # the engine only minimises
        numberings, inputs = self._inputs(step, algebra, sign)
        definitions = [self._without_nulls(d, numberings, inputs, algebra) for d in step.definitions]
        axes = {d.name: tuple(numberings[d.name, k] for k in range(d.arity)) for d in definitions}
        shapes = {name: checked(tuple(axis.size for axis in own)) for name, own in axes.items()}
        try:
            matrices = Fixpoint(definitions, shapes, inputs, algebra, self._settings.growth_rounds).run()
        except Diverged:
            raise no_fixpoint(step, self._settings) from None
        except MemoryError:
            raise Unfit("its matrices would not fit in memory") from None
        found = {name: Found(matrix, axes[name], self._signatures[name], sign) for name, matrix in matrices.items()}
        for result in found.values():
            result.check_exact()
        return found

    def _inputs(self, step: Step, algebra: Algebra, sign: int) -> tuple[dict[Column, Numbering], dict[str, Matrix]]:
        classes = key_classes(step, self._signatures)
        types = {column: type_ for group, type_ in classes.items() for column in group}
        parts = (part for d in step.definitions for clause in d.clauses for part in clause.body)
        names = {access.name for access in accesses(*parts)} - set(step.outputs)
        held = {name: self._found[name] for name in names if name in self._found}
        definitions = {name: self._whole(name) for name in names - held.keys()} | {d.name: d for d in step.seeds}
        tables = {name: self._fetch(definition, types) for name, definition in definitions.items()}
        numberings, numbers = {}, {}
        for group, type_ in classes.items():
            given = {
                (name, k): held[name].axis_keys(k, type_) if name in held else tables[name].column(k).combine_chunks()
                for name, k in group
                if name in names
            }
            if not given:
                raise Unfit("a column can have no keys")
            numbering, parts_ = numbered(list(given.values()))
            numberings |= dict.fromkeys(group, numbering)
            numbers |= dict(zip(given, parts_))
        inputs = {}
        for name in names:
            columns = [(name, k) for k in range(len(self._signatures[name].keys))]
            shape, own = checked(tuple(numberings[c].size for c in columns)), [numbers[c] for c in columns]
            if name in held:
                inputs[name] = _renumbered(held[name].matrix, algebra, shape, own)
            else:
                value = self._signatures[name].value and self._signatures[step.outputs[0]].value
                values = None if value is None else sign * _lengths(tables[name], value)
                inputs[name] = _elements(algebra, shape, own, values, len(tables[name]))
        return numberings, inputs

    def _whole(self, name: str) -> Definition:
        """For what an earlier matrix step had to leave to SQL."""
        keys = as_vars(f"x{k}" for k in range(len(self._signatures[name].keys)))
        return Definition(name, OR, (Clause(keys, None, (Atom(name, keys),)),))

    def _fetch(self, definition: Definition, types: Mapping[Column, Type]) -> pa.Table:
        """The keys in the types in which they are numbered, and any value as a float. Rows may repeat."""
        sql, name, signature = self._sql, definition.name, self._signatures[definition.name]
        keys = tuple(types[name, k] for k in range(definition.arity))
        wanted = replace(signature, keys=keys, value=signature.value and FLOAT)
        columns = [f"c{k}" for k in range(len(wanted.columns))]
        if self._is_small(definition):
            query = trees.union([clause_query(clause, wanted, columns, sql.scope) for clause in definition.clauses])
            return sql.arrow(query, definition.reads, blamed=definition)
        if name not in sql:
            sql.add(Step("sql", Method.ONCE, (name,), (definition,)))
        sql.store([name])
        self._resources.need(_BYTES_PER_FETCHED_CELL * len(columns) * sql.count(name))
        relation = sql.relation(name)
        values = [trees.cast(trees.column(own), type_) for own, type_ in zip(relation.columns, wanted.columns)]
        return sql.arrow(trees.select(list(map(trees.named, values, columns)), relation.aliased("input")), [name])

    def _is_small(self, definition: Definition) -> bool:
        """Whether it surely has few matches. If not, SQL is to remove repeated rows, and can spill as it does."""
        module = self._sql.module
        needed = [module.definitions[name] for name in postorder(dependencies(module.definitions), definition.reads)]
        clauses = [clause for d in (definition, *needed) for clause in d.clauses]
        if any(d.name in d.reads for d in needed) or not all(clause.only_filters for clause in clauses):
            return False
        tables = {name for clause in clauses for name in clause.reads if isinstance(module.entries[name], Table)}
        rows = sum(map(self._sql.session.rows, tables))
        return rows <= _MOST_REPEATING_ROWS and _BYTES_PER_FETCHED_CELL * 4 * rows < self._resources.free

    def _without_nulls(
        self,
        definition: Definition,
        numberings: Mapping[Column, Numbering],
        inputs: dict[str, Matrix],
        algebra: Algebra,
    ) -> Definition:
        """NULL has a number like any key, so where it must match nothing, a clause gets an atom that lacks it."""

        def guards(clause: Clause) -> Iterator[Atom]:
            compared = variables(*(part for part in clause.body if is_call(part, *COMPARISONS)))
            strict = {*compared, *(name for atom in clause.atoms for name in atom.strict)}
            places = {arg: (atom.name, k) for atom in clause.atoms for k, arg in enumerate(atom.args)}
            for variable, column in places.items():
                keys = numberings[column].keys
                if isinstance(variable, Var) and variable.name in strict and keys.null_count:
                    inputs[name := f"not null {column}"] = Sparse(algebra, (len(keys),), np.arange(len(keys) - 1))
                    yield Atom(name, (variable,))

        return definition.with_clauses(replace(c, body=(*c.body, *guards(c))) for c in definition.clauses)


def _lengths(rows: pa.Table, value: Type) -> np.ndarray:
    values = as_numpy(rows.columns[-1].combine_chunks())
    # No sum may overflow, and any that is rounded must stay so large that `check_exact` sees it.
    if not np.abs(values).max(initial=0) < (1e290 if value == FLOAT else 2**50):
        raise Unfit("its numbers are too large, or not finite")
    return values


def _elements(algebra: Algebra, shape: Shape, keys: list[np.ndarray], values: np.ndarray | None, count: int) -> Sparse:
    codes = np.zeros(count, np.int64)
    for column, stride in zip(keys, strides(shape)):
        codes += column * stride
    return Sparse.of(algebra, shape, codes, values)


def _renumbered(matrix: Matrix, algebra: Algebra, shape: Shape, numbers: list[np.ndarray]) -> Matrix:
    """A relation from an earlier step. `numbers` are the new ones of its keys."""
    same = shape == matrix.shape and all(np.array_equal(own, np.arange(len(own))) for own in numbers)
    if same and isinstance(algebra, Bits):
        return matrix.tidied() if isinstance(matrix, Packed) else matrix
    old = matrix.sparse()
    keys = [new.take(old.column(k)) if len(old) else new[:0] for k, new in enumerate(numbers)]
    return _elements(algebra, shape, keys, None, len(old))
