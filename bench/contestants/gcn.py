"""What the versions of gcn.tl share: constants, inputs as arrays, and the weights at which they are compared."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv
import pyarrow.parquet

from bench.job import Outcome, Trial

HIDDEN, DROPOUT, PENALTY, LEARNING_RATE = 16, 0.5, 0.00025, 0.01

_TRIAL_STEPS = 3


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
class Inputs:
    adjacency: Sparse  # with loops, and normalised by degree
    features: Sparse
    train: np.ndarray
    labels: np.ndarray  # of `train`
    classes: int

    @classmethod
    def read(cls, db: str) -> "Inputs":
        """Papers must be numbered from 0."""
        papers, edges, words = (_columns(db, name) for name in ("papers", "edges", "words"))
        size = len(papers["paper"])
        src, dst = (np.concatenate([edges[end], np.arange(size)]) for end in ("src", "dst"))
        degree = np.bincount(src).astype(float)
        vocabulary, word = np.unique(words["word"], return_inverse=True)
        share = 1 / np.bincount(words["paper"])[words["paper"]]
        classes, label = np.unique(papers["label"], return_inverse=True)
        is_train = papers["split"] == "train"
        return cls(
            Sparse.of(src, dst, 1 / np.sqrt(degree[src] * degree[dst]), (size, size)),
            Sparse.of(words["paper"], word, share, (size, len(vocabulary))),
            papers["paper"][is_train],
            label[is_train],
            len(classes),
        )

    def weights(self) -> dict[str, np.ndarray]:
        return fixed_weights({"V": (self.features.shape[1], HIDDEN), "W": (HIDDEN, self.classes)})


@dataclass(frozen=True)
class Model:
    step: Callable[[], Any]  # one step of Adam, with dropout; it returns when the work is done
    probe: Callable[[], tuple[float, float]]  # the loss and its gradient's norm at the fixed weights, without dropout


def fixed_weights(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    """Large enough for the loss to depend on the graph, and not just on the number of classes."""
    random = np.random.default_rng(0)
    return {name: random.normal(0, scale, shapes[name]).astype(np.float32) for name, scale in (("V", 0.3), ("W", 3))}


def fastest(models: Mapping[str, Model], **versions: str) -> Trial:
    """A trial of the mode whose steps are quickest on this data."""

    def best_seconds(mode: str) -> float:
        times = [time.perf_counter()]
        for _ in range(_TRIAL_STEPS + 1):
            models[mode].step()
            times.append(time.perf_counter())
        return min(np.diff(times))

    mode = min(models, key=best_seconds)
    return trial(models[mode], {"mode": mode}, versions)


def trial(model: Model, figures: Mapping[str, str], versions: Mapping[str, str]) -> Trial:
    def inspect(_: Any) -> Outcome:
        return Outcome(dict(zip(("loss", "gradient norm"), model.probe())), figures)

    return Trial(model.step, inspect, versions=versions)


def _columns(db: str, name: str) -> dict[str, np.ndarray]:
    file = next(Path(db).glob(f"{name}.*"))
    table = pyarrow.parquet.read_table(file) if file.suffix == ".parquet" else pyarrow.csv.read_csv(file)
    return {column: table[column].to_numpy() for column in table.column_names}
