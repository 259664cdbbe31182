"""Reading text files, and writing files that appear whole or not at all."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tldb.data.duck import unique_suffix
from tldb.errors import Error

FilePath = str | os.PathLike[str]

_DESCRIPTORS = "/proc/self/fd"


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


def check_writable(path: FilePath) -> Path:
    """The file that a path stands for, if it can be written. Called before long work, too."""
    try:
        target = as_path(path).expanduser().resolve()
        target.exists()
    except (OSError, RuntimeError, ValueError) as error:
        raise Error(f"cannot write {str(path)!r:.200}: {getattr(error, 'strerror', None) or error}") from error
    if not target.parent.is_dir():
        raise Error(f"cannot write {path}: there is no folder {target.parent}")
    if os.path.exists(path) and not os.path.isfile(path):
        raise Error(f"cannot write {path}: it is not a plain file")
    return target


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once that has succeeded."""
    target = check_writable(path)
    partial, unnamed = target.with_name(f".tldb-{unique_suffix()}.partial"), _unnamed_file(target.parent)
    try:
        yield partial if unnamed is None else Path(_DESCRIPTORS, str(unnamed))
        if unnamed is not None:
            # Only with a descriptor does Python follow the link, and for an absolute path any will do.
            os.link(f"{_DESCRIPTORS}/{unnamed}", partial, src_dir_fd=unnamed)
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)
        if unnamed is not None:
            os.close(unnamed)


def _unnamed_file(folder: Path) -> int | None:
    """Where the system has such files, not even a kill leaves one behind."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_DESCRIPTORS):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None
