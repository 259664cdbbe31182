"""SQLite files and PostgreSQL as sources."""

import shlex
import sqlite3
import sys
import traceback
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial

import pyarrow as pa
import pytest

import tldb
from tests import corpus, servers
from tests.companies import company, examples, only, with_target
from tests.naive.checks import assert_same_rows
from tldb.cli import main
from tldb.data.session import Session

ORDERS = """
    CREATE TABLE orders (id INTEGER PRIMARY KEY, who TEXT, total DOUBLE PRECISION, day DATE, note TEXT);
    INSERT INTO orders VALUES (1, 'ann', 0.1, '2024-01-01', 'a'), (2, 'O''Neil\\', 20, '2024-02-01', 'b'),
        (3, 'Bob', 30, '2024-03-01', NULL), (4, NULL, NULL, NULL, NULL);"""


@dataclass
class Store:
    source: str
    execute: object
    upload: object


def in_sqlite(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def upload_to_sqlite(path, tables):
    with closing(sqlite3.connect(path)) as connection:
        for name, rows in tables.items():
            rows.to_pandas().to_sql(name, connection, index=False)


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "postgres":
        url = request.getfixturevalue("postgres_url")
        return Store(url, partial(servers.execute, url), partial(servers.upload, url))
    path = in_sqlite(tmp_path / "it's #1?.db", "PRAGMA journal_mode = WAL")
    return Store(str(path), partial(in_sqlite, path), partial(upload_to_sqlite, path))


@pytest.fixture
def fetched(monkeypatch):
    """The number of columns and of rows of each copy that is made."""
    copies, receive = [], Session.receive

    def counting(self, rows, values, doing):
        path, count = receive(self, rows, values, doing)
        copies.append((len(values), count))
        return path, count

    monkeypatch.setattr(Session, "receive", counting)
    return copies


def rows_of(table, source):
    return tldb.Program("").query(table, source).rows()


def test_only_what_a_query_needs_is_fetched(store, fetched):
    store.execute(ORDERS)
    for text, answer, copy in [
        ("A(i) :- orders(id: i)", [1, 2, 3, 4], (1, 4)),
        ("A = 1 :- orders(id: _)", [4], (0, 4)),
        ('A(i) :- orders(id: i, who: "O\'Neil\\\\")', [2], (2, 1)),
        ("A(i) :- orders(id: i, total: t), 0.1 >= t", [1], (2, 1)),
        ('A(i) :- orders(id: i, day: d), d >= date("2024-02-01"), i < 3', [2], (2, 1)),
        ("A(i) :- orders(id: i), i < 2\nA(i) :- orders(id: i, total: 30)", [1, 3], (2, 2)),
        ("A(i) :- orders(id: i), i < 4, not orders(id: i, total: 20)", [1, 3], (2, 3)),
        ("A(i) :- orders(id: i), i < 2, not orders(id: j), j = i + 3", [], (1, 4)),
        ('A(i) :- orders(id: i, who: w), w < "a"', [2, 3], (2, 4)),
    ]:
        fetched.clear()
        assert [value for (value,) in tldb.Program(text).query("A", store.source).rows()] == answer, text
        assert fetched == [copy], text


def test_a_sample_of_the_corpus_gives_its_answers_from_postgres(postgres_url):
    plain = (pa.int64(), pa.float64(), pa.string(), pa.date32(), pa.bool_(), pa.timestamp("us"))
    cases = [
        case
        for case in corpus.cases()
        if case.tables and case.answers and not any("." in name for name in case.tables)
        if all(kind in plain for rows in case.tables.values() for kind in rows.schema.types)
    ]
    assert len(cases) > 50
    with servers.connect(postgres_url) as connection, connection.cursor() as cursor:
        for case in cases[::8]:
            cursor.executescript("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            for name, rows in case.tables.items():
                cursor.adbc_ingest(name, rows)
            for answer in case.answers:
                result = tldb.Program(case.program).query(answer.query, postgres_url, **case.options)
                assert_same_rows(result.rows(), answer.rows, f"{case.name}: {answer.query}")


def test_one_call_sees_one_snapshot(store):
    store.execute("CREATE TABLE a (x INTEGER); CREATE TABLE b (x INTEGER); INSERT INTO b VALUES (1)")
    db = tldb.connect(store.source)
    with db.session() as session:
        store.execute("INSERT INTO a SELECT * FROM b; DELETE FROM b")
        for name, count in [("a", 0), ("b", 1)]:
            session.table(name)
            session.locate(name)
            assert session.rows(name) == count
    assert (rows_of("a", db), rows_of("b", db)) == ([(1,)], [])


@pytest.mark.parametrize("change", ["TRUNCATE a", "DROP TABLE a; CREATE TABLE a (x int)"])
def test_a_table_that_is_replaced_meanwhile_does_not_pass_for_empty(postgres_url, change):
    servers.execute(postgres_url, "CREATE TABLE a AS SELECT 1 AS x")
    with tldb.connect(postgres_url).session() as session, pytest.raises(tldb.Error, match=r"`a` .* was replaced"):
        servers.execute(postgres_url, change)
        session.table("a")
        session.locate("a")


def test_declared_keys_are_read(store):
    store.execute("""
        CREATE TABLE people (a INTEGER, b INTEGER, n INTEGER UNIQUE, PRIMARY KEY (b, a));
        CREATE TABLE pets (x INTEGER, y INTEGER, z INTEGER REFERENCES people (n), FOREIGN KEY (y, x) REFERENCES people);
        INSERT INTO people VALUES (1, 2, 3); INSERT INTO pets VALUES (1, 2, 3)""")
    schema = tldb.schema(store.source)
    assert 'key = ["b", "a"]' in schema
    assert '{ columns = ["y", "x"], table = "people", key = ["b", "a"] }' in schema
    assert '{ columns = "z", table = "people", key = "n" }' in schema


def test_postgres_values_arrive_intact(postgres_url):
    values = {
        "9223372036854775807::int8": 2**63 - 1,
        "12345678901234567890.12::numeric(30, 2)": Decimal("12345678901234567890.12"),
        "-0.1234567890123456789012345::numeric": Decimal("-0.1234567890123456789012345"),
        "1e40::numeric": "1" + "0" * 40,
        "1.5::price": Decimal("1.50"),
        "2.5::money": Decimal("2.50"),
        "0.1::float8": 0.1,
        "'2024-03-31 02:30:00.000001+09'::timestamptz": datetime(2024, 3, 30, 17, 30, 0, 1, UTC),
        "'2024-03-31 02:30'::timestamp": datetime(2024, 3, 31, 2, 30),
        "'0001-01-01'::date": date(1, 1, 1),
        "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "'glad'::mood": "glad",
        "'é'::char(3)": "é",
        "''::text": "",
        "'{{1,2},{3,4}}'::int[]": "{{1,2},{3,4}}",
        "'\\x00ff'::bytea": b"\0\xff",
        "true": True,
    }
    columns = ", ".join(f'{value} AS "c""{k}"' for k, value in enumerate(values))
    servers.execute(
        postgres_url,
        f"""CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN amount AS numeric(9, 2); CREATE DOMAIN price AS amount;
        CREATE SCHEMA sales; CREATE TABLE sales."All kinds" AS SELECT {columns};
        INSERT INTO sales."All kinds" DEFAULT VALUES;
        CREATE VIEW spans AS SELECT '-infinity'::date AS since, 'infinity'::timestamptz AS until""",
    )
    url = f"{postgres_url}?options=-c%20TimeZone%3DAsia/Tokyo"
    assert rows_of("sales.`all kinds`", url) == [tuple(values.values()), (None,) * len(values)]
    program = tldb.Program('Open(1) :- spans(a, b), a < date("1900-01-01"), date("9999-01-01") < b')
    assert program.query("Open", url).rows() == [(1,)]


@pytest.mark.parametrize(
    ("stated", "stored", "values"),
    [
        ("INTEGER", "9223372036854775807, ''", [2**63 - 1]),
        ("INTEGER", "1, 1.5", [1.0, 1.5]),
        ("INTEGER", "1, 'many'", ["1", "many"]),
        ("", "9007199254740993, 0.5", ["0.5", "9007199254740993"]),
        ("DECIMAL(10, 2)", "0.1, 3", [Decimal("0.10"), Decimal("3.00")]),
        ("DECIMAL(10, 2)", "0.125", [0.125]),
        ("BOOLEAN", "0, 1", [False, True]),
        ("TEXT", "'007', ''", ["", "007"]),
        ("TEXT", "'2024-02-29'", [date(2024, 2, 29)]),
        ("DATE", "'2023-02-29'", ["2023-02-29"]),
        (
            "DATETIME",
            "'2024-01-01', '2024-01-01T10:00:00.5'",
            [datetime(2024, 1, 1), datetime(2024, 1, 1, 10, 0, 0, 500000)],
        ),
        ("DATETIME", "'2024-01-01 10:00:00+02:00'", [datetime(2024, 1, 1, 8, tzinfo=UTC)]),
        ("BLOB", "x'00ff'", [b"\0\xff"]),
    ],
)
def test_sqlite_columns_have_the_type_that_all_their_values_fit(tmp_path, stated, stored, values):
    nulls = "WITH n(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM n WHERE k < 25000) SELECT NULL FROM n"
    script = (
        f"CREATE TABLE t (v {stated}); INSERT INTO t {nulls}; INSERT INTO t VALUES ({stored.replace(', ', '), (')})"
    )
    path = in_sqlite(tmp_path / "t.db", script)
    before = path.read_bytes()
    assert [(type(v), v) for (v,) in rows_of("t", f"sqlite:///{path}")] == [(type(v), v) for v in [*values, None]]
    assert path.read_bytes() == before


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """Some tables, and the model that is learned from them as Parquet files."""
    folder, db = tmp_path_factory.mktemp("parquet"), only(company(), "customers", "tickets")
    tables = db | {"labels": with_target(examples(db), "churn").astype({"churn": "int64"})}
    for name, frame in tables.items():
        frame.to_parquet(folder / f"{name}.parquet", index=False)
    arrow = {name: pa.Table.from_pandas(frame, preserve_index=False) for name, frame in tables.items()}
    return folder, arrow, tldb.learn(folder, "labels", "churn", "time")


def test_every_command_gives_what_it_gives_on_parquet(store, learned, tmp_path, monkeypatch, capsys):
    folder, tables, model = learned
    store.upload(tables)
    monkeypatch.chdir(tmp_path)

    def run(line, source):
        assert main([*shlex.split(line), "--db", str(source)]) == 0
        return capsys.readouterr().out

    run("learn --examples labels --target churn --time time --out model.tl", store.source)
    assert (tmp_path / "model.tl").read_text() == model.text
    first = tables["tickets"].slice(0, 1).to_pylist()[0]
    (tmp_path / "p.tl").write_text(
        f'Asked(c) :- tickets(customer_id: c, kind: "{first["kind"]}")\n'
        "param W = 0.0\nLoss avg= (W - c)^2 :- Asked(c)\n"
    )
    for line in [
        "schema",
        "predict model.tl --rows labels --format csv",
        "run p.tl --query Asked",
        "sql p.tl --query Asked",
        f"why p.tl 'Asked({first['customer_id']})'",
        "why p.tl 'Asked(-1)'",
    ]:
        assert run(line, store.source) == run(line, folder), line
    assert "tickets" in run("explain p.tl --query Asked --analyze", store.source)
    program = tldb.load("p.tl")
    assert program.fit(store.source, steps=2).text == program.fit(folder, steps=2).text


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://tester:wrong-hush@127.0.0.1:{port}/postgres",
        "postgresql://tester@127.0.0.1:{port}/postgres?password=hush",
        "postgresql://tester@127.0.0.1:{port}/postgres?password=a&hush",
        "postgresql://tester:hush%zz@127.0.0.1:{port}/postgres",
        "postgresql://tester:hush hush@127.0.0.1:{port}/postgres",
        "postgresql://tester:a@hush@127.0.0.1:{port}/postgres",
        "postgresql://tester:a/hush@127.0.0.1:{port}/postgres",
        "postgresql://tester:hush",
        "mysql://tester:hush@127.0.0.1:{port}/postgres",
        "host=127.0.0.1 port={port} password=hush",
    ],
)
def test_a_password_stays_out_of_errors(postgres, url):
    with pytest.raises(tldb.Error) as raised:
        rows_of("t", url.format(port=postgres.port))
    assert "hush" not in "".join(traceback.format_exception(raised.value)) + repr(raised.value.__context__)


def test_a_password_stays_out_of_what_is_shown(postgres_url, tmp_path, capsys):
    servers.execute(postgres_url, "CREATE VIEW t AS SELECT 1 / (9999 - x) AS x FROM generate_series(1, 9999) AS x")
    db = tldb.connect(postgres_url)
    with pytest.raises(tldb.Error, match="division by zero") as raised:
        rows_of("t", db)
    (tmp_path / "p.tl").write_text("t?")
    for misplaced in (["--out", postgres_url], ["--db", postgres_url, "--db", postgres_url]):
        assert main(["run", str(tmp_path / "p.tl"), *misplaced]) == 1
    for line in (["schema", postgres_url], ["run", "p.tl", "--seed", postgres_url]):
        with pytest.raises(SystemExit):
            main(line)
    shown = [*traceback.format_exception(raised.value), repr(db), repr(vars(db)), capsys.readouterr().err]
    assert servers.PASSWORD not in "".join(shown)


def test_a_lost_connection_is_an_error_and_not_a_short_table(postgres_url):
    servers.execute(
        postgres_url,
        """CREATE VIEW t AS SELECT x, repeat('x', 200) AS filler FROM generate_series(1, 200000) AS x
        WHERE x <> 150000 OR pg_terminate_backend(pg_backend_pid())""",
    )
    with pytest.raises(tldb.Error, match="cannot read"):
        rows_of("t", postgres_url)


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql", None)
    for module in ("tldb.data.postgres", "tldb.data.postgres_snapshot"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    with pytest.raises(tldb.Error, match="`postgres` extra"):
        tldb.connect("postgresql://127.0.0.1/shop")


def test_a_model_reads_its_rows_with_the_options_of_the_database(learned, tmp_path):
    folder, tables, _ = learned
    frame = tables["labels"].to_pandas()
    frame.to_csv(tmp_path / "rows.csv", index=False, sep=";", date_format="%d/%m/%y %H:%M:%S", encoding="utf-16")
    db = tldb.connect(folder, encoding="utf-16", dates="day-first")
    assert learned[2].predict(tmp_path / "rows.csv", db).rows() == learned[2].predict("labels", folder).rows()


def test_a_table_is_written_whole_or_not_at_all(postgres_url):
    from tldb.data.postgres_output import write_table
    from tldb.data.urls import PostgresUrl

    write = partial(write_table, PostgresUrl(postgres_url), ("public", 'the "scores"'))
    read = partial(rows_of, '`the "scores"`', postgres_url)
    amounts = [Decimal("-0.05"), Decimal("10000.00"), Decimal("12345678901234567890.12"), None]
    rows = pa.table({"k": [1, 2, 3, 4], "amount": amounts, "at": [datetime(2024, 1, 1, tzinfo=UTC)] * 4})
    expected = [tuple(row.values()) for row in rows.to_pylist()]

    def interrupted(how):
        yield from rows.to_batches()
        how()
        yield from rows.to_batches()

    def disconnect():
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        servers.execute(postgres_url, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")

    assert write(pa.table({"other": ["x"]}).to_reader()) == 1
    assert write(rows.to_reader()) == 4
    for how in (lambda: 1 / 0, disconnect):
        with pytest.raises(tldb.Error, match="cannot write to"):
            write(pa.RecordBatchReader.from_batches(rows.schema, interrupted(how)))
        assert read() == expected
    servers.execute(postgres_url, 'CREATE VIEW latest AS TABLE "the ""scores"""')
    assert write(rows.slice(0, 1).to_reader()) == 1
    assert rows_of("latest", postgres_url) == expected[:1]
