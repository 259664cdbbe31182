"""Measures one contestant, in a process of its own: `python -m bench.worker REQUEST REPORT`, both JSON files."""

import json
import resource
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from pkgutil import resolve_name
from statistics import median
from typing import Any

from bench.job import Missing, Trial

_UNTIMED_SECONDS = 900  # for the set-up, and for the check


@dataclass(frozen=True)
class Limits:
    timeout: float = 300  # seconds, for each run
    least_runs: int = 3
    least_seconds: float = 1.5
    most_seconds: float = 10  # no run starts after this, even if there were fewer than `least_runs`

    def want_more(self, runs: list[float]) -> bool:
        spent = sum(runs)
        return spent < self.most_seconds and (len(runs) < self.least_runs or spent < self.least_seconds)

    def keep_warm_up(self, seconds: float) -> bool:
        """In a long run the first call's extra costs are lost, and another run is dear."""
        return seconds > self.most_seconds / 2


def measure(entry: str, arguments: dict[str, Any], limits: Limits) -> dict[str, Any]:
    def timed(action: Callable[[], Any], most: float = limits.timeout) -> tuple[Any, float]:
        signal.setitimer(signal.ITIMER_REAL, most)  # unhandled, it ends the process even inside native code
        start = time.perf_counter()
        return action(), time.perf_counter() - start

    trial: Trial = timed(lambda: resolve_name(entry)(**arguments), _UNTIMED_SECONDS)[0]
    result, first = timed(trial.run)
    runs = [first] if trial.is_process or limits.keep_warm_up(first) else []
    while limits.want_more(runs):
        del result  # or two answers would count towards the peak
        result, seconds = timed(trial.run)
        runs.append(seconds)
    peak = result.peak_bytes if trial.is_process else _own_peak()
    outcome = timed(lambda: trial.inspect(result), _UNTIMED_SECONDS)[0]
    return {
        "status": "ok",
        "seconds": median(runs),
        "fastest": min(runs),
        "slowest": max(runs),
        "runs": len(runs),
        "peak_mb": round(peak / 1e6),
        **asdict(outcome),
        "versions": trial.versions,
    }


def peak_bytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def resident_peak(process: int | str) -> int:
    """In bytes, or 0 where /proc does not tell."""
    status = Path(f"/proc/{process}/status")
    peak = status.read_text().partition("VmHWM:")[2] if status.exists() else ""
    return int(peak.split()[0]) * 1024 if peak else 0


def _own_peak() -> int:
    """On Linux, `getrusage` would include the peak of the process that started this one."""
    return resident_peak("self") or peak_bytes(resource.getrusage(resource.RUSAGE_SELF))


def main(request_file: str, report_file: str) -> None:
    request = json.loads(Path(request_file).read_text())
    try:
        report = measure(request["entry"], request["arguments"], Limits(**request["limits"]))
    except Missing as missing:
        report = {"status": "missing", "reason": str(missing)}
    Path(report_file).write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
