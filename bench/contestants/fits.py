"""Whole fits, as a Python call and as a `tldb fit` process. tldb is imported late, as `processes` explains."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from statistics import mean
from typing import TYPE_CHECKING, Any

from bench.contestants.processes import TLDB, process, scratch_file
from bench.job import Outcome, Trial
from bench.paths import example

if TYPE_CHECKING:
    from tldb import Program

Settings = Mapping[str, Any]


def example_text(name: str) -> str:
    return example(name).read_text(encoding="utf-8")


def gcn_call(db: str, settings: Settings, seeds: int) -> Trial:
    fit = _fit(example_text("gcn"), db, settings)

    def inspect(first: Program) -> Outcome:
        scores = [_test_accuracy(model, db) for model in (first, *(fit(seed=seed) for seed in range(1, seeds)))]
        summary = f"{mean(scores):.1%} (mean of {seeds} seeds, {min(scores):.1%} to {max(scores):.1%})"
        return Outcome({"accuracy": scores[0]}, {"test accuracy": summary})

    return Trial(fit, inspect)


def gcn_process(db: str, settings: Settings, cached: bool = False) -> Trial:
    def inspect(model: Program) -> Outcome:
        score = _test_accuracy(model, db)
        return Outcome({"accuracy": score}, {"test accuracy": f"{score:.1%} (seed 0)"})

    trial = _fit_process("gcn", db, settings, inspect)
    if cached:
        os.environ["TLDB_CACHE"] = str(scratch_file("cache"))
        trial.run()
    return trial


def engine_call(text: str, db: str, engine: str, steps: int) -> Trial:
    fit = _fit(text, db, {"steps": steps, "engine": engine})
    return Trial(fit, lambda model: Outcome({"last loss": model.history.loss[-1]}))


def pagerank_call(db: str, settings: Settings, weights: Mapping[str, float]) -> Trial:
    return Trial(_fit(example_text("pagerank"), db, settings), partial(_recovered, db, weights))


def pagerank_process(db: str, settings: Settings, weights: Mapping[str, float]) -> Trial:
    return _fit_process("pagerank", db, settings, partial(_recovered, db, weights))


def _test_accuracy(model: Program, db: str) -> float:
    return dict(model.query("Accuracy", db).rows())["test"]


def _recovered(db: str, weights: Mapping[str, float], model: Program) -> Outcome:
    learned = dict(model.query("Weight", db).rows())
    return Outcome(learned, {"largest error": max(abs(learned[name] - weights[name]) for name in weights)})


def _fit(text: str, db: str, settings: Settings) -> Callable[..., Program]:
    import_module("tldb.training.fit")  # so that no timed call starts JAX
    return partial(import_module("tldb").Program(text).fit, db, progress=False, **settings)


def _fit_process(program: str, db: str, settings: Settings, inspect: Callable[[Program], Outcome]) -> Trial:
    out = scratch_file("model.tl")
    options = (f"--{name}={value}" for name, value in settings.items())
    command = [*TLDB, "fit", example(program), "--db", db, "--out", out, "--no-progress", *options]
    return process(command, lambda _: inspect(import_module("tldb").load(out)))
