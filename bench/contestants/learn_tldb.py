"""tldb with its defaults, on the raw tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import tldb
from bench.task import Task


def predictions(task: Task, learn: Mapping[str, Any], predict: Mapping[str, Any], file: str) -> np.ndarray:
    examples = {} if "for_" in learn else {"examples": task.train, "target": task.target, "time": task.time}
    db = tldb.connect(task.db)
    model = tldb.learn(db, **examples, **learn, progress=False)
    model.save(file)
    return model.predict(task.test, db, **predict).numpy()
