"""Holds a call to the memory, the threads and the time that it was given."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.util import find_spec

from tldb.data.session import Session
from tldb.errors import Error
from tldb.plan.costs import Device
from tldb.plan.rates import RATES
from tldb.settings import Settings

_PYTHON_BYTES = 150e6  # the interpreter and its libraries
# Shares of the rest. DuckDB overshoots its limit a little, and the rows that go in and out need room too.
_DUCKDB_ALONE, _DUCKDB_BESIDE_ARRAYS, _ARRAY_SHARE = 0.68, 0.35, 0.55
_INTERRUPTING_SECONDS = 0.01


@contextmanager
def limited(session: Session, settings: Settings) -> Iterator[None]:
    wanted = {"threads": settings.threads, "memory_limit": _duckdb_limit(settings, _DUCKDB_ALONE)}
    with ExitStack() as stack:
        for name, value in wanted.items():
            if value:
                stack.enter_context(session.changed(name, value))
        if settings.timeout is not None:
            stack.enter_context(_interrupted_when_overdue(session, settings))
        yield


@contextmanager
def _interrupted_when_overdue(session: Session, settings: Settings) -> Iterator[None]:
    done = threading.Event()

    def watch() -> None:
        while not done.wait(min(max(settings.seconds_left, _INTERRUPTING_SECONDS), threading.TIMEOUT_MAX)):
            session.interrupt()  # again and again, since it stops only a statement that is running

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    except (KeyboardInterrupt, Error):
        settings.check_time()
        raise
    finally:
        done.set()
        watcher.join()


def share_memory(session: Session, settings: Settings, with_arrays: bool) -> None:
    """For the rest of the call."""
    if limit := _duckdb_limit(settings, _DUCKDB_BESIDE_ARRAYS if with_arrays else _DUCKDB_ALONE):
        session.set("memory_limit", limit)


def _duckdb_limit(settings: Settings, share: float) -> str | None:
    return f"{share * (settings.memory_bytes - _PYTHON_BYTES):.0f}B" if settings.memory_bytes else None


def device_of(session: Session, settings: Settings) -> Device:
    """What arrays may use. DuckDB has its own data to keep meanwhile."""
    given, threads = settings.memory_bytes, int(session.setting("threads"))
    memory = _ARRAY_SHARE * (given - _PYTHON_BYTES) if given else session.memory / 2
    if (jax := sys.modules.get("jax")) is None:
        return Device(memory, RATES.jax_start_up, threads, accelerated=_has_gpu_plugin())
    on_device = (jax.devices()[0].memory_stats() or {}).get("bytes_limit", memory)
    return Device(min(memory, on_device), 0, threads, accelerated=jax.default_backend() != "cpu")


@cache
def _has_gpu_plugin() -> bool:
    """As far as can be told without importing JAX."""
    return find_spec("jax_plugins") is not None and os.path.exists("/dev/nvidiactl")
