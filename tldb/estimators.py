"""`learn` as scikit-learn estimators, for pipelines, cross-validation and searches."""

from __future__ import annotations

import re
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tldb.data.sources import Frame
from tldb.errors import Error
from tldb.ir.module import distinct_names
from tldb.learning import Names, learn

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError:
    raise Error("the estimators need scikit-learn", hint="pip install scikit-learn") from None


class _Rules(BaseEstimator):
    """A row of `X` is an example: its keys into `db`, its `time`, and any columns of its own.

    Once it is fitted, `model_` is the learned program.
    """

    def __init__(
        self,
        db: Any = None,
        *,
        time: str | None = None,
        until: Any = None,
        schema: Any = None,
        tables: Names = None,
        ignore: Names = None,
        admit: Names = None,
        rules: Any = None,
        depth: int = 3,
        max_rules: int = 50,
        random_state: int | None = None,
    ) -> None:
        self.db, self.time, self.until, self.schema, self.tables = db, time, until, schema, tables
        self.ignore, self.admit, self.rules = ignore, admit, rules
        self.depth, self.max_rules, self.random_state = depth, max_rules, random_state

    def __sklearn_clone__(self) -> Self:
        """A database is shared, where scikit-learn would copy it."""
        return type(self)(**self.get_params(deep=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _learn(self, X: Any, labels: np.ndarray, task: str) -> Self:
        rows, options = self._rows(X, reset=True), self.get_params(deep=False)
        if len(labels) != len(rows):
            raise ValueError(f"X has {len(rows)} rows, but y has {len(labels)}")
        (target,) = distinct_names(["y"], rows.column_names)
        examples, seed = rows.append_column(target, [labels]), options.pop("random_state") or 0
        self.model_ = learn(examples=examples, target=target, task=task, seed=seed, progress=False, **options)
        return self

    def _predicted(self, X: Any) -> pa.Table:
        check_is_fitted(self)
        return self.model_.predict(self._rows(X, reset=False), self.db, until=self.until).arrow()

    def _rows(self, X: Any, reset: bool) -> pa.Table:
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            rows = Frame("X", X).arrow()
            taken = (name for name in rows.column_names if re.fullmatch(r"prediction|p_\d+", name, re.IGNORECASE))
            return rows.rename_columns({name: f"given_{name}" for name in taken})
        columns = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan").T
        names = getattr(self, "feature_names_in_", [f"x{k}" for k in range(len(columns))])
        try:
            return pa.table([pa.array(column, from_pandas=True) for column in columns], list(names))
        except pa.ArrowException as error:
            raise Error(f"a column of X mixes kinds of value: {error}") from error


class RuleClassifier(ClassifierMixin, _Rules):
    def fit(self, X: Any, y: Any) -> Self:
        check_classification_targets(y := column_or_1d(y, warn=True))
        self.classes_, labels = np.unique(y, return_inverse=True)
        return self._learn(X, labels, "binary" if len(self.classes_) == 2 else "classes")

    def predict_proba(self, X: Any) -> np.ndarray:
        rows = self._predicted(X)
        if len(self.classes_) == 2:
            return np.column_stack([1 - (chance := rows["prediction"].to_numpy()), chance])
        return np.column_stack([rows[f"p_{k}"].to_numpy() for k in range(len(self.classes_))])

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


class RuleRegressor(RegressorMixin, _Rules):
    def fit(self, X: Any, y: Any) -> Self:
        return self._learn(X, column_or_1d(y, dtype=float, warn=True), "number")

    def predict(self, X: Any) -> np.ndarray:
        return self._predicted(X)["prediction"].to_numpy()
