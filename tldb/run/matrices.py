"""The matrix steps of a run: fetches their inputs, numbers the keys, and finds the fixpoint."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tldb.data.duck import DatabaseError
from tldb.errors import Error
from tldb.ir.expr import Atom, Expr, Var, accesses, as_vars, call, is_call, keys_of, variables
from tldb.ir.functions import COMPARISONS
from tldb.ir.graph import all_reads, postorder
from tldb.ir.module import Clause, Definition, Table, dependencies
from tldb.ir.semiring import MAX, OR
from tldb.ir.types import FLOAT, TEXT, Type
from tldb.matrix.algebra import Algebra, Bits, Least
from tldb.matrix.filters import among
from tldb.matrix.fixpoint import Diverged, Fixpoint
from tldb.matrix.packed import Matrix, Packed, renumbered
from tldb.matrix.products import Operand
from tldb.matrix.resources import Resources, Unfit
from tldb.matrix.sparse import Shape, Sparse, checked, codes_of
from tldb.plan.costs import Device
from tldb.plan.in_matrices import Column, key_classes, times_of
from tldb.plan.recursion import no_fixpoint
from tldb.plan.steps import Method, Step
from tldb.run.arrays import as_numpy
from tldb.run.found import EXACT_INTEGERS, Found
from tldb.run.numbering import Numbering, numbered
from tldb.settings import Settings
from tldb.sql import trees
from tldb.sql.engine import SqlEngine
from tldb.sql.select import clause_query

_MOST_REPEATING_ROWS = 5_000_000
_BYTES_PER_FETCHED_CELL = 40


class MatrixEngine:
    """For one state of the data. It keeps what it finds, since several queries may need the same recursion."""

    def __init__(self, settings: Settings, device: Device) -> None:
        self._settings, self._resources = settings, Resources(device.memory, device.threads, device.accelerated)
        self._known: dict[object, dict[str, Found]] = {}

    def run(self, step: Step, sql: SqlEngine, earlier: Mapping[str, Found]) -> dict[str, Found]:
        read = {*step.reads, *all_reads(dependencies(sql.module.definitions), step.reads)}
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
        definitions = [
            d.with_clauses(_without_nulls(c, numberings, inputs, algebra) for c in d.clauses) for d in step.definitions
        ]
        axes = {d.name: tuple(numberings[d.name, k] for k in range(d.arity)) for d in definitions}
        shapes = {name: checked(tuple(axis.size for axis in own)) for name, own in axes.items()}
        try:
            matrices = Fixpoint(definitions, shapes, inputs, algebra, self._settings).run()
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
        if TEXT in classes.values() and self._sql.session.may_collate():
            raise Unfit("its text may have a collation")
        types = {column: type_ for group, type_ in classes.items() for column in group}
        parts = [part for d in step.definitions for clause in d.clauses for part in clause.body]
        ordered = any(is_call(part, "<", "<=", ">", ">=") for part in parts)
        names = {access.name for access in accesses(*parts)} - set(step.outputs)
        held = {name: self._found[name] for name in names if name in self._found}
        definitions = {name: self._whole(name) for name in names - held.keys()} | {d.name: d for d in step.seeds}
        try:
            tables = {name: self._fetch(definition, types) for name, definition in definitions.items()}
        except Error as error:
            if not (isinstance(error.__cause__, DatabaseError) and error.__cause__.in_the_data):
                raise
            raise Unfit("an input fails on some row, which the rules may never reach") from None
        numberings, numbers = dict[Column, Numbering](), dict[Column, np.ndarray]()
        for group, type_ in classes.items():
            given = {
                (name, k): held[name].axis_keys(k, type_) if name in held else tables[name].column(k).combine_chunks()
                for name, k in group
                if name in names
            }
            if not given:
                raise Unfit("a column can have no keys")
            numbering, parts_ = numbered(list(given.values()), ordered)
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
                inputs[name] = Sparse.of(algebra, shape, codes_of(own, shape, len(tables[name])), values)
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
    clause: Clause, numberings: Mapping[Column, Numbering], inputs: dict[str, Matrix], algebra: Algebra
) -> Clause:
    """NULL has a number like any key, so where it must match nothing, it is tested against the other numbers."""

    def guards(atom: Atom, strict: Collection[str]) -> Iterator[Atom]:
        for k, name in enumerate(keys_of(atom)):
            if name in strict and (keys := numberings[atom.name, k].keys).null_count:
                inputs[known := f"{atom.name} {k} not null"] = Sparse(algebra, (len(keys),), np.arange(len(keys) - 1))
                yield Atom(known, (Var(name),))

    def negation(atom: Atom) -> Expr:
        names, matrix = keys_of(atom), inputs[atom.name]
        for guard in guards(atom, atom.strict):
            matrix = among(Operand(names, matrix), Operand(keys_of(guard), inputs[guard.name]))
        inputs[name := f"{atom.name} {[name in atom.strict for name in names]}"] = matrix
        return call("not", replace(atom, name=name))

    compared = variables(*(part for part in clause.body if is_call(part, *COMPARISONS)))
    body = (negation(next(accesses(part)).atom) if is_call(part, "not") else part for part in clause.body)
    tests = {guard.args: guard for atom in clause.atoms for guard in guards(atom, {*compared, *atom.strict})}
    return replace(clause, body=(*body, *tests.values()))


def _lengths(rows: pa.Table, value: Type) -> np.ndarray:
    values = as_numpy(rows.columns[-1].combine_chunks())
    # No sum may overflow, and any that is rounded must stay so large that `check_exact` sees it.
    if not np.abs(values).max(initial=0) < (1e290 if value == FLOAT else EXACT_INTEGERS):
        raise Unfit("its numbers are too large, or not finite")
    return values


def _renumbered(matrix: Matrix, algebra: Algebra, shape: Shape, numbers: list[np.ndarray]) -> Matrix:
    """A relation from an earlier step. `numbers` are the new ones of its keys."""
    if not len(matrix):
        return Sparse(algebra, shape, np.zeros(0, np.int64))
    ascending = all((np.diff(own) > 0).all() for own in numbers)
    if isinstance(matrix, Packed) and isinstance(algebra, Bits) and ascending and not matrix.is_thin:
        result = renumbered(matrix.tidied(), shape, numbers)  # type: ignore[arg-type]
        if result is not None:
            return result
    old = matrix.sparse()
    keys = (new.take(old.column(k)) for k, new in enumerate(numbers))
    return Sparse.of(algebra, shape, codes_of(keys, shape, len(old)), None, runs=ascending)
