"""Spark's types as the language's and as Arrow's."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from tldb.ir.types import DURATION, UNKNOWN, ZONED_TIMESTAMP, Type, from_sql

_RENAMED = {"int": "INTEGER", "timestamp": ZONED_TIMESTAMP.sql, "timestamp_ntz": "TIMESTAMP"}


def type_of(column: Any) -> Type:
    name, kind = column.simpleString(), type(column).__name__
    if kind in ("StringType", "CharType", "VarcharType"):
        return from_sql("VARCHAR")
    known = {"DayTimeIntervalType": DURATION, "NullType": UNKNOWN, "CalendarIntervalType": Type("other", name)}
    return known.get(kind) or from_sql(_RENAMED.get(name, name.upper()))


def nullable(schema: pa.Schema) -> pa.Schema:
    """As DuckDB would give it, and so as other results have it."""
    return pa.schema([(field.name, field.type) for field in schema])


def uploadable(rows: pa.Table) -> tuple[pa.Table, Any]:
    """Rows in types that Spark has, with zoned timestamps as plain ones in UTC; and their schema there."""
    from pyspark.sql.pandas.types import from_arrow_schema

    def plain(type_: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(type_):
            return plain(type_.value_type)
        if pa.types.is_timestamp(type_):
            return pa.timestamp("us")
        if pa.types.is_unsigned_integer(type_):
            return pa.decimal128(20) if type_ == pa.uint64() else pa.int64()
        return pa.string() if type_ in (pa.large_string(), pa.string_view()) else type_

    rows = rows.cast(pa.schema([(field.name, plain(field.type)) for field in rows.schema]), safe=False)
    return rows, from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
