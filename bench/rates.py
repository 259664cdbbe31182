"""Fits the cost model to this machine: `python -m bench.rates` rewrites tldb/plan/rates.json.

Each kind of work is timed at several sizes, and its rates are the non-negative least squares fit of the relative error.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields
from functools import partial
from itertools import product

import duckdb
import jax
import numpy as np
import pyarrow as pa
from scipy.optimize import nnls

import tldb
from bench.paths import example
from datasets import generators, workloads
from tldb.matrix.algebra import Bits
from tldb.matrix.growing import Growing
from tldb.matrix.matching import Matching
from tldb.matrix.packed import add_rows, combined, packed
from tldb.matrix.resources import Resources
from tldb.matrix.sparse import Sparse
from tldb.matrix.transitions import for_scipy
from tldb.plan import rates

Sample = tuple[Mapping[str, float], float]  # how much of each kind of work was done, and the seconds that it took

_RUNS = 3
_THREADS = duckdb.sql("SELECT current_setting('threads')").fetchall()[0][0]
_BITS = Bits(Resources(8e9, _THREADS))
_TWO_HOPS = "T[x, z] = edges(x, y) edges(y, z)"


def fitted(samples: Iterable[Sample]) -> dict[str, float]:
    amounts, seconds = zip(*samples)
    names = list(dict.fromkeys(name for amount in amounts for name in amount))
    shares = np.array([[amount.get(name, 0) / taken for name in names] for amount, taken in zip(amounts, seconds)])
    scale = shares.max(0)
    return dict(zip(names, nnls(shares / scale, np.ones(len(shares)))[0] / scale))


def timed(work: Callable[..., object], prepare: Callable[[], tuple] = tuple) -> float:
    times = []
    for _ in range(_RUNS):
        given, start = prepare(), time.perf_counter()
        work(*given)
        times.append(time.perf_counter() - start)
    return min(times)


def counting(text: str, query: str | None, tables: generators.Tables, engine: str) -> tuple[float, int]:
    """The seconds of a query on tables that DuckDB holds, and its number of rows."""
    with duckdb.connect() as connection:
        for name, table in tables.items():
            connection.from_arrow(table).create(name)
        count = partial(tldb.Program(text).count, query, connection, engine=engine)
        return timed(count), count()


def sql() -> Iterator[Sample]:
    for nodes, degree in [(50, 2), (300, 100), (700, 150), (200_000, 1), (100_000, 5), (20_000, 10)]:
        tables = generators.random_graph(nodes, nodes * degree)
        seconds, rows = counting(_TWO_HOPS, "T", tables, "sql")
        work = {"sql_scanned_row": nodes * degree, "sql_match": nodes * degree**2, "sql_result_row": rows}
        yield {"sql_statement": 2, **work}, seconds
    for rows in (1_000_000, 3_000_000):
        tables = {"edges": pa.table({"src": np.arange(rows) % 1000, "dst": np.arange(rows) % 999})}
        seconds, _ = counting("T[x] = 1 :- edges(x, y), x * y == 7", "T", tables, "sql")
        yield {"sql_statement": 2, "sql_scanned_row": rows}, seconds
    for nodes in (1000, 2000):
        seconds, rows = counting(example("closure").read_text(), None, generators.random_graph(nodes, 2 * nodes), "sql")
        yield {"sql_recursive_row": rows}, seconds


def tensors() -> Iterator[Sample]:
    def anew() -> tuple:
        jax.clear_caches()
        return ()

    matrix = "A[i, j] = v :- a(i, j, v)\n"
    for size in (20, 300, 900):  # a dense product needs no grounding
        count = partial(tldb.Program(f"{matrix}C[i, k] = A[i, j] A[j, k]").count, "C", generators.matrices(size, 0.9))
        yield {"compiled_clause": 2, "transferred_row": 0.9 * size**2}, timed(partial(count, engine="jax"), anew)
    for edges in (100, 200_000, 1_000_000):
        program = tldb.Program("param V[edges.dst]\nLoss = V[y]^2 :- edges(x, y), edges(y, _)")
        ground = partial(program.function, "Loss", generators.random_graph(edges // 2, edges))
        yield {"grounding": 1, "grounded_row": 2 * edges}, timed(ground, anew)


def cells() -> Iterator[Sample]:
    from jax.experimental import sparse

    def jitted(function: Callable[..., jax.Array], *arrays: object) -> float:
        compiled = jax.jit(function)
        return timed(lambda: compiled(*arrays).block_until_ready())

    for rows in (20_000, 100_000):
        features, edges = jax.numpy.ones((rows, 32)), random_matrix(rows, rows, 10 * rows)
        square, ends = (
            jax.numpy.ones((side := int(rows**0.6), side)),
            [jax.numpy.array(edges.column(k)) for k in (0, 1)],
        )
        with jax.enable_x64(True):  # as in a query
            seconds = jitted(jax.numpy.matmul, *[square.astype("float64")] * 2)
        yield {"matrix_cell": side**3}, seconds
        adjacency = sparse.BCSR.from_scipy_sparse(for_scipy(edges).astype("float32"))
        yield {"product_cell": 32 * len(edges)}, jitted(lambda a, x: a @ x, adjacency, features)
        yield {"sparse_cell": 32 * len(edges)}, jitted(lambda x, a, b: x.at[a].max(x[b] + x[a]), features, *ends)


def matrix_steps() -> Iterator[Sample]:
    from_one = "R(1)\nR(y) :- R(x), edges(x, y)"
    for edges, kind in product((100, 100_000, 400_000), ("loaded_integer", "loaded_key")):
        table = generators.random_graph(4 * edges, edges)["edges"]
        keys = (
            table if kind == "loaded_integer" else table.cast(pa.schema(dict.fromkeys(table.column_names, pa.string())))
        )
        text = from_one if kind == "loaded_integer" else from_one.replace("1", '"1"')
        yield {"matrix_step": 1, kind: 2 * edges}, counting(text, "R", {"edges": keys}, "matrix")[0]
    in_turns = "R(1)\nS(y) :- R(x), edges(x, y)\nR(y) :- S(x), edges(x, y)"
    for rounds in (1000, 4000):
        yield {"matrix_step": 1, "matrix_round": rounds}, counting(in_turns, "R", workloads.chain(rounds), "matrix")[0]


def random_matrix(rows: int, columns: int, elements: int) -> Sparse:
    return Sparse.of(
        _BITS, (rows, columns), np.random.default_rng(elements).integers(rows * columns, size=elements), None
    )


def kernels() -> Iterator[Sample]:
    def growing(size: int) -> tuple[Growing]:
        (member := Growing(_BITS, (size, size))).absorb(packed(random_matrix(size, size, 20 * size), 1))
        return (member,)

    for size, degree in product((100, 4000, 12_000), (2, 12)):
        edges = random_matrix(size, size, size * degree)
        matching, block = Matching(edges, ("x", "y"), edges, ("y", "z")), packed(edges, 1)
        words, members = block.block.shape[1], partial(growing, size)

        def multiply(member: Growing, size: int = size, edges: Sparse = edges, block: np.ndarray = block.block) -> None:
            rows = Sparse(_BITS, (size, len(block)), edges.column(0) * len(block) + edges.column(1) % len(block))
            member.absorb(combined((size, size), 1, rows, block))

        work = {"packed_product": 1, "gathered_word": len(edges) * words, "result_word": size * words}
        yield work, timed(multiply, members)
        if size > 100:
            full = packed(random_matrix(size, size, size * size // 30), 1)
            yield (
                {"match": matching.count},
                timed(lambda m, found=matching: m.absorb(found.result(("x", "z"))), members),
            )
            yield {"listed": len(full)}, timed(full.listed)
            yield {"transposed_word": size * words}, timed(partial(_BITS.transposed, full.block, full.keys.codes, size))


def shortcuts() -> Iterator[Sample]:
    from scipy.sparse import csgraph

    def search(edges: Sparse) -> None:
        csgraph.connected_components(for_scipy(edges.projected((1, 0))), connection="strong")

    for nodes in (50_000, 300_000):
        yield {"graph_edge": 3 * nodes}, timed(partial(search, random_matrix(nodes, nodes, 2 * nodes)))
    for nodes in (10_000, 20_000):
        words, order = _BITS.words(nodes), np.random.default_rng(0).permutation(nodes)

        def sweep(block: np.ndarray, order: np.ndarray = order) -> None:
            for rows in np.split(order, 100):
                add_rows(_BITS, block, rows, block, order.take(rows))

        yield {"swept_word": nodes * words}, timed(sweep, lambda shape=(nodes, words): (_BITS.blank(*shape),))


def start_ups() -> Iterator[Sample]:
    def importing(modules: str) -> float:
        return timed(partial(subprocess.run, [sys.executable, "-c", f"import {modules}"], check=True))

    base = importing("tldb.program")
    yield {"jax_start_up": 1}, importing("tldb.program, tldb.run.tensors, jax; jax.numpy.ones(1)") - base
    yield {"scipy_start_up": 1}, importing("tldb.program, scipy.sparse.csgraph") - base


def main() -> None:
    os.environ["TLDB_CACHE"] = "off"
    found: dict[str, float] = {"threads": _THREADS}
    for samples in (sql, tensors, cells, matrix_steps, kernels, shortcuts, start_ups):
        found |= {name: float(f"{rate:.2g}") for name, rate in fitted(samples()).items()}
    text = json.dumps({field.name: found[field.name] for field in fields(rates.Rates)}, indent=1)
    rates.FILE.write_text(f"{text}\n", encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
