"""Queries without a race against Soufflé: plain joins, an answer larger than memory, and starting up."""

import sys

from bench.job import Contestant, Job
from bench.paths import BUILD, ROOT, data, example
from datasets import generators, workloads

_CALLS, _PROCESSES = "bench.contestants.calls", "bench.contestants.processes"
_IMPORTS = "import duckdb, sqlglot, pyarrow"


def sales() -> list[Contestant]:
    folder = generators.save(workloads.sales(10_000_000), BUILD / "sales")
    tables = {file.stem: file for file in folder.iterdir()}
    sql = {"script": ROOT / "sql" / "baselines" / "sales.sql", "tables": tables, "stored": "VIEW"}
    return [
        Contestant("SQL", f"{_CALLS}:sql_query", sql),
        Contestant("tldb", f"{_CALLS}:tldb_query", {"program": example("sales"), "tables": tables}, versus=("SQL",)),
    ]


def large_closure() -> list[Contestant]:
    given = {"program": example("closure"), "tables": {"edges": data("graphs/p2p-Gnutella31.parquet")}}
    return [Contestant("tldb, process", f"{_PROCESSES}:tldb_write", given | {"memory": "4GB"})]


def start_up() -> list[Contestant]:
    tables = {"edges": generators.save(generators.random_graph(40, 60), BUILD / "small-graph") / "edges.parquet"}
    given = {"program": example("closure"), "tables": tables}
    return [
        Contestant("imports", f"{_PROCESSES}:command", {"words": [sys.executable, "-c", _IMPORTS]}),
        Contestant("tldb run", f"{_PROCESSES}:tldb_print", given, versus=("imports",)),
    ]


JOBS = [
    Job("sales/generated", "joins and sums over 10 million rows", sales),
    Job("to_parquet/p2p-Gnutella31", "closure, with `--memory 4GB`", large_closure, {"rows": 884_179_859}),
    Job("start_up/generated", f"a closure of 60 edges, against `{_IMPORTS}`", start_up, limits={"least_runs": 25}),
]
