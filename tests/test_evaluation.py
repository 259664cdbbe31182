"""Metrics against their definitions, the report's content, and the choice of actions."""

import json
import math
import re
from html.parser import HTMLParser

import numpy as np
import pyarrow as pa
import pytest

import tldb
from tldb.evaluation.actions import best_actions
from tldb.evaluation.metrics import evaluate
from tldb.evaluation.report import RuleLine, report_html


def tied_sample(size, seed=0):
    random = np.random.default_rng(seed)
    predicted = random.uniform(0.06, 0.94, size).round(1)
    return (random.random(size) < predicted).astype(int), predicted


def auroc_by_pairs(actual, predicted):
    gaps = predicted[actual == 1][:, None] - predicted[actual == 0]
    return np.mean((gaps > 0) + (gaps == 0) / 2)


def width(evaluation, name):
    return evaluation.metrics[name].high - evaluation.metrics[name].low


def test_binary_metrics_follow_their_definitions_with_ties():
    actual, predicted = tied_sample(300)
    found = evaluate("binary", actual, predicted, base=0.3)
    assert found["auroc"] == pytest.approx(auroc_by_pairs(actual, predicted))
    assert found["auc_pr"] == pytest.approx(np.mean([actual[predicted >= p].mean() for p in predicted[actual == 1]]))
    assert found["log_loss"] == pytest.approx(
        np.mean([-math.log(p if y else 1 - p) for y, p in zip(actual, predicted)])
    )
    assert found["base_log_loss"] == pytest.approx(np.mean([-math.log(0.3 if y else 0.7) for y in actual]))
    assert (found.k, sum(group["examples"] for group in found.calibration)) == (30, 300)


def test_precision_at_k_shares_a_tie():
    # One sure hit, and then one place for three tied rows of which one is a hit.
    assert evaluate("binary", [1, 0, 0, 1, 1], [0.9, 0.5, 0.5, 0.5, 0.1], k=2)["precision_at_k"] == pytest.approx(2 / 3)
    assert evaluate("binary", [1, 0], [0.9, 0.5], k=50).k == 2


def test_calibration_keeps_ties_together():
    found = evaluate("binary", [1, 0, 0, 0, 1, 1], [0.5, 0.5, 0.5, 0.5, 0.9, 0.9])
    assert found["calibration_error"] == pytest.approx((4 * 0.25 + 2 * 0.1) / 6)
    assert [tuple(group.values()) for group in found.calibration] == [(0.5, 0.25, 4), (0.9, 1, 2)]


def test_classes():
    predicted = np.array([[0.7, 0.2, 0.1], [0.5, 0.4, 0.1], [0.1, 0.8, 0.1], [0.3, 0.3, 0.4]])
    actual = np.array([0, 1, 1, 0])
    found = evaluate("classes", actual, predicted, classes="abc", base=[0.5, 0.25, 0.25])
    assert found["accuracy"] == 0.5
    assert found["log_loss"] == pytest.approx(-math.log(0.7 * 0.4 * 0.8 * 0.3) / 4)
    assert found["base_log_loss"] == pytest.approx(1.5 * math.log(2))
    assert found["auroc"] == pytest.approx((3 / 4 + 1) / 2)  # the third class never occurs
    assert evaluate("classes", [-1, 1, 1, 0], predicted)["accuracy"] == 0.25


def test_numbers():
    found = evaluate("number", [1, 2, 6], [2, 2, 3], base=2)
    expected = {"mae": 4 / 3, "base_mae": 5 / 3, "rmse": math.sqrt(10 / 3), "base_rmse": math.sqrt(17 / 3)}
    assert {name: found[name] for name in found.metrics} == pytest.approx(expected)


@pytest.mark.parametrize("size", [2_000, 150_000])
def test_an_interval_is_as_wide_as_theory_says(size):
    errors = np.random.default_rng(1).exponential(size=size)
    found = evaluate("number", errors, np.zeros(size))
    assert width(found, "mae") == pytest.approx(2 * 1.96 / math.sqrt(size), rel=0.2)


def test_copies_of_a_row_add_no_certainty_within_a_group():
    actual, predicted = tied_sample(200)
    copies = "binary", actual.repeat(16), predicted.repeat(16)
    alone = width(evaluate("binary", actual, predicted), "auroc")
    assert width(evaluate(*copies, groups=7 * np.arange(200).repeat(16)), "auroc") == pytest.approx(alone)
    assert width(evaluate(*copies), "auroc") == pytest.approx(alone / 4, rel=0.25)


def test_the_seed_decides_the_intervals():
    first, again, other = (evaluate("binary", *tied_sample(100), seed=seed).json() for seed in (0, 0, 1))
    assert first == again != other


def test_one_class_leaves_metrics_undefined():
    found = evaluate("binary", [0, 0, 0], [0.1, 0.2, 1.0])
    data = json.loads(found.json())
    assert list(data) == ["examples", "metrics", "k", "calibration"]
    assert data["metrics"]["auroc"] == data["metrics"]["auc_pr"] == {"value": None, "low": None, "high": None}
    assert math.isfinite(found["log_loss"])
    assert re.search(r"^AUROC +undefined$", str(found), re.M)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("binary", [], []), "no examples"),
        (("binary", [0, 1], [0.5]), "needs one prediction"),
        (("binary", [0, 2], [0.5, 0.5]), "must be 0 or 1"),
        (("binary", [0, 1], [0.5, 1.5]), "between 0 and 1"),
        (("number", [0, 1], [0.5, math.nan]), "1 missing or infinite prediction"),
        (("classes", [2], [[0.5, 0.5]]), "2 classes"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(tldb.Error, match=message):
        evaluate(*arguments)


@pytest.mark.parametrize(
    ("arguments", "plots"),
    [
        (("binary", *tied_sample(50)), 2),
        (("binary", [0], [0.0]), 1),
        (("classes", [0, 1], [[0.6, 0.4], [0.3, 0.7]]), 2),
        (("number", [3, 3], [3, 3]), 1),
    ],
)
def test_the_report_is_self_contained_and_escapes_text(arguments, plots):
    marked = '<em>&"'
    evaluation = evaluate(*arguments, classes=[marked, "b"])
    page = report_html(evaluation, marked, {marked: marked}, [RuleLine(-1.5, marked, marked)], marked)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(page)
    assert not {"em", "script", "link", "img"} & set(tags) and not re.search(r"http|url\(|nan", page)
    assert tags.count("svg") == plots and texts.count(marked) >= 7 and "-1.5" in texts


@pytest.mark.parametrize(("no", "yes"), [(False, True), (0, 1), ("0", "1"), ("false", "True"), ("No", "yes")])
def test_best_actions(no, yes):
    nested = {"wait": {no: 0, yes: -100}, "call": {yes: -60, no: -10}}
    table = pa.table(
        {"Action": ["wait", "wait", "call", "call"], "outcome": [no, yes] * 2, "utility": [0, -100, -10, -60]}
    )
    for utilities in (nested, table):
        actions, expected = best_actions(np.array([[0.9, 0.1], [0.5, 0.5]]), [False, True], utilities)
        assert (actions.to_pylist(), expected.tolist()) == (["wait", "call"], [-10, -35])


@pytest.mark.parametrize(
    ("utilities", "message"),
    [
        ({"a": {"1": 1}}, "`a` has no utility for `2`"),
        ({"a": {1: 1, 2: 1, 3: 1}}, "unknown outcome `3`"),
        ({"a": {1: 1, "1": 2}}, "two utilities"),
        ({"a": {1: None, 2: 1}}, "must be a number"),
        ({}, "no action"),
        (pa.table({"action": ["a"]}), "lack `outcome`, `utility`"),
    ],
)
def test_bad_utilities(utilities, message):
    with pytest.raises(tldb.Error, match=message):
        best_actions(np.array([[0.5, 0.5]]), [1, 2], utilities)
