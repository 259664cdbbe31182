"""Writes what each example compiles to into sql/compiled/: `make sql`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow.parquet

import tldb
from datasets import NYCFLIGHTS13, generators, workloads

EXAMPLES = Path(__file__).resolve().parent
COMPILED = EXAMPLES.parent / "sql" / "compiled"
EDGE_WEIGHTS = {"cites": 0.6, "links": 0.3, "tags": 0.1}


@dataclass(frozen=True)
class Example:
    """A program, with small data for it: a plan depends on its tables' types and sizes."""

    name: str
    tables: Callable[[], generators.Tables]
    query: str | None = None

    @property
    def program(self) -> tldb.Program:
        return tldb.load(EXAMPLES / f"{self.name}.tl")

    @property
    def sql_file(self) -> Path:
        return COMPILED / f"{self.name}.sql"

    def sql(self) -> str:
        header = f"-- Generated from examples/{self.name}.tl by `make sql`."
        return f"{header}\n{self.program.sql(self.query, self.tables())};\n"


def one_airline() -> generators.Tables:
    tables = {file.stem: pyarrow.parquet.read_table(file) for file in sorted(NYCFLIGHTS13.glob("*.parquet"))}
    flights = pyarrow.parquet.read_table(NYCFLIGHTS13 / "flights.parquet", filters=[("carrier", "=", "9E")])
    return tables | {"flights": flights}


SMALL = {
    example.name: example
    for example in (
        Example("closure", partial(generators.random_graph, 40, 60)),
        Example("same_generation", partial(generators.random_graph, 40, 60)),
        Example("points_to", partial(generators.random_graph, 60, 60, labels="ad")),
        Example("value_flow", partial(workloads.call_graph, 40, 90, sites=2)),
        Example("liveness", partial(workloads.control_flow, 40, 5)),
        Example("reachable", partial(workloads.chain, 20)),
        Example("shortest_paths", lambda: workloads.with_lengths(generators.random_graph(40, 60))),
        Example("distances", lambda: workloads.with_lengths(workloads.grid(5))),
        Example("sales", partial(workloads.sales, 2000)),
        Example("matrix_product", partial(generators.matrices, 20, 0.2)),
        Example("pagerank", partial(generators.typed_graph, 60, 4, EDGE_WEIGHTS)),
        Example("gcn", partial(generators.citation_graph, 200, 1200, 8, classes=3), "P"),
        Example("gat", partial(generators.citation_graph, 30, 120, 3, classes=3), "P"),
        Example("rgcn", partial(generators.citation_graph, 30, 120, 3, classes=3, types=2), "P"),
        Example("flights", one_airline),
    )
}


if __name__ == "__main__":
    for example in SMALL.values():
        example.sql_file.write_text(example.sql(), encoding="utf-8")
