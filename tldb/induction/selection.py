"""How many rules, and how firmly their weights are held back: both are chosen on examples that were held out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tldb.induction.objective import Objective
from tldb.induction.search import Rules, Search
from tldb.induction.terms import Basis, Values

_SEARCH_RIDGE = 4.0
_RIDGES = (1.0, 4.0, 16.0, 64.0)
_MOST_CELLS = 40_000_000  # of the basis
_ROWS_PER_FEATURE = 14
_PATIENCE = 5  # passes without a better validation loss
_FIRST_RULES = 12


@dataclass(frozen=True)
class Selection:
    rules: Rules
    ridge: float
    validation_gain: float  # the share of the prior's loss that the chosen number of rules saved


def useful_features(features: Sequence[Values], objective: Objective, training: int) -> list[int]:
    """Those that the first few rules use, in the order in which they were needed."""
    search = Search(features, _basis(features, objective, training), objective, training, _SEARCH_RIDGE)
    found = [
        part.feature
        for rules in search.grow(len(objective.targets) + _FIRST_RULES)
        for t in rules.terms
        for part in t.parts
    ]
    return list(dict.fromkeys(found))


def select(
    features: Sequence[Values], objective: Objective, training: int, most: int, keep: Sequence[int]
) -> Selection:
    """Rules from all examples, as many as did best on the others when learned from the first `training` ones."""
    basis, held_out = _basis(features, objective, None, keep), slice(training, None)
    search, validation = Search(features, basis, objective, training, _SEARCH_RIDGE), objective.on(held_out)

    def loss(rules: Rules) -> float:
        terms = np.array([term.values(features, held_out) for term in rules.terms])
        return validation.loss(validation.scores(terms, np.array([term.output for term in rules.terms]), rules.weights))

    trials = [(prior := loss(search.rules), len(search.rules.terms), _SEARCH_RIDGE)]
    for rules in search.grow(most):
        trials.append(min((loss(search.with_ridge(rules, ridge)), len(rules.terms), ridge) for ridge in _RIDGES))
        if len(trials) - trials.index(min(trials)) > _PATIENCE:
            break
    best, count, ridge = min(trials)
    search = Search(features, basis, objective, objective.targets.shape[1], _SEARCH_RIDGE)
    for _ in search.grow(count):
        pass
    return Selection(search.with_ridge(search.rules, ridge), ridge, 1 - best / prior if prior else 0)


def _basis(features: Sequence[Values], objective: Objective, examples: int | None, keep: Sequence[int] = ()) -> Basis:
    """Over as many features as fit, those first that say most by themselves."""
    room = _MOST_CELLS // (_ROWS_PER_FEATURE * objective.targets.shape[1])
    varying = [k for k, values in enumerate(features) if _varies(values.numbers)]
    if len(varying) > room:
        targets = objective.targets[:, :examples]
        residuals = targets - targets.mean(1, keepdims=True)
        varying.sort(key=lambda k: (k not in keep, -_strength(features[k].numbers[:examples], residuals)))
    return Basis(features, sorted(varying[:room]))


def _varies(numbers: np.ndarray) -> bool:
    return not (np.isnan(numbers).all() or (numbers == numbers[0]).all())


def _strength(numbers: np.ndarray, residuals: np.ndarray) -> float:
    """The variance of the target between a few groups by value."""
    sample = np.sort(numbers[:: len(numbers) // 500 + 1])
    cuts = np.unique(np.append(sample[(np.array([0, 0.1, 0.3, 0.5, 0.7, 0.9]) * len(sample)).astype(int)], np.inf))
    groups = np.searchsorted(cuts, numbers)
    return float(sum((np.bincount(groups, row) ** 2 / (np.bincount(groups) + 10)).sum() for row in residuals))
