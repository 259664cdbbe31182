"""getML's FastProp, then its XGBoost."""

import os
from collections.abc import Sequence

import getml
import numpy as np
import pandas as pd

from bench.contestants.getml_engine import running_engine
from bench.contestants.stars import TIME, star_and_examples
from bench.task import Task


def predictions(
    task: Task, star: str, home: str, windows: Sequence[int | None], aggregates: str = "default", **options: float
) -> np.ndarray:
    """Events are joined once for each of the `windows`, in days. The `options` are FastProp's."""
    tables, train, test = star_and_examples(star, task)
    cores = len(os.sched_getaffinity(0))

    def frame(name: str, rows: pd.DataFrame) -> getml.DataFrame:
        roles = {"join_key": [tables.key], "time_stamp": [TIME], "target": [task.target] * (task.target in rows)}
        rest = rows.drop(columns=[tables.key, TIME, task.target], errors="ignore")
        roles |= {"numerical": [*rest.select_dtypes("number")], "categorical": [*rest.select_dtypes(object)]}
        return getml.DataFrame.from_pandas(rows, name, roles)

    def population(name: str, rows: pd.DataFrame) -> getml.DataFrame:
        # getML's joins include the example's own moment.
        return frame(name, rows.assign(**{TIME: rows[TIME] - pd.Timedelta(seconds=1)}).merge(tables.entities, "left"))

    with running_engine(home):
        getml.engine.set_project("bench")
        known = population("train", train.astype({task.target: float}))
        unknown = population("test", test.assign(**{task.target: 0.0}))
        events = {name: frame(name, rows) for name, rows in tables.events.items()}
        model = getml.data.DataModel(known.to_placeholder("population"))
        for name, rows in events.items():
            for days in windows:
                model.add(joined := rows.to_placeholder(name))
                model.population.join(joined, tables.key, TIME, memory=days and getml.data.time.days(days))
        binary = task.kind == "binary"
        features = getml.feature_learning.FastProp(
            aggregation=getattr(getml.feature_learning.FastProp.agg_sets, aggregates),
            loss_function="CrossEntropyLoss" if binary else "SquareLoss",
            num_threads=cores,
            **options,
        )
        booster = (getml.predictors.XGBoostClassifier if binary else getml.predictors.XGBoostRegressor)(n_jobs=cores)
        pipeline = getml.Pipeline(model, feature_learners=[features], predictors=[booster], include_categorical=True)
        return pipeline.fit(known, events, check=False).predict(unknown, events)[:, 0]
