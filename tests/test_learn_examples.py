"""Examples that are built from a question, against the same computation in pandas."""

import re

import numpy as np
import pandas as pd
import pytest
from companies import DAY, company, counts, grid, only

import tldb

WINDOW, END = 30 * DAY, pd.Timestamp("2024-12-01")


def on_whole_days():
    """Many orders then lie exactly at the start or the end of a window."""
    db = only(company(), "customers", "orders", "order_lines")
    orders = db["orders"].assign(ordered_at=db["orders"].ordered_at.dt.floor("D"))
    orders = orders[orders.ordered_at <= END]
    return db | {"orders": orders, "order_lines": db["order_lines"].merge(orders[["order_id"]])}


DB = on_whole_days()
ORDERS = DB["orders"]


def header(model):
    count, first, last = re.search(r"# examples: ([\d,]+), from (\S+) to (\S+)", model.text).groups()
    return int(count.replace(",", "")), pd.Timestamp(first), pd.Timestamp(last)


def active(times, days=90):
    rows = grid(DB, times)
    return rows[counts(rows, ORDERS, "ordered_at", days) > 0]


def ahead(rows, events):
    return counts(rows.assign(time=rows.time + WINDOW), events, "ordered_at", WINDOW.days)


def labels(model, rows, db=DB):
    found = model.query("Label", db | {"Example": rows}).df().iloc[:, -1]
    return found.to_numpy(float)


@pytest.fixture(scope="module")
def churn():
    return tldb.learn(DB, for_="customers.customer_id", predict="count(orders where total > 0) == 0", within="30d")


def test_examples_are_the_active_customers_at_regular_times(churn):
    count, first, last = header(churn)
    rows = active(pd.date_range(first, last, freq=WINDOW))
    assert last == END - WINDOW
    assert count == len(rows)
    base = float(re.search(r'"base": ([\d.]+)', churn.text)[1])
    assert base == pytest.approx(np.mean(ahead(rows, ORDERS.query("total > 0")) == 0))


def test_a_window_holds_its_start_but_not_its_end(churn):
    rows = grid(DB)
    assert list(labels(churn, rows)) == list(ahead(rows, ORDERS.query("total > 0")) == 0)


def test_predicting_at_a_date_scores_the_population(churn):
    found = churn.predict(db=DB, at=END + DAY).df()
    assert list(found) == ["customer_id", "date", "prediction"]
    assert list(found.customer_id) == list(active([END + DAY]).customer_id)
    assert set(found.date) == {(END + DAY).date()}


def test_evaluating_at_a_date_labels_the_population(churn):
    rows = active([END - WINDOW])
    gone, chance = ahead(rows, ORDERS.query("total > 0")) == 0, churn.predict(db=DB, at=END - WINDOW).df().prediction
    loss = -np.log(np.where(gone, chance, 1 - chance)).mean()
    assert churn.evaluate(db=DB, at=END - WINDOW)["log_loss"] == pytest.approx(loss)


def test_a_window_past_the_end_of_the_data_is_not_evaluated(churn):
    with pytest.raises(tldb.Error, match="past the end of the data"):
        churn.evaluate(db=DB, at=END - WINDOW + DAY)


def test_refitting_builds_examples_whose_windows_close_by_until(churn):
    until = pd.Timestamp("2024-08-20")
    assert header(tldb.learn(DB, refit=churn, until=until))[2] == until - WINDOW


def test_where_and_every_choose_the_examples_of_a_sum_over_undated_lines():
    where = "plan = 'free' and count(orders within 45d) > 0"
    model = tldb.learn(
        DB, for_="customers", predict="sum(order_lines.quantity)", within="30d", every="2w", where=where, max_rules=3
    )
    count, first, last = header(model)
    rows = active(pd.date_range(first, last, freq="14D"), days=45).merge(DB["customers"]).query("plan == 'free'")
    lines = DB["order_lines"].merge(ORDERS)
    assert count == len(rows)
    assert list(labels(model, rows[["customer_id", "time"]])) == list(
        ahead(rows, lines.loc[lines.index.repeat(lines.quantity)])
    )


def test_one_flat_table_of_events_is_enough():
    db = {"sales": ORDERS.drop(columns="order_id")}
    model = tldb.learn(db, for_="sales.customer_id", predict="exists(sales)", within="30d", max_rules=3)
    count, first, last = header(model)
    assert count == len(active(pd.date_range(first, last, freq=WINDOW)))
    result = model.evaluate(db=db, at=last)
    assert result["log_loss"] < result["base_log_loss"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"for_": "clients.id"}, "no table `clients`"),
        ({"for_": "customers.number"}, "no column `number`"),
        ({"predict": "count(order) == 0"}, "did you mean `orders`"),
        ({"predict": "sum(orders)"}, "needs a column"),
        ({"predict": "count(orders where channel == web)"}, "text takes quotes"),
        ({"predict": "count(orders) >= 0"}, "one class only"),
        ({"within": "soon"}, "takes a duration"),
        ({"within": "2y"}, "too few for a window"),
        ({"where": "age > 500"}, "population is empty"),
    ],
)
def test_a_faulty_question_is_reported(options, message):
    question = {"for_": "customers", "predict": "count(orders) == 0", "within": "30d"}
    with pytest.raises(tldb.Error, match=message):
        tldb.learn(only(DB, "customers", "orders"), **question | options)


def test_a_stray_late_date_does_not_extend_the_data():
    question = {"for_": "customers.customer_id", "predict": "count(orders) == 0", "within": "30d", "max_rules": 2}
    stray = ORDERS.tail(1).assign(order_id=10**6, ordered_at=END + 200 * DAY)
    clean, untidy = (tldb.learn(db, **question) for db in (DB, DB | {"orders": pd.concat([ORDERS, stray])}))
    assert header(untidy) == header(clean)
    late = clean.predict(db=DB, at="2025-06-01", until="2024-10-31").df()
    assert list(late.prediction) == list(clean.predict(db=DB, at="2024-11-01", until="2024-10-31").df().prediction)
    assert set(pd.to_datetime(late.date)) == {pd.Timestamp("2025-06-01")}
