"""Reading text files, and writing files that appear whole or not at all."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tldb.data.duck import unique_suffix
from tldb.errors import Error, listing
from tldb.settings import check_choice
from tldb.sql import trees

FilePath = str | os.PathLike[str]

_FORMATS = {
    "csv": "FORMAT csv, HEADER",
    "tsv": "FORMAT csv, HEADER, DELIMITER '\t'",
    "json": "FORMAT json, ARRAY",
    "jsonl": "FORMAT json",
    "parquet": "FORMAT parquet",
}


def as_path(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"expected the path of a file, not a {type(path).__name__}")
    return Path(path)


def read_text(path: FilePath) -> str:
    try:
        return as_path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise Error(f"{path} is not UTF-8 text", hint="save it with that encoding") from error


def format_of(path: FilePath, given: str | None) -> str:
    if given is not None:
        check_choice("the format of a file", given, tuple(_FORMATS))
    elif (given := as_path(path).suffix.lower().lstrip(".")) not in _FORMATS:
        raise Error(f"cannot tell the format of {path}", hint=f"end its name in one of {listing(_FORMATS)}")
    return given


def copy_statement(query: trees.Sql, path: Path, format_: str) -> str:
    return f"COPY ({trees.render(query)}) TO {trees.render(trees.literal(str(path)))} ({_FORMATS[format_]})"


def check_writable(path: FilePath) -> Path:
    """The file that a path stands for, if it can be written. Called before long work, too."""
    target = as_path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise Error(f"cannot write {path}: there is no folder {target.parent}")
    if os.path.exists(path) and not os.path.isfile(path):
        raise Error(f"cannot write {path}: it is not a plain file")
    return target


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once that has succeeded."""
    target = check_writable(path)
    partial = target.with_name(f".tldb-{unique_suffix()}.partial")
    try:
        yield partial
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)
