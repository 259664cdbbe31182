"""Compares predictions with what happened."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tldb.errors import Error, counted
from tldb.evaluation.bootstrap import estimates
from tldb.evaluation.ranking import Ranking
from tldb.evaluation.result import Evaluation
from tldb.settings import check_choice, check_count

_LEAST_PROBABILITY = 1e-15  # keeps the loss of a sure but wrong prediction finite


def evaluate(
    kind: str,
    actual: ArrayLike,
    predicted: ArrayLike,
    *,
    classes: Sequence[Any] = (),
    base: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    k: int | None = None,
    seed: int = 0,
) -> Evaluation:
    """Metrics with bootstrap intervals. The rows of one of the `groups` are resampled together.

    | kind | actual | predicted | base, which by default comes from `actual` |
    | --- | --- | --- | --- |
    | "binary" | 0 or 1 | the probability of 1 | the rate of 1 |
    | "classes" | an index into `classes`, or -1 for none of them | a column for each class | each class's share |
    | "number" | a number | its estimate | the mean |

    >>> evaluate("binary", [0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])["auroc"]
    0.75
    """
    check_choice("kind", kind, ("binary", "classes", "number"))
    check_count("seed", seed, least=0)
    if k is not None:
        check_count("k", k)
    actual, predicted = _finite(actual, "actual value"), _finite(predicted, "prediction")
    if not actual.size:
        raise Error("there are no examples to evaluate")
    groups = np.arange(actual.size) if groups is None else np.unique(groups, return_inverse=True)[1]
    if predicted.ndim != 1 + (kind == "classes") or not actual.shape == groups.shape == predicted.shape[:1]:
        raise Error(f"each of the {counted(actual.size, 'example')} needs one prediction, and at most one group")
    if kind == "number":
        return _numbers(actual, predicted, base, groups, seed)
    if predicted.min() < 0 or predicted.max() > 1:
        raise Error("a predicted probability must lie between 0 and 1")
    if kind == "binary":
        return _binary(actual, predicted, base, groups, seed, min(k or math.ceil(len(actual) / 10), len(actual)))
    return _classes(actual, predicted, base, groups, seed, classes)


def _binary(
    actual: np.ndarray, predicted: np.ndarray, base: ArrayLike | None, groups: np.ndarray, seed: int, k: int
) -> Evaluation:
    if not np.isin(actual, (0, 1)).all():
        raise Error("the actual values of a yes/no task must be 0 or 1")
    ranking = Ranking(predicted, actual)
    actual, predicted, groups = (column[ranking.order] for column in (actual, predicted, groups))
    rate = actual.mean() if base is None else np.asarray(base, float)
    chances = {"log_loss": predicted, "base_log_loss": rate}
    losses = {name: _log_loss(np.where(actual, chance, 1 - chance)) for name, chance in chances.items()}

    def measure(weights: np.ndarray) -> dict[str, float]:
        gains = ranking.gains(weights)
        return _means(losses, weights) | {
            "auroc": gains.auroc(),
            "auc_pr": gains.average_precision(),
            "precision_at_k": gains.precision(k / len(actual)),
            "calibration_error": ranking.calibration_error(weights),
        }

    metrics = estimates(measure, groups, len(actual), seed)
    return Evaluation("binary", len(actual), metrics, ranking.bins(), _curves({"model": ranking}), k, int(actual.sum()))


def _classes(
    actual: np.ndarray, predicted: np.ndarray, base: ArrayLike | None, groups: np.ndarray, seed: int, names: Sequence
) -> Evaluation:
    count = predicted.shape[1]
    if not np.isin(actual, range(-1, count)).all() or len(names) not in (0, count):
        raise Error(f"the predictions are for {counted(count, 'class', 'classes')}, which the examples do not match")
    holds = actual[:, None] == np.arange(count)
    shares = holds.mean(axis=0) if base is None else np.asarray(base, float)
    right = predicted.argmax(axis=1) == actual
    per_row = {
        "log_loss": _log_loss((holds * predicted).sum(axis=1)),
        "base_log_loss": _log_loss((holds * shares).sum(axis=1)),
        "accuracy": right,
    }
    likeliest = Ranking(predicted.max(axis=1), right)
    commonest = np.argsort(-holds.sum(axis=0), kind="stable")
    rankings = {str(names[c] if len(names) else c): Ranking(predicted[:, c], holds[:, c]) for c in commonest}

    def measure(weights: np.ndarray) -> dict[str, float]:
        areas = [ranking.gains(weights[ranking.order]).auroc() for ranking in rankings.values()]
        return _means(per_row, weights) | {
            "auroc": math.nan if np.isnan(areas).all() else float(np.nanmean(areas)),
            "calibration_error": likeliest.calibration_error(weights[likeliest.order]),
        }

    metrics = estimates(measure, groups, predicted.size, seed)
    return Evaluation("classes", len(actual), metrics, likeliest.bins(), _curves(rankings))


def _numbers(
    actual: np.ndarray, predicted: np.ndarray, base: ArrayLike | None, groups: np.ndarray, seed: int
) -> Evaluation:
    mean = actual.mean() if base is None else np.asarray(base, float)
    absolute = {"mae": np.abs(predicted - actual), "base_mae": np.abs(mean - actual)}
    squared = {"rmse": absolute["mae"] ** 2, "base_rmse": absolute["base_mae"] ** 2}

    def measure(weights: np.ndarray) -> dict[str, float]:
        return _means(absolute, weights) | {name: math.sqrt(value) for name, value in _means(squared, weights).items()}

    metrics = estimates(measure, groups, len(actual), seed)
    return Evaluation("number", len(actual), metrics, Ranking(predicted, actual).bins(), {})


def _finite(values: ArrayLike, noun: str) -> np.ndarray:
    try:
        numbers = np.asarray(values, float)
    except (TypeError, ValueError):
        raise Error(f"each {noun} must be a number") from None
    if missing := int((~np.isfinite(numbers)).sum()):
        raise Error(f"cannot evaluate with {counted(missing, f'missing or infinite {noun}')}")
    return numbers


def _log_loss(probabilities: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(probabilities, _LEAST_PROBABILITY))


def _means(columns: Mapping[str, np.ndarray], weights: np.ndarray) -> dict[str, float]:
    total = weights.sum()
    return {name: (column * weights).sum() / total for name, column in columns.items()}


def _curves(rankings: Mapping[str, Ranking]) -> dict[str, list[tuple[float, float]]]:
    gains = {name: ranking.gains(np.ones(len(ranking.order))) for name, ranking in rankings.items()}
    return {name: found.curve() for name, found in gains.items() if found.positives}
