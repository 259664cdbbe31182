"""Learners, each as one process from files to predictions. Large imports are late, as `processes` explains.

`python -m bench.contestants.learners MODULE REQUEST` is that process: it calls the module's `predictions`.
"""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from importlib.metadata import version
from typing import Any

from bench.contestants.processes import process, scratch_file
from bench.job import Figures, Outcome, Trial
from bench.task import Task

Settings = Mapping[str, Any]


def tldb(
    task: Sequence[str], learn: Settings | None = None, predict: Settings | None = None, planted: Settings | None = None
) -> Trial:
    """`planted` is for the generated shop: the arguments of `bench.rules.against_planted`."""
    file = str(scratch_file("model.tl"))

    def about_rules() -> Figures:
        from bench.rules import against_planted, rules_of

        model = import_module("tldb").load(file)
        return {"rules": len(rules_of(model)), **(against_planted(model, Task(*task), **planted) if planted else {})}

    return _learner("learn_tldb", task, {"learn": learn or {}, "predict": predict or {}, "file": file}, about_rules)


def featuretools(task: Sequence[str], star: str, settings: Settings) -> Trial:
    trial = _learner("learn_featuretools", task, {"star": star, **settings})
    return replace(trial, versions={"featuretools": version("featuretools"), "LightGBM": version("lightgbm")})


def getml(task: Sequence[str], star: str, settings: Settings) -> Trial:
    from bench.contestants.getml_engine import ISOLATED, counting_engine_memory, private_home

    trial = _learner("learn_getml", task, {"star": star, "home": str(private_home()), **settings}, under=ISOLATED)
    return replace(trial, run=lambda: counting_engine_memory(trial.run()), versions={"getML": version("getml")})


def _learner(
    module: str, task: Sequence[str], arguments: Settings, more: Callable[[], Figures] = dict, under: Sequence[str] = ()
) -> Trial:
    out = str(scratch_file("predictions.npy"))

    def inspect(_: str) -> Outcome:
        from bench.quality import scores

        return Outcome(figures={**scores(Task(*task), import_module("numpy").load(out)), **more()})

    request = json.dumps({"task": task, "out": out, **arguments})
    return process([*under, sys.executable, "-m", "bench.contestants.learners", module, request], inspect)


def _main(module: str, task: Sequence[str], out: str, **arguments: Any) -> None:
    predicted = import_module(f"bench.contestants.{module}").predictions(Task(*task), **arguments)
    import_module("numpy").save(out, predicted)


if __name__ == "__main__":
    _main(sys.argv[1], **json.loads(sys.argv[2]))
