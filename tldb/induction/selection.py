"""Which search supplies the rules, and how many are kept: both are chosen on examples that were held out.

Where the data follows a few sharp rules, adding only what is significant finds just those. Where evidence is spread
over many noisy features, boosting does better, since it does not trust any one of them in full.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from tldb.induction.gentle import gentle_rules
from tldb.induction.objective import Objective
from tldb.induction.search import Rules, Search
from tldb.induction.sharp import sharp_rules, significance
from tldb.induction.terms import Basis, Values

# Held-out losses are noisy, so the choice that is usually right stands unless it loses by so many standard errors.
_TO_STOP_EARLY, _TO_SWITCH = 1.5, 1.5
# Sharp rules are the usual choice where nearly all that they explain is beyond doubt.
_OVERWHELMING, _MOST_DOUBTFUL, _ENOUGH_HELD_OUT = 3, 0.1, 200
_MOST_CELLS = 40_000_000  # of the basis
_ROWS_PER_FEATURE = 14
_FIRST_PASSES = 4
_NEGLIGIBLE = 0.02  # in log odds, or in deviations of a number


def useful_features(features: Sequence[Values], objective: Objective, training: int) -> list[int]:
    """Those that the first few rules use, in the order in which they were needed."""
    search = Search(features, _basis(features, objective, training), objective.on(slice(training)))
    stages = islice(gentle_rules(search, len(objective.targets) + 16), _FIRST_PASSES)
    return list(dict.fromkeys(part.feature for rules in stages for term in rules.terms for part in term.parts))


def select(features: Sequence[Values], objective: Objective, training: int, most: int, keep: Sequence[int]) -> Rules:
    """Rules from all examples, chosen in the way that did best on the others when given the first `training` ones."""
    basis, late = _basis(features, objective, None, keep), slice(training, None)

    def validated(search: Search, stages: Iterable[Rules]) -> tuple[np.ndarray, int]:
        """The held-out losses at the stage to stop at, and its number of rules; `most` if it need not stop."""
        tried = [search.rules, *stages]
        losses = [objective.on(late).losses(objective.scores(*r.matrix(features, late), r.weights)) for r in tried]
        best = min(losses, key=np.sum)
        last = max(k for k, other in enumerate(losses) if not _less(best, other, _TO_STOP_EARLY))
        return losses[last], most if last == len(tried) - 1 else len(tried[last].terms)

    search = Search(features, basis, objective.on(slice(training)))
    gentle, many = validated(search, gentle_rules(search, most))
    search = Search(features, basis, objective.on(slice(training)))
    sharp, few = validated(search, sharp_rules(search, most))
    worth = significance(search)
    clear_cut = len(gentle) >= _ENOUGH_HELD_OUT and worth[worth < _OVERWHELMING].sum() < _MOST_DOUBTFUL * worth.sum()
    is_sharp = not _less(gentle, sharp, _TO_SWITCH) if clear_cut else _less(sharp, gentle, _TO_SWITCH)
    search = Search(features, basis, objective)
    stages = sharp_rules(search, few) if is_sharp else gentle_rules(search, many)
    rules = search.turned_around([search.rules, *stages][-1])
    kept = [k for k, term in enumerate(rules.terms) if not term.parts or abs(rules.weights[k]) >= _NEGLIGIBLE]
    return Rules(tuple(rules.terms[k] for k in kept), rules.weights[kept])


def _less(losses: np.ndarray, others: np.ndarray, errors: float) -> bool:
    """Whether the first are less in total, by so many standard errors."""
    gains = others - losses
    return bool(gains.sum() > errors * gains.std() * np.sqrt(len(gains)))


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
