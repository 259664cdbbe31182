"""Columns that tell the future. A row that is overwritten shows, for an old example, what happened after it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from tldb.induction.features import Feature
from tldb.induction.paths import Graph, fans_out
from tldb.induction.terms import Values, thresholds
from tldb.induction.wording import words

# The share of the uncertainty about the target that one column may remove.
_MOST_OF_A_CATEGORY, _MOST_OF_A_NUMBER, _MOST_WITHOUT_TIME, _MOST_OF_A_STATE = 0.7, 0.9, 0.95, 0.25
_MOST_OF_VARIANCE, _MOST_OF_A_CHILD_STATE = 0.97, 0.85
_GIVES_AWAY = "it all but gives the target away"
_STATE_WORDS = ("status", "state", "stage", "outcome", "active", "inactive", "churn", "cancel", "closed", "deleted")
_LATEST_SHARE, _FEWEST_LATEST = 0.1, 80
_SLIPS = 0.002  # a few dates that lie too late are typing errors
_CUTS = np.linspace(0.03, 0.97, 32)


def find_leaks(
    features: Mapping[Feature, Values],
    labels: np.ndarray,
    kind: str,
    graph: Graph,
    admitted: Collection[tuple[str, str]],
) -> dict[tuple[str, str], str]:
    """Each such column with the reason. The examples must be in order of time."""
    leaks: dict[tuple[str, str], str] = {}
    timed = bool(graph.time)
    for feature, values in features.items():
        if fans_out(feature.path) and timed:
            for column in (c for c in feature.columns(graph) if c not in admitted and _is_state(c[1])):
                if _gives_away(*_where_known(values, labels), kind, _MOST_OF_A_CHILD_STATE, timed=False):
                    leaks.setdefault(column, _GIVES_AWAY)
        if feature.column is None or (column := feature.columns(graph)[0]) in admitted:
            continue
        dated = feature.role(graph) == "time"
        if dated and np.sum(values.numbers < 0) > _SLIPS * np.sum(~np.isnan(values.numbers)):
            leaks[column] = "it can lie after an example's time"
        elif not fans_out(feature.path) and _gives_away(values, labels, kind, _most(values, column[1], timed), timed):
            leaks.setdefault(column, _GIVES_AWAY)
    return leaks


def _is_state(name: str) -> bool:
    return any(word.lower().startswith(_STATE_WORDS) for word in words(name))


def _where_known(values: Values, labels: np.ndarray) -> tuple[Values, np.ndarray]:
    known = ~np.isnan(values.numbers)
    return replace(values, numbers=values.numbers[known]), labels[known]


def _most(values: Values, name: str, timed: bool) -> float:
    if _is_state(name):
        return _MOST_OF_A_STATE if timed else _MOST_OF_A_CATEGORY
    few = values.categories is not None or len(thresholds(values.numbers, _CUTS)) < 4
    return _MOST_WITHOUT_TIME if not timed else _MOST_OF_A_CATEGORY if few else _MOST_OF_A_NUMBER


def _gives_away(values: Values, labels: np.ndarray, kind: str, most: float, timed: bool) -> bool:
    if not len(labels):
        return False
    cuts = None if values.categories is not None else thresholds(values.numbers, _CUTS)
    numbers = values.numbers if cuts is None else np.searchsorted(cuts, values.numbers, "right")
    groups = np.where(np.isnan(values.numbers), 0, numbers + 1).astype(int)
    most = _MOST_OF_VARIANCE if kind == "number" else most
    # What was overwritten last says most about the latest examples.
    latest = slice(-max(int(_LATEST_SHARE * len(labels)), _FEWEST_LATEST) if timed else 0, None)
    return any(_explained(groups[part], labels[part], kind) >= most for part in (slice(None), latest))


def _explained(groups: np.ndarray, labels: np.ndarray, kind: str) -> float:
    """Each example is predicted from the others of its group, so that a column of unique values explains nothing."""
    others = np.bincount(groups)[groups] - 1
    if kind == "number":
        centred = labels - labels.mean()
        guess = (np.bincount(groups, centred)[groups] - centred) / (others + 0.01)
        return float(1 - np.square(centred - guess).sum() / np.square(centred).sum()) if centred.any() else 0
    classes = labels.astype(int)
    prior = (np.bincount(classes) / len(classes))[classes]
    if np.count_nonzero(prior < 0.5) < 5 and prior.max() > 0.5:
        return 0
    pairs = groups * (classes.max() + 1) + classes
    guess = (np.bincount(pairs)[pairs] - 1 + 0.5 * prior) / (others + 0.5)
    return float(1 - np.log(guess).sum() / np.log(prior).sum())
