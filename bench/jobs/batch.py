"""Unattended jobs: scoring a large database within a budget, and being killed while writing."""

import tldb
from bench.job import Contestant, Job
from bench.jobs.learn_shop import generated
from bench.paths import BUILD
from datasets import generators, shop, workloads

_ENTRIES = "bench.contestants.batch"
_MILLIONS = (25, 50, 100)
_KILLS = 50


def scoring() -> list[Contestant]:
    small, model = shop.shop_in(generated(5_000_000)), BUILD / "shop.tl"
    tldb.learn(small.db, small.examples, "label", "time", progress=False).save(model)
    shops = {f"{size} million rows": shop.shop_in(generated(size * 1_000_000)) for size in _MILLIONS}
    first = next(iter(shops))
    return [
        Contestant(name, f"{_ENTRIES}:predict", {"model": model, "db": db, "rows": rows}, (first,) * (name != first))
        for name, (db, rows, _) in shops.items()
    ]


def kills() -> list[Contestant]:
    given = {"db": generators.save(workloads.chain(3000), BUILD / "chain-3000"), "kills": _KILLS}
    return [
        Contestant(name, f"{_ENTRIES}:killed", given | {"name": name}) for name in ("paths.parquet", "paths.duckdb")
    ]


JOBS = [
    Job("scoring/shop", "`tldb predict --memory 2GB` for every customer; generated", scoring),
    Job("kills/generated", f"{_KILLS} kills at random moments of a writing job", kills, {"damaged": 0, "left over": 0}),
]
