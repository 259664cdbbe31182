"""Recursive rules, against a recursive CTE on DuckDB and against Soufflé."""

from pathlib import Path

import duckdb

from bench.job import Contestant, Job
from bench.paths import BUILD, ROOT, data, example

_CALLS, _PROCESSES = "bench.contestants.calls", "bench.contestants.processes"


def recursive(program: str, edges: str, relations: list[str], rows: int) -> Job:
    """`program` names an example, its SQL baseline and its Soufflé version, whose outputs are `relations`."""
    graph = Path(edges).stem

    def contestants() -> list[Contestant]:
        tables = {"edges": data(edges)}
        ours = {"program": example(program), "tables": tables}
        sql = {"script": ROOT / "sql" / "baselines" / f"{program}.sql", "tables": tables}
        souffle = {
            "program": ROOT / "bench" / "souffle" / f"{program}.dl",
            "facts": _as_facts(tables["edges"], BUILD / "facts" / graph),
            "relations": relations,
        }
        return [
            Contestant("CTE, fetch", f"{_CALLS}:sql_query", sql),
            Contestant("tldb, query", f"{_CALLS}:tldb_query", ours, versus=("CTE, fetch",)),
            Contestant("CTE, count", f"{_CALLS}:sql_count", sql),
            Contestant("tldb, count", f"{_CALLS}:tldb_count", ours, versus=("CTE, count",)),
            Contestant("CTE, process", f"{_PROCESSES}:sql_count", sql),
            Contestant("Soufflé, process", "bench.contestants.souffle:count", souffle),
            Contestant("tldb, process", f"{_PROCESSES}:tldb_count", ours, versus=("CTE, process", "Soufflé, process")),
        ]

    return Job(f"{program}/{graph}", f"{rows:,} rows", contestants, expected={"rows": rows})


def _as_facts(edges: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with duckdb.connect() as connection:
        rows = connection.read_parquet(str(edges)) if edges.suffix == ".parquet" else connection.read_csv(str(edges))
        rows.write_csv(str(folder / "edges.facts"), sep="\t", header=False)
    return folder


JOBS = [
    recursive("closure", "graphs/wiki-Vote.parquet", ["Path"], 11_947_132),
    recursive("same_generation", "graphs/TG.cedge.parquet", ["Same"], 608_090),
    recursive("points_to", "cfl-spec2017/alias_nab.parquet", ["Vf", "Ma", "Va"], 5_679_833),
]
