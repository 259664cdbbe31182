"""Chooses a few weighted rules from very many, by adding the best, refitting, and dropping those made redundant."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tldb.induction.objective import Objective
from tldb.induction.terms import Basis, Term, Test, Values, thresholds

_MOST_PARTS = 3
_PARENTS = 12  # rules that one pass tries to extend
_SHORTLIST = 120
_PRICE = (0, 2.0, 4.0, 6.0)  # in log likelihood, of a rule with so many parts: longer ones are chosen from far more
_DISCOUNT = (1, 1, 0.8, 0.7)
_FREE = 1e-3  # the ridge on a prior
_FINE_CUTS = np.linspace(0.005, 0.995, 100)


@dataclass(frozen=True)
class Rules:
    terms: tuple[Term, ...]  # the priors first
    weights: np.ndarray


class Search:
    """Over the first so many examples. They are in order of time, so the rest can validate."""

    def __init__(
        self, features: Sequence[Values], basis: Basis, objective: Objective, examples: int, ridge: float
    ) -> None:
        self._features, self._basis, self._used, self._ridge = features, basis, slice(examples), ridge
        self._objective = objective.on(self._used)
        self._least = max(5, min(examples // 40, 30))  # examples for and against a rule
        self._values: dict[Term, np.ndarray] = {}
        self._tried: dict[Term, int] = {}
        self._priors = len(objective.targets)
        self.rules = self._fitted([Term(output=k) for k in range(self._priors)], {})

    def grow(self, most: int) -> Iterator[Rules]:
        """Ever better sets of at most so many rules, the priors included."""
        for turn in range(most):
            room = most - len(self.rules.terms)
            added = (
                self._best_additions(self._shortlist(turn), min(room, 1 + len(self.rules.terms) // 5))
                if room > 0
                else []
            )
            if not added:
                return
            self.rules = self._fitted([*self.rules.terms, *added], dict(zip(self.rules.terms, self.rules.weights)))
            self._sharpen(added)
            self._drop_redundant()
            yield self.rules

    def with_ridge(self, rules: Rules, ridge: float) -> Rules:
        terms, outputs = self._matrix(rules.terms)
        return replace(
            rules, weights=self._objective.fit(terms, outputs, self._ridges(rules.terms, ridge), rules.weights)
        )

    def _matrix(self, terms: Sequence[Term]) -> tuple[np.ndarray, np.ndarray]:
        for term in terms:
            if term not in self._values:
                self._values[term] = term.values(self._features, self._used)
        return np.array([self._values[term] for term in terms]), np.array([term.output for term in terms])

    def _ridges(self, terms: Sequence[Term], ridge: float | None = None) -> np.ndarray:
        return np.array([(ridge or self._ridge) if term.parts else _FREE for term in terms])

    def _fitted(self, terms: Sequence[Term], start: dict[Term, float]) -> Rules:
        return self.with_ridge(Rules(tuple(terms), np.array([start.get(term, 0.0) for term in terms])), self._ridge)

    def _scores(self) -> np.ndarray:
        return self._objective.scores(*self._matrix(self.rules.terms), self.rules.weights)

    def _parents(self, turn: int, residuals: np.ndarray, curvature: np.ndarray) -> list[Term]:
        """The empty rule, and the parts of present rules that have waited longest and could still gain enough."""
        options = []
        for term in sorted(self.rules.terms[self._priors :], key=lambda term: -abs(self._weight(term))):
            options += [Term(term.tests, None, term.output)] if 0 < len(term.tests) < _MOST_PARTS else []
            options += [Term((part,), None, term.output) for test in term.tests for part in (test, test.opposite)]
            if term.ramp:
                middle = Test(term.ramp.feature, ">=", term.ramp.centre)
                options += [Term((part,), None, term.output) for part in (middle, middle.opposite)]
        chosen = []
        for option in sorted(dict.fromkeys(options), key=lambda option: self._tried.get(option, -1)):
            inside = self._matrix([option])[0][0] * residuals[option.output]
            # No refinement gains more than one that keeps exactly the residuals of one sign.
            sides = (
                np.sum(inside[side]) ** 2 / (np.sum(curvature[option.output, side]) + self._ridge)
                for side in (inside > 0, inside < 0)
            )
            if max(sides) / 2 > _PRICE[2]:
                chosen.append(option)
                self._tried[option] = turn
            if len(chosen) == _PARENTS:
                break
        return [*self.rules.terms[: self._priors], *chosen]

    def _weight(self, term: Term) -> float:
        return float(self.rules.weights[self.rules.terms.index(term)])

    def _shortlist(self, turn: int) -> list[Term]:
        """The extensions that look best by themselves."""
        basis, expected = self._basis, self._objective.expected(self._scores())
        residuals, curvature = self._objective.targets - expected, self._objective.curvature(expected)
        parents = self._parents(turn, residuals, curvature)
        inside, outputs = self._matrix(parents)
        quantities = np.concatenate([inside * residuals[outputs], inside * curvature[outputs]])
        sums, squares = basis.sums(quantities, self._used)
        slope, mass, count = sums[:, : len(parents)], sums[:, len(parents) :], len(parents)
        spread = squares[:, count:] - mass**2 / curvature.sum(1)[outputs]
        discount = np.array([_DISCOUNT[len(parent.parts) + 1] for parent in parents])
        gains = discount * slope**2 / (np.maximum(spread, 0) + self._ridge)
        order = np.argsort(-gains, axis=None, kind="stable")[: 60 * _SHORTLIST]
        parts, columns = np.unravel_index(order, gains.shape)
        _, first = np.unique(basis.groups[parts] * count + columns, return_index=True)
        first.sort()
        single = columns[first] < self._priors
        best = [*first[single][: _SHORTLIST // 2], *first[~single][: _SHORTLIST // 2]]
        terms = dict.fromkeys(parents[columns[k]].extended(basis.parts[parts[k]]) for k in best)
        return [term for term in terms if term not in self.rules.terms and self._has_support(term)]

    def _has_support(self, term: Term) -> bool:
        holding = int(np.count_nonzero(self._matrix([term])[0]))
        return holding >= self._least and (bool(term.ramp) or holding <= self._used.stop - self._least)

    def _best_additions(self, shortlist: Sequence[Term], count: int) -> list[Term]:
        """Each is judged by what it gains once all other weights have adjusted to it."""
        terms, present, scores = [*self.rules.terms, *shortlist], len(self.rules.terms), self._scores()
        slope, hessian = self._objective.slope_and_hessian(*self._matrix(terms), scores)
        hessian += np.diag(self._ridges(terms))
        slope = slope[present:]
        left = hessian[present:, present:] - hessian[present:, :present] @ np.linalg.solve(
            hessian[:present, :present], hessian[:present, present:]
        )
        lengths = [len(term.parts) for term in shortlist]
        scale = np.take(_DISCOUNT, lengths) / (2 * self._objective.noise(scores)) if shortlist else np.zeros(0)
        added: list[Term] = []
        while shortlist and len(added) < count:
            gains = scale * slope**2 / np.maximum(np.diag(left), 1e-6) - np.take(_PRICE, lengths)
            if gains[best := int(np.argmax(gains))] <= 0:
                break
            added.append(shortlist[best])
            slope = slope - left[best] * slope[best] / left[best, best]
            left = left - np.outer(left[best], left[best]) / left[best, best]
        self._values = {term: self._values[term] for term in (*self.rules.terms, *added)}
        return added

    def _sharpen(self, terms: Sequence[Term]) -> None:
        """Move each threshold to where it clearly does better than at the coarse cut that was found."""
        for term in terms:
            for test in [test for test in term.tests if test.operator in (">=", "<")]:
                sharper = self._sharper(term, test)
                if sharper and sharper not in self.rules.terms and self._has_support(sharper):
                    weights = dict(zip(self.rules.terms, self.rules.weights)) | {sharper: self._weight(term)}
                    self.rules = self._fitted([sharper if old == term else old for old in self.rules.terms], weights)
                    term = sharper

    def _sharper(self, term: Term, test: Test) -> Term | None:
        rest = replace(term, tests=tuple(other for other in term.tests if other != test))
        numbers, others = self._features[test.feature].numbers[self._used], rest.values(self._features, self._used)
        scores = self._scores()
        shift = np.zeros_like(scores)
        shift[term.output] = self._weight(term) * others
        without = scores - shift * test(numbers)
        change = (self._objective.losses(without + shift) - self._objective.losses(without)) / self._objective.noise(
            scores
        )
        cuts = np.array(sorted({test.value, *thresholds(numbers[others != 0], _FINE_CUTS)}))
        known = ~np.isnan(numbers)
        below = np.bincount(np.searchsorted(cuts, numbers[known], "right"), change[known], len(cuts) + 1).cumsum()
        costs = below[:-1] if test.operator == "<" else below[-1] - below[:-1]
        best = int(np.argmin(costs))
        clearly = costs[best] < costs[np.searchsorted(cuts, test.value)] - _PRICE[2]
        return rest.extended(replace(test, value=cuts[best].item())) if clearly else None

    def _drop_redundant(self) -> None:
        while len(terms := self.rules.terms) > self._priors + 1:
            scores = self._scores()
            hessian = self._objective.slope_and_hessian(*self._matrix(terms), scores)[1] + np.diag(self._ridges(terms))
            losses = self.rules.weights**2 / np.diag(np.linalg.inv(hessian)) / (2 * self._objective.noise(scores))
            worth = (losses - [0.7 * _PRICE[len(term.parts)] for term in terms])[self._priors :]
            if worth.min() >= 0:
                return
            weakest = terms[self._priors + int(np.argmin(worth))]
            self.rules = self._fitted([term for term in terms if term != weakest], dict(zip(terms, self.rules.weights)))
