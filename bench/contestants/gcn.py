"""What the versions of the graph networks share: constants, inputs as arrays, and the weights to compare them at."""

import time
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv
import pyarrow.parquet

from bench.job import Outcome, Trial

HIDDEN, DROPOUT, PENALTY, LEARNING_RATE = 16, 0.5, 0.00025, 0.01

HEADS, HEAD_WIDTH = 4, 8

_TRIAL_STEPS, _TRIAL_SECONDS = 2, 0.2
_OUTPUT_WEIGHTS = ("W", "SelfW")


@dataclass(frozen=True)
class Sparse:
    """A matrix, with its elements in the order of their rows and columns."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def of(cls, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]) -> "Sparse":
        order = np.lexsort((columns, rows))
        return cls(rows[order], columns[order], values[order].astype(np.float32), shape)

    @property
    def row_starts(self) -> np.ndarray:
        return np.searchsorted(self.rows, np.arange(self.shape[0] + 1))

    def dense(self) -> np.ndarray:
        matrix = np.zeros(self.shape, np.float32)
        matrix[self.rows, self.columns] = self.values
        return matrix


@dataclass(frozen=True)
class Links:
    """The edges of one layer. Each `row` gathers from its `column`."""

    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    types: np.ndarray
    nodes: int

    def matrix(self, only: np.ndarray | slice = slice(None)) -> Sparse:
        return Sparse.of(self.rows[only], self.columns[only], self.weights[only], (self.nodes, self.nodes))


@dataclass(frozen=True)
class Inputs:
    """Only the nodes within two hops of a training node, and for each layer only the edges that the loss depends on."""

    layers: tuple[Links, Links]
    features: Sparse
    train: np.ndarray
    labels: np.ndarray  # of `train`
    classes: int
    types: int

    @classmethod
    def read(cls, db: str) -> "Inputs":
        """Papers must be numbered from 0. Edges are normalised as in gcn.tl, or if they have types, as in rgcn.tl."""
        papers, edges, words = (columns_of(db, name) for name in ("papers", "edges", "words"))
        size, is_train = len(papers["paper"]), papers["split"] == "train"
        if "type" in edges:
            src, dst, types = edges["src"], edges["dst"], np.unique(edges["type"], return_inverse=True)[1]
            weights = 1 / np.bincount(pair := types * size + src)[pair]
        else:
            src, dst = (np.concatenate([edges[end], np.arange(size)]) for end in ("src", "dst"))
            degree = np.bincount(src).astype(float)
            weights, types = 1 / np.sqrt(degree[src] * degree[dst]), np.zeros_like(src)

        train = papers["paper"][is_train]
        last = np.isin(src, train)
        first = np.isin(src, near := np.union1d(train, dst[last]))
        nodes = np.union1d(near, dst[first])
        number = np.searchsorted(nodes, np.arange(size))
        layers = (Links(number[src[on]], number[dst[on]], weights[on], types[on], len(nodes)) for on in (first, last))

        vocabulary, word = np.unique(words["word"], return_inverse=True)
        share, kept = 1 / np.bincount(words["paper"])[words["paper"]], np.isin(words["paper"], nodes)
        features = Sparse.of(number[words["paper"][kept]], word[kept], share[kept], (len(nodes), len(vocabulary)))
        classes, label = np.unique(papers["label"], return_inverse=True)
        return cls(tuple(layers), features, number[train], label[is_train], len(classes), int(types.max()) + 1)

    def weights(self) -> dict[str, np.ndarray]:
        """Of gcn.tl."""
        return fixed_weights({"V": (self.features.shape[1], HIDDEN), "W": (HIDDEN, self.classes)})


@dataclass(frozen=True)
class Model:
    step: Callable[[], Any]  # one step of Adam, with dropout; it returns when the work is done
    probe: Callable[[], tuple[float, float]]  # the loss and its gradient's norm at the fixed weights, without dropout


def fixed_weights(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    """Large enough for the loss to depend on the graph, and not just on the number of classes."""

    def drawn(name: str) -> np.ndarray:
        random = np.random.default_rng(zlib.crc32(name.encode()))
        return random.normal(0, 3 if name in _OUTPUT_WEIGHTS else 0.3, shapes[name]).astype(np.float32)

    return {name: drawn(name) for name in shapes}


def fastest(models: Mapping[str, Model], **versions: str) -> Trial:
    """A trial of the mode whose steps are quickest on this data."""

    def best_seconds(mode: str) -> float:
        models[mode].step()
        times = [time.perf_counter()]
        while len(times) <= _TRIAL_STEPS or times[-1] - times[0] < _TRIAL_SECONDS:
            models[mode].step()
            times.append(time.perf_counter())
        return min(np.diff(times))

    mode = min(models, key=best_seconds)
    return trial(models[mode], {"mode": mode}, versions)


def trial(model: Model, figures: Mapping[str, str], versions: Mapping[str, str]) -> Trial:
    def inspect(_: Any) -> Outcome:
        return Outcome(dict(zip(("loss", "gradient norm"), model.probe())), figures)

    return Trial(model.step, inspect, versions=versions)


def columns_of(db: str, name: str) -> dict[str, np.ndarray]:
    file = next(Path(db).glob(f"{name}.*"))
    table = pyarrow.parquet.read_table(file) if file.suffix == ".parquet" else pyarrow.csv.read_csv(file)
    return {column: table[column].to_numpy() for column in table.column_names}
