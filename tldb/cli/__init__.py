"""The command line: a thin layer over the Python API. Data goes to standard output, and all else to standard error."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from typing import NoReturn

import tldb
from tldb.cli.arguments import parse_arguments
from tldb.cli.commands import COMMANDS

_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports those signals
_SECONDS_TO_TIDY_UP = 3


def run() -> NoReturn:
    """`main` as a process of its own."""
    _leave_soon_after_a_signal()
    status = main()
    gc.freeze()  # spares a last collection of everything that was imported
    sys.exit(status)


def _leave_soon_after_a_signal() -> None:
    """Python handles Ctrl-C only between its own steps, and a compiled loop may not return for minutes."""
    signalled, signals = os.pipe()
    os.set_blocking(signals, False)
    signal.set_wakeup_fd(signals)

    def watch() -> None:
        while os.read(signalled, 1)[0] != signal.SIGINT:
            pass
        time.sleep(_SECONDS_TO_TIDY_UP)
        os._exit(_INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    try:
        with tldb.connect(*arguments.db, *arguments.table, **arguments.text_format) as database:
            COMMANDS[arguments.command](database, arguments)
        sys.stdout.flush()
    except tldb.Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return _BROKEN_PIPE
    return 0
