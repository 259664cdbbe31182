"""Using a learned model, from Python and from the command line."""

import io
import json
import shlex

import duckdb
import numpy as np
import pandas as pd
import pytest
from companies import (
    DAY,
    TIMES,
    auroc,
    company,
    examples,
    on_free_plan,
    only,
    predicted,
    refunds,
    save,
    with_target,
)

import tldb
from tldb.cli import main

DB = only(company(), "customers", "tickets")
ROWS = examples(DB)
CHURN = with_target(ROWS, "churn")
LEARN = "learn --db db --examples churn.csv --target churn --time time"
UTILITIES = "action,outcome,utility\ncall,true,10\ncall,false,-5\nwait,true,0\nwait,false,0\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("company")
    save(DB, folder / "db")
    save(DB | {"tickets": DB["tickets"].drop(columns="kind")}, folder / "no_kind")
    files = {
        "churn": CHURN,
        "keys": CHURN.drop(columns="churn"),
        "one_class": CHURN.assign(churn=True),
        "no_link": CHURN.assign(customer_id=-CHURN.customer_id).rename(columns={"customer_id": "stranger_id"}),
        "no_time": CHURN.drop(columns="time"),
        "no_rows": CHURN.head(0),
        "bad_time": CHURN.assign(time="soon"),
    }
    for name, rows in files.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    (folder / "utilities.csv").write_text(UTILITIES)
    (folder / "plain.tl").write_text("Customer(c) :- customers(customer_id: c)\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(f"{LEARN} --out churn.tl".split()) == 0
    return folder


@pytest.fixture
def cli(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def run(line, status=0):
        try:
            ended = main(shlex.split(line))
        except SystemExit as stopped:
            ended = stopped.code
        out, err = capsys.readouterr()
        assert ended == status, err
        return err if status else out

    return run


@pytest.fixture(scope="module")
def models(folder):
    learned = {target: tldb.learn(DB, with_target(ROWS, target), target, "time") for target in ("segment", "spend")}
    return learned | {"churn": tldb.load(folder / "churn.tl")}


@pytest.fixture(scope="module")
def chances(models):
    return predicted(models["churn"], CHURN, DB)


def read(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.parametrize(
    ("target", "added"), [("churn", []), ("spend", []), ("segment", ["p_angry", "p_loyal", "p_thrifty"])]
)
def test_the_given_rows_come_back_in_their_order_with_repeats_and_other_columns(models, target, added):
    order = np.random.default_rng(0).integers(len(ROWS), size=200)
    rows = ROWS.iloc[order, ::-1].reset_index(drop=True)
    found = models[target].predict(rows, DB).df()
    assert list(found) == [*rows, "prediction", *added]
    pd.testing.assert_frame_equal(found[list(rows)], rows, check_dtype=False)
    assert list(found.prediction) == pytest.approx(list(predicted(models[target], ROWS, DB)[order]))
    assert list(models[target].predict(rows.head(0), DB).df()) == list(found)


def test_classes_have_probabilities_and_the_likeliest_is_named(models):
    found = models["segment"].predict(ROWS, DB).df()
    shares = found.filter(like="p_")
    assert shares.sum(axis=1).to_numpy() == pytest.approx(1)
    assert list("p_" + found.prediction) == list(shares.idxmax(axis=1))
    assert models["segment"].evaluate(ROWS, DB)["accuracy"] == pytest.approx(np.mean(found.prediction == ROWS.segment))
    assert np.mean(found.prediction == ROWS.segment) > 0.85


def test_numbers_are_estimated_and_their_errors_measured(models):
    estimates, result = predicted(models["spend"], ROWS, DB), models["spend"].evaluate(ROWS, DB)
    assert estimates == pytest.approx(100 - 40 * (refunds(DB, ROWS) > 0) - 20 * on_free_plan(DB, ROWS), abs=1.5)
    assert result["mae"] == pytest.approx(np.abs(estimates - ROWS.spend).mean())
    assert result["rmse"] == pytest.approx(np.sqrt(np.square(estimates - ROWS.spend).mean()))


def test_customers_that_training_never_saw_are_predicted_as_well(models):
    other = company(seed=1)
    db = {name: other[name].assign(customer_id=other[name].customer_id + 5000) for name in DB}
    result = models["churn"].evaluate(examples(db, seed=1), db)
    assert result["auroc"] > 0.78
    assert result["log_loss"] < result["base_log_loss"]


def test_an_edit_to_the_model_takes_effect(models, chances):
    rule = "Score[c, t] = 1 :- Example(c, t), customers(customer_id: c, age: age), age >= 60\n"
    edited = predicted(tldb.Program(models["churn"].text + rule), CHURN, DB)
    gained = np.log(edited / (1 - edited)) - np.log(chances / (1 - chances))
    assert gained == pytest.approx((CHURN.merge(DB["customers"]).age >= 60).to_numpy(float), abs=1e-9)


def test_predict_writes_a_file_or_standard_output(cli, tmp_path, chances):
    assert cli(f"predict churn.tl --db db --rows churn.csv --out {tmp_path}/scores.parquet") == ""
    assert pd.read_parquet(tmp_path / "scores.parquet").prediction.to_numpy() == pytest.approx(chances)
    shown = read(cli("predict churn.tl --db db --rows churn.csv --engine jax --format csv"))
    assert shown.prediction.to_numpy() == pytest.approx(chances)


def test_predict_at_a_date_scores_those_who_were_recently_active(cli):
    tickets = DB["tickets"][DB["tickets"].opened_at.between(TIMES[0] - 90 * DAY, TIMES[0], "left")]
    found = read(cli(f"predict churn.tl --db db --at {TIMES[0].date()} --format csv"))
    assert list(found.customer_id) == sorted(set(tickets.customer_id))


def test_a_model_is_a_plain_program_and_plain_sql(cli, chances):
    ran = read(cli("run churn.tl --db db --table Example=keys.csv --format csv"))
    assert ran.value.to_numpy() == pytest.approx(chances)
    with duckdb.connect() as connection:
        for name, frame in (DB | {"Example": CHURN[["customer_id", "time"]]}).items():
            connection.register(name, frame)
        rows = connection.execute(cli("sql churn.tl --db db --table Example=keys.csv")).fetchall()
    assert [value for *_, value in sorted(rows)] == pytest.approx(chances)


def test_utilities_add_the_best_action(cli, chances):
    found = read(cli("predict churn.tl --db db --rows keys.csv --utilities utilities.csv --format csv"))
    calling = 10 * chances - 5 * (1 - chances)
    assert list(found.action) == list(np.where(calling > 0, "call", "wait"))
    assert found.expected_utility.to_numpy() == pytest.approx(np.maximum(calling, 0))


def test_utilities_weigh_classes_but_not_numbers(models):
    utilities = {"soothe": {"angry": 4, "loyal": -1, "thrifty": -1}, "wait": {"angry": 0, "loyal": 0, "thrifty": 0}}
    found = models["segment"].predict(ROWS, DB, utilities=utilities).df()
    assert list(found.action == "soothe") == list(found.p_angry > 0.2)
    with pytest.raises(tldb.Error, match="utilities need"):
        models["spend"].predict(ROWS, DB, utilities=utilities)


def test_evaluate_prints_metrics_with_intervals(cli, chances):
    metrics = json.loads(cli("evaluate churn.tl --db db --examples churn.csv --format json"))["metrics"]
    assert metrics["auroc"]["value"] == pytest.approx(auroc(CHURN.churn, chances))
    assert metrics["log_loss"]["value"] == pytest.approx(-np.log(np.where(CHURN.churn, chances, 1 - chances)).mean())
    for name in ("log_loss", "base_log_loss", "auroc", "auc_pr", "precision_at_k"):
        assert metrics[name]["low"] < metrics[name]["value"] < metrics[name]["high"]


def test_the_report_is_one_page_with_the_rules_and_plots(cli, tmp_path):
    assert "precision at 20" in cli(f"evaluate churn.tl --db db --examples churn.csv --k 20 --report {tmp_path}/r.html")
    page = (tmp_path / "r.html").read_text()
    assert "TicketsCountRefund_30d" in page and page.count("<svg") >= 2
    assert "src=" not in page and 'href="http' not in page


def test_why_gives_each_rules_contribution_and_the_rows_behind_it(cli, chances):
    row = int(np.argmax((refunds(DB, CHURN) == 2) & on_free_plan(DB, CHURN)))
    customer, time, _ = CHURN.iloc[row]
    text = cli(f"why churn.tl --db db --rows churn.csv --row {row + 1}")
    contributions = [float(line.split("─ ")[1].split()[0]) for line in text.splitlines() if ": Score[" in line]
    assert len(contributions) == 3
    assert sum(contributions) == pytest.approx(np.log(chances[row] / (1 - chances[row])))
    own = DB["tickets"].query("customer_id == @customer")
    counted = own.opened_at.between(time - 30 * DAY, time, "left") & (own.kind == "refund")
    assert [f"ticket_id: {ticket}" in text for ticket in own.ticket_id] == list(counted)
    assert cli(f"""why churn.tl --db db 'Prediction[{customer}, date("{time.date()}")]'""") == text


def test_why_explains_the_likeliest_class_and_a_number(models):
    found = models["segment"].predict(ROWS.head(1), DB).df().filter(like="p_")
    assert models["segment"].why(ROWS, DB).value == pytest.approx(found.to_numpy().max())
    example = {"customer_id": 1000, "time": TIMES[0]}
    assert models["spend"].why(example, DB).value == pytest.approx(predicted(models["spend"], ROWS, DB)[0])


def test_the_printed_schema_can_be_passed_back(cli, tmp_path, folder):
    (tmp_path / "schema.toml").write_text(cli("schema --db db"))
    cli(f"{LEARN} --schema {tmp_path}/schema.toml --out {tmp_path}/again.tl")
    assert (tmp_path / "again.tl").read_text() == (folder / "churn.tl").read_text()


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        (f"{LEARN} --target chrun", 1, "no column `chrun`"),
        (f"{LEARN} --target time", 1, "`time`"),
        (f"{LEARN} --target customer_id", 1, "`customer_id`"),
        (f"{LEARN} --examples one_class.csv", 1, "one class only"),
        (f"{LEARN} --examples no_link.csv", 1, "no link"),
        (f"{LEARN} --examples no_rows.csv", 1, "no examples"),
        (f"{LEARN} --examples nowhere", 1, "neither a table nor a file"),
        (f"{LEARN} --time customer_id", 1, "dates or timestamps"),
        (f"{LEARN} --tables orders", 1, "no table `orders`"),
        (f"{LEARN} --ignore tickets.colour", 1, "no column `colour`"),
        (f"{LEARN} --rules nowhere.tl", 1, "cannot read nowhere.tl"),
        (f"{LEARN} --max-rules 0", 2, "--max-rules"),
        (f"{LEARN} --for customers", 2, "--for"),
        ("learn --db db", 2, "--examples"),
        ("learn --db db --refit churn.tl", 1, "examples"),
        ("learn --db db --refit churn.tl --examples one_class.csv", 1, "one class only"),
        ("predict churn.tl --db db --rows no_time.csv", 1, "no column `time`"),
        ("predict churn.tl --db no_kind --rows churn.csv", 1, "no column `kind`"),
        ("predict churn.tl --db db --rows bad_time.csv", 1, "must hold dates"),
        ("predict churn.tl --db db --rows keys.csv --utilities churn.csv", 1, "`utility`"),
        ("predict plain.tl --db db --rows churn.csv", 1, "not a model"),
        ("predict churn.tl --db db", 2, "--rows"),
        ("evaluate churn.tl --db db --examples keys.csv", 1, "no column `churn`"),
    ],
)
def test_bad_input_is_named_and_touches_no_output(cli, tmp_path, line, status, cause):
    option, name = {"l": ("out", "model.tl"), "p": ("out", "scores.csv"), "e": ("report", "page.html")}[line[0]]
    (out := tmp_path / name).write_text("as it was")
    assert cause in cli(f"{line} --{option} {out}", status).partition("error: ")[2]
    assert list(tmp_path.iterdir()) == [out]
    assert out.read_text() == "as it was"
