"""Empty DuckDB databases. Starting one takes longer than many a query, so one that is no longer needed is kept."""

from __future__ import annotations

import os
import tempfile
import threading
from contextlib import suppress

import duckdb

_idle: list[Instance] = []
_starting: list[threading.Thread] = []
_inherited: list[Instance] = []


class Instance:
    """In memory. It spills to a folder of its own, and never loads anything from outside."""

    def __init__(self) -> None:
        self._spill = os.path.join(tempfile.gettempdir(), f"tldb-{os.urandom(6).hex()}")
        off = ("autoinstall_known_extensions", "python_enable_replacements", "enable_external_file_cache")
        self.connection = duckdb.connect(config={"temp_directory": self._spill, **dict.fromkeys(off, False)})
        self.connection.execute("SET GLOBAL TimeZone = 'UTC'")

    def give_back(self) -> None:
        """It must be empty again. If it has spilled, only closing it removes the folder."""
        if _idle or os.path.exists(self._spill):
            self.connection.close()
        else:
            _idle.append(self)


def take() -> Instance:
    with suppress(IndexError):
        _starting.pop().join()
    try:
        return _idle.pop()
    except IndexError:
        return Instance()


def start_in_background() -> None:
    """While the caller goes on importing."""
    (thread := threading.Thread(target=lambda: Instance().give_back())).start()
    _starting.append(thread)


def _forget() -> None:
    """A forked process has none of an instance's threads, so it can neither use one nor close it."""
    _inherited.extend(_idle)
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
