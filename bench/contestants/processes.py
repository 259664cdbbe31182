"""Contestants that are whole processes.

A process's peak memory starts from its parent's, so these modules import nothing large before the runs are over.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from bench.job import Outcome, Trial
from bench.worker import peak_bytes

TLDB = (sys.executable, "-m", "tldb")


class Finished(NamedTuple):
    printed: str
    peak_bytes: int


def execute(command: Sequence[str | Path]) -> Finished:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)  # this child's alone: a compiler may have run before it
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return Finished(printed, peak_bytes(usage))


def process(command: Sequence[str | Path], inspect: Callable[[str], Outcome], **versions: str) -> Trial:
    return Trial(lambda: execute(command), lambda last: inspect(last.printed), is_process=True, versions=versions)


def scratch_file(name: str) -> Path:
    """The harness removes it with the worker's other temporary files."""
    return Path(mkdtemp(), name)


def written_rows(query: str, printed_count: int | None = None) -> Outcome:
    """The summary of the rows that a process wrote. With `printed_count`, the timed runs must have counted them."""
    from bench.answers import summarised

    outcome = summarised(query)
    if printed_count not in (None, outcome.answer["rows"]):
        raise RuntimeError(f"{printed_count} rows were counted, but {outcome.answer['rows']} were written")
    return outcome


def tldb_count(program: str, tables: Mapping[str, str]) -> Trial:
    command, out = _tldb_run(program, tables), scratch_file("answer.parquet")

    def inspect(printed: str) -> Outcome:
        execute([*command, "--out", out])
        return written_rows(f"FROM '{out}'", int(printed))

    return process([*command, "--count"], inspect)


def tldb_write(program: str, tables: Mapping[str, str], engine: str) -> Trial:
    out = scratch_file("answer.parquet")
    command = [*_tldb_run(program, tables), "--engine", engine, "--out", out]
    return process(command, lambda _: written_rows(f"FROM '{out}'"))


def sql_count(script: str, tables: Mapping[str, str]) -> Trial:
    named = (f"{name}={file}" for name, file in tables.items())
    command = [sys.executable, "-m", "bench.contestants.plain_sql", script, *named]
    return process(command, lambda printed: Outcome({"rows": int(printed)}))


def _tldb_run(program: str, tables: Mapping[str, str]) -> list[str]:
    return [*TLDB, "run", program, *(f"--table={name}={file}" for name, file in tables.items())]
