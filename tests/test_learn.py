"""What `learn` finds, in databases of many shapes, and within which limits."""

import re

import duckdb
import numpy as np
import pandas as pd
import pytest
from companies import (
    DAY,
    TIMES,
    auroc,
    code,
    company,
    drawn,
    examples,
    on_free_plan,
    only,
    predicted,
    refunds,
    with_target,
)

import tldb
from datasets.shop import PLANTED, shop

DB = only(company(), "customers", "tickets")
ROWS = examples(DB)
CHURN = with_target(ROWS, "churn")


def learn(db=DB, rows=CHURN, **options):
    return tldb.learn(db, rows, "churn", "time", **options)


def rules(model):
    return [line for line in model.text.splitlines() if line.startswith("Score[")]


def weights(model):
    return [float(line.split(" = ")[1].split()[0]) for line in rules(model)]


@pytest.fixture(scope="module")
def model():
    return learn()


@pytest.fixture(scope="module")
def expected(model):
    return pytest.approx(predicted(model, CHURN, DB), abs=0.01)


def test_the_planted_rules_are_found_and_no_others(model):
    prior, refunded, free = rules(model)
    assert "prior" in prior
    assert "TicketsCountRefund_30d[customer, t] >= 1" in refunded
    assert 'plan: "free"' in free
    assert weights(model) == pytest.approx([-2, 3, 1.5], abs=0.3)


def test_a_rules_comment_gives_its_support_and_effect(model):
    support, odds = re.search(r"# (\d+)% of examples; odds × ([\d.]+)", rules(model)[1]).groups()
    assert int(support) == round(100 * np.mean(refunds(DB, CHURN) > 0))
    assert float(odds) == pytest.approx(np.exp(weights(model)[1]), rel=0.01)


def test_the_header_records_the_task_the_data_and_the_version(model):
    header = model.text.partition("\n\n")[0]
    for fact in (tldb.__version__, "1,500", "customers (300 rows", "tickets (3,000 rows", '"churn"', '"binary"'):
        assert fact in header


def test_the_rules_of_a_generated_shop_are_found(tmp_path):
    made = shop(tmp_path, 150_000)
    model, truth = tldb.learn(made.db, made.examples, "label", "time"), pd.read_parquet(made.truth)
    for planted in PLANTED:
        assert f'"{planted.only or planted.plan}"' in code(model)
    assert len(rules(model)) <= 50
    assert np.abs(predicted(model, made.examples, made.db) - truth.probability).mean() < 0.04


def test_thousands_of_rows_do_not_saturate_and_none_give_the_prior():
    rows = ROWS.assign(churn=drawn(-1.5 + 0.4 * refunds(DB, ROWS)))
    model = learn(rows=with_target(rows, "churn"))
    flood = pd.DataFrame({"ticket_id": range(5000), "customer_id": 1, "opened_at": TIMES[2] - DAY, "kind": "refund"})
    db = DB | {"tickets": pd.concat([DB["tickets"], flood])}
    busy, silent = predicted(model, pd.DataFrame({"customer_id": [1, 2], "time": TIMES[2]}), db)
    assert 0.1 < silent < 0.3
    assert silent < busy < 0.9


def test_refitting_keeps_the_rules_and_follows_new_data(model):
    refitted = tldb.learn(DB, CHURN.assign(churn=~CHURN.churn), refit=model)
    assert re.sub(r"= -?[\d.]+ :-", "", code(refitted)) == re.sub(r"= -?[\d.]+ :-", "", code(model))
    assert weights(refitted) == pytest.approx([-weight for weight in weights(model)], abs=0.1)


def test_refitting_weighs_a_rule_that_was_written_with_a_small_weight(model):
    doubted = tldb.Program(model.text.replace(f"= {weights(model)[1]} :-", "= 0.01 :-"))
    assert weights(doubted)[1] == 0.01
    assert weights(tldb.learn(DB, CHURN, refit=doubted))[1] > 2


def test_refitting_refuses_options_that_would_change_the_rules(model):
    with pytest.raises(tldb.Error, match="max_rules"):
        tldb.learn(DB, CHURN, refit=model, max_rules=2)


@pytest.mark.parametrize(
    ("limit", "absent", "present"),
    [
        ({"tables": ["customers"]}, "tickets", "free"),
        ({"ignore": ["customers.plan"]}, "plan", "refund"),
        ({"depth": 0}, "Tickets", "free"),
        ({"max_rules": 2}, "free", "refund"),
    ],
)
def test_limits_are_kept(limit, absent, present):
    text = code(learn(**limit))
    assert absent not in text and present in text


def test_a_corrected_schema_links_what_names_do_not(expected):
    db = DB | {"tickets": DB["tickets"].rename(columns={"customer_id": "raised"})}
    corrected = tldb.schema(DB).partition("[tickets]")[0] + (
        '[tickets]\nkey = "ticket_id"\ntime = "opened_at"\n'
        'links = [{ columns = ["raised"], table = "customers", key = ["customer_id"] }]\n'
    )
    assert predicted(learn(db, schema=corrected), CHURN, db) == expected


def test_composite_keys_and_odd_names_and_values(expected):
    def odd(frame):
        keys = {"Shop ID": frame.customer_id % 7, "customer no": frame.customer_id // 7}
        frame = frame.assign(**keys).drop(columns="customer_id").rename(columns={"plan": "not", "opened_at": "t"})
        return frame.replace({"free": "fr\"e'e\\ # new\nline", "refund": "退款", "question": ""})

    db = {"My Customers": odd(DB["customers"]), "support-tickets": odd(DB["tickets"])}
    assert predicted(learn(db, odd(CHURN)), odd(CHURN), db) == expected


def test_times_in_other_zones_and_units(expected):
    opened_at = DB["tickets"].opened_at.astype("datetime64[s]").dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    time = CHURN.time.astype("datetime64[ns]").dt.tz_localize("UTC").dt.tz_convert("America/New_York")
    db, rows = DB | {"tickets": DB["tickets"].assign(opened_at=opened_at)}, CHURN.assign(time=time)
    assert predicted(learn(db, rows), rows, db) == expected


def test_a_duckdb_file_that_holds_its_examples_is_left_unchanged(tmp_path, expected):
    with duckdb.connect(file := tmp_path / "company.duckdb") as connection:
        for name, frame in (DB | {"labels": CHURN}).items():
            connection.register("frame", frame)
            connection.execute(
                f"CREATE TABLE {name} AS SELECT * REPLACE (md5(customer_id::TEXT)::UUID AS customer_id) FROM frame"
            )
        connection.execute("ALTER TABLE tickets ALTER kind TYPE ENUM ('refund', 'question')")
    before = file.read_bytes()
    assert predicted(learn(file, "labels"), "labels", file) == expected
    assert file.read_bytes() == before


def test_a_flat_table_needs_no_database(expected):
    flat = CHURN.merge(DB["customers"]).assign(refunds=refunds(DB, CHURN))[["plan", "age", "refunds", "churn"]]
    model = tldb.learn(None, flat.assign(churn=np.where(flat.churn, "yes", "no")), "churn")
    assert predicted(model, flat.drop(columns="churn"), None) == expected


def test_the_rows_of_a_table_are_predicted_by_their_key():
    tickets = DB["tickets"]
    log_odds = -1 + 2 * tickets.kind.eq("refund").to_numpy() + on_free_plan(DB, tickets)
    db = DB | {"tickets": tickets.assign(escalated=drawn(log_odds))}
    model = tldb.learn(db, "tickets", "escalated", "opened_at")
    scores = predicted(model, tickets[["ticket_id"]], DB)
    assert scores == pytest.approx(1 / (1 + np.exp(-log_odds)), abs=0.05)


def test_missing_and_infinite_values_are_survived():
    tickets = DB["tickets"]
    holes = {name: tickets[name].mask(tickets.index % 50 == k) for k, name in enumerate(tickets.columns[1:])}
    db = DB | {"tickets": tickets.assign(**holes, effort=np.resize([1, 2.5, np.inf, np.nan, 7], len(tickets)))}
    model = learn(db, CHURN.assign(churn=CHURN.churn.astype(float).mask(CHURN.index % 10 == 0)))
    assert "150 examples without a target" in model.text
    assert auroc(CHURN.churn, predicted(model, CHURN, db)) > 0.78


def test_a_number_far_from_zero_is_estimated_as_well_as_any():
    rows = with_target(ROWS, "spend").assign(spend=ROWS.spend + 1_234_567)
    assert np.abs(predicted(tldb.learn(DB, rows, "spend", "time"), rows, DB) - rows.spend).mean() < 4.5
