"""Writing a PostgreSQL table that appears whole or not at all."""

from __future__ import annotations

from contextlib import closing

import pyarrow as pa

from tldb.data.postgres import Transaction
from tldb.data.urls import PostgresUrl
from tldb.sql import trees

_STAGED = "tldb_staged"
_COLUMNS = """
    SELECT attname::text, atttypid::int8 FROM pg_attribute
    WHERE attrelid = to_regclass({}) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""


def write_table(url: PostgresUrl, path: tuple[str, ...], rows: pa.RecordBatchReader) -> int:
    """Put the rows in place of the table at (name,) or (schema, name), and give their number.

    A table with the same columns keeps its indexes, grants and views. Readers wait only once all rows have arrived.
    """
    table, staged = trees.table(*path).sql("postgres"), f"pg_temp.{_STAGED}"
    with closing(Transaction(url, writing=True)) as transaction:
        transaction.upload(_STAGED, rows)
        old, new = (transaction.fetch(_COLUMNS.format(trees.literal(name).sql("postgres"))) for name in (table, staged))
        if old == new:
            transaction.execute(f"TRUNCATE {table}; INSERT INTO {table} SELECT * FROM {staged}")
        else:
            transaction.execute(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} AS SELECT * FROM {staged}")
        ((count,),) = transaction.fetch(f"SELECT COUNT(*) FROM {staged}")
        transaction.execute(f"DROP TABLE {staged}; COMMIT")
        return count
