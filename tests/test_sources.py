import datetime
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tldb

EDGES = {"src": [1, 2], "dst": [2, 3]}
PATHS = [(1, 2), (1, 3), (2, 3)]
CLOSURE = tldb.Program("Path(x, y) :- edge(x, y)\nPath(x, z) :- Path(x, y), edge(y, z)\nPath?")


def read(tmp_path, content, name="t.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tldb.Program("").query("t", tmp_path / name).rows()


@pytest.mark.parametrize(
    "frame",
    [
        lambda: EDGES,
        lambda: pa.table(EDGES),
        lambda: pa.table(EDGES).to_reader(),
        lambda: pd.DataFrame(EDGES, index=[7, 9]),
        lambda: pd.DataFrame(EDGES).set_index("src"),
        lambda: pl.DataFrame(EDGES),
        lambda: pl.LazyFrame(EDGES),
        lambda: duckdb.connect().sql("VALUES (1, 2), (2, 3)"),
    ],
)
def test_frames_can_be_queried_again_and_again(frame):
    db = tldb.connect({"edge": frame()})
    assert CLOSURE.query(db=db).rows() == CLOSURE.query(db=db).rows() == PATHS


def test_files_and_folders(tmp_path):
    folder = tmp_path / "it's [a=b]*"
    folder.mkdir()
    (folder / "Edge.csv").write_text("src,dst\n1,2\n2,3\n")
    (folder / "tabs.tsv").write_text("src\tdst\n1\t2\n2\t3\n")
    (folder / "notes.txt").write_text("no table")
    (folder / "broken.parquet").write_text("never read")
    pq.write_table(pa.table(EDGES), folder / "links.parquet")
    assert tldb.connect(folder).tables == ["Edge", "broken", "links", "tabs"]
    for source in (folder, folder / "Edge.csv", {"edge": folder / "tabs.tsv"}, {"edge": folder / "links.parquet"}):
        assert CLOSURE.query(db=source).rows() == PATHS


def test_a_file_that_changes_is_read_again(tmp_path):
    (tmp_path / "edge.csv").write_text("a,b\n1,2\n")
    db = tldb.connect(tmp_path)
    assert len(CLOSURE.query(db=db)) == 1
    (tmp_path / "edge.csv").write_text("a,b\n1,2\n2,3\n")
    assert len(CLOSURE.query(db=db)) == 3


def test_a_duckdb_file_with_schemas_and_views_is_left_unchanged(tmp_path):
    path = tmp_path / "shop.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute(
            'CREATE SCHEMA sales; CREATE TABLE sales."order lines" AS FROM (VALUES (1, 2), (2, 3)) t(a, b)'
        )
        connection.execute('CREATE VIEW edge AS FROM sales."order lines"')
    before = path.read_bytes()
    assert CLOSURE.query(db=path).rows() == PATHS
    assert tldb.Program("A(x) :- SALES.`Order Lines`(A: x)").query("A", path).rows() == [(1,), (2,)]
    assert path.read_bytes() == before
    duckdb.connect(path).close()  # no lock is left


def test_a_connection_is_left_as_it_was_found():
    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'Asia/Tokyo'; BEGIN")
    connection.execute("CREATE TEMP TABLE events AS SELECT TIMESTAMPTZ '2020-01-01 23:00:00+00' AS happened")
    connection.register("edge", pa.table(EDGES))
    tables = connection.execute("SHOW ALL TABLES").fetchall()
    assert CLOSURE.query(db=connection, engine="jax").rows() == PATHS
    assert tldb.Program("Day(date(t)) :- events(t)").query("Day", connection).item() == datetime.date(2020, 1, 1)
    assert connection.execute("SHOW ALL TABLES").fetchall() == tables
    assert connection.execute("SELECT current_setting('TimeZone')").fetchall() == [("Asia/Tokyo",)]


def test_one_program_and_database_serve_several_threads():
    db = tldb.connect({"edge": EDGES})
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: CLOSURE.query(db=db).rows(), range(12))) == [PATHS] * 12


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("\ufeffa;b\r\n1;x\r\n", [(1, "x")]),
        ("id\n007\n12\n", [("007",), ("12",)]),
        ("id\n123456789012345678901\n", [(123456789012345678901,)]),
        ("day\n01/02/2024\n", [("01/02/2024",)]),
        ("at\n01/02/2024 10:00:00\n", [("01/02/2024 10:00:00",)]),
        ("at\n2024-02-01 10:00:00\n", [(datetime.datetime(2024, 2, 1, 10),)]),
        ("at\n2024-02-01T10:00:00+01:00\n", [(datetime.datetime(2024, 2, 1, 9, tzinfo=datetime.UTC),)]),
        ("day\n2024-02-01\n", [(datetime.date(2024, 2, 1),)]),
        ("a,b\n#1,2\nx,3\n", [("#1", 2), ("x", 3)]),
        ("n\n" + "1\n" * 30_000 + "1.5\n", [(1,), (1.5,)]),
    ],
    ids=range(10),
)
def test_csv_values_arrive_as_they_were_written(tmp_path, content, rows):
    assert read(tmp_path, content) == rows


def test_a_csv_file_without_rows_joins_with_any_type(tmp_path):
    (tmp_path / "banned.csv").write_text("id\n")
    program = tldb.Program("Free(x) :- edge(x, _), not banned(x)")
    assert program.query("Free", [tmp_path, {"edge": EDGES}]).rows() == [(1,), (2,)]


@pytest.mark.parametrize("content", ["a,b\n1,2\n3,4,5\n6,7\n", "a,b\n1,caf\xe9\n".encode("latin-1")])
def test_a_csv_file_that_cannot_be_read_whole_is_refused(tmp_path, content):
    with pytest.raises(tldb.Error, match=r"cannot read .*t\.csv"):
        read(tmp_path, content)


def test_bad_sources(tmp_path):
    (tmp_path / "notes.txt").write_text("no database")
    for source, message in [
        (tmp_path / "note.txt", "did you mean `notes.txt`"),
        (tmp_path / "notes.txt", "as a DuckDB database"),
        ({"edge": tmp_path / "notes.txt"}, "is not a table"),
        ({"edge": 3}, "`edge` is a int"),
        ({"edge": {"a": [1, "x"]}}, "cannot read the table `edge`"),
        (pd.DataFrame(EDGES), "give a table its name"),
        ([{"edge": EDGES}, {"edge": EDGES}], "two tables named `edge`"),
    ]:
        with pytest.raises(tldb.Error, match=message):
            CLOSURE.query(db=source)


def test_a_password_stays_out_of_the_error():
    with pytest.raises(tldb.Error) as raised:
        tldb.connect("unknown://user:secret@localhost/db")
    assert "secret" not in str(raised.value)
