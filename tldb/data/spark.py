"""A session whose tables are Spark's, and whose queries run there."""

from __future__ import annotations

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from sqlglot import exp
from sqlglot.transforms import move_ctes_to_top_level

from tldb.data.duck import Connection, DatabaseError, unique_suffix
from tldb.data.session import Opened, Session
from tldb.data.spark_types import nullable, type_of, uploadable
from tldb.data.statistics import Counts
from tldb.data.text_format import TextFormat
from tldb.errors import Error
from tldb.ir.module import Table
from tldb.sql import trees
from tldb.sql.dialects.spark import NEEDS_ANSI, Spark
from tldb.sql.trees import Sql

DataFrame = Any  # of classic Spark or of Spark Connect
Batches = Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]

_OWN_VIEW = re.compile(r"tldb_[0-9a-f]{12}")
# Spark multiplies guessed sizes in each join and keeps the guess with a stored table, so over many generations the
# guess gets millions of digits. After so many, a table is measured.
_MOST_GUESSES = 4
_USUAL_PARTITIONS = 200


class SparkError(DatabaseError):
    @property
    def in_the_data(self) -> bool:
        return bool(re.search(r"SQLSTATE: (22|P0)", str(self.__cause__)))


class SparkSession(Session):
    """A query that is a tree goes to Spark. Plain text is for the DuckDB beside it, which only writes files."""

    dialect = Spark()

    def __init__(self, spark: Any, connection: Connection, text_format: TextFormat) -> None:
        super().__init__(connection, text_format)
        self.spark = spark
        self._views: dict[str, DataFrame | None] = {}  # with what is stored behind each
        self._guesses: Counter[str] = Counter()
        self._tag, self._interrupted = f"tldb_{unique_suffix()}", threading.Event()
        with explained("cannot list the tables of Spark"):
            if spark.conf.get("spark.sql.ansi.enabled").lower() != "true":
                raise Error(NEEDS_ANSI)
            partitions = spark.conf.get("spark.sql.shuffle.partitions")
            self._partitions = int(partitions) if partitions.isdigit() else _USUAL_PARTITIONS
            listed = spark.sql("SHOW TABLES").collect()
            add_tag, self._remove_tag, self._cancel_tag = _tagging(spark)
            add_tag(self._tag)
        for name in {row.tableName for row in listed if not _OWN_VIEW.fullmatch(row.tableName)}:
            self.offer(name, partial(Opened, (name,), Counts()), "in Spark")

    def table(self, name: str) -> Table:
        if name not in self._tables:
            opened = self._offers[name][0][0]()
            with explained(f"cannot read `{name}`"):
                fields = self._frame(trees.all_of(opened.path)).schema.fields
                table = Table(name, tuple(field.name for field in fields), tuple(type_of(f.dataType) for f in fields))
                values = map(self.dialect.stored, map(trees.column, table.columns), table.types)
                rows = trees.select(list(map(trees.named, values, table.columns)), trees.table(*opened.path))
                self._opened[name] = replace(opened, path=self._view(self._frame(rows)), decoded=False)
            self._tables[name] = table
        return self._tables[name]

    def narrow(self, name: str, condition: Sql) -> None:
        table = self.table(name)
        with explained():
            path = self._view(self._frame(trees.all_of(self.locate(name)).where(condition)))
        self._replace(name, opened := Opened(path, Counts()))
        self._opened[name], self._tables[name] = opened, table

    def fetch(self, query: Sql | str, doing: str = "") -> list[tuple[Any, ...]]:
        if isinstance(query, str):
            return super().fetch(query, doing)
        with self._running(query.copy(), doing) as frame:
            return list(map(tuple, frame.collect()))

    def arrow(self, query: Sql) -> pa.Table:
        with self._running(query.copy()) as frame:
            return (rows := frame.toArrow()).cast(nullable(rows.schema))

    def local(self, query: Sql) -> Sql:
        """The rows reach the driver one partition at a time."""

        def packed(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as stream:
                    stream.write_batch(batch)
                yield pa.record_batch([pa.array([sink.getvalue().to_pybytes()])], ["batch"])

        def unpacked() -> Iterator[pa.RecordBatch]:
            with explained():
                for (batch,) in frame.mapInArrow(packed, "batch binary").toLocalIterator():
                    yield from pa.ipc.open_stream(batch).read_all().cast(schema).to_batches()

        with explained():
            frame = self._frame(query)
            schema = nullable(frame.limit(0).toArrow().schema)
        return trees.all_of(super().register(pa.RecordBatchReader.from_batches(schema, unpacked())))

    def register(self, table: pa.Table, doing: str = "") -> tuple[str, ...]:
        with explained(doing):
            return self._view(self.spark.createDataFrame(*uploadable(table)))

    def store(self, query: Sql) -> tuple[str, ...]:
        """The rows stay on the executors, and forget how they were computed."""
        with self._running(query := query.copy()) as frame:
            return self._stored(frame, query)

    def store_mapped(self, query: Sql, keys: Sequence[str], function: Batches, like: Sql) -> tuple[str, ...]:
        """Store what a function makes of a query's rows, on the executors.

        It gets rows with equal keys together, and gives rows with the columns of the query `like`.
        """
        with self._running(query := query.copy()) as frame:
            together = frame.repartition(*keys).sortWithinPartitions(*keys)
            return self._stored(together.mapInArrow(function, self._frame(like).schema), query)

    def detached(self, query: Sql) -> DataFrame:
        """A query's rows, which outlast this session."""
        with self._running(query.copy()) as frame:
            return frame.localCheckpoint()

    def drop(self, path: tuple[str, ...]) -> None:
        stored = self._views.pop(name := path[0])
        with suppress(Exception):  # if the connection is lost, so are the views
            self.spark.catalog.dropTempView(name)
            if stored is not None and hasattr(type(stored), "_jcols"):  # Spark Connect frees it by itself
                stored._jdf.logicalPlan().rdd().unpersist(False)

    def interrupt(self) -> None:
        super().interrupt()
        self._interrupted.set()
        self._cancel_jobs()

    def close(self) -> None:
        super().close()
        self._cancel_jobs()  # Ctrl-C leaves them running
        with suppress(Exception):
            self._remove_tag(self._tag)
        for name in list(self._views):
            self.drop((name,))

    def _cancel_jobs(self) -> None:
        with suppress(Exception):
            self._cancel_tag(self._tag)

    @contextmanager
    def _running(self, statement: Sql, doing: str = "") -> Iterator[DataFrame]:
        """Spark would compute a common table anew for each mention, so one with several is stored meanwhile.

        The statement is changed to read views in their place.
        """
        if self._interrupted.is_set():
            raise SparkError("the query was interrupted")
        move_ctes_to_top_level(statement)
        common = statement.args["with_"].pop().expressions if statement.args.get("with_") else []
        mentions = [table for part in (*common, statement) for table in part.find_all(exp.Table)]
        made = []
        try:
            with explained(doing):
                for cte in common:
                    own, frame = [table for table in mentions if table.name == cte.alias], self._frame(cte.this)
                    made.append(self._stored(frame, cte.this) if len(own) > 1 else self._view(frame, cte.this))
                    for table in own:
                        table.set("this", trees.identifier(made[-1][0]))
                yield self._frame(statement)
        finally:
            for path in made:
                self.drop(path)

    def _frame(self, query: Sql) -> DataFrame:
        return self.spark.sql(self.dialect.finished(query.copy()).sql(self.dialect.name, copy=False))

    def _stored(self, frame: DataFrame, query: Sql) -> tuple[str, ...]:
        guesses = self._guessed(query) + 1
        if guesses > 1:  # a union has the partitions of all its parts, which would double from round to round
            frame = frame.coalesce(self._partitions)
        if guesses < _MOST_GUESSES:
            stored = frame.localCheckpoint()
        else:
            try:
                stored = frame.persist().localCheckpoint()
            finally:
                frame.unpersist()
        path = self._view(stored)
        self._views[path[0]], self._guesses[path[0]] = stored, guesses % _MOST_GUESSES
        return path

    def _view(self, frame: DataFrame, query: Sql | None = None) -> tuple[str, ...]:
        frame.createTempView(name := f"tldb_{unique_suffix()}")
        self._views[name], self._guesses[name] = None, 0 if query is None else self._guessed(query)
        return (name,)

    def _guessed(self, query: Sql) -> int:
        return max((self._guesses[table.name] for table in query.find_all(exp.Table)), default=0)


@contextmanager
def explained(doing: str = "") -> Iterator[None]:
    """Spark's errors as ours, without its stack traces, our SQL, or its advice to let errors pass."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in ("pyspark", "py4j", "grpc"):
            raise
        found = re.search(r"\[([A-Z_.]+)\] (.*?)(?= Use '?`?try_| If necessary| SQLSTATE|$)", str(error), re.M)
        message = found[2] if found else " ".join(str(error).strip().splitlines()[:2])
        if found and re.search("OVERFLOW|OUT_OF_RANGE", found[1]):
            message = f"Overflow: {message}"
        raise SparkError(f"{doing}: {message}" if doing else message) from error


def _tagging(spark: Any) -> tuple[Callable[[str], object], ...]:
    """How to tag this thread's jobs, stop doing so, and cancel them. A classic session's tags can miss `toArrow`."""
    if "connect" in type(spark).__module__:
        return spark.addTag, spark.removeTag, spark.interruptTag
    context = spark.sparkContext
    return context.addJobTag, context.removeJobTag, context.cancelJobsWithTag
