"""`python -m bench [--only PATTERN]`"""

import argparse
import compileall
import pkgutil
import sys
from collections.abc import Sequence
from fnmatch import fnmatch
from importlib import import_module

import bench.jobs
from bench import report
from bench.harness import has_faults, run_job
from bench.job import Job
from bench.paths import ROOT
from bench.worker import Limits

RESULTS, PAGE = ROOT / "bench" / "results.json", ROOT / "docs" / "benchmarks.md"


def all_jobs() -> list[Job]:
    modules = pkgutil.iter_modules(bench.jobs.__path__, "bench.jobs.")
    return [job for module in modules for job in import_module(module.name).JOBS]


def select(jobs: Sequence[Job], patterns: str) -> list[Job]:
    return [job for job in jobs if any(fnmatch(job.name, f"*{part}*") for part in patterns.split(",") if part)]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench", description="Measure tldb beside its peers.")
    add = parser.add_argument
    add("--only", default="*", metavar="PATTERN", help="part of a job's name, with * and ?; commas separate several")
    add("--quick", action="store_true", help="time one run of each, and leave the results and the docs as they are")
    arguments, jobs = parser.parse_args(argv), all_jobs()
    names = [job.name for job in jobs]
    if not (chosen := select(jobs, arguments.only)):
        parser.error(f"no job matches {arguments.only!r}; the jobs are {', '.join(names)}")
    limits = Limits(least_runs=1, least_seconds=0) if arguments.quick else Limits()
    compileall.compile_dir(ROOT / "tldb", quiet=1)  # as an installation does, and has done for the peers
    measured = {}
    for job in chosen:
        measured[job.name] = run_job(job, limits) | report.environment()
        if not arguments.quick:
            report.publish(measured, names, RESULTS, PAGE)
    print("\n\n".join(report.sections(measured).values()))
    return int(any(map(has_faults, measured.values())))


if __name__ == "__main__":
    sys.exit(main())
