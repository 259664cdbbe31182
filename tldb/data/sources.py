"""The things that can hold tables: files, folders, data frames and databases."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import pyarrow as pa

from tldb.data.duck import Connection
from tldb.data.files import SUFFIXES, WORKBOOK, TableFile
from tldb.data.parquet import is_partitioned
from tldb.data.remote import Snapshot
from tldb.data.spark_source import SparkSource, is_spark
from tldb.data.text_format import TextFormat
from tldb.data.urls import PostgresUrl, is_postgres
from tldb.errors import Error, listing, suggestion

_SQLITE = b"SQLite format 3\0"


class Frame:
    def __init__(self, name: str, frame: Any) -> None:
        if (
            not hasattr(frame, "__arrow_c_stream__")
            and not hasattr(frame, "collect")
            and not isinstance(frame, Mapping)
        ):
            kinds = "a file, an Arrow table, a pandas or polars frame, or a dict of columns"
            raise Error(f"the table `{name}` is a {type(frame).__name__}, but must be {kinds}")
        self.name, self._frame = name, frame

    def arrow(self) -> pa.Table:
        frame = self._frame
        try:
            if hasattr(frame, "reset_index"):
                return _from_pandas(frame)
            if isinstance(frame, pa.RecordBatchReader):  # it can be read only once
                self._frame = frame = frame.read_all()
            return frame if isinstance(frame, pa.Table) else pa.table(getattr(frame, "collect", lambda: frame)())
        except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
            raise Error(f"cannot read the table `{self.name}`: {'; '.join(map(str, error.args))}") from error


def _from_pandas(frame: Any) -> pa.Table:
    """A named index counts as columns. A column of mixed Python objects, or of periods, becomes text."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    frame = frame.reset_index(drop=any(name is None or name in frame.columns for name in frame.index.names))

    def converted(values: Any) -> pa.Array:
        with suppress(pa.ArrowException):
            if not isinstance((array := pa.array(values)).type, pa.BaseExtensionType):
                return array.cast(pa.float32()) if pa.types.is_float16(array.type) else array
        return pa.array(values.map(str, na_action="ignore").astype(object), pa.string(), from_pandas=True)

    return pa.table([converted(values) for _, values in frame.items()], list(map(str, frame.columns)))


@dataclass(frozen=True)
class DuckFile:
    path: Path


@dataclass(frozen=True)
class Remote:
    snapshot: Callable[[], Snapshot]


Source = tuple[str, TableFile | Frame] | DuckFile | Remote | SparkSource | Connection


@runtime_checkable
class Connected(Protocol):
    """A `Database`, whose files keep their own options when it is combined with others."""

    _sources: list[Source]


def sources(given: Any, format_: TextFormat) -> Iterator[Source]:
    """The tables and databases in whatever a user gave as a data source."""
    if isinstance(given, list | tuple):
        for part in given:
            yield from sources(part, format_)
    elif isinstance(given, Mapping):
        for name, table in given.items():
            is_path = isinstance(table, str | os.PathLike)
            yield str(name), _table_file(_existing(table), format_) if is_path else Frame(name, table)
    elif is_spark(given):
        yield SparkSource(given)
    elif isinstance(given, str) and is_postgres(given):
        from tldb.data.postgres_snapshot import PostgresSnapshot

        yield Remote(partial(PostgresSnapshot, PostgresUrl(given)))
    elif isinstance(given, str | os.PathLike):
        yield from _at_path(_existing(os.fspath(given).removeprefix("sqlite:///")), format_)
    elif isinstance(given, Connection):
        yield given
    elif isinstance(given, Connected):
        yield from given._sources
    elif given is not None:
        hint = 'give a table its name: {"orders": frame}' if hasattr(given, "__arrow_c_stream__") else None
        kinds = "a path, a PostgreSQL URL, a DuckDB connection or a dict"
        raise Error(f"a data source is {kinds}, not a {type(given).__name__}", hint=hint)


def _at_path(path: Path, format_: TextFormat) -> Iterator[Source]:
    if path.is_dir() and not is_partitioned(path):
        for entry in sorted(path.iterdir()):
            if not entry.name.startswith((".", "~$")):  # the second is Excel's lock on an open workbook
                yield from _tables(entry, format_, qualified=True)
    elif path.is_dir() or _table_name(path):
        yield from _tables(path, format_, qualified=False)
    elif _first_bytes(path, len(_SQLITE)) in (_SQLITE, b""):  # which writes nothing until it has a table
        from tldb.data.sqlite import SqliteSnapshot

        yield Remote(partial(SqliteSnapshot, path))
    else:
        yield DuckFile(path)


def _first_bytes(path: Path, count: int) -> bytes:
    """Through a descriptor that the process has already, if any: closing another would release its locks."""
    for descriptor in map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ()):
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return os.pread(descriptor, count, 0)
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from error


def _tables(path: Path, format_: TextFormat, qualified: bool) -> Iterator[tuple[str, TableFile]]:
    """A file's table, or one for each of several sheets."""
    if path.is_dir() and is_partitioned(path):
        yield path.name.removesuffix(".parquet"), TableFile(path, format_)
    elif path.is_file() and (name := _table_name(path)):
        sheets = _sheets(path)
        for sheet in sheets:
            own = name if len(sheets) == 1 else f"{name}.{sheet}" if qualified else str(sheet)
            yield own, TableFile(path, format_, sheet)


def _sheets(path: Path) -> Sequence[str | None]:
    if not path.name.lower().endswith(WORKBOOK):
        return [None]
    from tldb.data.workbooks import sheet_names

    return sheet_names(path) or [None]


def _table_name(path: Path) -> str | None:
    return next((path.name[: -len(suffix)] for suffix in SUFFIXES if path.name.lower().endswith(suffix)), None)


def _table_file(path: Path, format_: TextFormat) -> TableFile:
    if not _table_name(path) and not path.is_dir():
        raise Error(f"{path} is not a table: the file's name must end in one of {listing(SUFFIXES)}")
    if len(sheets := _sheets(path)) > 1:
        hint = "give it as a source by itself, and each sheet is a table"
        raise Error(f"{path} is not one table: it has the sheets {listing(map(str, sheets))}", hint=hint)
    return TableFile(path, format_, sheets[0])


def _existing(given: str | os.PathLike[str]) -> Path:
    path = Path(given).expanduser()
    if os.path.exists(path):
        return path.absolute()
    if re.search(r"\w\w:/|(password|pwd) *=", str(given), re.IGNORECASE):  # not shown, since it may hold a password
        hint = "a PostgreSQL database is a source by itself, written postgresql://USER@HOST/DATABASE"
        raise Error("this kind of URL or connection string is not supported", hint=hint)
    nearby = os.listdir(path.parent) if os.path.isdir(path.parent) else []
    raise Error(f"there is no file or folder {given}", hint=suggestion(path.name, nearby))
