"""What a command did, as JSON for whatever runs it unattended."""

from __future__ import annotations

import json
import sys
from typing import Any

from tldb.data.output import replacing
from tldb.errors import without_passwords
from tldb.version import __version__


def write_summary(path: str, command: str, status: int, seconds: float, facts: dict[str, Any]) -> None:
    summary = {"version": __version__, "command": command, "exit_status": status, "seconds": round(seconds, 3)}
    if sys.platform != "win32":
        import resource

        summary["peak_bytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
            1 if sys.platform == "darwin" else 1024
        )
    shown = {name: without_passwords(fact) if isinstance(fact, str) else fact for name, fact in facts.items()}
    with replacing(path) as file:
        file.write_text(json.dumps(summary | shown, indent=1) + "\n", encoding="utf-8")
