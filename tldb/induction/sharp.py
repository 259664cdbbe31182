"""The search for a few sharp rules: add what is clearly significant, refit, and drop what that makes redundant."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tldb.induction.search import Rules, Search, ridges
from tldb.induction.terms import Term, Test, thresholds

# What a rule with so many parts must gain in log likelihood: about as much as the best of so many can by chance.
_PRICE = np.array([0, 8.0, 11.0, 14.0])
_WORTH_KEEPING = 0.8  # of that price, so that no rule comes and goes for ever
_CLEARLY_BETTER = 3.0
_FINE_CUTS = np.linspace(0.005, 0.995, 100)


def sharp_rules(search: Search, most: int) -> Iterator[Rules]:
    """Ever better sets of at most so many rules, the priors included."""
    for _ in range(most):
        count = min(most - len(search.rules.terms), 1 + len(search.rules.terms) // 3)
        shortlist = search.shortlist(_PRICE[2] * search.objective.noise(search.scores())) if count else []
        if not (added := _best_additions(search, shortlist, count)):
            return
        search.rules = search.fitted([*search.rules.terms, *added], search.rules.by_term)
        for term in added:
            _sharpen(search, term)
        search.rules = search.turned_around(search.rules)
        _shorten(search)
        _drop_redundant(search)
        yield search.rules


def _best_additions(search: Search, shortlist: Sequence[Term], count: int) -> list[Term]:
    """Each is judged by what it gains once all other weights have adjusted to it."""
    terms, present, scores = [*search.rules.terms, *shortlist], len(search.rules.terms), search.scores()
    slope, hessian = search.objective.slope_and_hessian(*search.matrix(terms), scores)
    hessian += np.diag(ridges(terms))
    old, new = slice(present), slice(present, None)
    slope, left = (
        slope[new],
        hessian[new, new] - hessian[new, old] @ np.linalg.solve(hessian[old, old], hessian[old, new]),
    )
    prices = _PRICE[[len(term.parts) for term in shortlist]] * search.objective.noise(scores)
    added: list[Term] = []
    while shortlist and len(added) < count:
        gains = slope**2 / (2 * np.maximum(np.diag(left), 1e-6)) - prices
        if gains[best := int(np.argmax(gains))] <= 0:
            break
        added.append(shortlist[best])
        slope = slope - left[best] * slope[best] / left[best, best]
        left = left - np.outer(left[best], left[best]) / left[best, best]
    return added


def _sharpen(search: Search, term: Term) -> None:
    """Move each threshold to where it clearly does better than at the coarse cut that was found."""
    for test in [test for test in term.tests if test.operator in (">=", "<")]:
        sharper, weights = _sharper(search, term, test), search.rules.by_term
        if sharper not in weights and search.has_support(sharper):
            terms = [sharper if old == term else old for old in weights]
            search.rules, term = search.fitted(terms, weights | {sharper: weights[term]}), sharper


def _sharper(search: Search, term: Term, test: Test) -> Term:
    objective, scores, rest = search.objective, search.scores(), term.without(test)
    numbers, others = search.features[test.feature].numbers[search.used], search.matrix([rest])[0][0]
    shift = np.zeros_like(scores)
    shift[term.output] = search.rules.by_term[term] * others
    without = scores - shift * test(numbers)
    change = (objective.losses(without + shift) - objective.losses(without)) / objective.noise(scores)
    cuts, known = np.array(sorted({test.value, *thresholds(numbers[others != 0], _FINE_CUTS)})), ~np.isnan(numbers)
    below = np.bincount(np.searchsorted(cuts, numbers[known], "right"), change[known], len(cuts) + 1).cumsum()
    costs = below[:-1] if test.operator == "<" else below[-1] - below[:-1]
    clearly = costs.min() < costs[np.searchsorted(cuts, test.value)] - _CLEARLY_BETTER
    return rest.extended(replace(test, value=cuts[costs.argmin()].item())) if clearly else term


def _shorten(search: Search) -> None:
    """Drop each test that later rules have made needless."""

    def loss(rules: Rules) -> float:
        return search.objective.loss(search.objective.scores(*search.matrix(rules.terms), rules.weights))

    for term in [term for term in search.rules.terms if len(term.parts) > 1]:
        weights = search.rules.by_term
        allowed = loss(search.rules) + _CLEARLY_BETTER * search.objective.noise(search.scores())
        for rest in (rest for rest in map(term.without, term.tests) if rest not in weights):
            shorter = search.fitted([rest if old == term else old for old in weights], weights | {rest: weights[term]})
            if loss(shorter) < allowed:
                search.rules = shorter
                break


def significance(search: Search) -> np.ndarray:
    """For each rule but the priors, the log likelihood that would be lost without it, as a multiple of its price."""
    terms, scores, held = search.rules.terms, search.scores(), slice(search.priors, None)
    hessian = search.objective.slope_and_hessian(*search.matrix(terms), scores)[1] + np.diag(ridges(terms))
    losses = search.rules.weights**2 / np.diag(np.linalg.inv(hessian)) / (2 * search.objective.noise(scores))
    return losses[held] / _PRICE[[len(term.parts) for term in terms[held]]]


def _drop_redundant(search: Search) -> None:
    while len(worth := significance(search)) > 1 and worth.min() < _WORTH_KEEPING:
        weakest = search.rules.terms[search.priors + int(worth.argmin())]
        search.rules = search.fitted([term for term in search.rules.terms if term != weakest], search.rules.by_term)
