"""The command line: a thin layer over the Python API. Data goes to standard output, and all else to standard error."""

from __future__ import annotations

import errno
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import tldb

_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports those signals


def main(argv: Sequence[str] | None = None, on_deadline: Callable[[float, str], None] | None = None) -> int:
    from tldb.cli.arguments import parse_arguments
    from tldb.cli.summary import Summary
    from tldb.settings import overdue

    arguments = parse_arguments(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    if on_deadline and (timeout := getattr(arguments, "timeout", None)):
        on_deadline(timeout, overdue(timeout).message)
    try:
        summary = Summary(vars(arguments).pop("summary", None), arguments.command, getattr(arguments, "out", None))
        status, facts = _outcome(arguments)
        summary.write(status, facts)
    except tldb.Error as error:
        status = _failed(str(error))[0]
    return status


def _outcome(arguments: Any) -> tuple[int, dict[str, Any]]:
    from tldb.cli.commands import COMMANDS

    try:
        with tldb.connect(*arguments.db, *arguments.table, **arguments.text_format) as database:
            facts = COMMANDS[arguments.command](database, arguments)
        sys.stdout.flush()
    except tldb.Error as error:
        return _failed(str(error))
    except KeyboardInterrupt:
        return _INTERRUPTED, {"error": "interrupted"}
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return (_BROKEN_PIPE, {}) if error.errno == errno.EPIPE else _failed(f"cannot write: {error.strerror}")
    return 0, facts or {}


def _failed(message: str) -> tuple[int, dict[str, Any]]:
    print(f"error: {message}", file=sys.stderr)
    return 1, {"error": message}
