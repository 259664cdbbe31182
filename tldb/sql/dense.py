"""A sum of products with a dense array, which is much less work on Arrow batches than as a join.

In `H[n, d] = X[n, k] W[k, d]` a join makes a row of every n, k and d. Here SQL lists only n, k and X.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tldb.ir.expr import ONE, Atom, Read, Window, as_vars, joined, keys_of, operands, walk
from tldb.ir.module import Array, Clause, Definition, Module
from tldb.ir.semiring import SUM
from tldb.ir.types import FLOAT, INTEGER, TEXT, Type
from tldb.ir.typing import Typing

_FEWEST_COLUMNS = 64  # of the array; about here the way through Python costs as much as the join
_MOST_CELLS = 2**22  # that are multiplied at once


@dataclass(frozen=True)
class DenseProduct:
    """The result's columns are `k0`, `k1`, … for the head's keys, and `value`."""

    sparse: Clause  # whose head has the columns below
    columns: dict[str, Type]  # the keys that are kept, those of the array that are summed, and the factor
    array: Array
    summed: dict[str, int]  # the array's axis for each of those columns
    spread: dict[str, int]  # and for each key of the result that only the array has

    @property
    def kept(self) -> list[str]:
        return [name for name in self.columns if name not in self.summed and name != "value"]

    @property
    def results(self) -> dict[str, Type]:
        spread = {name: self.array.types[axis] for name, axis in self.spread.items()}
        return {name: self.columns[name] for name in self.kept} | spread | {"value": FLOAT}

    def on_batches(self) -> Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]:
        """Gives partial sums. It needs NumPy and Arrow where it runs, but nothing of tldb."""
        assert self.array.values is not None
        kept, names = self.kept, list(self.results)
        summed = {name: self.array.keys[axis] for name, axis in self.summed.items()}
        spread = [self.array.keys[axis] for axis in self.spread.values()]
        width = math.prod(map(len, spread))
        matrix = np.asarray(self.array.values, float).transpose(*self.summed.values(), *self.spread.values())
        shape, matrix = matrix.shape[: len(summed)], matrix.reshape(-1, width)
        most_rows, finite = max(1, _MOST_CELLS // width), bool(np.isfinite(matrix).all())

        def summed_lines(lines: np.ndarray, factors: np.ndarray, starts: np.ndarray) -> np.ndarray:
            """For each group, the sum of some lines of the matrix, each times its factor."""
            count, height = len(starts) - 1, len(matrix)
            with np.errstate(all="ignore"):
                # A full block has zeros for what is not listed, which would make NaN of infinity.
                if finite and count * height <= 16 * len(lines):
                    cells = np.repeat(np.arange(count) * height, np.diff(starts)) + lines
                    return np.bincount(cells, factors, count * height).reshape(count, height) @ matrix
                return np.add.reduceat(matrix[lines] * factors[:, None], starts[:-1])

        def multiplied(batch: pa.RecordBatch) -> pa.RecordBatch:
            import pyarrow.compute as pc

            places = {name: pc.index_in(batch[name], keys.cast(batch[name].type)) for name, keys in summed.items()}
            rows = pa.table({name: batch[name] for name in (*kept, "value")} | places)
            for name in places:
                rows = rows.filter(rows[name].is_valid())
            groups = rows.group_by(kept, use_threads=False).aggregate([(name, "list") for name in (*places, "value")])
            *at, factors = (groups[f"{name}_list"].combine_chunks() for name in (*places, "value"))
            lines = np.ravel_multi_index([part.flatten().to_numpy() for part in at], shape)
            sums = summed_lines(lines, factors.flatten().to_numpy(), factors.offsets.to_numpy())
            group, *cell = np.indices((len(groups), *map(len, spread))).reshape(1 + len(spread), -1)
            keys = [groups[name].combine_chunks().take(group) for name in kept]
            return pa.record_batch([*keys, *map(pa.Array.take, spread, cell), pa.array(sums.ravel())], names)

        def apply(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                yield from (multiplied(batch.slice(start, most_rows)) for start in range(0, len(batch), most_rows))

        return apply


def dense_product(definition: Definition, module: Module) -> DenseProduct | None:
    clause, signature = definition.clauses[0], module.signatures[definition.name]
    if definition.op is not SUM or signature.value != FLOAT or len(definition.clauses) > 1 or clause.value is None:
        return None
    if any(isinstance(node, Window) for node in walk(*clause.parts)):
        return None
    factors, typing = operands(clause.value, "*"), Typing(clause, module.signatures)
    for read in (factor for factor in factors if isinstance(factor, Read) and factor.atom in clause.atoms):
        array = module.entries[read.name]
        if isinstance(array, Array) and factors.count(read) == 1 and _indexes_plainly(read, array, typing):
            rest = joined("*", (factor for factor in factors if factor != read), ONE)
            if product := _split(replace(clause, value=rest), signature.keys, read, array):
                return product
    return None


def _indexes_plainly(read: Read, array: Array, typing: Typing) -> bool:
    """By different variables, whose values Arrow compares as SQL does."""
    types = tuple(map(typing.of, read.args))
    return len(keys_of(read)) == len(read.args) and types == array.types and set(types) <= {INTEGER, TEXT}


def _split(clause: Clause, keys: Sequence[Type], read: Read, array: Array) -> DenseProduct | None:
    """`clause` has the factors other than `read`. What only the array indexes must go straight to the head."""
    assert clause.value is not None
    body = tuple(literal for literal in clause.body if literal != read.atom)
    bound = keys_of(*(literal for literal in body if isinstance(literal, Atom)))
    summed = {f"s{axis}": axis for axis, name in enumerate(keys_of(read)) if name in bound}
    own = {arg: axis for axis, arg in enumerate(read.args) if axis not in summed.values()}
    spread = {f"k{k}": own[arg] for k, arg in enumerate(clause.head) if arg in own}
    kept = {f"k{k}": (arg, keys[k]) for k, arg in enumerate(clause.head) if arg not in own}
    columns = kept | {name: (read.args[axis], array.types[axis]) for name, axis in summed.items()}
    sparse = Clause((*(arg for arg, _ in columns.values()), clause.value), None, body)
    straight = sorted(spread.values()) == sorted(own.values()) and own.keys().isdisjoint(as_vars(sparse.variables))
    if not (kept and summed and straight) or math.prod(len(array.keys[k]) for k in own.values()) < _FEWEST_COLUMNS:
        return None
    types = {name: type_ for name, (_, type_) in columns.items()}
    return DenseProduct(sparse, types | {"value": FLOAT}, array, summed, spread)
