"""What both ways of searching share: the rules so far, and a shortlist of those that might join them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tldb.induction.objective import Objective
from tldb.induction.terms import Basis, Term, Test, Values

RIDGE = 1.0  # on a weight, for a term that spans 0 to 1; it keeps a rule without exceptions from certainty
FREE = 1e-3  # the ridge on a prior, which only keeps it finite

_MOST_PARTS = 3
_PARENTS = 10  # rules that one pass tries to extend
_SHORTLIST = 50  # of single parts, and as many of longer rules


@dataclass(frozen=True)
class Rules:
    terms: tuple[Term, ...]  # the priors first
    weights: np.ndarray

    def matrix(self, features: Sequence[Values], examples: slice) -> tuple[np.ndarray, np.ndarray]:
        """A row of values for each term, and the score that each adds to."""
        return np.array([term.values(features, examples) for term in self.terms]), _outputs(self.terms)

    @property
    def by_term(self) -> dict[Term, float]:
        return dict(zip(self.terms, self.weights))


class Search:
    """Over as many of the first examples as the objective has."""

    def __init__(self, features: Sequence[Values], basis: Basis, objective: Objective) -> None:
        self.priors, examples = objective.targets.shape
        self.features, self.objective, self.used = features, objective, slice(examples)
        self._basis = basis
        rarest = (
            examples
            if objective.kind == "number"
            else int(min(objective.targets.sum(1).min(), (1 - objective.targets).sum()))
        )
        self._least = max(5, min(examples // 40, rarest // 4, 30))  # examples for and against a rule
        self._values: dict[Term, np.ndarray] = {}
        self._tried: dict[Term, int] = {}
        self.rules = self.fitted([Term(output=k) for k in range(self.priors)], {})

    def matrix(self, terms: Sequence[Term]) -> tuple[np.ndarray, np.ndarray]:
        for term in terms:
            if term not in self._values:
                self._values[term] = self._basis.values(term, self.features, self.used)
        return np.array([self._values[term] for term in terms]), _outputs(terms)

    def scores(self) -> np.ndarray:
        return self.objective.scores(*self.matrix(self.rules.terms), self.rules.weights)

    def fitted(self, terms: Sequence[Term], start: dict[Term, float]) -> Rules:
        weights = np.array([start.get(term, 0.0) for term in terms])
        return Rules(tuple(terms), self.objective.fit(*self.matrix(terms), ridges(terms), weights))

    def has_support(self, term: Term) -> bool:
        holding = int(np.count_nonzero(self.matrix([term])[0]))
        return holding >= self._least and (bool(term.ramp) or holding <= self.used.stop - self._least)

    def shortlist(self, least_gain: float) -> list[Term]:
        """The new rules that look best by themselves: single parts, and parts added to what the rules have already."""
        self._values = {term: self._values[term] for term in self.rules.terms}
        expected = self.objective.expected(self.scores())
        residuals, curvature = self.objective.targets - expected, self.objective.curvature(expected)
        parents = [*self.rules.terms[: self.priors], *self._parents(residuals, curvature, least_gain)]
        inside, outputs = self.matrix(parents)
        quantities = np.concatenate([inside * residuals[outputs], inside * curvature[outputs]])
        sums, squares = self._basis.sums(quantities, self.used)
        slope, mass = np.split(sums, 2, axis=1)
        spread = squares[:, len(parents) :] - mass**2 / curvature.sum(1)[outputs]
        gains = slope**2 / (np.maximum(spread, 0) + RIDGE)
        found = [
            *self._best(gains[:, : self.priors], parents),
            *self._best(gains[:, self.priors :], parents[self.priors :]),
        ]
        return [term for term in dict.fromkeys(found) if term not in self.rules.terms and self.has_support(term)]

    def turned_around(self, rules: Rules) -> Rules:
        """The same scores, with "A and not B" for "A, except with B", and each lone test in its rarer form."""
        weights = rules.by_term
        for term, test in [(rule, part) for rule in rules.terms for part in rule.tests]:
            rest = term.without(test)
            opposite = rest.extended(test.opposite)
            if term not in weights or rest not in weights:
                continue
            (own, other, both), _ = self.matrix([term, opposite, rest])
            simpler = abs(weights[rest] + weights[term]) < abs(weights[rest]) if rest.parts else other.sum() < own.sum()
            if simpler and np.array_equal(own + other, both):
                weights[rest] += weights[term]
                weights[opposite] = weights.get(opposite, 0) - weights.pop(term)
        return replace(rules, terms=tuple(weights), weights=np.array(list(weights.values())))

    def _best(self, gains: np.ndarray, parents: Sequence[Term]) -> list[Term]:
        """Of the alternatives in one group of parts, only the best."""
        count = min(gains.size, 40 * _SHORTLIST)
        top = np.sort(np.argpartition(-gains, count - 1, axis=None)[:count]) if count else np.zeros(0, int)
        parts, columns = np.unravel_index(
            top[np.argsort(-gains.ravel()[top], kind="stable")], np.maximum(gains.shape, 1)
        )
        first = np.sort(np.unique(self._basis.groups[parts] * len(parents) + columns, return_index=True)[1])
        return [parents[columns[k]].extended(self._basis.parts[parts[k]]) for k in first[:_SHORTLIST]]

    def _parents(self, residuals: np.ndarray, curvature: np.ndarray, least_gain: float) -> list[Term]:
        """The parts of present rules that have waited longest, and that could still gain enough."""
        options = []
        for term, _ in sorted(self.rules.by_term.items(), key=lambda pair: -abs(pair[1])):
            tests = [*term.tests, *([Test(term.ramp.feature, ">=", term.ramp.centre)] if term.ramp else [])]
            options += [Term(term.tests, None, term.output)] if 0 < len(term.tests) < _MOST_PARTS else []
            options += [Term((part,), None, term.output) for test in tests for part in (test, test.opposite)]
        chosen, turn = [], len(self._tried) + max(self._tried.values(), default=0)
        for option in sorted(dict.fromkeys(options), key=lambda option: self._tried.get(option, -1))[:_PARENTS]:
            inside, weights = self.matrix([option])[0][0] * residuals[option.output], curvature[option.output]
            # No refinement gains more than one that keeps exactly the residuals of one sign.
            bound = max((inside @ side) ** 2 / (weights @ side + RIDGE) / 2 for side in (inside > 0, inside < 0))
            chosen += [option] if bound > least_gain else []
            self._tried[option] = turn
        return chosen


def ridges(terms: Sequence[Term]) -> np.ndarray:
    return np.array([RIDGE if term.parts else FREE for term in terms])


def _outputs(terms: Sequence[Term]) -> np.ndarray:
    return np.array([term.output for term in terms])
