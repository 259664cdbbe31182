"""The command line: a thin layer over the Python API. Data goes to standard output, and all else to standard error."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence

import tldb
from tldb.cli.arguments import parse_arguments
from tldb.cli.commands import COMMANDS

_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports those signals


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    try:
        with tldb.connect(*arguments.db, *arguments.table) as database:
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
