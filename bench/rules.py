"""A model's rules, and which of the generated shop's planted rules they match, judged by examples and not by names."""

from pathlib import Path

import numpy as np
import pyarrow.parquet

import tldb
from bench.job import Figures
from bench.quality import auroc
from bench.task import Task
from datasets.shop import Shop, shop_in
from tldb.errors import Text
from tldb.induction.weights import WeightedRule, weighted_rules

FOUND = 0.8  # the least Jaccard similarity
_KEYS = ["customer_id", "time"]


def rules_of(model: tldb.Program) -> list[WeightedRule]:
    return weighted_rules(Text(model.name, model.text))


def against_planted(model: tldb.Program, task: Task, truth: str, shop: str) -> Figures:
    """`truth` covers the task's examples. Rules are compared on the shop in the folder `shop`."""
    learned, planted = holding(model, shop_in(Path(shop)))
    # With a prior beside it, a rule says the same as its negation with the opposite weight.
    as_written, either_way = found(learned, planted), found(np.concatenate([learned, ~learned]), planted)
    test = pyarrow.parquet.read_table(task.answers).join(pyarrow.parquet.read_table(truth), _KEYS)
    return {
        "planted rules found": f"{as_written} of {len(planted)} ({either_way} with negations)",
        "true probabilities' AUROC": f"{100 * auroc(test[task.target].to_numpy(), test['probability'].to_numpy()):.1f}",
    }


def holding(model: tldb.Program, shop: Shop) -> tuple[np.ndarray, np.ndarray]:
    """For which of the shop's examples each learned rule holds, and each planted one."""
    truth = pyarrow.parquet.read_table(shop.truth)
    rows, rules = truth.select(_KEYS), rules_of(model)
    learned = [np.abs(_alone(model, rules, rule).predict(rows, shop.db).numpy() - 0.5) > 0 for rule in rules]
    return np.array(learned), np.array([holds.to_numpy() for holds in truth.drop_columns([*_KEYS, "probability"])])


def found(learned: np.ndarray, planted: np.ndarray) -> int:
    return sum(bool(((learned & holds).sum(1) / (learned | holds).sum(1)).max() >= FOUND) for holds in planted)


def _alone(model: tldb.Program, rules: list[WeightedRule], kept: WeightedRule) -> tldb.Program:
    """With no other equation for `Score`, the probability is a half wherever this one does not hold."""
    text = model.text
    for rule in reversed(rules):
        if rule is not kept:
            text = text[: rule.end - len(rule.text)] + text[rule.end :]
    return tldb.Program(text)
