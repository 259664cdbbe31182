"""Each database as the peers get it: useful columns chosen, and every hop joined beforehand, with pandas."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bench.task import Task

TIME = "time"


class Star(NamedTuple):
    """Besides `key` and `TIME`, a column holds numbers, or else categories."""

    key: str
    entities: pd.DataFrame
    events: dict[str, pd.DataFrame]


def star_and_examples(name: str, task: Task) -> tuple[Star, pd.DataFrame, pd.DataFrame]:
    """Also the training and the test examples, with `TIME` as their time."""
    star = _STARS[name](Path(task.db))
    return star, *(_dated(pd.read_parquet(file), task.time) for file in (task.train, task.test))


def _f1(db: Path) -> Star:
    drivers = pd.read_csv(db / "drivers.csv", parse_dates=["dob"])
    teams = pd.read_parquet(db / "constructor_standings.parquet", columns=["raceId", "constructorId", "position"])
    results = pd.read_parquet(db / "results.parquet").merge(teams.rename(columns={"position": "team"}), "left")
    results["finished"] = (results.statusId == 1).astype(float)
    events = {
        "results": (results, ["grid", "positionOrder", "points", "laps", "finished", "team"]),
        "standings": (pd.read_parquet(db / "standings.parquet"), ["points", "position", "wins"]),
        "qualifying": (pd.read_parquet(db / "qualifying.parquet"), ["position"]),
    }
    dated = {name: _dated(rows[["driverId", "date", *columns]], "date") for name, (rows, columns) in events.items()}
    return Star("driverId", drivers[["driverId", "nationality"]].assign(born=drivers.dob.dt.year), dated)


def _online_retail(db: Path) -> Star:
    columns = ["CustomerID", "InvoiceNo", "InvoiceDate", "Quantity", "UnitPrice", "Country"]
    lines = pd.read_parquet(db / "transactions.parquet", columns=columns).dropna().astype({"CustomerID": int})
    lines["amount"] = lines.Quantity * lines.UnitPrice
    invoices = lines.groupby(["CustomerID", "InvoiceNo"], as_index=False).agg(
        date=("InvoiceDate", "max"), lines=("amount", "size"), quantity=("Quantity", "sum"), amount=("amount", "sum")
    )
    invoices = _dated(invoices.drop(columns="InvoiceNo"), "date")
    events = {"purchases": invoices[invoices.quantity > 0], "returns": invoices[invoices.quantity <= 0]}
    return Star("CustomerID", lines[["CustomerID", "Country"]].drop_duplicates("CustomerID"), events)


def _berka(db: Path) -> Star:
    loans, disp = pd.read_csv(db / "loan.csv"), pd.read_csv(db / "disp.csv")
    accounts = pd.read_csv(db / "account.csv", usecols=["account_id", "district_id", "frequency"])
    accounts["holders"] = accounts.account_id.map(disp.account_id.value_counts())
    districts = pd.read_csv(db / "district.csv", na_values="?").drop(columns="A2").rename(columns={"A1": "district_id"})
    entities = loans.drop(columns=["date", "status"]).merge(accounts).merge(districts)
    owned = loans[["loan_id", "account_id"]]
    transactions = owned.merge(pd.read_parquet(db / "trans_before_loan.parquet"))
    cards = owned.merge(disp[["disp_id", "account_id"]]).merge(pd.read_csv(db / "card.csv"))
    events = {
        "transactions": _dated(transactions[["loan_id", "date", "type", "k_symbol", "amount", "balance"]], "date"),
        "cards": _dated(cards[["loan_id", "issued", "type"]], "issued"),
    }
    return Star("loan_id", entities.drop(columns=["account_id", "district_id"]), events)


def _shop(db: Path) -> Star:
    customers, products, orders, lines, tickets = (
        pd.read_parquet(db / f"{name}.parquet")
        for name in ("customers", "products", "orders", "order_lines", "tickets")
    )
    lines = lines.merge(orders).merge(products)
    events = {
        "orders": _dated(orders[["customer_id", "ordered_at"]], "ordered_at"),
        "lines": _dated(lines[["customer_id", "ordered_at", "quantity", "price", "category"]], "ordered_at"),
        "tickets": _dated(tickets[["customer_id", "opened_at", "kind"]], "opened_at"),
    }
    return Star("customer_id", customers.drop(columns="signup"), events)


def _dated(rows: pd.DataFrame, time: str) -> pd.DataFrame:
    return rows.rename(columns={time: TIME}).astype({TIME: "datetime64[ns]"})


_STARS = {"f1": _f1, "online_retail": _online_retail, "berka": _berka, "shop": _shop}
