"""Scores predictions in the same way for every learner, and without tldb's own metrics."""

import numpy as np
import pyarrow.parquet

from bench.job import Figures
from bench.task import Task


def column(file: str, name: str) -> np.ndarray:
    return pyarrow.parquet.read_table(file, columns=[name])[name].to_numpy().astype(float)


def scores(task: Task, predicted: np.ndarray) -> Figures:
    actual = column(task.answers, task.target)
    if predicted.shape != actual.shape or not np.isfinite(predicted).all():
        raise ValueError(f"{np.isfinite(predicted).sum()} finite predictions were made for {len(actual)} rows")
    if task.kind == "number":
        return {"MAE": f"{np.abs(predicted - actual).mean():.2f}"}
    base = log_loss(actual, column(task.train, task.target).mean())
    return {
        "AUROC": f"{100 * auroc(actual, predicted):.1f}",
        "log loss": f"{log_loss(actual, predicted):.3f} (base rate {base:.3f})",
    }


def auroc(actual: np.ndarray, predicted: np.ndarray) -> float:
    """A tie counts as half."""
    negatives, positives = np.sort(predicted[actual == 0]), predicted[actual == 1]
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / 2 / len(negatives))


def log_loss(actual: np.ndarray, predicted: np.ndarray | float) -> float:
    return float(-np.log(np.maximum(np.where(actual == 1, predicted, 1 - predicted), 1e-15)).mean())
