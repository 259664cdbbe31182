"""What a matrix step has found, as Arrow rows that are decoded a batch at a time."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pyarrow as pa

from tldb.ir.module import Signature
from tldb.ir.types import FLOAT, Type, integer_bits
from tldb.matrix.algebra import Values
from tldb.matrix.packed import Matrix, Packed, packed
from tldb.matrix.resources import Unfit, slices
from tldb.run.arrays import as_numpy, from_numpy
from tldb.run.numbering import Numbering

_BATCH_ROWS = 2**18
EXACT_INTEGERS = 2**50


class Found:
    """DuckDB can scan it as a table, any number of times."""

    def __init__(self, matrix: Matrix, axes: tuple[Numbering, ...], signature: Signature, sign: int) -> None:
        self.matrix, self._axes, self._signature, self._sign = matrix, axes, signature, sign

    def __len__(self) -> int:
        return len(self.matrix)

    def check_exact(self) -> None:
        """Integers are added as floats."""
        matrix = self.matrix
        values = matrix.block if isinstance(matrix, Packed) else matrix.values
        if values is not None and self._signature.value not in (None, FLOAT):
            largest = values.max(initial=0, where=values != np.inf)
            if max(largest, -values.min(initial=0)) >= EXACT_INTEGERS:
                raise Unfit("its integers are too large for floats")

    def axis_keys(self, column: int, type_: Type) -> pa.Array:
        return _typed(self._axes[column].keys, type_)

    @property
    def is_sorted(self) -> bool:
        matrix = self._source
        by_number = not isinstance(matrix, Packed) or matrix.axis == len(matrix.shape) - 1
        return by_number and all(axis.is_sorted for axis in self._axes)

    def rows(self) -> pa.Table:
        batches = self.matrix.algebra.resources.map(self._batch, self._pieces())
        return pa.Table.from_batches(batches, self.schema)

    @cached_property
    def schema(self) -> pa.Schema:
        none = np.zeros(0, np.int64)
        return self._decoded([none] * len(self._axes), none, 0).schema

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        batches = map(self._batch, self._pieces())
        return pa.RecordBatchReader.from_batches(self.schema, batches).__arrow_c_stream__(requested_schema)

    @cached_property
    def _source(self) -> Matrix:
        """The matrix with its rows in order, where that is cheap."""
        matrix = self.matrix
        if isinstance(matrix, Packed) and matrix.axis < len(matrix.shape) - 1:
            if 24 * len(matrix) < matrix.nbytes:
                return matrix.sparse()
            if len(matrix.shape) == 2 and 3 * matrix.nbytes < matrix.algebra.resources.free:
                return packed(matrix, 1)
        return matrix

    def _pieces(self) -> list[slice]:
        matrix = self._source
        return matrix.pieces() if isinstance(matrix, Packed) else slices(len(matrix), _BATCH_ROWS)

    def _batch(self, piece: slice) -> pa.RecordBatch:
        matrix = self._source
        if isinstance(matrix, Packed):
            row, along, values = matrix.elements(piece)
            keys = matrix.keys.taken(piece)
            numbers = [keys.column(k).take(row) for k in range(len(keys.shape))]
            numbers.insert(matrix.axis, along)
            return self._decoded(numbers, values, len(row))
        elements = matrix.taken(piece)
        return self._decoded([elements.column(k) for k in range(len(matrix.shape))], elements.values, len(elements))

    def _decoded(self, numbers: list[np.ndarray], values: Values, count: int) -> pa.RecordBatch:
        columns = [axis.keys_at(own) for axis, own in zip(self._typed_axes, numbers)]
        if (type_ := self._signature.value) and values is not None:
            signed = self._sign * values + 0.0  # no -0.0
            columns.append(from_numpy(signed if type_ == FLOAT else signed.astype(_integer_type(type_))))
        columns = columns or [from_numpy(np.ones(count, np.int8))]  # rows need a column to be counted
        return pa.record_batch(columns, [f"c{k}" for k in range(len(columns))])

    @cached_property
    def _typed_axes(self) -> list[Numbering]:
        return [Numbering(self.axis_keys(k, type_)) for k, type_ in enumerate(self._signature.keys)]


def _typed(keys: pa.Array, type_: Type) -> pa.Array:
    """Integers of several widths are numbered together. A key that is too wide for a column does not occur in it."""
    if type_.kind != "integer" or keys.type == (wanted := pa.from_numpy_dtype(_integer_type(type_))):
        return keys
    return keys.cast(wanted, safe=False) if keys.null_count else from_numpy(as_numpy(keys).astype(_integer_type(type_)))


def _integer_type(type_: Type) -> np.dtype:
    signed, bits = integer_bits(type_)
    return np.dtype(f"int{bits}" if signed else f"uint{bits}")
