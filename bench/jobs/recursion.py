"""Recursive rules, against Soufflé and against a hand-written recursive CTE on DuckDB."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import pyarrow.parquet

from bench import recursion_table as columns
from bench.job import Contestant, Job
from bench.paths import BUILD, ROOT, data, example
from datasets import generators, workloads

_CALLS, _PROCESSES, _SOUFFLE = (f"bench.contestants.{name}" for name in ("calls", "processes", "souffle"))
_OUTPUTS = {
    "closure": ["Path"],
    "same_generation": ["Same"],
    "points_to": ["Vf", "Ma", "Va"],
    "value_flow": ["Flow"],
    "liveness": ["Live"],
    "shortest_paths": ["Dist"],
    "distances": ["Dist"],
    "reachable": ["Path"],
}
# The sizes of the closure and of the same generation, where they have been published or found by another engine.
_GRAPHS = {
    "OL.cedge.csv": (146_120, 285_431),
    "TG.cedge.parquet": (481_121, 608_090),
    "ego-Facebook.parquet": (2_508_102, 15_018_986),
    "wiki-Vote.parquet": (11_947_132, 5_376_338),
    "ca-GrQc.parquet": (17_293_270, 17_292_337),
    "p2p-Gnutella04.parquet": (47_059_527, 116_931_333),
    "ca-HepTh.parquet": (74_619_885, 74_618_689),
}
# Found by other engines, with more time than the peers get here.
_ALIASES, _FLOWS = {"mcf.parquet": 2_218_528}, {"nab.parquet": 32_332_165}
_PROGRAMS = ("lbm.csv", "xz.parquet", "nab.parquet", "leela.parquet", "mcf.parquet")


def recursive(program: str, graph: str, prepare: Callable[[], dict[str, Path]], rows: int | None = None) -> Job:
    """`program` names an example, its SQL baseline and its Soufflé version."""

    def contestants() -> list[Contestant]:
        tables = prepare()
        ours = {"program": example(program), "tables": tables}
        sql = {"script": ROOT / "sql" / "baselines" / f"{program}.sql", "tables": tables}
        souffle = {
            "program": ROOT / "bench" / "souffle" / f"{program}.dl",
            "facts": _as_facts(tables, BUILD / "facts" / f"{program}-{graph}"),
            "relations": _OUTPUTS[program],
        }
        return [
            Contestant(columns.SOUFFLE, f"{_SOUFFLE}:count", souffle),
            Contestant(columns.PROCESS, f"{_PROCESSES}:tldb_count", ours),
            Contestant(columns.CALL, f"{_CALLS}:tldb_count", ours),
            Contestant(columns.CTE, f"{_CALLS}:sql_count", sql, timeout=10),
            Contestant(columns.FORCED_SQL, f"{_CALLS}:tldb_count", ours | {"engine": "sql"}, timeout=3),
            Contestant(columns.SOUFFLE_CSV, f"{_SOUFFLE}:write", souffle, slower_than=columns.SOUFFLE),
            Contestant(columns.PROCESS_CSV, f"{_PROCESSES}:tldb_write", ours | {"suffix": "csv"}),
            Contestant(columns.CALL_CSV, f"{_CALLS}:tldb_write", ours),
        ]

    limits = {"timeout": 40, "least_seconds": 0.3, "most_seconds": 2}
    expected = {"rows": rows} if rows else {}
    return Job(f"{program}/{graph}", "", contestants, expected, limits=limits, section=columns.SECTION)


def on_file(program: str, file: str, rows: int | None = None) -> Job:
    return recursive(program, Path(file).stem, lambda: {"edges": data(file)}, rows)


def generated(program: str, graph: str, generate: Callable[[], generators.Tables], rows: int | None = None) -> Job:
    return recursive(
        program, graph, lambda: {"edges": generators.save(generate(), BUILD / graph) / "edges.parquet"}, rows
    )


def _weighted(file: str) -> generators.Tables:
    return workloads.with_lengths({"edges": pyarrow.parquet.read_table(data(file))})


def _as_facts(tables: dict[str, Path], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with duckdb.connect() as connection:
        for name, file in tables.items():
            rows = connection.read_parquet(str(file)) if file.suffix == ".parquet" else connection.read_csv(str(file))
            rows.write_csv(str(folder / f"{name}.facts"), sep="\t", header=False)
    return folder


JOBS = [
    *(on_file("closure", f"graphs/{file}", rows) for file, (rows, _) in _GRAPHS.items()),
    generated("closure", "chain-2000", partial(workloads.chain, 2000), 2000 * 2001 // 2),
    generated("closure", "chain-10000", partial(workloads.chain, 10_000), 10_000 * 10_001 // 2),
    *(on_file("same_generation", f"graphs/{file}", rows) for file, (_, rows) in _GRAPHS.items()),
    *(on_file("points_to", f"cfl-spec2017/alias_{file}", _ALIASES.get(file)) for file in (*_PROGRAMS, "x264.parquet")),
    *(on_file("value_flow", f"cfl-spec2017/valueflow_{file}", _FLOWS.get(file)) for file in _PROGRAMS),
    recursive(
        "liveness", "polonius-clap", lambda: {file.stem: file for file in data("polonius-clap").glob("*.parquet")}
    ),
    generated("shortest_paths", "TG.cedge", partial(_weighted, "graphs/TG.cedge.parquet"), 481_121),
    generated("shortest_paths", "ego-Facebook", partial(_weighted, "graphs/ego-Facebook.parquet"), 2_508_102),
    generated("distances", "grid-500", lambda: workloads.with_lengths(workloads.grid(500)), 500**2),
    generated("reachable", "chain-100000", partial(workloads.chain, 100_000), 100_000),
    on_file("reachable", "graphs/p2p-Gnutella31.parquet"),
]
