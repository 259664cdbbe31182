"""Keeps compiled code across processes, by lending JAX's persistent cache a folder while tldb compiles."""

from __future__ import annotations

import os
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache.compilation_cache import reset_cache

MOST_BYTES = 128 * 2**20

_FOLDER = "jax_compilation_cache_dir"
_SETTINGS = {
    "jax_persistent_cache_min_compile_time_secs": 0.0,
    "jax_persistent_cache_enable_xla_caches": "none",  # they would grow beside the entries, with no limit
}
_DAMAGE = "Error (reading|writing) persistent compilation cache entry"


class _Loan:
    """JAX has one cache for the whole process, so the first user sets it and the last one puts everything back."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()

    def begin(self) -> None:
        with self._lock:
            if not self._users and not getattr(jax.config, _FOLDER) and (folder := _private_folder()):
                self._undo.enter_context(_tended(folder))
                self._undo.callback(_configured, _configured({_FOLDER: str(folder), **_SETTINGS}))
            self._users += 1

    def end(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_loan = _Loan()


@contextmanager
def compilation_cache() -> Iterator[None]:
    """Does nothing if the caller has given JAX a cache, or if there is no folder to use."""
    _loan.begin()
    try:
        yield
    finally:
        _loan.end()


def _configured(settings: dict[str, Any]) -> dict[str, Any]:
    """Changes settings, and gives what they were."""
    before = {name: getattr(jax.config, name) for name in settings}
    for name, value in settings.items():
        jax.config.update(name, value)
    reset_cache()  # JAX reads them only when it opens its cache
    return before


def _private_folder() -> Path | None:
    """Whoever can write to it can run code as the user, so a folder that others can write to is not used."""
    chosen = os.environ.get("TLDB_CACHE")
    if chosen in ("", "off"):
        return None
    with suppress(OSError, RuntimeError):  # the second if there is no home
        folder = (Path(chosen).expanduser() if chosen else _user_cache() / "tldb").absolute() / "compiled"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
        private = sys.platform == "win32" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
        return folder if private and os.access(folder, os.R_OK | os.W_OK | os.X_OK) else None
    return None


def _user_cache() -> Path:
    given = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME", "")
    if os.path.isabs(given):
        return Path(given)
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")


@contextmanager
def _tended(folder: Path) -> Iterator[None]:
    """Keeps the folder small. JAX never replaces an entry that was cut short, so its warning empties the folder."""
    before, damaged, show = _last_change(folder), False, warnings.showwarning

    def note(message: Warning | str, *place: Any, **where: Any) -> None:
        nonlocal damaged
        if re.match(_DAMAGE, str(message)):
            damaged = True
        else:
            show(message, *place, **where)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _DAMAGE)
        warnings.showwarning = note
        yield
    if damaged or _last_change(folder) != before:
        _trim(folder, 0 if damaged else MOST_BYTES)


def _last_change(folder: Path) -> int:
    with suppress(OSError):
        return folder.stat().st_mtime_ns
    return 0


def _trim(folder: Path, room: int) -> None:
    """Removes what was used longest ago. JAX's own limit needs another package."""
    with suppress(OSError):  # another process may be at it too
        entries = [(entry.stat(), entry) for entry in folder.glob("*-cache")]
        for status, entry in sorted(entries, key=lambda pair: -max(pair[0].st_atime, pair[0].st_mtime)):
            room -= status.st_size
            if room <= 0:
                entry.unlink()
