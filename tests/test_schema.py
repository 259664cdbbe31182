"""Schema discovery on generated company databases."""

import datetime
import random
import subprocess
import sys

import duckdb
import pyarrow as pa
import pytest

import tldb
from tldb.discovery import overlap, profile
from tldb.discovery.discover import describe_examples, discover
from tldb.discovery.model import Link
from tldb.discovery.text import read_schema, schema_text


def ids(count, start=1):
    return list(range(start, start + count))


def picks(values, count, seed=0):
    return random.Random(seed).choices(list(values), k=count)


def days(count, seed=0, start=0, span=300):
    return [datetime.date(2021, 1, 1) + datetime.timedelta(n) for n in picks(range(start, start + span), count, seed)]


def later(dates, by):
    return [date + datetime.timedelta(by) for date in dates]


def sometimes(values):
    return [value if k % 3 == 0 else None for k, value in enumerate(values)]


def session(tables):
    return tldb.connect({name: pa.table(columns) for name, columns in tables.items()}).session()


def found(tables):
    with session(tables) as opened:
        return discover(opened)


def links(schema):
    return {f"{t.name}.{'+'.join(link.columns)} {link.table}" for t in schema.values() for link in t.links}


def shop():
    return {
        "customers": {
            "id": ids(60),
            "last_name": [f"Name{chr(97 + k % 20)}" for k in range(60)],
            "age": picks(range(18, 60), 60),
            "segment": picks("abc", 60),
            "zip": picks(range(10000, 10020), 60),
            "signed_up": days(60, start=-300),
        },
        "products": {"id": ids(25), "name": [f"Sort {k}" for k in range(25)], "price": [k + 0.5 for k in range(25)]},
        "orders": {
            "id": ids(300),
            "customer_id": picks(ids(60), 300),
            "placed": days(300),
            "paid": picks([True, False], 300),
        },
        "order_lines": {
            "id": ids(900),
            "order_id": picks(ids(300), 900),
            "product_id": picks(ids(25), 900, 1),
            "quantity": picks(ids(25), 900, 2),
            "store_id": picks(ids(25), 900, 3),
        },
    }


SHOP_LINKS = {"orders.customer_id customers", "order_lines.order_id orders", "order_lines.product_id products"}


def test_a_shop():
    schema = found(shop())
    assert links(schema) == SHOP_LINKS
    assert {table.key for table in schema.values()} == {("id",)}
    assert [table.time for table in schema.values()] == ["signed_up", None, "placed", None]
    assert list(schema["customers"].roles.values()) == ["id", "unused", "number", "category", "id", "time"]
    assert list(schema["products"].roles.values()) == ["id", "category", "number"]
    assert schema["orders"].roles["paid"] == "category"
    assert schema["order_lines"].distinct["quantity"] == 25


def test_renumbering_and_reordering_change_nothing():
    tables, numbers = shop(), random.Random(1).sample(range(10**6), 901)
    for columns in tables.values():
        for name, values in columns.items():
            columns[name] = [numbers[v] for v in reversed(values)] if name.split("_")[-1] == "id" else values[::-1]
    assert found(tables) == found(shop())


def test_samples_of_large_tables_agree(monkeypatch):
    for module in (profile, overlap):
        monkeypatch.setattr(module, "LARGE", 100)
    monkeypatch.setattr(profile, "_SAMPLE", 80)
    schema = found(shop())
    assert links(schema) == SHOP_LINKS
    assert schema["order_lines"].key == ("id",)


@pytest.mark.parametrize(
    ("parent", "key", "column"),
    [
        ("Customer", "CustomerId", "customerID"),
        ("customers", "id", "cust_no"),
        ("customer", "c_custkey", "o_custkey"),
        ("tbl_companies", "ID", "companyid"),
        ("dim_address", "address_key", "billing_address_key"),
        ("accounts", "number", "from_account"),
        ("accounts", "id", "sender_id"),
        ("customers", "id", "client"),
        ("people", "id", "person2"),
        ("staff", "id", "SalesRepId"),
        ("users", "id", "created_by"),
        ("region", "F1", "region_id"),
        ("departments", "id", "DEPTNO"),
        ("nodes", "node", "src"),
    ],
)
def test_spellings_of_a_link(parent, key, column):
    tables = {
        parent: {key: ids(40), "weight": picks(range(9), 40)},
        "colours": {"id": ids(400)},
        "deals": {"id": ids(200), column: picks(ids(40), 200), "position": picks(ids(40), 200, 1)},
    }
    schema = found(tables)
    assert links(schema) == {f"deals.{column} {parent}"}
    assert (schema["deals"].roles[column], schema["deals"].roles["position"]) == ("id", "number")


def test_a_longer_table_name_is_no_parent():
    tables = {
        "orders": {"orderid": ids(50)},
        "orderitems": {"orderitemid": ids(200), "orderid": picks(ids(50), 200)},
        "order_notes": {"id": ids(90), "order_id": picks(ids(50), 90), "num_orders": picks(ids(50), 90)},
    }
    assert links(found(tables)) == {"orderitems.orderid orders", "order_notes.order_id orders"}


def test_self_references_and_text_keys_with_other_names():
    codes = [f"X{k}" for k in range(30)]
    tables = {
        "employees": {"id": ids(30), "reports_to": [None, *picks(ids(3), 29)]},
        "categories": {"id": ids(10), "parent_id": [None, *picks(ids(3), 9)]},
        "depots": {"name": [f"Depot {k}" for k in range(30)], "sign": codes},
        "trips": {"leaves": picks(codes, 99), "reaches": picks(codes, 99, 1)},
    }
    expected = {"employees.reports_to employees", "categories.parent_id categories"}
    assert links(found(tables)) == expected | {"trips.leaves depots", "trips.reaches depots"}


def test_dirty_keys():
    tables = {
        "customers": {"id": [*ids(60), 7, None]},
        "orders": {"customer_id": [None, 999.0, 998.0, *map(float, picks(ids(60), 200))]},
        "calls": {"customer_id": list(map(str, picks(ids(60), 200)))},
    }
    schema = found(tables)
    assert links(schema) == {"orders.customer_id customers"}
    assert schema["calls"].roles["customer_id"] == "id"


def test_tables_that_share_a_key_link_one_way():
    tables = {name: {"user_id": ids(50)} for name in ("profiles", "settings", "users")}
    assert links(found(tables)) == {"profiles.user_id users", "settings.user_id users"}
    del tables["users"]
    assert len(links(found(tables))) == 1


def test_composite_keys():
    pairs = [(order, line) for order in ids(40) for line in ids(3)]
    returned = picks(pairs, 50)
    tables = {
        "orders": {"id": ids(40)},
        "lines": {"order_id": [a for a, _ in pairs], "line_no": [b for _, b in pairs]},
        "returns": {"id": ids(50), "order_id": [a for a, _ in returned], "line_no": [b for _, b in returned]},
    }
    schema = found(tables)
    assert schema["lines"].key == ("order_id", "line_no")
    assert links(schema) == {"lines.order_id orders", "returns.order_id orders", "returns.order_id+line_no lines"}


def test_declared_constraints_need_no_names_or_rows():
    connection = duckdb.connect()
    connection.execute('CREATE TABLE "a b" (x INT, "y""" INT, PRIMARY KEY (x, "y"""))')
    connection.execute('CREATE TABLE c (p INT, q INT, FOREIGN KEY (p, q) REFERENCES "A B" (X, "y"""))')
    with tldb.connect(connection).session() as opened:
        schema = discover(opened)
        assert read_schema(schema_text(schema), "s.toml", opened) == schema
        assert discover(opened, ["c"])["c"].links == ()
    assert schema["c"].links == (Link(("p", "q"), "a b", ("x", 'y"')),)


def test_roles_in_a_flat_table():
    columns = {
        "amount": ids(600),
        "BillNo": picks(ids(200), 600),
        "article": [f"{k}B" for k in picks(ids(150), 600)],
        "buyerid": sometimes(picks(map(float, ids(50)), 600)),
        "remark": [f"said {k} things" for k in range(600)],
        "currency": ["EUR"] * 600,
        "tags": [[1, k] for k in range(600)],
        "clock": [datetime.time(k % 24) for k in range(600)],
        "stamp": days(600),
    }
    table = found({"export": columns})["export"]
    assert list(table.roles.values()) == ["number", "id", "id", "id", "unused", "unused", "unused", "unused", "time"]
    assert (table.key, table.time) == ((), "stamp")


DAYS = days(300)


@pytest.mark.parametrize(
    ("table", "columns", "time"),
    [
        ("payments", {"paid_at": DAYS}, "paid_at"),
        ("cancellations", {"cancelled_at": DAYS}, "cancelled_at"),
        ("parcels", {"delivered_at": sometimes(DAYS)}, "delivered_at"),
        ("shipments", {"order_date": DAYS, "shipped_at": later(DAYS, 2), "delivered_at": later(DAYS, 5)}, "shipped_at"),
        ("tickets", {"updated_at": later(DAYS, 9), "closed": later(DAYS, 3), "raised": DAYS}, "raised"),
        ("stays", {"b": later(DAYS, 3), "a": sometimes(later(DAYS, -3)), "c": DAYS}, "c"),
        ("policies", {"holder": later(DAYS, -12000), "effective": DAYS}, "effective"),
        ("tasks", {"due": later(DAYS, 9), "completed_at": sometimes(DAYS)}, None),
    ],
)
def test_the_time_of_events(table, columns, time):
    events = {"id": ids(300), "customer_id": picks(ids(60), 300), **columns}
    schema = found({"customers": {"id": ids(60)}, table: events})
    assert schema[table].time == time
    assert (schema[table].doubt is None) == (time is not None)


def test_a_copied_time_of_the_parent_is_not_the_time():
    buyers, joined = picks(ids(60), 300), days(61, start=-300)
    sales = {"buyer_id": buyers, "created_at": [joined[k] for k in buyers], "bought": DAYS}
    assert found({"sales": sales})["sales"].time == "bought"


@pytest.mark.parametrize("name", ["last_order_at", "churned_at", "birth_date", "DOB", "activity", "date"])
@pytest.mark.parametrize("parent", ["customers", "shops"])
def test_an_overwritten_time_is_never_taken(parent, name):
    owners = picks(ids(60), 300)
    latest = [max((day for day, owner in zip(DAYS, owners) if owner == k), default=DAYS[0]) for k in ids(60)]
    tables = {
        parent: {"id": ids(60), "region_id": picks(ids(4), 60), name: latest},
        "orders": {f"{parent[:-1]}_id": owners, "date": DAYS},
    }
    table = found(tables)[parent]
    assert (table.time, table.doubt) == (None, None)
    tables[parent]["known"] = days(60, start=-300)
    assert found(tables)[parent].time == "known"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("booked", [day.strftime("%d/%m/%Y") for day in DAYS]),
        ("booked", [day.strftime("%b %d, %Y") for day in DAYS]),
        ("booked", [int(day.strftime("%Y%m%d")) for day in DAYS]),
        ("booked", [1_600_000_000_000 + 10**7 * k for k in range(300)]),
        ("created_at", [1_600_000_000 + 10**4 * k for k in range(300)]),
    ],
)
def test_times_in_other_formats_raise_a_doubt(name, values):
    with session({"orders": {"id": ids(300), name: values}}) as opened:
        schema = discover(opened)
        text = schema_text(schema)
        assert (schema["orders"].time, schema["orders"].roles[name]) == (None, "unused")
        assert f"# no time: `{name}`" in text
        assert read_schema(text, "s.toml", opened) == schema
        assert read_schema("[orders]\ntime = false", "s.toml", opened)["orders"].doubt is None


@pytest.mark.parametrize("name", ["customer_id", "CustomerID", "customer", "id", "entity_id"])
def test_examples(name):
    examples = {name: [3, 3, 41, 59, 12, 17, 30, 44, 45, 9, 9999], "at": days(11), "churn": picks([0, 1], 11)}
    with session(shop() | {"examples": examples}) as opened:
        table = describe_examples(opened, discover(opened, shop()), "examples")
    assert table.links == (Link((name,), "customers", ("id",)),)
    assert (list(table.roles.values()), table.time) == (["id", "time", "number"], "at")


def test_an_edited_schema():
    with session(shop()) as opened:
        schema = discover(opened)
        assert read_schema(schema_text(schema), "s.toml", opened) == schema
        text = '[Orders]\nunused = "PAID"\nlinks = [{columns = "customer_id", table = "customers", key = "id"}]'
        edited = read_schema(text, "s.toml", opened)
    assert list(edited) == ["orders"]
    assert (edited["orders"].links, edited["orders"].time) == ((), None)
    assert list(edited["orders"].roles.values()) == ["id", "id", "time", "unused"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[orders", "not valid TOML"),
        ("", "describes no table"),
        ("[order]", "did you mean `orders`"),
        ("orders = 1", "must have fields"),
        ("[orders]\nlink = []", "did you mean `links`"),
        ('[orders]\ntime = "place"', "did you mean `placed`"),
        ('[orders]\ntime = "id"', "cannot be the table's time"),
        ("[orders]\nkey = 1", "name of a column"),
        ('[orders]\nkey = "id"\nnumbers = ["id"]', "no quantity"),
        ('[orders]\nids = ["id"]\nunused = ["id"]', "two roles"),
        ('[orders]\nlinks = [{table = "orders"}]', "needs `columns`"),
        ('[orders]\nlinks = [{columns = "placed", table = "orders", key = "id"}]', "cannot refer to"),
        ('[orders]\nlinks = [{columns = ["id", "paid"], table = "orders", key = "id"}]', "2 columns for a key of 1"),
    ],
)
def test_mistakes_in_a_schema(text, message):
    with session(shop()) as opened, pytest.raises(tldb.Error, match=rf"(?s)^s\.toml.*{message}"):
        read_schema(text, "s.toml", opened)


def test_missing_and_unreadable_tables(tmp_path):
    (tmp_path / "broken.parquet").write_text("no")
    with tldb.connect(tmp_path).session() as opened:
        with pytest.raises(tldb.Error, match="cannot read"):
            discover(opened)
        with pytest.raises(tldb.Error, match="did you mean `broken`"):
            discover(opened, ["brokn"])


def test_no_heavy_imports():
    code = "import sys, tldb.discovery.text; assert not {'jax', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_sort_of_text_meets():
    connection = duckdb.connect()
    connection.execute("CREATE TABLE carts AS SELECT uuid() AS id FROM range(20)")
    connection.execute("CREATE TABLE clicks AS SELECT id::TEXT AS basket FROM carts, range(3)")
    with tldb.connect(connection).session() as opened:
        assert links(discover(opened)) == {"clicks.basket carts"}
