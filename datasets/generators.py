"""Generated data. Each function gives tables by name, and the same tables for the same seed."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

Tables = dict[str, pa.Table]

DAY = np.timedelta64(1, "D")
EXAMPLE_TIMES = np.arange("2024-07", "2025-01", dtype="datetime64[M]").astype("datetime64[us]")

_DAMPING = 0.85
_POWER_ITERATIONS = 200  # 0.85^200 is below 1e-14


def save(tables: Tables, folder: Path) -> Path:
    """Write a folder of Parquet files, which is a data source."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        pyarrow.parquet.write_table(table, folder / f"{name}.parquet")
    return folder


def random_graph(nodes: int, edges: int, labels: str = "", seed: int = 0) -> Tables:
    """edges(src, dst), drawn uniformly. With `labels`, each edge also has one of those letters as its `label`."""
    random = np.random.default_rng(seed)
    src, dst = np.divmod(random.choice(nodes**2, edges, replace=False), nodes)
    label = {"label": random.choice(list(labels), edges)} if labels else {}
    return {"edges": pa.table({"src": src, "dst": dst, **label})}


def typed_graph(nodes: int, degree: int, weights: Mapping[str, float], seed: int = 0) -> Tables:
    """edges(src, dst, type), sources(node) and observed(node, rank): the personalised PageRank under those weights."""
    random = np.random.default_rng(seed)
    src = np.repeat(np.arange(nodes), degree)
    dst = random.integers(nodes, size=len(src))
    dst[::degree] = (np.arange(nodes) + 1) % nodes  # a ring, so that every rank is positive
    types = random.integers(len(weights), size=len(src))
    sources = random.choice(nodes, max(1, nodes // 20), replace=False)

    strength = np.array(list(weights.values()))[types]
    step = strength / np.bincount(src, strength)[src]
    rank = restart = np.bincount(sources, minlength=nodes) / len(sources)
    for _ in range(_POWER_ITERATIONS):
        rank = (1 - _DAMPING) * restart + _DAMPING * np.bincount(dst, rank[src] * step, nodes)
    return {
        "edges": pa.table({"src": src, "dst": dst, "type": np.array(list(weights))[types]}),
        "sources": pa.table({"node": sources}),
        "observed": pa.table({"node": np.arange(nodes), "rank": rank}),
    }


def matrices(size: int, density: float, seed: int = 0) -> Tables:
    """a(row, col, value) and b(row, col, value): the stored elements of two square matrices, between 0.5 and 1.5."""
    random = np.random.default_rng(seed)

    def matrix() -> pa.Table:
        row, col = np.divmod(np.sort(random.choice(size**2, round(density * size**2), replace=False)), size)
        return pa.table({"row": row, "col": col, "value": random.uniform(0.5, 1.5, len(row))})

    return {"a": matrix(), "b": matrix()}


def labelled_vectors(examples: int, width: int, classes: int, length: int = 0, seed: int = 0) -> Tables:
    """inputs(example, feature, value), with every element, and labels(example, label).

    With a `length`, each example is a sequence, and `inputs` has the column `position` after `example`.
    """
    random = np.random.default_rng(seed)
    axes = {"example": examples, **({"position": length} if length else {}), "feature": width}
    values = random.normal(size=tuple(axes.values()))
    label = (values.reshape(examples, -1, width).mean(axis=1) @ random.normal(size=(width, classes))).argmax(axis=1)
    keys = dict(zip(axes, np.indices(values.shape).reshape(len(axes), -1)))
    return {
        "inputs": pa.table({**keys, "value": values.ravel()}),
        "labels": pa.table({"example": np.arange(examples), "label": label}),
    }


def ratings(users: int, items: int, count: int, seed: int = 0) -> Tables:
    """ratings(user, item, rating): noisy elements of a matrix of rank 4."""
    random = np.random.default_rng(seed)
    user, item = np.divmod(random.choice(users * items, count, replace=False), items)
    tastes, traits = random.normal(size=(users, 4)), random.normal(size=(items, 4))
    rating = (tastes[user] * traits[item]).sum(axis=1) + random.normal(0, 0.1, count)
    return {"ratings": pa.table({"user": user, "item": item, "rating": rating})}


def citation_graph(nodes: int, edges: int, features: int, classes: int = 8, types: int = 0, seed: int = 0) -> Tables:
    """papers(paper, label, split), edges(src, dst) and words(paper, word), with skewed degrees.

    Edges go both ways, with no loops or repeats. A paper has about a third of the `features` as its words. Its
    neighbours and its words both hint at its label. With `types`, each edge also has a `type` below that number, and
    the lower ones are more common.
    """
    random = np.random.default_rng(seed)
    paper = np.arange(nodes)
    label = paper % classes
    split = random.choice(["train", "val", "test"], nodes, p=[0.2, 0.2, 0.6])

    citing = random.integers(nodes, size=2 * edges)
    cited = (nodes * random.random(len(citing)) ** 3).astype(np.int64)  # low numbers are hubs
    alike = random.random(len(citing)) < 0.7
    cited = np.where(alike, cited - label[cited] + label[citing], cited)
    valid = (cited != citing) & (cited < nodes)
    pairs = np.unique((np.minimum(citing, cited) * nodes + np.maximum(citing, cited))[valid])
    low, high = np.divmod(random.choice(pairs, edges // 2, replace=False), nodes)

    typical = np.arange(features) % classes == label[:, None]
    having, word = np.nonzero(random.random((nodes, features)) < np.where(typical, 0.6, 0.3))
    typed = {"type": (types * random.random(2 * len(low)) ** 2).astype(np.int64)} if types else {}
    return {
        "papers": pa.table({"paper": paper, "label": label, "split": split}),
        "edges": pa.table({"src": np.concatenate([low, high]), "dst": np.concatenate([high, low]), **typed}),
        "words": pa.table({"paper": having, "word": word}),
    }
