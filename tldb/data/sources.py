"""The things that can hold tables: files, folders, data frames and DuckDB databases."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from tldb.data.duck import Connection
from tldb.data.files import SUFFIXES, TableFile
from tldb.errors import Error, listing, suggestion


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
class DatabaseFile:
    path: Path


Source = tuple[str, TableFile | Frame] | DatabaseFile | Connection


def sources(given: Any) -> Iterator[Source]:
    """The tables and databases in whatever a user gave as a data source."""
    if isinstance(given, list | tuple):
        for part in given:
            yield from sources(part)
    elif isinstance(given, Mapping):
        for name, table in given.items():
            is_path = isinstance(table, str | os.PathLike)
            yield str(name), _table_file(_existing(table)) if is_path else Frame(name, table)
    elif isinstance(given, str | os.PathLike):
        yield from _at_path(_existing(given))
    elif isinstance(given, Connection):
        yield given
    elif given is not None:
        hint = 'give a table its name: {"orders": frame}' if hasattr(given, "__arrow_c_stream__") else None
        raise Error(f"a data source is a path, a DuckDB connection or a dict, not a {type(given).__name__}", hint=hint)


def _at_path(path: Path) -> Iterator[Source]:
    if path.is_dir():
        files = [file for file in sorted(path.iterdir()) if file.is_file() and not file.name.startswith(".")]
        yield from ((name, TableFile(file)) for file in files if (name := _table_name(file)))
    elif name := _table_name(path):
        yield name, TableFile(path)
    else:
        yield DatabaseFile(path)


def _table_name(path: Path) -> str | None:
    return next((path.name[: -len(suffix)] for suffix in SUFFIXES if path.name.lower().endswith(suffix)), None)


def _table_file(path: Path) -> TableFile:
    if not _table_name(path) or not path.is_file():
        raise Error(f"{path} is not a table: the file's name must end in one of {listing(SUFFIXES)}")
    return TableFile(path)


def _existing(given: str | os.PathLike[str]) -> Path:
    if "://" in str(given):  # not shown, since it may hold a password
        raise Error("a URL is not a supported data source", hint="use a DuckDB file, a folder of files, or data frames")
    path = Path(given).expanduser()
    if not os.path.exists(path):
        nearby = os.listdir(path.parent) if os.path.isdir(path.parent) else []
        raise Error(f"there is no file or folder {given}", hint=suggestion(path.name, nearby))
    return path.absolute()
