"""The results as JSON, and as the table in the docs."""

import json
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from bench import recursion_table
from bench.figures import duration, figure, markdown
from bench.harness import Record

_PACKAGES = ("tldb", "duckdb", "jax", "pyarrow", "sqlglot")
_COLUMNS = ("job", "contestant", "median", "runs", "peak memory", "time relative to", "figures")


def environment() -> Record:
    processor = platform.machine()
    with suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0].strip("\t :")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return {
        "machine": f"{processor}, {cores} cores, {memory:.0f} GiB, {platform.system()}",
        "versions": {"Python": platform.python_version()} | {package: version(package) for package in _PACKAGES},
    }


def publish(measured: Mapping[str, Record], order: Sequence[str], results: Path, page: Path) -> None:
    """Replace the measured jobs in both files, and keep the other jobs of `order` as they are."""
    known = (json.loads(results.read_text(encoding="utf-8")) if results.exists() else {}) | dict(measured)
    records, text = {name: known[name] for name in order if name in known}, page.read_text(encoding="utf-8")
    for section, shown in sections(records).items():
        start, end = markers(section)
        before, _, rest = text.partition(start)
        _, found, after = rest.partition(end)
        if not found:
            raise ValueError(f"{page} lacks {start} or {end}")
        text = f"{before}{start}\n{shown}\n{end}{after}"
    results.write_text(json.dumps(records, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    page.write_text(text, encoding="utf-8")


def markers(section: str) -> tuple[str, str]:
    return f"<!-- {section}:start -->", f"<!-- {section}:end -->"


def sections(records: Mapping[str, Record]) -> dict[str, str]:
    groups: dict[str, dict[str, Record]] = {}
    for name, record in records.items():
        groups.setdefault(record["section"], {})[name] = record
    tables = {recursion_table.SECTION: recursion_table.table}
    return {section: "\n".join([tables.get(section, table)(own), *_settings(own)]) for section, own in groups.items()}


def table(records: Mapping[str, Record]) -> str:
    rows = [_COLUMNS]
    for name, record in records.items():
        rows += (
            ("" if number else f"`{name}`: {record['title']}", *cells) for number, cells in enumerate(_rows(record))
        )
    return markdown(rows)


def _rows(record: Record) -> Iterator[tuple[str, ...]]:
    if "missing" in record:
        yield "", f"missing: {record['missing']}"
    reports = record["contestants"]
    for name, report in reports.items():
        if report["status"] != "ok":
            yield name, f"{report['status']}: {report['reason']}"
            continue
        peers = (peer for peer in report["versus"] if reports[peer]["status"] == "ok")
        ratios = "; ".join(f"{peer} {figure(report['seconds'] / reports[peer]['seconds'])}×" for peer in peers)
        figures = "; ".join(f"{key} {figure(value)}" for key, value in report["figures"].items())
        yield name, duration(report["seconds"]), str(report["runs"]), f"{report['peak_mb']:,} MB", ratios, figures


def _settings(records: Mapping[str, Record]) -> Iterator[str]:
    """A paragraph for each machine and set of versions, since jobs can be measured separately."""
    groups: dict[str, list[str]] = {}
    for name, record in records.items():
        groups.setdefault(f"{record['machine']}, with {_versions(record['versions'])}", []).append(name)
    for setting, names in groups.items():
        reports = [report for name in names for report in records[name]["contestants"].values()]
        peers = {peer: release for report in reports for peer, release in report.get("versions", {}).items()}
        jobs = "Measured" if len(groups) == 1 else f"{', '.join(f'`{name}`' for name in names)}: measured"
        yield f"\n{jobs} on {setting}{'; ' if peers else ''}{_versions(peers)}."


def _versions(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {release}" for name, release in versions.items())
