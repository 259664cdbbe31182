"""A generated shop of any size, whose labels follow planted rules."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from datasets.generators import DAY, EXAMPLE_TIMES, Tables, save

PLANS = ("free", "basic", "premium")
REGIONS = ("north", "east", "south", "west", "centre")
CATEGORIES = (
    "books",
    "garden",
    "toys",
    "music",
    "sports",
    "food",
    "beauty",
    "office",
    "pets",
    "travel",
    "games",
    "art",
)
KINDS = ("refund", "delivery", "billing", "question")

START, END = np.datetime64("2024-01-01", "us"), np.datetime64("2025-01-01", "us")

_ORDERS, _LINES_PER_ORDER, _COMPLAINTS, _TICKETS_PER_COMPLAINT = 8, 2.5, 2, 2  # means; the first and third a customer
_ROWS_PER_CUSTOMER = 1 + _ORDERS * (1 + _LINES_PER_ORDER) + _COMPLAINTS * _TICKETS_PER_COMPLAINT
_CUSTOMERS_PER_CHUNK = 100_000


@dataclass(frozen=True)
class Planted:
    """Holds if a customer has from `least` to `most` rows of `table` in the `days` before the example's time."""

    name: str
    weight: float  # added to the log-odds
    table: str  # orders, order_lines or tickets
    days: int
    least: int = 0
    most: float = np.inf
    only: str | None = None  # counts just the lines of this category, or the tickets of this kind
    plan: str | None = None  # the customer must also be on this plan


PRIOR = -1.5  # the log-odds where no rule holds
PLANTED = (
    Planted("idle_on_free_plan", 2.0, "orders", days=90, most=1, plan="free"),
    Planted("repeated_refunds", 2.5, "tickets", days=30, least=2, only="refund"),
    Planted("bought_garden", -1.5, "order_lines", days=180, least=1, only="garden"),
)


class Shop(NamedTuple):
    db: Path  # customers, products, orders, order_lines and tickets
    examples: Path  # customer_id, time, label
    truth: Path  # for the same rows: customer_id, time, probability, and whether each planted rule holds, by its name


class _Events(NamedTuple):
    customer: np.ndarray  # counted from the chunk's first
    time: np.ndarray
    tag: np.ndarray | None = None  # a position in `tags`
    tags: Sequence[str] = ()


def shop(folder: Path, rows: int, seed: int = 0, examples_each: int = 1, planted: Sequence[Planted] = PLANTED) -> Shop:
    """Write about `rows` rows, and for each customer up to 6 examples, which are not counted among them."""
    random = np.random.default_rng(seed)
    made, customers = shop_in(folder), round(rows / _ROWS_PER_CUSTOMER)
    category = random.permutation(max(10 * len(CATEGORIES), customers // 100)) % len(CATEGORIES)
    products = {
        "product_id": np.arange(len(category)),
        "category": pa.array(CATEGORIES).take(category),
        "price": random.lognormal(3, 0.8, len(category)).round(2),
    }
    save({"products": pa.table(products)}, made.db)
    writers: dict[str, pyarrow.parquet.ParquetWriter] = {}
    written: dict[str, int] = {}
    with ExitStack() as files:
        for first in range(0, customers, _CUSTOMERS_PER_CHUNK):
            ids = np.arange(first, min(first + _CUSTOMERS_PER_CHUNK, customers))
            plan = random.choice(len(PLANS), len(ids), p=(0.5, 0.3, 0.2))
            tables, events = _activity(random, ids, plan, category, written)
            for name, table in (tables | _examples(random, ids, plan, events, examples_each, planted)).items():
                if name not in writers:
                    file = (made.db if name in tables else folder) / f"{name}.parquet"
                    writers[name] = files.enter_context(pyarrow.parquet.ParquetWriter(file, table.schema))
                writers[name].write_table(table)
                written[name] = written.get(name, 0) + len(table)
    return made


def shop_in(folder: Path) -> Shop:
    """The examples and the truth lie outside the database, so that no learner reads them as tables."""
    return Shop(folder / "db", folder / "examples.parquet", folder / "truth.parquet")


def _activity(
    random: np.random.Generator, ids: np.ndarray, plan: np.ndarray, category: np.ndarray, written: dict[str, int]
) -> tuple[Tables, dict[str, _Events]]:
    def owners(counts: np.ndarray) -> np.ndarray:
        return np.repeat(np.arange(len(counts)), counts)

    def moments(count: int, span: np.timedelta64) -> np.ndarray:
        return random.integers(span // np.timedelta64(1, "s"), size=count).astype("timedelta64[s]")

    def keys(table: str, count: int) -> np.ndarray:
        return written.get(table, 0) + np.arange(count)

    buyer = random.permutation(owners(random.poisson(random.gamma(2, _ORDERS / 2, len(ids)))))
    ordered_at, order_id = START + np.sort(moments(len(buyer), END - START)), keys("orders", len(buyer))
    order = owners(1 + random.poisson(_LINES_PER_ORDER - 1, len(buyer)))
    product = random.integers(len(category), size=len(order))

    # Tickets come in bursts of one kind, or two refunds in a month would be too rare to learn from.
    complainer = random.permutation(owners(random.poisson(_COMPLAINTS, len(ids))))
    complaint = owners(1 + random.poisson(_TICKETS_PER_COMPLAINT - 1, len(complainer)))
    kind = random.choice(len(KINDS), len(complainer), p=(0.5, 0.2, 0.15, 0.15))[complaint]
    began = START + np.sort(moments(len(complainer), END - START - 5 * DAY))
    opened_at = began[complaint] + moments(len(complaint), 5 * DAY)

    tables = {
        "customers": {
            "customer_id": ids,
            "plan": pa.array(PLANS).take(plan),
            "region": pa.array(REGIONS).take(random.integers(len(REGIONS), size=len(ids))),
            "signup": (START - random.integers(1, 1000, len(ids)) * DAY).astype("datetime64[D]"),
        },
        "orders": {"order_id": order_id, "customer_id": ids[buyer], "ordered_at": ordered_at},
        "order_lines": {
            "line_id": keys("order_lines", len(order)),
            "order_id": order_id[order],
            "product_id": product,
            "quantity": random.geometric(0.6, len(order)),
        },
        "tickets": {
            "ticket_id": keys("tickets", len(complaint)),
            "customer_id": ids[complainer[complaint]],
            "opened_at": opened_at,
            "kind": pa.array(KINDS).take(kind),
        },
    }
    events = {
        "orders": _Events(buyer, ordered_at),
        "order_lines": _Events(buyer[order], ordered_at[order], category[product], CATEGORIES),
        "tickets": _Events(complainer[complaint], opened_at, kind, KINDS),
    }
    return {name: pa.table(columns) for name, columns in tables.items()}, events


def _examples(
    random: np.random.Generator,
    ids: np.ndarray,
    plan: np.ndarray,
    events: dict[str, _Events],
    each: int,
    planted: Sequence[Planted],
) -> Tables:
    times = random.permuted(np.tile(EXAMPLE_TIMES[:, None], len(ids)), axis=0)[:each]
    holds = {
        rule.name: np.concatenate([_holds(rule, events[rule.table], plan, at) for at in times]) for rule in planted
    }
    log_odds = sum((rule.weight * holds[rule.name] for rule in planted), np.full(times.size, PRIOR))
    probability = 1 / (1 + np.exp(-log_odds))
    keys = {"customer_id": np.tile(ids, len(times)), "time": times.ravel()}
    return {
        "examples": pa.table({**keys, "label": random.random(times.size) < probability}),
        "truth": pa.table({**keys, "probability": probability, **holds}),
    }


def _holds(rule: Planted, events: _Events, plan: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each customer, at that customer's time."""
    age = times[events.customer] - events.time
    counted = (age > 0 * DAY) & (age <= rule.days * DAY)
    if rule.only:
        counted &= events.tag == events.tags.index(rule.only)
    count = np.bincount(events.customer[counted], minlength=len(times))
    return (rule.least <= count) & (count <= rule.most) & (rule.plan is None or plan == PLANS.index(rule.plan))
