"""Generated fraud rings, which only a recursive rule can tell from households.

Accounts form chains, in which neighbours share a device. Rings and households have the same shapes and habits, but the
first account of a ring has had a chargeback. The examples are the accounts that are four or more from the first.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from datasets.generators import DAY, EXAMPLE_TIMES, Tables

BACKGROUND = """\
Tainted(a) :- chargebacks(account_id: a)
Tainted(b) :- Tainted(a), logins(account_id: a, device_id: d), logins(account_id: b, device_id: d)
"""

_NEAREST, _MOST_EXAMPLES = 4, 4  # in a chain: the position of the first example, and how many follow from there
_POSITIVES, _RISK_IN_A_RING, _LATE_LINKS = 0.005, 0.8, 0.2


class Fraud(NamedTuple):
    tables: Tables  # accounts, devices, logins and chargebacks
    examples: pa.Table  # account_id, time, label: a chargeback within 30 days
    truth: pa.Table  # for the same rows: account_id, time, distance, linked, linked_later


def fraud_rings(examples: int = 20_000, seed: int = 0) -> Fraud:
    """About that many examples, 0.5% of them positive.

    An example is `linked` if at its time a chain leads to an earlier chargeback, `distance` accounts away. It is
    `linked_later` if its ring's first link is only formed afterwards. It is then as likely to be positive, but nothing
    that is known at its time says so.
    """
    random = np.random.default_rng(seed)

    def days(most: int, count: int) -> np.ndarray:
        return random.integers(1, most * 86_400, count).astype("timedelta64[s]")

    def chosen(share: float, count: int) -> np.ndarray:
        return random.permutation(count) < round(share * count)

    chains = round(examples / ((1 + _MOST_EXAMPLES) / 2))
    number, rings = np.arange(chains), max(1, round(chains * _POSITIVES / _RISK_IN_A_RING))
    size = _NEAREST + 1 + number % _MOST_EXAMPLES
    chain = np.repeat(number, size)
    accounts, position = len(chain), np.arange(len(chain)) - np.repeat(size.cumsum() - size, size)
    time = random.choice(EXAMPLE_TIMES, chains)[chain]  # one for a chain, so no example follows a neighbour's label
    in_ring = chain < rings
    late = np.concatenate([chosen(_LATE_LINKS, rings), chosen(_LATE_LINKS, chains - rings)])[chain]
    is_example = position >= _NEAREST
    label = in_ring & is_example
    label[label] = chosen(_RISK_IN_A_RING, label.sum())
    account_id, device_id = random.permutation(accounts), random.permutation(accounts)  # so that ids say nothing

    # Each account uses its own device, and the one of the account before it.
    followers = np.flatnonzero(position)
    user, device = (
        np.concatenate([np.arange(accounts), followers]),
        np.concatenate([np.arange(accounts), followers - 1]),
    )
    link = np.repeat(np.arange(len(user)), 1 + random.poisson(1, len(user)))
    user, device = user[link], device[link]
    afterwards = late[user] & (position[user] == 1) & (user != device)
    logged_in_at = time[user] + np.where(afterwards, days(30, len(user)), -days(180, len(user)))

    charged = np.flatnonzero(label | (in_ring & (position == 0)))
    charged_at = time[charged] + np.where(label[charged], 1, -1) * days(30, len(charged))

    tables = {
        "accounts": pa.table(
            {
                "account_id": np.arange(accounts),
                "tier": random.choice(["standard", "plus", "business"], accounts),
                "opened": (EXAMPLE_TIMES[0] - random.integers(181, 1000, accounts) * DAY).astype("datetime64[D]"),
            }
        ),
        "devices": pa.table(
            {"device_id": np.arange(accounts), "kind": random.choice(["phone", "tablet", "laptop"], accounts)}
        ),
        "logins": _log(
            "login_id", "logged_in_at", logged_in_at, account_id=account_id[user], device_id=device_id[device]
        ),
        "chargebacks": _log(
            "chargeback_id",
            "charged_at",
            charged_at,
            account_id=account_id[charged],
            amount=random.lognormal(4, 1, len(charged)).round(2),
        ),
    }
    known = {"label": label, "distance": position, "linked": in_ring & ~late, "linked_later": in_ring & late}
    rows = pa.table({"account_id": account_id, "time": time, **known}).filter(is_example).sort_by("account_id")
    return Fraud(tables, rows.select(["account_id", "time", "label"]), rows.drop_columns("label"))


def _log(key: str, time: str, times: np.ndarray, **columns: np.ndarray) -> pa.Table:
    """Rows that are numbered in the order of their times."""
    return pa.table({**columns, time: times}).sort_by(time).add_column(0, key, pa.array(np.arange(len(times))))
