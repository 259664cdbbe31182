"""Training: a graph convolution, and the weights of a recursive program."""

from collections.abc import Callable
from pathlib import Path

from bench.job import Contestant, Job
from bench.paths import BUILD, data
from datasets import generators

_FITS = "bench.contestants.fits"
_EDGE_WEIGHTS = {"cites": 0.5, "links": 0.3, "mentions": 0.15, "tags": 0.05}


def gcn_fit() -> list[Contestant]:
    given = {"db": data("cora"), "settings": {"steps": 400, "lr": 0.01, "validate": "Valid"}}
    return [
        Contestant("tldb, fit", f"{_FITS}:gcn_call", given | {"seeds": 5}),
        Contestant("tldb, process", f"{_FITS}:gcn_process", given),
    ]


def gcn_step(name: str, title: str, folder: Callable[[], Path]) -> Job:
    def contestants() -> list[Contestant]:
        given = {"db": folder()}
        return [
            Contestant("PyG", "bench.contestants.gcn_pyg:step", given, python_variable="TLDB_PYG_PYTHON"),
            Contestant("JAX", "bench.contestants.gcn_jax:handwritten_step", given),
            Contestant("tldb", "bench.contestants.gcn_jax:tldb_step", given, versus=("PyG", "JAX")),
        ]

    return Job(f"gcn_step/{name}", title, contestants, tolerance=1e-3)


def large_graph() -> Path:
    return generators.save(generators.citation_graph(100_000, 1_200_000, features=64), BUILD / "citations")


def pagerank_fit() -> list[Contestant]:
    folder = generators.save(generators.typed_graph(2000, 8, _EDGE_WEIGHTS), BUILD / "typed-graph")
    given = {"db": folder, "settings": {"steps": 200, "lr": 0.1}, "weights": _EDGE_WEIGHTS}
    return [
        Contestant("tldb, fit", f"{_FITS}:pagerank_call", given),
        Contestant("tldb, process", f"{_FITS}:pagerank_process", given),
    ]


JOBS = [
    Job("gcn_fit/cora", "from files to a model", gcn_fit),
    gcn_step("cora", "one training step", lambda: data("cora")),
    gcn_step("generated", "one training step; 100,000 nodes, 1.2 million edges, 64 features", large_graph),
    Job(
        "pagerank_fit/generated",
        "recover 4 weights in 200 steps; 2,000 nodes, 16,000 edges",
        pagerank_fit,
        expected=_EDGE_WEIGHTS,
        tolerance=0.01,
    ),
]
