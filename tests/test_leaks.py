"""An example sees nothing of its future, however the future is planted."""

import numpy as np
import pandas as pd
import pytest
from companies import (
    DAY,
    TIME_COLUMNS,
    TIMES,
    auroc,
    code,
    company,
    counts,
    drawn,
    examples,
    grid,
    only,
    predicted,
    with_target,
)

import tldb

SMALL = only(company(), "customers", "tickets")
CHURN = with_target(examples(SMALL), "churn")


def learn(db, rows, **options):
    return tldb.learn(db, rows, "churn", "time", **options)


def left_out(model):
    return "\n".join(line for line in model.text.splitlines() if line.startswith("# left out"))


def appended(frame, **columns):
    """The frame with more rows, whose keys follow its own."""
    added, key = pd.DataFrame({name: np.asarray(values) for name, values in columns.items()}), frame.columns[0]
    return pd.concat([frame, added.assign(**{key: frame[key].max() + 1 + added.index})], ignore_index=True)


def is_future(db, name, time):
    if name == "order_lines":
        return db[name].order_id.isin(db["orders"].order_id[is_future(db, "orders", time)])
    return db[name][TIME_COLUMNS[name]] >= time


def without_future(db, time):
    return db | {name: db[name][~is_future(db, name, time)] for name in [*TIME_COLUMNS, "order_lines"] if name in db}


def with_another_future(db, time):
    """Every later row is moved to that very time, and made to count."""
    changes = {
        "orders": {"ordered_at": time, "total": 1e6},
        "order_lines": {"product_id": 101, "quantity": 1000},
        "tickets": {"opened_at": time, "kind": "refund"},
        "parcels": {"sent_at": time, "service": "express"},
        "scans": {"scanned_at": time, "finding": "damaged"},
    }
    changed = {name: frame.copy() for name, frame in db.items()}
    for name, values in changes.items():
        changed[name].loc[is_future(db, name, time), list(values)] = list(values.values())
    return changed


@pytest.fixture(scope="module")
def deep():
    """A model whose target depends on the past of the first, second and third hop, and of undated lines."""
    db = company(400)
    rows, parcels = grid(db), db["parcels"].merge(db["orders"])
    causes = [
        (db["tickets"].query("kind == 'refund'"), "opened_at", 30),
        (parcels.query("service == 'express'"), "sent_at", 90),
        (db["scans"].merge(parcels).query("finding == 'damaged'"), "scanned_at", 90),
        (db["order_lines"].merge(db["orders"]).merge(db["products"]).query("category == 'garden'"), "ordered_at", 90),
    ]
    rows["churn"] = drawn(-3 + 2.5 * sum(counts(rows, *cause) > 0 for cause in causes))
    return db, rows, learn(db, rows)


def test_signals_are_found_at_every_hop(deep):
    for value in ("refund", "express", "damaged", "garden"):
        assert f'"{value}"' in code(deep[2])


def test_depth_counts_the_hops(deep):
    text = code(learn(*deep[:2], depth=2))
    assert "parcels(" in text and "scans(" not in text


@pytest.mark.parametrize("changed", [without_future, with_another_future])
def test_rows_from_an_examples_time_on_change_no_prediction(deep, changed):
    db, rows, model = deep
    rows = rows[rows.time == TIMES[2]]
    assert predicted(model, rows, changed(db, TIMES[2])) == pytest.approx(predicted(model, rows, db), abs=1e-12)


def test_rows_just_before_an_examples_time_are_seen(deep):
    db, rows, model = deep
    rows, changed = rows[rows.time == TIMES[2]], with_another_future(db, TIMES[2] - pd.Timedelta(microseconds=1))
    assert predicted(model, rows, changed).mean() > predicted(model, rows, db).mean() + 0.2


def test_renumbered_identifiers_and_reordered_rows_change_no_prediction(deep):
    db, rows, model = deep

    def renumbered(frame):
        return frame.assign(**{name: frame[name] * 7919 % 1_000_003 for name in frame if name.endswith("_id")})

    other = {name: renumbered(frame).sample(frac=1, random_state=0) for name, frame in db.items()}
    expected = predicted(model, rows, db)
    assert predicted(model, renumbered(rows), other) == pytest.approx(expected, abs=1e-12)
    relearned = learn(other, renumbered(rows).sample(frac=1, random_state=0))
    assert predicted(relearned, renumbered(rows), other) == pytest.approx(expected, abs=1e-3)


def test_an_identifier_that_sorts_the_classes_is_not_used():
    rows = CHURN.assign(churn=CHURN.customer_id < 1150)
    rows = rows[rows.customer_id % len(TIMES) == TIMES.get_indexer(rows.time)]
    unseen = pd.DataFrame({"customer_id": [1, 1_000_000], "time": TIMES[0]})
    low, high = predicted(learn(SMALL, rows), unseen, SMALL)
    assert low == high


def test_planted_futures_teach_nothing_at_any_hop():
    db = company()
    rows = (
        db["orders"][db["orders"].ordered_at < TIMES[0] - 40 * DAY].merge(db["parcels"]).drop_duplicates("customer_id")
    )
    rows = rows.assign(time=np.random.default_rng(0).choice(TIMES, len(rows)), churn=drawn(np.zeros(len(rows)), seed=1))
    gone = rows[rows.churn]
    db["tickets"] = appended(db["tickets"], customer_id=gone.customer_id, opened_at=gone.time, kind="planted")
    db["parcels"] = appended(db["parcels"], order_id=gone.order_id, sent_at=gone.time + DAY, service="planted")
    db["scans"] = appended(db["scans"], parcel_id=gone.parcel_id, scanned_at=gone.time, finding="planted")
    db["products"] = appended(db["products"], category=["planted"], price=1)
    db["orders"] = appended(db["orders"], customer_id=gone.customer_id, ordered_at=gone.time, total=1, channel="web")
    db["order_lines"] = appended(
        db["order_lines"], order_id=db["orders"].order_id[-len(gone) :], product_id=120, quantity=1
    )
    model = learn(db, rows := with_target(rows, "churn"))
    assert "planted" not in code(model)
    assert auroc(rows.churn, predicted(model, rows, db)) < 0.85


def test_a_row_that_is_dated_by_its_day_is_seen_from_the_next_day_on():
    db = SMALL | {"tickets": SMALL["tickets"].assign(opened_at=SMALL["tickets"].opened_at.dt.date)}
    model = learn(db, CHURN.assign(time=CHURN.time + DAY / 2))
    db["tickets"] = appended(db["tickets"], customer_id=[1], opened_at=[TIMES[0].date()], kind="refund")
    rows = pd.DataFrame({"customer_id": 1, "time": [TIMES[0] - DAY / 2, TIMES[0] + DAY / 2, TIMES[0] + DAY]})
    before, same_day, next_day = predicted(model, rows, db)
    assert before == same_day < next_day


@pytest.fixture(scope="module")
def overwritten():
    """Customers as they are at the end: those who left ordered last before they did, and their status says so."""
    rows = CHURN[CHURN.customer_id % len(TIMES) == TIMES.get_indexer(CHURN.time)].reset_index(drop=True)
    customers = SMALL["customers"].assign(
        status=np.where(rows.churn ^ (rows.index % 40 == 0), "left", "paying"),
        last_order_at=rows.time + np.where(rows.churn, -1, 1) * (1 + rows.index % 50) * DAY,
    )
    return SMALL | {"customers": customers}, rows


def test_overwritten_columns_are_left_out_and_named(overwritten):
    model = learn(*overwritten)
    for column in ("status", "last_order_at"):
        assert f"customers.{column}" in left_out(model)
        assert column not in code(model)


@pytest.mark.parametrize(("admitted", "other"), [("status", "last_order_at"), ("last_order_at", "status")])
def test_an_overwritten_column_can_be_admitted(overwritten, admitted, other):
    db, rows = overwritten
    model = learn(db, rows, admit=f"customers.{admitted}")
    assert admitted in code(model) and admitted not in left_out(model)
    assert other in left_out(model) and other not in code(model)
    assert auroc(rows.churn, predicted(model, rows, db)) > 0.95


def test_a_second_timestamp_of_a_child_row_tells_nothing_by_being_there():
    tickets = SMALL["tickets"].merge(CHURN[CHURN.time == TIMES[2]])
    closed_at = (tickets.opened_at.clip(lower=TIMES[2]) + DAY).where(~tickets.churn)
    db = SMALL | {"tickets": tickets.drop(columns=["time", "churn"]).assign(closed_at=closed_at)}
    model = learn(db, CHURN[CHURN.time == TIMES[2]])
    assert "tickets.closed_at" in left_out(model)
    assert "closed_at" not in code(model)


def test_an_overwritten_status_of_child_rows_is_left_out():
    rows = CHURN[CHURN.time == TIMES[2]]
    status = np.where(SMALL["tickets"].customer_id.isin(rows.customer_id[rows.churn]), "cancelled", "open")
    model = learn(SMALL | {"tickets": SMALL["tickets"].assign(status=status)}, rows)
    assert "tickets.status" in left_out(model)
    assert "status" not in code(model)


@pytest.fixture(scope="module")
def reviews():
    """Examples that are a table of the database. Each customer has a lasting habit that no other table shows."""
    rows = grid(SMALL, pd.date_range("2024-03-01", periods=10, freq="20D"))
    rows["churn"] = drawn(np.where(drawn(np.zeros(300), seed=1), 2, -2)[rows.customer_id - 1000])
    return {"customers": SMALL["customers"], "reviews": rows}


def test_earlier_targets_are_no_input_if_their_window_is_unknown(reviews):
    model, rows = learn(reviews, "reviews"), reviews["reviews"]
    flipped = reviews | {"reviews": rows.assign(churn=~rows.churn)}
    assert predicted(model, rows, flipped) == pytest.approx(predicted(model, rows, reviews))


def test_a_target_is_an_input_once_its_window_has_closed(reviews):
    model, rows = learn(reviews, "reviews", within="30d"), reviews["reviews"]
    now = rows[rows.time == rows.time.unique()[6]]

    def after_flipping(days_back):
        flipped = rows.churn ^ (rows.time > now.time.iloc[0] - days_back * DAY)
        return predicted(model, now, reviews | {"reviews": rows.assign(churn=flipped)})

    expected = predicted(model, now, reviews)
    assert auroc(now.churn, expected) > 0.75
    assert after_flipping(30) == pytest.approx(expected)
    assert after_flipping(50) != pytest.approx(expected)


def test_learning_until_a_date_is_learning_from_a_database_that_ends_there():
    until = TIMES[3] + DAY
    hidden, cut = learn(SMALL, CHURN, until=until), learn(without_future(SMALL, until), CHURN[CHURN.time < until])
    assert code(hidden) == code(cut)
    assert "# examples: 1,200" in hidden.text


def test_until_leaves_out_examples_whose_window_is_still_open():
    assert "# examples: 900" in learn(SMALL, CHURN, until=TIMES[3] + DAY, within="30d").text


def test_until_hides_later_rows_from_predictions(deep):
    db, rows, model = deep
    until = TIMES[2] - DAY
    expected = predicted(model, rows, db, until=until)
    assert predicted(model, rows, with_another_future(db, TIMES[2]), until=until) == pytest.approx(expected)
    assert expected != pytest.approx(predicted(model, rows, db))
