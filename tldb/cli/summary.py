"""What a command did, as JSON for whatever runs it unattended."""

from __future__ import annotations

import json
import os
import sys
import time
from typing import Any

from tldb.data.output import check_writable, replacing
from tldb.errors import Error, without_passwords
from tldb.version import __version__


class Summary:
    """It is written as the command starts too, so that a kill never leaves the summary of an earlier run."""

    def __init__(self, path: str | None, command: str, out: str | None) -> None:
        self._path, self._command, self._started = path and check_writable(path), command, time.perf_counter()
        if path and out and os.path.realpath(os.path.expanduser(out)) == str(self._path):
            raise Error("--summary and --out name the same file")
        self.write(None, {"error": "the command has not ended"})

    def write(self, status: int | None, facts: dict[str, Any]) -> None:
        if not self._path:
            return
        seconds = round(time.perf_counter() - self._started, 3)
        summary = {"version": __version__, "command": self._command, "exit_status": status, "seconds": seconds}
        if sys.platform != "win32":
            import resource

            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            summary["peak_bytes"] = peak * (1 if sys.platform == "darwin" else 1024)
        shown = {name: without_passwords(fact) if isinstance(fact, str) else fact for name, fact in facts.items()}
        with replacing(self._path) as file:
            file.write_text(json.dumps(summary | shown, indent=1) + "\n", encoding="utf-8")
