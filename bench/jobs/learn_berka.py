"""Which of a bank's loans go bad."""

from bench.job import Contestant
from bench.learning import beside_peers, learning_job, split_task
from bench.paths import data

_PEERS = {"featuretools": {}, "getML": {"windows": [None]}}
_LEAKS = ["loan.status", "order"]  # the label itself, and a table without dates


def contestants() -> list[Contestant]:
    rows = f"SELECT * EXCLUDE (split) FROM '{data('berka/tasks/loan_default.csv')}' WHERE split"
    task = split_task("loan-default", data("berka"), f"{rows} != 'test'", f"{rows} = 'test'", "bad", "date")
    return beside_peers(task, "berka", _PEERS, learn={"ignore": _LEAKS})


JOBS = [learning_job("loan-default", "Berka", contestants)]
