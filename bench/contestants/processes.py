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


def written_rows(query: str) -> Outcome:
    from bench.answers import summarised

    return summarised(query)


def command(words: Sequence[str]) -> Trial:
    return process(words, lambda _: Outcome())


def tldb_print(program: str, tables: Mapping[str, str]) -> Trial:
    return command(_tldb_run(program, tables))


def tldb_count(program: str, tables: Mapping[str, str]) -> Trial:
    return process([*_tldb_run(program, tables), "--count"], lambda printed: Outcome({"rows": int(printed)}))


def tldb_write(program: str, tables: Mapping[str, str], suffix: str = "parquet", **options: str) -> Trial:
    out = scratch_file(f"answer.{suffix}")
    words = [*_tldb_run(program, tables), *(f"--{name}={value}" for name, value in options.items()), "--out", out]
    return process(words, lambda _: written_rows(f"FROM '{out}'"))


def _tldb_run(program: str, tables: Mapping[str, str]) -> list[str]:
    return [*TLDB, "run", program, *(f"--table={name}={file}" for name, file in tables.items())]
