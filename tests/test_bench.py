"""The benchmark harness, on contestants that do next to nothing."""

import json
import sys
import textwrap

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import tldb
from bench import learning, paths, quality, report, rules
from bench.__main__ import all_jobs, select
from bench.answers import summarised
from bench.harness import has_faults, run_job
from bench.job import Contestant, Job
from bench.worker import Limits
from datasets import fraud, shop

ONCE = Limits(least_runs=1, least_seconds=0)

CONTESTANTS = """
    import time

    from bench.contestants.processes import process
    from bench.job import Outcome, Trial

    def gives(**answer):
        return Trial(lambda: answer, lambda given: Outcome(given, {"accuracy": 0.5}))

    def sleeps():
        return Trial(lambda: time.sleep(600), Outcome)

    def prints(command):
        return process(command, lambda printed: Outcome({"rows": int(printed)}))
"""


@pytest.fixture(autouse=True)
def importable_contestants(tmp_path, monkeypatch):
    (tmp_path / "stand_ins.py").write_text(textwrap.dedent(CONTESTANTS))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def gives(name, versus=(), **answer):
    return Contestant(name, "stand_ins:gives", answer, versus)


def prints(name, code):
    return Contestant(name, "stand_ins:prints", {"command": [sys.executable, "-c", code]})


def run(*contestants, limits=ONCE, **options):
    return run_job(Job("job", "a title", lambda: contestants, **options), limits)


def statuses(record):
    return [entry["status"] for entry in record["contestants"].values()]


def test_answers_are_compared_where_they_overlap():
    record = run(gives("a", rows=3), gives("b", rows=3, checksum="7"), gives("c", rows=3, checksum="8"))
    assert statuses(record) == ["ok", "ok", "wrong"]
    assert record["contestants"]["c"]["reason"] == "checksum is 8, not 7 (b)"
    assert has_faults(record)


def test_the_expected_answer_overrules_the_first_contestant():
    assert statuses(run(gives("a", rows=2), gives("b", rows=3), expected={"rows": 3})) == ["wrong", "ok"]


def test_only_floats_have_a_tolerance():
    answers = [(1.0, 1000), (1.001, 1000), (1.0, 1001), (float("nan"), 1000)]
    contestants = (gives(str(answer), loss=answer[0], rows=answer[1]) for answer in answers)
    assert statuses(run(*contestants, tolerance=0.01)) == ["ok", "ok", "wrong", "wrong"]


def test_missing_peers_are_reported(monkeypatch, tmp_path):
    monkeypatch.delenv("PEER_PYTHON", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    record = run(
        Contestant("own environment", "stand_ins:gives", python_variable="PEER_PYTHON"),
        Contestant("Soufflé", "bench.contestants.souffle:count", {"program": "", "facts": "", "relations": []}),
        gives("tldb", versus=("Soufflé",)),
    )
    assert statuses(record) == ["missing", "missing", "ok"]
    assert not has_faults(record)
    assert "| Soufflé | missing: no souffle on the PATH |" in report.table({"job": record | report.environment()})


def test_missing_data_is_reported(monkeypatch, tmp_path):
    monkeypatch.setenv("TLDB_DATA", str(tmp_path))
    record = run_job(Job("job", "a title", lambda: [gives("a", db=paths.data("cora"))]), ONCE)
    assert "| missing: no cora in $TLDB_DATA |" in report.table({"job": record | report.environment()})


def test_slow_runs_are_stopped():
    slow = Contestant("call", "stand_ins:sleeps"), prints("process", "import time; time.sleep(600)")
    record = run(*slow, limits=Limits(timeout=0.2))
    assert statuses(record) == ["stopped", "stopped"]
    assert not has_faults(record)


def test_a_failure_does_not_end_the_job():
    record = run(prints("a", "raise SystemExit(3)"), prints("b", "print(3)"), expected={"rows": 3})
    assert statuses(record) == ["failed", "ok"]
    assert has_faults(record)


def test_peak_memory_is_the_contestants_own():
    entries = run(prints("large", "print(len(b'x' * 150_000_000))"), gives("small"))["contestants"]
    assert entries["large"]["peak_mb"] > 150 > entries["small"]["peak_mb"]


@pytest.mark.parametrize(("seconds", "runs"), [(0.125, 12), (1, 3), (6, 2), (60, 1)])
def test_long_runs_are_repeated_less(seconds, runs):
    assert Limits().want_more([seconds] * (runs - 1))
    assert not Limits().want_more([seconds] * runs)


def test_summaries_ignore_order_and_types_but_not_rows():
    def answer(**columns):
        return summarised(pa.table(columns)).answer

    pairs = answer(x=[1, 2], y=[3, 4])
    assert pairs == answer(a=pa.array([2, 1], pa.int32()), b=[4, 3])
    assert pairs != answer(x=[1, 2], y=[4, 3])
    assert pairs != answer(x=[3, 4], y=[1, 2])
    assert answer(x=[1, 2], value=[1.0, 2.0]) != answer(x=[1, 2], value=[2.0, 1.0])


def test_publishing_replaces_only_the_measured_jobs(tmp_path):
    def record(seconds):
        made = run(gives("peer"), gives("tldb", versus=("peer",))) | report.environment()
        made["contestants"]["peer"].update(seconds=2.0, peak_mb=10)
        made["contestants"]["tldb"].update(seconds=seconds, peak_mb=1200)
        return made

    results, page = tmp_path / "results.json", tmp_path / "page.md"
    start, end = report.markers("results")
    page.write_text(f"before\n{start}\nstale\n{end}\nafter\n")
    old = record(4.0)
    report.publish({"kept": old, "again": old, "gone": old}, ["again", "kept", "gone"], results, page)
    report.publish({"again": record(0.5)}, ["again", "kept"], results, page)
    assert list(json.loads(results.read_text(encoding="utf-8"))) == ["again", "kept"]
    lines = page.read_text(encoding="utf-8").splitlines()
    assert (lines[:2], lines[-2:]) == (["before", start], [end, "after"])
    assert lines[4:8] == [
        "| `again`: a title | peer | 2 s | 1 | 10 MB |  | accuracy 0.5 |",
        "|  | tldb | 500 ms | 1 | 1,200 MB | peer 0.25× | accuracy 0.5 |",
        "| `kept`: a title | peer | 2 s | 1 | 10 MB |  | accuracy 0.5 |",
        "|  | tldb | 4 s | 1 | 1,200 MB | peer 2× | accuracy 0.5 |",
    ]


def test_jobs_are_selected_by_parts_of_their_names():
    jobs = all_jobs()
    assert len({job.name for job in jobs}) == len(select(jobs, "*")) == len(jobs)
    assert [job.name for job in select(jobs, "matrix*dense,gat*cora")] == ["matrix_product/dense", "gat_step/cora"]
    assert not select(jobs, "no such job")


def test_a_job_can_have_its_own_limits():
    job = Job("job", "a title", lambda: [gives("a")], limits={"least_runs": 2})
    assert run_job(job, ONCE)["contestants"]["a"]["runs"] == 2


def test_predictions_are_scored_on_targets_that_learners_do_not_get(monkeypatch, tmp_path):
    monkeypatch.setattr(learning, "BUILD", tmp_path)
    train, test = (f"SELECT 0 AS t, unnest({labels}) AS y" for labels in ([0, 1], [0, 0, 1, 1]))
    task = learning.split_task("task", tmp_path, train, test, "y", "t")
    assert duckdb.read_parquet(task.test).columns == ["t"]
    predicted = np.array([0.2, 0.5, 0.5, 0.8])
    assert quality.scores(task, predicted) == {"AUROC": "87.5", "log loss": "0.458 (base rate 0.693)"}
    assert quality.scores(task._replace(kind="number"), predicted) == {"MAE": "0.35"}
    with pytest.raises(ValueError, match="3 finite predictions were made for 4 rows"):
        quality.scores(task, np.array([0, 0, 1, np.nan]))


def test_the_planted_rules_are_found_when_written_out(tmp_path):
    model = tldb.Program("""
# task: {"target": "label", "kind": "binary", "keys": ["customer_id", "time"], "time": "time"}
Score[c, t] = -1.5 :- Example(c, t)
Score[c, t] = 2.0 :- Example(c, t), customers(customer_id: c, plan: "free"), Orders[c, t] <= 1
Score[c, t] = 2.5 :- Example(c, t), Refunds[c, t] >= 2
Score[c, t] = -1.5 :- Example(c, t), Garden[c, t] >= 1
Prediction[c, t] = sig(Score[c, t]) :- Example(c, t)
Orders[c, t] = 1 :- Example(c, t), orders(customer_id: c, ordered_at: s), s < t, s >= t - 90d
Refunds[c, t] = 1 :- Example(c, t), tickets(customer_id: c, opened_at: s, kind: "refund"), s < t, s >= t - 30d
Garden[c, t] = 1 :- Example(c, t), orders(customer_id: c, order_id: o, ordered_at: s), s < t, s >= t - 180d,
    order_lines(order_id: o, product_id: p), products(product_id: p, category: "garden")
""")
    learned, planted = rules.holding(model, shop.shop(tmp_path, 20_000, examples_each=2))
    assert (learned[1:] == planted).all()
    assert (rules.found(learned, planted), rules.found(learned[:2], planted)) == (3, 1)


def test_late_links_of_fraud_rings_show_only_in_hindsight():
    tables, _, truth = fraud.fraud_rings(4000)
    rows = {**tables, "truth": truth}
    as_of = """
        Tainted(a, t) :- truth(time: t), chargebacks(account_id: a, charged_at: s), s < t
        Uses(a, d, t) :- truth(time: t), logins(account_id: a, device_id: d, logged_in_at: s), s < t
        Tainted(b, t) :- Tainted(a, t), Uses(a, d, t), Uses(b, d, t)
        Flagged(a) :- truth(account_id: a, time: t), Tainted(a, t)
    """
    in_hindsight = f"{fraud.BACKGROUND}Flagged(a) :- truth(account_id: a), Tainted(a)"
    then, later = ({a for (a,) in tldb.Program(text).query("Flagged", rows)} for text in (as_of, in_hindsight))
    assert then == set(truth.filter(truth["linked"])["account_id"].to_pylist())
    assert later - then == set(truth.filter(truth["linked_later"])["account_id"].to_pylist()) != set()
