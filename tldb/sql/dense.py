"""A sum of products with a dense array, which is much less work on Arrow batches than as a join.

In `H[n, d] = X[n, k] W[k, d]` a join makes a row of every n, k and d. Here SQL lists only n, k and X.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tldb.ir.expr import ONE, Atom, Read, Var, Window, joined, keys_of, operands, variables, walk
from tldb.ir.module import Array, Clause, Definition, Module
from tldb.ir.semiring import SUM
from tldb.ir.types import FLOAT, Type
from tldb.ir.typing import Typing

_FEWEST_COLUMNS = 8  # of the array; below, the way through Python costs more than the join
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
        most_rows = max(1, _MOST_CELLS // width)

        def multiplied(batch: pa.RecordBatch) -> pa.RecordBatch:
            import pyarrow.compute as pc

            places = {name: pc.index_in(batch[name], keys.cast(batch[name].type)) for name, keys in summed.items()}
            rows = pa.table({name: batch[name] for name in (*kept, "value")} | places)
            for name in places:
                rows = rows.filter(rows[name].is_valid())
            groups = rows.group_by(kept, use_threads=False).aggregate([(name, "list") for name in (*places, "value")])
            *at, factors = (groups[f"{name}_list"].combine_chunks() for name in (*places, "value"))
            with np.errstate(all="ignore"):
                terms = matrix[tuple(part.flatten().to_numpy() for part in at)].reshape(-1, width)
                sums = np.add.reduceat(terms * factors.flatten().to_numpy()[:, None], factors.offsets.to_numpy()[:-1])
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
        array, indices = module.entries[read.name], keys_of(read)
        if not isinstance(array, Array) or len(indices) < len(read.args) or factors.count(read) > 1:
            continue
        body = tuple(literal for literal in clause.body if literal != read.atom)
        rest = joined("*", (factor for factor in factors if factor != read), ONE)
        bound = keys_of(*(literal for literal in body if isinstance(literal, Atom)))
        summed = {f"s{axis}": axis for axis, name in enumerate(indices) if name in bound}
        own = {Var(name): axis for axis, name in enumerate(indices) if name not in bound}
        spread = {f"k{k}": own[arg] for k, arg in enumerate(clause.head) if isinstance(arg, Var) and arg in own}
        kept = {f"k{k}": (arg, signature.keys[k]) for k, arg in enumerate(clause.head) if f"k{k}" not in spread}
        columns = kept | {name: (read.args[axis], array.types[axis]) for name, axis in summed.items()}
        sparse = Clause((*(arg for arg, _ in columns.values()), rest), None, body)
        if (
            kept
            and summed
            and sorted(spread.values()) == sorted(own.values())
            and not any(Var(name) in own for name in variables(*sparse.parts))
            and math.prod(len(array.keys[axis]) for axis in own.values()) >= _FEWEST_COLUMNS
            and all(
                typing.of(arg) == type_ and type_.sql in ("BIGINT", "VARCHAR")
                for arg, type_ in zip(read.args, array.types)
            )
        ):
            types = {name: type_ for name, (_, type_) in columns.items()}
            return DenseProduct(sparse, types | {"value": FLOAT}, array, summed, spread)
    return None
