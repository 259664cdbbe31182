"""What the rule-learning jobs share: their examples as files, and their contestants."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb

from bench.job import Contestant, Job
from bench.paths import BUILD
from bench.task import Task

_ENTRIES = "bench.contestants.learners"
_PEERS = {"featuretools": "TLDB_FEATURETOOLS_PYTHON", "getML": "TLDB_GETML_PYTHON"}


def learning_job(name: str, title: str, contestants: Callable[[], Sequence[Contestant]], **limits: float) -> Job:
    return Job(f"learn/{name}", title, contestants, limits={"least_runs": 1, "least_seconds": 0, **limits})


def split_task(name: str, db: Path, train: str, test: str, target: str, time: str, kind: str = "binary") -> Task:
    """Write the examples that two queries give. Learners get the test rows without their target."""
    task = Task(str(db), str(BUILD / "tasks" / name), target, time, kind)
    Path(task.folder).mkdir(parents=True, exist_ok=True)
    with duckdb.connect() as connection:
        connection.sql(train).write_parquet(task.train)
        connection.sql(test).write_parquet(task.answers)
        connection.read_parquet(task.answers).select(f'* EXCLUDE ("{target}")').write_parquet(task.test)
    return task


def tldb(task: Task, name: str = "tldb", versus: Sequence[str] = (), **options: Any) -> Contestant:
    """`options` are those of `bench.contestants.learners.tldb`."""
    return Contestant(name, f"{_ENTRIES}:tldb", {"task": task, **options}, tuple(versus))


def beside_peers(task: Task, star: str, peers: Mapping[str, Mapping[str, Any]], **options: Any) -> list[Contestant]:
    """Each peer with its settings, on the tables that a function of `bench.contestants.stars` gives; then tldb."""
    given = {"task": task, "star": star}
    others = [
        Contestant(name, f"{_ENTRIES}:{name.lower()}", given | {"settings": settings}, python_variable=_PEERS[name])
        for name, settings in peers.items()
    ]
    return [*others, tldb(task, versus=list(peers), **options)]
