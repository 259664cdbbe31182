"""The search for many weak rules: boosting, in which each step takes the best rule a small part of its way."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tldb.induction.search import RIDGE, Rules, Search

_RATE = 0.12
_STEPS = 8  # between two shortlists
_MOST_PASSES = 30
_DISCOUNT = np.array([0, 1, 0.4, 0.28])  # longer rules are the best of far more, so more of their gain is chance
# A step must gain this share of what is explained so far, though always 1 in log likelihood and never more than 6.
_WORTH_READING, _LEAST_GAIN = 0.008, (1.0, 6.0)


def gentle_rules(search: Search, most: int) -> Iterator[Rules]:
    """Ever larger sets of at most so many rules, the priors included."""
    objective, weights = search.objective, search.rules.by_term
    priors, unexplained = search.rules.terms[: search.priors], objective.loss(search.scores())
    for _ in range(_MOST_PASSES):
        scores = search.scores()
        noise = objective.noise(scores)
        least = np.clip(_WORTH_READING * (unexplained - objective.loss(scores)), *np.multiply(_LEAST_GAIN, noise))
        if not (terms := [*search.rules.terms[search.priors :], *search.shortlist(least)]):
            return
        matrix, outputs = search.matrix(terms)
        squares, discount, own = matrix**2, _DISCOUNT[[len(term.parts) for term in terms]], (range(len(terms)), outputs)
        for _ in range(_STEPS):
            expected = objective.expected(scores)
            residuals, curvature = objective.targets - expected, objective.curvature(expected)
            total = curvature.sum(1) + RIDGE
            # The prior moves along, so a term counts by how it differs from its mean.
            means = (matrix @ curvature.T)[own] / total[outputs]
            slopes = (matrix @ residuals.T)[own] - means * residuals.sum(1)[outputs]
            spreads = np.maximum((squares @ curvature.T)[own] - means**2 * total[outputs], 0) + RIDGE
            gains = discount * slopes**2 / (2 * spreads) * [len(weights) < most or term in weights for term in terms]
            if gains[best := int(gains.argmax())] < least:
                break
            step, output = _RATE * slopes[best] / spreads[best], outputs[best]
            shift = residuals[output].sum() / total[output] - step * means[best]
            weights[terms[best]] = weights.get(terms[best], 0) + step
            weights[priors[output]] += shift
            scores[output] += step * matrix[best] + shift
        search.rules = Rules(tuple(weights), np.array(list(weights.values())))
        yield search.rules
        if len(weights) == most or gains.max() < least:
            return
