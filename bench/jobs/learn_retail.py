"""Churn, from one flat table of invoice lines."""

from bench.job import Contestant
from bench.learning import beside_peers, learning_job, split_task, tldb
from bench.paths import data

_PEERS = {"featuretools": {}, "getML": {"windows": [90, None]}}
_SAME_TASK = {
    "for_": "transactions.CustomerID",
    "predict": "count(transactions where Quantity > 0) == 0",
    "within": "1mo",
    "where": "count(transactions where Quantity > 0 within 90d) > 0",
    "until": "2011-10-01",  # the start of the test period
}


def contestants() -> list[Contestant]:
    rows = f"SELECT * EXCLUDE (split) FROM '{data('online-retail/tasks/churn.parquet')}' WHERE split"
    task = split_task("churn", data("online-retail"), f"{rows} != 'test'", f"{rows} = 'test'", "churn", "date")
    return [*beside_peers(task, "online_retail", _PEERS), tldb(task, "tldb, own examples", learn=_SAME_TASK)]


JOBS = [learning_job("churn", "Online Retail", contestants)]
