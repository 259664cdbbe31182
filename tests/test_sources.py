import datetime
import subprocess
import sys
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


def test_a_file_that_this_process_has_open_stays_locked(tmp_path):
    with duckdb.connect(path := tmp_path / "open.db"):
        with pytest.raises(tldb.Error, match="pass that connection"):
            CLOSURE.query(db=path)
        lock = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
        assert b"BlockingIOError" in subprocess.run([sys.executable, "-c", lock, path], capture_output=True).stderr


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
