"""The command line: a thin layer over the Python API. Data goes to standard output, and all else to standard error."""

from __future__ import annotations

import io
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import tldb

_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports those signals


def main(argv: Sequence[str] | None = None, on_deadline: Callable[[float, str], None] | None = None) -> int:
    from tldb.cli.arguments import parse_arguments
    from tldb.settings import overdue

    started, arguments = time.perf_counter(), parse_arguments(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    if on_deadline and (timeout := getattr(arguments, "timeout", None)):
        on_deadline(timeout, overdue(timeout).message)
    summary, facts = vars(arguments).pop("summary", None), dict[str, Any]()
    status = _status(lambda: facts.update(_command(arguments, summary) or {}), facts)
    if summary and os.path.isdir(os.path.dirname(summary) or "."):
        from tldb.cli.summary import write_summary

        seconds = time.perf_counter() - started
        return _status(lambda: write_summary(summary, arguments.command, status, seconds, facts), {}) or status
    return status


def _command(arguments: Any, summary: str | None) -> dict[str, Any] | None:
    from tldb.cli.commands import COMMANDS
    from tldb.data.output import check_writable

    if summary:
        check_writable(summary)
    with tldb.connect(*arguments.db, *arguments.table, **arguments.text_format) as database:
        facts = COMMANDS[arguments.command](database, arguments)
    sys.stdout.flush()
    return facts


def _status(action: Callable[[], None], facts: dict[str, Any]) -> int:
    try:
        action()
    except tldb.Error as error:
        print(f"error: {error}", file=sys.stderr)
        facts["error"] = str(error)
        return 1
    except KeyboardInterrupt:
        facts["error"] = "interrupted"
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return _BROKEN_PIPE
    return 0
