"""Runs a job's contestants one after another, and compares their answers."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from bench.job import Contestant, Job, Missing
from bench.paths import ROOT
from bench.worker import Limits

Record = dict[str, Any]


def run_job(job: Job, limits: Limits) -> Record:
    try:
        contestants = job.contestants()
    except Missing as missing:
        return {"title": job.title, "section": job.section, "missing": str(missing), "contestants": {}}
    reports, limits = {}, replace(limits, **job.limits)
    for contestant in contestants:
        print(f"{job.name}: {contestant.name}", file=sys.stderr, flush=True)
        report = reports.get(contestant.slower_than, {})
        if report.get("status") != "stopped":
            report = _run_contestant(contestant, replace(limits, timeout=contestant.timeout or limits.timeout))
        reports[contestant.name] = report | {"versus": list(contestant.versus)}
    _compare_answers(job, reports)
    return {"title": job.title, "section": job.section, "contestants": reports}


def has_faults(record: Record) -> bool:
    return any(report["status"] in ("failed", "wrong") for report in record["contestants"].values())


def _run_contestant(contestant: Contestant, limits: Limits) -> Record:
    variable = contestant.python_variable
    python = shutil.which(os.environ.get(variable, "")) if variable else sys.executable
    if not python:
        return {"status": "missing", "reason": f"${variable} names no interpreter"}
    with tempfile.TemporaryDirectory() as folder:
        request, report = Path(folder, "request.json"), Path(folder, "report.json")
        wanted = {"entry": contestant.entry, "arguments": contestant.arguments, "limits": asdict(limits)}
        request.write_text(json.dumps(wanted, default=os.fspath))
        status = _run_in_own_group([os.path.abspath(python), "-m", "bench.worker", str(request), str(report)], folder)
        if status == -signal.SIGALRM:
            return {"status": "stopped", "reason": f"over {limits.timeout:g} s", "seconds": limits.timeout}
        if status:
            return {"status": "failed", "reason": f"exit status {status}"}
        return json.loads(report.read_text())


def _run_in_own_group(command: list[str], scratch: str) -> int:
    """Neither the processes nor the temporary files of a worker outlive it."""
    with subprocess.Popen(
        command, cwd=ROOT, env=os.environ | {"TMPDIR": scratch, "TLDB_CACHE": "off"}, process_group=0
    ) as worker:
        try:
            return worker.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)


def _compare_answers(job: Job, reports: dict[str, Record]) -> None:
    """Each part of an answer must be as the job expects, or else as the first right contestant that gives it says."""
    reference = {key: (value, "expected") for key, value in job.expected.items()}
    for name, report in reports.items():
        answer = report.get("answer", {})
        differences = [
            f"{key} is {answer[key]}, not {value} ({source})"
            for key, (value, source) in reference.items()
            if key in answer and not _agree(answer[key], value, job.tolerance)
        ]
        if differences:
            report.update(status="wrong", reason="; ".join(differences))
        else:
            reference = {key: (value, name) for key, value in answer.items()} | reference


def _agree(given: Any, wanted: Any, tolerance: float) -> bool:
    if isinstance(given, float) and isinstance(wanted, float):
        return math.isclose(given, wanted, rel_tol=tolerance)
    return given == wanted
