"""Training: graph networks, dense models, and the weights of a recursive program."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from bench.contestants.fits import example_text
from bench.job import Contestant, Job
from bench.paths import BUILD, data
from datasets import generators

_FITS = "bench.contestants.fits"
_PYG, _JAX = "bench.contestants.gcn_pyg", "bench.contestants.gcn_jax"
_STEP = "one training step"
_LARGE = "100,000 nodes, 1.2 million edges, 64 features"
_EDGE_WEIGHTS = {"cites": 0.5, "links": 0.3, "mentions": 0.15, "tags": 0.05}


def gcn_fit() -> list[Contestant]:
    given = {"db": data("cora"), "settings": {"steps": 400, "lr": 0.01, "validate": "Valid"}}
    return [
        Contestant("tldb, fit", f"{_FITS}:gcn_call", given | {"seeds": 5}),
        Contestant("tldb, process", f"{_FITS}:gcn_process", given),
        Contestant("tldb, process, code cached", f"{_FITS}:gcn_process", given | {"cached": True}, ("tldb, process",)),
    ]


@cache
def generated(generator: Callable[..., generators.Tables], *sizes: int) -> Path:
    return generators.save(generator(*sizes), BUILD / "-".join([generator.__name__, *map(str, sizes)]))


def citations(nodes: int, edges: int, types: int = 0) -> Callable[[], Path]:
    return partial(generated, generators.citation_graph, nodes, edges, 64, 8, types)


def plain_gcn() -> str:
    """Without dropout on its input, the first propagation holds no parameter."""
    return example_text("gcn").replace("dropout(X[m, w], 0.5)", "X[m, w]")


def pyg(name: str, model: str, **arguments: object) -> Contestant:
    return Contestant(name, f"{_PYG}:{model}", arguments, python_variable="TLDB_PYG_PYTHON")


def with_tldb(peers: list[Contestant], text: str, db: Path) -> list[Contestant]:
    return [*peers, Contestant("tldb", f"{_JAX}:tldb_step", {"text": text, "db": db}, tuple(p.name for p in peers))]


def graph_step(model: str, name: str, title: str, folder: Callable[[], Path]) -> Job:
    def contestants() -> list[Contestant]:
        handwritten = [Contestant("JAX", f"{_JAX}:handwritten_step", {"db": folder()})] if model == "gcn" else []
        return with_tldb([pyg("PyG", model, db=folder()), *handwritten], example_text(model), folder())

    return Job(f"{model}_step/{name}", title, contestants, tolerance=1e-3)


def plain_step(name: str, title: str, folder: Callable[[], Path]) -> Job:
    def contestants() -> list[Contestant]:
        peer = partial(pyg, model="gcn", db=folder(), input_dropout=False)
        return with_tldb([peer("PyG"), peer("PyG, precomputed", precomputed=True)], plain_gcn(), folder())

    return Job(f"gcn_hoisted/{name}", f"{title}; no dropout on the input", contestants, tolerance=1e-3)


def dense_step(model: str, title: str, generator: Callable[..., generators.Tables], *sizes: int) -> Job:
    def contestants() -> list[Contestant]:
        given = {"model": model, "db": generated(generator, *sizes)}
        return [
            Contestant("JAX", "bench.contestants.dense:handwritten", given),
            Contestant("tldb", "bench.contestants.dense:program", given, versus=("JAX",)),
        ]

    return Job(f"dense_step/{model}", f"{_STEP}; generated, {title}", contestants, tolerance=1e-3)


def engines() -> list[Contestant]:
    given = {"text": plain_gcn(), "db": citations(20_000, 240_000)(), "steps": 100}
    return [
        Contestant(engine, f"{_FITS}:engine_call", given | {"engine": engine}, ("sql", "jax") * (engine == "auto"))
        for engine in ("sql", "jax", "auto")
    ]


def pagerank_fit() -> list[Contestant]:
    folder = generators.save(generators.typed_graph(2000, 8, _EDGE_WEIGHTS), BUILD / "typed-graph")
    given = {"db": folder, "settings": {"steps": 200, "lr": 0.1}, "weights": _EDGE_WEIGHTS}
    return [
        Contestant("tldb, fit", f"{_FITS}:pagerank_call", given),
        Contestant("tldb, process", f"{_FITS}:pagerank_process", given),
    ]


JOBS = [
    Job("gcn_fit/cora", "from files to a model", gcn_fit),
    Job("gcn_fit/engines", "100 steps with each `engine`; generated, 20,000 nodes", engines, tolerance=1e-3),
    graph_step("gcn", "cora", _STEP, partial(data, "cora")),
    graph_step("gcn", "generated", f"{_STEP}; {_LARGE}", citations(100_000, 1_200_000)),
    plain_step("cora", _STEP, partial(data, "cora")),
    plain_step("generated", f"{_STEP}; {_LARGE}", citations(100_000, 1_200_000)),
    graph_step("gat", "cora", _STEP, partial(data, "cora")),
    graph_step("gat", "generated", f"{_STEP}; {_LARGE}", citations(100_000, 1_200_000)),
    graph_step(
        "rgcn", "small", f"{_STEP}; generated, 8,000 nodes, 60,000 edges of 90 types", citations(8000, 60_000, 90)
    ),
    graph_step("rgcn", "generated", f"{_STEP}; {_LARGE}, 20 types of edge", citations(100_000, 1_200_000, 20)),
    dense_step("mlp", "8,192 examples, layers of 128, 256, 256 and 10", generators.labelled_vectors, 8192, 128, 10),
    dense_step("attention", "128 sequences of 64 × 64, 4 heads", generators.labelled_vectors, 128, 64, 10, 64),
    dense_step("factorisation", "500,000 ratings, rank 32", generators.ratings, 20_000, 5000, 500_000),
    Job(
        "pagerank_fit/generated",
        "recover 4 weights in 200 steps; 2,000 nodes, 16,000 edges",
        pagerank_fit,
        expected=_EDGE_WEIGHTS,
        tolerance=0.01,
    ),
]
