"""The recursive jobs as a table with one row each, and what they add up to."""

from collections.abc import Iterator, Mapping
from statistics import geometric_mean
from typing import Any

from bench.figures import duration, figure, markdown

Record = dict[str, Any]

SECTION = "recursion"
SOUFFLE, PROCESS, CALL, CTE, FORCED_SQL = "Soufflé", "tldb", "tldb, warm", "CTE, warm", 'engine="sql", warm'
SOUFFLE_CSV, PROCESS_CSV, CALL_CSV = "Soufflé to CSV", "tldb to CSV", "tldb to CSV, warm"

_TIMED = (SOUFFLE, PROCESS, CALL, CTE, FORCED_SQL, SOUFFLE_CSV, PROCESS_CSV, CALL_CSV)
_HEAVY_SECONDS = 5
_SPARE_MB = 500


def table(records: Mapping[str, Record]) -> str:
    rows = [("job", "rows", *_TIMED, "MB, Soufflé", "MB, tldb")]
    for name, record in records.items():
        if "missing" in record:
            rows.append((f"`{name}`", f"missing: {record['missing']}"))
            continue
        reports = record["contestants"]
        count = reports[PROCESS].get("answer", {}).get("rows", "")
        memory = (figure(reports[side].get("peak_mb", "")) for side in (SOUFFLE, PROCESS))
        rows.append((f"`{name}`", figure(count), *(_time(reports[column]) for column in _TIMED), *memory))
    raced = {name: record["contestants"] for name, record in records.items() if _is_complete(record)}
    return "\n\n".join([markdown([("what", "measured"), *_summary(raced)])] * bool(raced) + [markdown(rows)])


def _time(report: Record) -> str:
    return {"ok": duration(report.get("seconds", 0)), "stopped": report.get("reason")}.get(
        report["status"], report["status"]
    )


def _is_complete(record: Record) -> bool:
    reports = record["contestants"]
    timed = all("seconds" in reports.get(name, {}) for name in _TIMED)
    return timed and all(reports[name]["status"] == "ok" for name in (PROCESS, CALL, PROCESS_CSV, CALL_CSV))


def _summary(jobs: Mapping[str, Record]) -> Iterator[tuple[str, str]]:
    """A peer that was stopped counts with the time that it had, so these are lower bounds."""
    heavy = {name: job for name, job in jobs.items() if job[SOUFFLE]["seconds"] > _HEAVY_SECONDS}
    light = {name: job for name, job in jobs.items() if name not in heavy}
    races = [
        (f"counting, on the {len(heavy)} jobs that take Soufflé over {_HEAVY_SECONDS} s", heavy, SOUFFLE, PROCESS),
        ("writing CSV, on the same", heavy, SOUFFLE_CSV, PROCESS_CSV),
        (f"a warm call against Soufflé's process, on the other {len(light)}", light, SOUFFLE, CALL),
        ("against the hand-written CTE, on all", jobs, CTE, CALL),
        ('against `engine="sql"`, on all', jobs, FORCED_SQL, CALL),
    ]
    for title, chosen, peer, ours in (race for race in races if race[1]):
        ratios = {name: job[peer]["seconds"] / job[ours]["seconds"] for name, job in chosen.items()}
        worst, mean = min(ratios, key=ratios.__getitem__), figure(geometric_mean(ratios.values()))
        yield title, f"{mean}× as fast by the geometric mean; least {figure(ratios[worst])}×, on `{worst}`"
    finished = {name: job for name, job in jobs.items() if job[SOUFFLE]["status"] == "ok"}
    over = [name for name, job in finished.items() if job[PROCESS]["peak_mb"] > 2 * job[SOUFFLE]["peak_mb"] + _SPARE_MB]
    listed = "".join(f"; not `{name}`" for name in over)
    yield (
        f"memory within twice Soufflé's plus {_SPARE_MB} MB",
        f"{len(finished) - len(over)} of the {len(finished)} jobs that Soufflé finished{listed}",
    )
