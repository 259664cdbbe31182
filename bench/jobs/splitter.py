"""One equation on sparse and on dense data: does `engine="auto"` take the faster side?"""

from collections.abc import Iterator

from bench.job import Contestant, Job
from bench.paths import BUILD, example
from datasets import generators

_SIZE = 1000
_KINDS = {
    "query": ("bench.contestants.calls:tldb_query", {"explained": "C"}),
    "process": ("bench.contestants.processes:tldb_write", {}),
}


def product(end: str, density: float) -> Job:
    def contestants() -> Iterator[Contestant]:
        folder = generators.save(generators.matrices(_SIZE, density), BUILD / f"matrices-{end}")
        given = {"program": example("matrix_product"), "tables": {name: folder / f"{name}.parquet" for name in "ab"}}
        for kind, (entry, options) in _KINDS.items():
            for engine in ("sql", "jax", "auto"):
                versus = (f"sql, {kind}", f"jax, {kind}") if engine == "auto" else ()
                yield Contestant(f"{engine}, {kind}", entry, given | options | {"engine": engine}, versus)

    title = f"generated, {_SIZE:,} × {_SIZE:,}, {density:.1%} stored"
    return Job(f"matrix_product/{end}", title, lambda: list(contestants()))


JOBS = [product("sparse", 0.002), product("dense", 0.6)]
