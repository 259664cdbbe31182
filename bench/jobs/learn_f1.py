"""RelBench's three tasks about Formula 1 drivers."""

from bench.job import Contestant, Job
from bench.learning import beside_peers, learning_job, split_task, tldb
from bench.paths import data

_FROZEN = {"until": "2010-01-01"}
_PEERS = {"featuretools": {}, "getML": {"windows": [365, None]}}


def driver(name: str, target: str, kind: str = "binary") -> Job:
    def contestants() -> list[Contestant]:
        train, val, test = (data(f"f1/tasks/{name}/{split}.csv") for split in ("train", "val", "test"))
        known = f"FROM read_csv(['{train}', '{val}'])"
        task = split_task(name, data("f1"), known, f"FROM '{test}'", target, "date", kind)
        return [*beside_peers(task, "f1", _PEERS), tldb(task, "tldb, frozen", learn=_FROZEN, predict=_FROZEN)]

    return learning_job(name, "Formula 1", contestants)


JOBS = [
    driver("driver-dnf", "did_not_finish"),
    driver("driver-top3", "qualifying"),
    driver("driver-position", "position", "number"),
]
