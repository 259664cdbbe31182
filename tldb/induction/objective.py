"""The loss that the search steers by, with Newton's method for the weights of a few terms."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

_NEWTON_STEPS = 12
_SETTLED = 0.02  # of the summed loss, where a rule has to gain several


@dataclass(frozen=True)
class Objective:
    """Scores and targets have a row for each output: one for each class, or else a single one."""

    kind: str
    targets: np.ndarray

    @classmethod
    def of(cls, kind: str, labels: np.ndarray, classes: int) -> Objective:
        if kind == "classes":
            return cls(kind, (labels == np.arange(classes)[:, None]).astype(np.float32))
        if kind == "number":  # a few extreme values would decide every rule
            labels = np.clip(labels, *np.quantile(labels, [0.002, 0.998])) if len(np.unique(labels)) > 20 else labels
            labels = (labels - labels.mean()) / (labels.std() or 1)
        return cls(kind, labels[None].astype(np.float32))

    def on(self, examples: np.ndarray | slice) -> Objective:
        return replace(self, targets=self.targets[:, examples])

    def expected(self, scores: np.ndarray) -> np.ndarray:
        return scores if self.kind == "number" else np.exp(scores - self._normaliser(scores))

    def losses(self, scores: np.ndarray) -> np.ndarray:
        if self.kind == "number":
            return np.square(scores - self.targets)[0] / 2
        return self._normaliser(scores)[0] - (scores * self.targets).sum(0)

    def loss(self, scores: np.ndarray) -> float:
        return float(self.losses(scores).sum(dtype=float))

    def curvature(self, expected: np.ndarray) -> np.ndarray:
        return np.ones_like(expected) if self.kind == "number" else expected * (1 - expected)

    def noise(self, scores: np.ndarray) -> float:
        """The gain that counts as 1: a number's loss is measured against what is left to explain."""
        return max(2 * self.loss(scores) / scores.shape[1], 1e-4) if self.kind == "number" else 1

    def scores(self, terms: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`terms` has a row for each term, and `outputs` says which score it adds to."""
        return ((outputs == np.arange(len(self.targets))[:, None]) * weights).astype(np.float32) @ terms

    def slope_and_hessian(self, terms: np.ndarray, outputs: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        """Of the loss by the terms' weights. The slope points downhill."""
        expected = self.expected(scores)
        slope = (terms @ (self.targets - expected).T)[np.arange(len(terms)), outputs]
        if self.kind != "classes":
            scaled = terms * np.sqrt(self.curvature(expected))
            return slope.astype(float), (scaled @ scaled.T).astype(float)
        scaled = terms * expected[outputs]
        return slope.astype(float), (scaled @ terms.T * (outputs == outputs[:, None]) - scaled @ scaled.T).astype(float)

    def fit(self, terms: np.ndarray, outputs: np.ndarray, ridge: np.ndarray, start: np.ndarray) -> np.ndarray:
        def total(weights: np.ndarray) -> tuple[float, np.ndarray]:
            scores = self.scores(terms, outputs, weights)
            return self.loss(scores) + float(ridge @ weights**2) / 2, scores

        weights, (loss, scores) = start, total(start)
        for _ in range(_NEWTON_STEPS):
            slope, hessian = self.slope_and_hessian(terms, outputs, scores)
            step = np.linalg.solve(hessian + np.diag(ridge), slope := slope - ridge * weights)
            if step @ slope < _SETTLED:
                return weights + step
            while (trial := total(weights + step))[0] > loss and step @ slope > _SETTLED:
                step /= 2
            weights, (loss, scores) = weights + step, trial
        return weights

    def _normaliser(self, scores: np.ndarray) -> np.ndarray:
        if self.kind == "binary":
            return np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
        top = scores.max(0, keepdims=True)
        return top + np.log(np.exp(scores - top).sum(0, keepdims=True))
