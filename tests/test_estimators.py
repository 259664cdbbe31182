"""`learn` behind scikit-learn's interface."""

import pickle

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tldb


def test_a_classifier_learns_from_linked_tables_and_is_cross_validated():
    rng = np.random.default_rng(0)
    orders = {"order_id": np.arange(1500), "customer_id": rng.integers(500, size=1500)}
    db = tldb.connect({"customers": {"customer_id": np.arange(500)}, "orders": orders})
    X = pd.DataFrame({"customer_id": np.arange(500)})
    busy = np.bincount(orders["customer_id"], minlength=500) > 3
    y = np.where(busy ^ (rng.random(500) < 0.1), "busy", "calm")
    estimator = tldb.RuleClassifier(db, max_rules=4)
    assert cross_val_score(estimator, X, y, cv=2).min() > 0.8
    fitted = clone(estimator).fit(X, y)
    assert list(fitted.classes_) == ["busy", "calm"] and "orders(" in fitted.model_.text
    assert np.mean((fitted.predict_proba(X)[:, 0] > 0.5) == busy) > 0.95


def test_arrays_go_through_a_pipeline_and_a_pickle():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = 3 * (X[:, 0] > 0) + X[:, 1] + rng.normal(size=600) / 3
    pipeline = pickle.loads(pickle.dumps(make_pipeline(StandardScaler(), tldb.RuleRegressor()).fit(X[:400], y[:400])))
    assert pipeline.score(X[400:], y[400:]) > 0.8
    classes = np.array([7, 3, 5])[np.digitize(y, [0.5, 2.5])]
    assert tldb.RuleClassifier(max_rules=12).fit(X[:400], classes[:400]).score(X[400:], classes[400:]) > 0.7
