"""The answer to a query."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tldb.data.destinations import Destination
from tldb.data.duck import scratch
from tldb.display import html_table, text_table
from tldb.errors import Error
from tldb.ir.module import Signature
from tldb.ir.types import FLOAT
from tldb.run.arrays import positions_in
from tldb.sql import trees

if TYPE_CHECKING:
    import pandas
    import polars

_SHOWN_ROWS = 20
_MOST_DENSE_ELEMENTS = 2**31


class Result:
    """One column for each index, holding the user's own keys, and then `value` for a tensor. Sorted by key."""

    def __init__(
        self, rows: pa.Table, signature: Signature, axes: Callable[[], Sequence[pa.Array]], in_order: bool = False
    ) -> None:
        self._rows, self._signature, self._axes, self._in_order = rows, signature, axes, in_order

    @property
    def columns(self) -> list[str]:
        return [] if self._is_truth else list(self._rows.column_names)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.rows())

    def __repr__(self) -> str:
        return self.text(_SHOWN_ROWS)

    def rows(self) -> list[tuple[Any, ...]]:
        """A query without variables gives `[()]` if it holds, and `[]` if not."""
        if self._is_truth:
            return [()] * len(self)
        with scratch() as connection:
            return connection.from_arrow(self._sorted).fetchall()

    def arrow(self) -> pa.Table:
        """A query without variables gives one row with one truth value, here and in files."""
        return pa.table({"value": [bool(self)]}) if self._is_truth else self._sorted

    def df(self) -> pandas.DataFrame:
        _required("pandas")
        return self.arrow().to_pandas()

    def pl(self) -> polars.DataFrame:
        _required("polars")
        with scratch() as connection:  # which knows how to hand over durations
            return connection.from_arrow(self.arrow()).pl()

    def item(self) -> Any:
        """The one value of a scalar, or whether a query without variables holds."""
        if self.arrow().shape != (1, 1):
            raise Error(f"`item` needs one row and one column, but this result has {self.arrow().shape}")
        return bool(self) if self._is_truth else self.rows()[0][0]

    def axes(self) -> list[list[Any]]:
        """The sorted keys along each axis of `numpy()`."""
        return [axis.to_pylist() for axis in self._axis_keys]

    def numpy(self) -> np.ndarray:
        """A dense array over the whole domain. Elements that are not listed are 0, or NaN if they are absent."""
        value, shape = self._signature.value, tuple(map(len, self._axis_keys))
        if value and not value.numeric:
            raise Error(f"`numpy` needs numbers, but this result holds {value}", hint="use `arrow`, `df` or `pl`")
        if np.prod(shape, dtype=float) > _MOST_DENSE_ELEMENTS:
            raise Error(f"a dense array of shape {shape} is too large", hint="use `arrow`, `df` or `pl`")
        whole = value is not None and value.sql == "BIGINT" and not self._signature.absent
        dtype = bool if value is None else np.int64 if whole else np.float64
        array = np.full(shape, np.nan if self._signature.absent else 0, dtype)
        if len(self):
            values = True if value is None else self._rows.columns[-1].cast(pa.from_numpy_dtype(dtype), safe=False)
            array[positions_in(self._axis_keys, self._rows.columns)] = np.squeeze(values)
        return array

    def write(self, path: Any, format: str | None = None, *, table: str | None = None) -> None:
        """Write Parquet, CSV, TSV, JSON or JSON Lines, by the file's name. It appears whole or not at all.

        With `table`, the path is a DuckDB file or connection, or a PostgreSQL URL.
        """
        with Destination(path, format, table).receiving() as receive, scratch() as connection:
            connection.register("result", self.arrow())
            receive(connection, trees.template("SELECT * FROM result"))

    def _repr_html_(self) -> str | None:
        return None if self._is_truth else html_table(self._sorted, _SHOWN_ROWS)

    def text(self, most_rows: int | None = None) -> str:
        """An aligned table."""
        return str(bool(self)).lower() if self._is_truth else text_table(self._sorted, most_rows)

    @property
    def _is_truth(self) -> bool:
        return not self._signature.keys and self._signature.value is None

    @cached_property
    def _sorted(self) -> pa.Table:
        if len(self) > 1 and not self._in_order:
            with scratch() as connection:
                self._rows = connection.from_arrow(self._rows).order("ALL").to_arrow_table()
        return self._rows

    @cached_property
    def _axis_keys(self) -> list[pa.Array]:
        domains = self._axes() if self._signature.value and self._signature.keys else ()
        listed = [column.combine_chunks() for column in self._rows.columns[: len(self._signature.keys)]]
        merged = [pa.concat_arrays([own, keys.cast(own.type)]) for own, keys in zip(listed, domains)] or listed
        try:
            return [keys.unique().sort() for keys in merged]
        except pa.ArrowNotImplementedError as error:
            raise Error(
                f"keys of this type cannot index an array: {error}", hint="use `arrow`, `df` or `pl`"
            ) from error


class Predictions(Result):
    """The given rows in their own order, with `prediction` and what else the model adds."""

    def __init__(self, rows: pa.Table) -> None:
        super().__init__(rows, Signature((), FLOAT), list, in_order=True)

    def numpy(self) -> np.ndarray:
        """The column `prediction`."""
        return self._rows["prediction"].to_numpy()


def _required(package: str) -> Any:
    try:
        return import_module(package)
    except ImportError as error:
        raise Error(f"this needs {package}", hint=f"pip install {package}") from error
