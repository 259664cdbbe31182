"""Small generated databases for the tests of rule learning, as dicts of pandas frames."""

import re

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01")
TIMES = pd.to_datetime(["2024-05-01", "2024-06-15", "2024-08-01", "2024-09-15", "2024-11-01"])
DAY = pd.Timedelta(days=1)
TIME_COLUMNS = {"orders": "ordered_at", "tickets": "opened_at", "parcels": "sent_at", "scans": "scanned_at"}


def company(customers=300, seed=0):
    """A year of customers, their tickets and orders, the orders' undated lines and parcels, and the parcels' scans."""
    random = np.random.default_rng(seed)

    def moments(count, start=START, days=365):
        return start + pd.to_timedelta(random.integers(1, days * 86_400, count), unit="s")

    def table(key, first, **columns):
        frame = pd.DataFrame({name: np.asarray(values) for name, values in columns.items()})
        frame.insert(0, key, first + np.arange(len(frame)))
        return frame

    people = table(
        "customer_id",
        1000,
        plan=random.choice(["free", "basic", "premium"], customers),
        age=random.integers(18, 80, customers),
    )
    products = table(
        "product_id", 100, category=["books", "garden", "toys", "food"] * 5, price=random.integers(1, 50, 20)
    )
    buyers = np.repeat(people.customer_id, random.poisson(random.gamma(2, 3, customers)))
    orders = table(
        "order_id",
        10_000,
        customer_id=buyers,
        ordered_at=moments(len(buyers)),
        total=random.integers(-10, 100, len(buyers)).astype(float),
        channel=random.choice(["web", "store"], len(buyers)),
    )
    lined = np.repeat(orders.order_id, random.integers(1, 3, len(orders)))
    lines = table(
        "line_id",
        100_000,
        order_id=lined,
        product_id=random.choice(products.product_id, len(lined)),
        quantity=random.integers(1, 5, len(lined)),
    )
    parcels = table(
        "parcel_id",
        200_000,
        order_id=orders.order_id,
        sent_at=moments(len(orders), orders.ordered_at.to_numpy(), 40),
        service=random.choice(["standard", "express"], len(orders), p=[0.85, 0.15]),
    )
    scans = table(
        "scan_id",
        300_000,
        parcel_id=parcels.parcel_id,
        scanned_at=moments(len(parcels), parcels.sent_at.to_numpy(), 40),
        finding=random.choice(["intact", "damaged"], len(parcels), p=[0.85, 0.15]),
    )
    tickets = table(
        "ticket_id",
        400_000,
        customer_id=random.choice(people.customer_id, 10 * customers),
        opened_at=moments(10 * customers),
        kind=random.choice(["refund", "question"], 10 * customers),
    )
    return {
        "customers": people,
        "products": products,
        "orders": orders,
        "order_lines": lines,
        "parcels": parcels,
        "scans": scans,
        "tickets": tickets,
    }


def only(db, *names):
    return {name: db[name] for name in names}


def grid(db, times=TIMES):
    """Each customer at each time."""
    return db["customers"][["customer_id"]].merge(pd.DataFrame({"time": times}), how="cross")


def counts(rows, events, time, days=10_000):
    """For each row, its customer's events in the days before its time."""
    pairs = rows[["customer_id", "time"]].reset_index(drop=True).reset_index().merge(events, on="customer_id")
    inside = (pairs[time] < pairs.time) & (pairs[time] >= pairs.time - days * DAY)
    return np.bincount(pairs["index"][inside], minlength=len(rows))


def refunds(db, rows):
    return counts(rows, db["tickets"].query("kind == 'refund'"), "opened_at", days=30)


def on_free_plan(db, rows):
    return rows.customer_id.map(db["customers"].set_index("customer_id").plan).eq("free").to_numpy()


def drawn(log_odds, seed=0):
    return np.random.default_rng(seed).random(len(log_odds)) < 1 / (1 + np.exp(-log_odds))


def examples(db, seed=0):
    """Targets of all three kinds, which a recent refund and the free plan decide."""
    rows, random = grid(db), np.random.default_rng(seed)
    refunded, free = refunds(db, rows) > 0, on_free_plan(db, rows)
    segment = np.select([refunded, free], ["angry", "thrifty"], "loyal")
    return rows.assign(
        churn=drawn(-2 + 3 * refunded + 1.5 * free, seed),
        segment=np.where(random.random(len(rows)) < 0.2, random.permutation(segment), segment),
        spend=100 - 40 * refunded - 20 * free + random.normal(0, 5, len(rows)),
    )


def with_target(rows, target):
    return rows[["customer_id", "time", target]]


def predicted(model, rows, db, **options):
    return model.predict(rows, db, **options).df()["prediction"].to_numpy()


def auroc(labels, scores):
    labels, ranks = np.asarray(labels, bool), pd.Series(np.asarray(scores)).rank().to_numpy()
    positives = labels.sum()
    return (ranks[labels].sum() - positives * (positives + 1) / 2) / (positives * (len(labels) - positives))


def code(model):
    """The model's text without its comments."""
    return re.sub(r"#.*", "", model.text)


def save(db, folder):
    folder.mkdir()
    for name, frame in db.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder
