"""Whole processes that write an answer, undisturbed or not."""

import random
import subprocess
import time
from collections import Counter
from pathlib import Path

from bench.contestants.processes import TLDB, execute, process, scratch_file
from bench.job import Outcome, Trial
from bench.paths import example


def predict(model: str, db: str, rows: str) -> Trial:
    out = scratch_file("predictions.parquet")

    def inspect(_: str) -> Outcome:
        import duckdb

        return Outcome(figures={"predictions": duckdb.sql(f"SELECT count(prediction) FROM '{out}'").fetchall()[0][0]})

    return process([*TLDB, "predict", model, "--db", db, "--rows", rows, "--out", out, "--memory=2GB"], inspect)


def killed(db: str, name: str, kills: int) -> Trial:
    """The time is that of a run that is left alone. Before each kill, the output holds another, smaller answer."""
    out = scratch_file(name)
    table = ["--out-table=paths"] if out.suffix == ".duckdb" else []
    command = [*TLDB, "run", example("closure"), "--db", db, "--out", out, *table]

    def inspect(_: str) -> Outcome:
        import tldb

        def contents() -> tuple | None:
            try:
                return tuple(tldb.Program("Sum = x y :- paths(x, y)\nSum = 1 :- paths(_, _)").query("Sum", out))
            except tldb.Error:
                return None

        started, seen, moments = time.perf_counter(), Counter[str](), random.Random(0)
        execute(command)
        seconds, whole = time.perf_counter() - started, contents()
        for _kill in range(kills):
            tldb.Program("Path(1, 2)").write("Path", None, out, table="paths" if table else None)
            with subprocess.Popen(command) as job:
                time.sleep(moments.uniform(0.2, 1.05) * seconds)
                job.kill()
            seen[{((3,),): "earlier", whole: "new"}.get(contents(), "damaged")] += 1
            seen["left over"] += sum(file not in (out, Path(f"{out}.wal")) for file in out.parent.iterdir())
        answer = {outcome: seen[outcome] for outcome in ("damaged", "left over")}
        return Outcome(answer, {"earlier answer kept": seen["earlier"], "new one whole": seen["new"], **answer})

    return process(command, inspect)
