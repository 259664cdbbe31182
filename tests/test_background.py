"""Background rules hold as of each example's time."""

import numpy as np
import pandas as pd
import pytest
from companies import TIMES, auroc, code, company, counts, drawn, examples, grid, only, predicted, with_target

import tldb
from datasets.fraud import BACKGROUND, fraud_rings

DB = only(company(), "customers", "products", "orders", "order_lines", "tickets")
NEVER_REFUNDED = 'Content(c) :- customers(customer_id: c), not tickets(customer_id: c, kind: "refund")\n'
TURNOVER = """\
Turnover[c] = quantity * price :- orders(order_id: o, customer_id: c),
    order_lines(order_id: o, product_id: p, quantity: quantity), products(product_id: p, price: price)
"""


@pytest.fixture(scope="module")
def rings():
    return fraud_rings(8000, seed=1)


@pytest.fixture(scope="module")
def fraud_model():
    past = fraud_rings(8000)
    return tldb.learn(past.tables, past.examples, "label", "time", rules=BACKGROUND)


def test_a_recursive_rule_finds_unseen_rings_but_not_those_that_form_later(fraud_model, rings):
    truth = rings.truth.to_pandas().assign(risk=predicted(fraud_model, rings.examples, rings.tables))
    assert auroc(truth.linked, truth.risk) > 0.999
    assert truth.risk[truth.linked].mean() > 0.5
    assert truth.risk[truth.linked_later].max() < 0.05


def test_an_account_without_rows_is_no_suspect(fraud_model, rings):
    assert predicted(fraud_model, {"account_id": [-1], "time": [TIMES[3]]}, rings.tables) < 0.02


def test_a_recursive_rule_ignores_rows_from_the_examples_time_on(fraud_model, rings):
    rows, db = rings.examples.to_pandas(), {name: table.to_pandas() for name, table in rings.tables.items()}
    time = rows.time[rows.label].mode()[0]
    rows = rows[rows.time == time]
    logins, chargebacks = db["logins"], db["chargebacks"]
    past = db | {
        "logins": logins[logins.logged_in_at < time],
        "chargebacks": chargebacks[chargebacks.charged_at < time],
    }
    everyone = rows[["account_id"]].assign(chargeback_id=-1 - rows.index, amount=1.0, charged_at=time)
    expected = predicted(fraud_model, rows, past)
    assert expected.max() > 0.5
    assert predicted(fraud_model, rows, db | {"chargebacks": pd.concat([chargebacks, everyone])}) == pytest.approx(
        expected
    )


def test_why_follows_a_ring_down_to_its_chargeback(fraud_model, rings):
    row = 1 + int(np.argmax(rings.truth["linked"].to_numpy()))
    assert "chargebacks(chargeback_id: " in str(fraud_model.why(rings.examples, rings.tables, row=row))


def never_refunded(rows):
    return counts(rows, DB["tickets"].query("kind == 'refund'"), "opened_at") == 0


def turnover(rows):
    lines = rows.reset_index().merge(DB["orders"]).merge(DB["order_lines"]).merge(DB["products"])
    lines = lines[lines.ordered_at < lines.time]
    return np.bincount(lines["index"], lines.quantity * lines.price, len(rows))


@pytest.fixture(scope="module")
def aggregating_model():
    rows = grid(DB)
    rows["churn"] = drawn(-2 + 4 * (turnover(rows) > 250))
    return tldb.learn(DB, rows, "churn", "time", rules=NEVER_REFUNDED + TURNOVER, depth=1)


def derived(model, query, rows):
    return (
        model.query(query, DB | {"Example": rows}).df().set_axis(range(query.count(",") + 1 + ("[" in query)), axis=1)
    )


def test_an_aggregate_of_the_background_becomes_a_rule(aggregating_model):
    rows = grid(DB)
    assert "Turnover" in code(aggregating_model).partition("Prediction")[0]
    assert auroc(turnover(rows) > 250, predicted(aggregating_model, rows, DB)) > 0.98


def test_an_aggregate_over_undated_lines_counts_those_of_earlier_orders(aggregating_model):
    rows = grid(DB)
    found = derived(aggregating_model, "Turnover[c, t]", rows).set_index([0, 1])[2]
    assert found.reindex(pd.MultiIndex.from_frame(rows), fill_value=0).to_numpy() == pytest.approx(turnover(rows))


def test_a_negation_holds_until_the_row_arrives():
    rows = grid(DB)
    free = rows.merge(DB["customers"]).plan == "free"
    rules = NEVER_REFUNDED + 'Modest(c) :- Content(c), customers(customer_id: c, plan: "free")\n'
    holds = never_refunded(rows) & free
    model = tldb.learn(DB, rows.assign(churn=drawn(-3 + 6 * holds)), "churn", "time", rules=rules, depth=1)
    assert set(derived(model, "Modest(c, t)", rows).itertuples(False, None)) == set(rows[holds].itertuples(False, None))
    assert auroc(holds, predicted(model, rows, DB)) > 0.99


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("Busy(c) :- tikets(customer_id: c)\n", "tikets"),
        ("Busy(c) :- tickets(customer: c)\n", "no column `customer`"),
        ("Busy(c) :- \n", "<rules>"),
        ("Score(c) :- tickets(customer_id: c)\n", "has its own `Score`"),
        ("param W\nBusy[c] = W :- tickets(customer_id: c)\n", "cannot have parameters"),
    ],
)
def test_faulty_background_rules_are_reported(rules, message):
    db = only(DB, "customers", "tickets")
    with pytest.raises(tldb.Error, match=message):
        tldb.learn(db, with_target(examples(db), "churn"), "churn", "time", rules=rules)


def test_a_background_rule_sees_a_target_only_once_its_window_has_closed():
    rows = grid(DB, pd.date_range("2024-03-01", periods=10, freq="20D"))
    rows["churn"] = drawn(np.where(drawn(np.zeros(300), seed=1), 1, -5)[rows.customer_id - 1000])
    db, rules = {"customers": DB["customers"], "reviews": rows}, "Gone(c) :- reviews(customer_id: c, churn: true)\n"
    model = tldb.learn(db, "reviews", "churn", "time", within="30d", rules=rules)
    now = rows[rows.time == rows.time.unique()[3]]
    still_open = rows.time > now.time.iloc[0] - pd.Timedelta(days=30)
    changed = db | {"reviews": rows.assign(churn=rows.churn | still_open)}
    assert "Gone" in code(model).partition("Prediction")[0]
    assert predicted(model, now, changed) == pytest.approx(predicted(model, now, db))


def test_a_background_rule_cannot_read_a_column_that_leaks():
    db = only(DB, "customers", "tickets")
    rows = with_target(examples(db), "churn").drop_duplicates("customer_id")
    db["customers"] = db["customers"].assign(status=np.where(rows.churn, "left", "on"))
    with pytest.raises(tldb.Error, match=r"read `customers\.status`, but it all but gives the target away"):
        tldb.learn(db, rows, "churn", "time", rules='Idle(c) :- customers(customer_id: c, status: "left")\n')
