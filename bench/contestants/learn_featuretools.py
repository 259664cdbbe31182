"""Deep feature synthesis with cutoff times, then LightGBM."""

import warnings

import featuretools
import lightgbm
import numpy as np
import pandas as pd

from bench.contestants.stars import TIME, Star, star_and_examples
from bench.task import Task

_AGGREGATES = ["count", "mean", "sum", "min", "max"]
_RECENCY = ["last", "time_since_last", "time_since_first"]
_BOOSTING = {"learning_rate": 0.03, "num_leaves": 15, "feature_fraction": 0.5, "verbose": -1, "seed": 0}
_ROUNDS = 200


def predictions(task: Task, star: str) -> np.ndarray:
    warnings.simplefilter("ignore")  # featuretools makes pandas warn once for every aggregate and cutoff time
    tables, train, test = star_and_examples(star, task)
    cutoffs = pd.concat([train, test], ignore_index=True)[[tables.key, TIME]]
    matrix, _ = featuretools.dfs(
        entityset=_entity_set(tables),
        target_dataframe_name="entities",
        cutoff_time=cutoffs,
        include_cutoff_time=False,
        agg_primitives=_AGGREGATES + _RECENCY,
        trans_primitives=[],
        max_depth=1,
    )
    features = pd.DataFrame({f"f{number}": _plain(matrix[name]) for number, name in enumerate(matrix)})
    objective = "binary" if task.kind == "binary" else "l1"
    known = lightgbm.Dataset(features[: len(train)], train[task.target])
    return lightgbm.train(_BOOSTING | {"objective": objective}, known, _ROUNDS).predict(features[len(train) :])


def _entity_set(star: Star) -> featuretools.EntitySet:
    def categories(rows: pd.DataFrame) -> dict[str, str]:
        return dict.fromkeys(rows.select_dtypes(object), "Categorical")

    entities = featuretools.EntitySet()
    entities.add_dataframe(star.entities, "entities", index=star.key, logical_types=categories(star.entities))
    for name, rows in star.events.items():
        entities.add_dataframe(rows, name, "row", categories(rows), make_index=True, time_index=TIME)
        entities.add_relationship("entities", star.key, name, star.key)
    return entities


def _plain(values: pd.Series) -> pd.Series:
    return values.astype(float if pd.api.types.is_numeric_dtype(values) else "category").reset_index(drop=True)
