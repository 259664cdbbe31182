"""The outcome of an evaluation, as a table and as JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tldb.errors import Error, counted, listing
from tldb.evaluation.bootstrap import Estimate

_LABELS = {
    "log_loss": "log loss",
    "base_log_loss": "log loss of the base rate",
    "auroc": "AUROC",
    "auc_pr": "AUC-PR",
    "precision_at_k": "precision at {k:,}",
    "calibration_error": "calibration error",
    "accuracy": "accuracy",
    "mae": "MAE",
    "base_mae": "MAE of the mean",
    "rmse": "RMSE",
    "base_rmse": "RMSE of the mean",
}


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Metrics with their 95% intervals. `evaluation["auroc"]` is a value, or None where that is undefined."""

    kind: str
    examples: int
    metrics: Mapping[str, Estimate]
    calibration: Sequence[Mapping[str, float]]  # for each bin: its mean `predicted` and `actual`, and its `examples`
    gains: Mapping[str, Sequence[tuple[float, float]]]  # by class: a share of the examples, and of the class in them
    k: int | None = None
    positives: int | None = None

    def __getitem__(self, name: str) -> float | None:
        if name not in self.metrics:
            raise Error(f"there is no metric `{name}`", hint=f"this task has {listing(self.metrics)}")
        return self.metrics[name].value

    @property
    def summary(self) -> str:
        positives = "" if self.positives is None else f", {self.positives / self.examples:.1%} positive"
        return counted(self.examples, "example") + positives

    def cells(self, name: str) -> tuple[str, str, str]:
        """A metric's label, value and interval."""
        value, low, high = self.metrics[name]
        interval = "" if low is None else f"{_number(low)} to {_number(high)}"
        return _LABELS[name].format(k=self.k), _number(value), interval

    def to_dict(self) -> dict[str, Any]:
        metrics = {name: estimate._asdict() for name, estimate in self.metrics.items()}
        return {"examples": self.examples, "metrics": metrics, "k": self.k, "calibration": list(self.calibration)}

    def json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __repr__(self) -> str:
        rows = [("metric", "value", "95% interval"), *map(self.cells, self.metrics)]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = [f"{label:{widths[0]}}  {value:>{widths[1]}}  {interval}".rstrip() for label, value, interval in rows]
        return "\n".join([lines[0], "  ".join("-" * width for width in widths), *lines[1:], f"({self.summary})"])


def _number(value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:,.1f}" if value >= 100 else f"{value:.2e}" if 0 < value < 0.001 else f"{value:.4f}"
