"""The command line as a process of its own, which starts quickly and ends when it is told to."""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
import time
from typing import NoReturn

SECONDS_TO_TIDY_UP = 3
_ENDING = (signal.SIGINT, signal.SIGTERM)


def run() -> NoReturn:
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # or NumPy's idle threads spin while others have work
    received = _leave_soon_after_a_signal()
    try:
        from tldb.cli import main
        from tldb.data import instances

        instances.start_in_background()
        status = main(on_deadline=_leave_at)
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    if status:
        sys.exit(128 + received[0] if received else status)
    if sys.modules.keys().isdisjoint(["jax", "pyspark", "coverage"]):  # nothing else has anything to do at exit
        sys.stderr.flush()
        os._exit(0)
    gc.freeze()  # spares a last collection of everything that was imported
    sys.exit(0)


def _leave_soon_after_a_signal() -> list[int]:
    """Python handles a signal only between its own steps, and a compiled loop may not return for minutes."""
    (signalled, signals), received = os.pipe(), list[int]()
    os.set_blocking(signals, False)
    signal.set_wakeup_fd(signals)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def watch() -> None:
        while (number := os.read(signalled, 1)[0]) not in _ENDING:
            pass
        received.append(number)
        time.sleep(SECONDS_TO_TIDY_UP)
        os._exit(128 + number)

    threading.Thread(target=watch, daemon=True).start()
    return received


def _leave_at(seconds: float, message: str) -> None:
    """For work that cannot be interrupted."""

    def leave() -> None:
        print(f"error: {message}", file=sys.stderr, flush=True)
        os._exit(1)

    timer = threading.Timer(min(seconds + SECONDS_TO_TIDY_UP, threading.TIMEOUT_MAX), leave)
    timer.daemon = True
    timer.start()
