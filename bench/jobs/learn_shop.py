"""The generated shop: how learning scales, and whether it finds the planted rules."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bench.job import Contestant, Job
from bench.learning import beside_peers, learning_job, split_task
from bench.paths import BUILD
from datasets import generators, shop

_GETML = {
    "windows": [30, 90, 180],
    "aggregates": "minimal",
    "n_most_frequent": len(shop.CATEGORIES),
    "sampling_factor": 0.1,
}
_ROWS_FOR_MATCHING = 200_000  # every learned rule is run alone, so a small shop with other customers serves for that


def generated(rows: int, seed: int = 0) -> Path:
    """Cached for as long as the generator stays the same."""
    folder = BUILD / f"shop-{rows}-{seed}"
    stamp, source = folder / "source.txt", b"".join(Path(module.__file__).read_bytes() for module in (generators, shop))
    if not stamp.exists() or stamp.read_bytes() != source:
        stamp.unlink(missing_ok=True)
        shop.shop(folder, rows, seed)
        stamp.write_bytes(source)
    return folder


def planted_rules(name: str, rows: int, peers: Mapping[str, Mapping[str, Any]], **limits: float) -> Job:
    def contestants() -> list[Contestant]:
        made, last = shop.shop_in(generated(rows)), f"TIMESTAMP '{generators.EXAMPLE_TIMES[-1]}'"
        examples = f"FROM '{made.examples}' WHERE time"
        task = split_task(name, made.db, f"{examples} < {last}", f"{examples} = {last}", "label", "time")
        planted = {"truth": made.truth, "shop": generated(_ROWS_FOR_MATCHING, seed=1)}
        return beside_peers(task, "shop", peers, planted=planted)

    return learning_job(name, f"generated, {rows:,} rows", contestants, **limits)


JOBS = [planted_rules("shop-5m", 5_000_000, {"getML": _GETML}), planted_rules("shop-50m", 50_000_000, {}, timeout=600)]
