"""Unattended jobs: where answers go, and what is left when a job fails, is stopped or is killed."""

import datetime
import decimal
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import tldb
from datasets import generators, workloads
from tests import servers
from tldb.cli import main

CLOSURE = "Path(x, y) :- edges(x, y)\nPath(x, z) :- Path(x, y), edges(y, z)\nPath(x, y)?\n"
ENDLESS = "N(0)\nN(y) :- N(x), y = x + 1\nN(x)?\n"
MANY = "Many(i, t) :- i in 0..1100000, t = text(i)\nMany(i, t)?\n"
ODD = pa.table(
    {
        'a "name"': ["it's", None],
        "amount": [decimal.Decimal("1.10"), decimal.Decimal("-2.25")],
        "day": [datetime.date(2020, 2, 29), None],
        "big": [2**62, -1],
    }
)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spill").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "spill"))


def started(program, *words, shell='exec "$@"'):
    with open("p.tl", "w") as file:
        file.write(program)
    command = [sys.executable, "-m", "tldb", "run", "p.tl", *words]
    return subprocess.Popen(["sh", "-c", shell, "sh", *command], stderr=subprocess.PIPE, text=True)


def wait_until_writing(process):
    """Until it has a file in this folder open that has begun to grow."""
    descriptors = f"/proc/{process.pid}/fd"
    while process.poll() is None:
        for link in (f"{descriptors}/{name}" for name in os.listdir(descriptors)):
            try:
                if os.path.dirname(os.readlink(link)) == os.getcwd() and os.stat(link).st_size > 10_000:
                    return
            except OSError:
                pass
        time.sleep(0.005)
    raise AssertionError(process.stderr.read())


def test_an_answer_can_be_read_in_batches():
    reader = tldb.Program(CLOSURE).stream(None, workloads.chain(700))
    sizes = [len(batch) for batch in reader]
    assert len(sizes) > 1 and sum(sizes) == 700 * 701 // 2 and reader.schema.names == ["x", "y"]


@pytest.mark.parametrize("through", ["program", "result"])
def test_a_duckdb_table_gets_the_rows_and_their_types(through):
    program, name = tldb.Program(""), 'an "odd"; table'
    for _ in range(2):
        if through == "program":
            assert program.write("t", {"t": ODD}, "out.duckdb", table=name) == 2
        else:
            program.query("t", {"t": ODD}).write("out.duckdb", table=name)
    assert program.query(f"`{name}`", "out.duckdb").arrow().equals(program.query("t", {"t": ODD}).arrow())
    assert sorted(os.listdir()) == ["out.duckdb", "spill"]


def test_a_source_can_be_written_to_and_keeps_its_other_tables():
    with duckdb.connect("shop.duckdb") as connection:
        connection.execute("CREATE TABLE edges AS FROM (VALUES (1, 2), (2, 3))")
    with open("p.tl", "w") as file:
        file.write(CLOSURE)
    assert main(["run", "p.tl", "--db", "shop.duckdb", "--out", "shop.duckdb", "--out-table", "paths"]) == 0
    with tldb.connect("shop.duckdb") as db:
        assert tldb.Program("").write("paths", db, "shop.duckdb", table="edges") == 3
        assert db.tables == ["edges", "paths"] and tldb.Program("").count("edges", db) == 3


def test_a_connection_gets_the_table_inside_its_own_transaction():
    connection = duckdb.connect()
    connection.execute("CREATE TABLE edges AS SELECT 1, 2; BEGIN")
    tldb.Program(CLOSURE).write(None, connection, connection, table="paths")
    assert connection.execute("SHOW TABLES").fetchall() == [("edges",), ("paths",)]
    assert connection.execute("ROLLBACK; SHOW TABLES").fetchall() == [("edges",)]


def test_a_postgresql_table_can_replace_the_one_that_it_came_from(postgres_url):
    servers.upload(postgres_url, {"edges": pa.table({"x": [1, 2], "y": [2, 3]})})
    assert tldb.Program(CLOSURE).write(None, postgres_url, postgres_url, table="edges") == 3
    assert servers.fetch(postgres_url, "SELECT * FROM edges ORDER BY 1, 2").to_pydict() == {
        "x": [1, 1, 2],
        "y": [2, 3, 3],
    }
    tldb.Program("").write("t", {"t": ODD}, postgres_url, table="public.odd")
    assert tldb.Program("").query("odd", postgres_url).rows() == tldb.Program("").query("t", {"t": ODD}).rows()


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("out.db", {}, "cannot tell the format"),
        ("out.csv", {"table": "t"}, "holds one table"),
        ("out.db", {"table": "t", "format": "csv"}, "a table has no format"),
        ("out.db", {"table": "a."}, "NAME or SCHEMA.NAME"),
        ("postgresql://u:secret@127.0.0.1/d", {}, "say which table"),
    ],
)
def test_a_wrong_destination_is_refused_before_any_work(out, options, message):
    with pytest.raises(tldb.Error, match=message):
        tldb.Program(ENDLESS).write(None, None, out, **options)


def test_a_file_that_is_no_database_is_left_alone():
    with open("notes.txt", "w") as file:
        file.write("keep me")
    with pytest.raises(tldb.Error, match="cannot write the table"):
        tldb.Program("A(1)").write("A", None, "notes.txt", table="t")
    with open("notes.txt") as file:
        assert file.read() == "keep me"


@pytest.mark.skipif(sys.platform != "linux", reason="watches the process through /proc")
@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_stopped_job_leaves_the_earlier_file_and_nothing_else(sent, status):
    with open("out.csv", "w") as file:
        file.write("earlier")
    generators.save(workloads.chain(9000), Path("db"))
    process = started(CLOSURE, "--db", "db", "--out", "out.csv")
    wait_until_writing(process)
    process.send_signal(sent)
    assert process.wait() == status and not process.stderr.read()
    with open("out.csv") as file:
        assert file.read() == "earlier"
    assert sorted(os.listdir()) == ["db", "out.csv", "p.tl", "spill"] and not os.listdir("spill")


@pytest.mark.parametrize("words", [["--out", "out.csv"], ["--out", "out.duckdb", "--out-table", "t"]])
def test_a_full_disk_leaves_the_earlier_answer(words):
    assert started("A(1)\nA?", *words).wait() == 0
    process = started(MANY, *words, shell='ulimit -f 4000; exec "$@"')
    assert process.wait() == 1 and "File too large" in process.stderr.read()
    assert tldb.Program("").query("out" if len(words) == 2 else "t", words[1]).rows() == [(1,)]


@pytest.mark.parametrize(
    ("text", "db"),
    [
        (ENDLESS, None),
        ("A(1)\nB(y) :- A(x), edges(x, y)\nA(y) :- B(x), edges(x, y)\nA(x)?", workloads.chain(300_000)),
    ],
    ids=["in SQL", "on matrices"],
)
def test_a_job_ends_at_its_time_limit(text, db):
    with pytest.raises(tldb.Error, match=r"time limit of 0\.2 s"):
        tldb.Program(text).count(None, db, timeout=0.2, max_rounds=10**9)


def test_the_summary_tells_what_was_done_or_what_went_wrong():
    with open("p.tl", "w") as file:
        file.write("Most = 3\nA(i) :- i in 0..Most\nA(i)?")

    def summary(*words):
        status = main(["run", "p.tl", "--summary", "s.json", *words])
        with open("s.json") as file:
            written = json.load(file)
        assert written["exit_status"] == status
        return written

    assert summary("--out", "a.csv", "--set", "Most=7").items() >= {"command": "run", "rows": 7, "out": "a.csv"}.items()
    assert "unknown name `B`" in summary("--query", "B(x)")["error"]


@pytest.mark.parametrize(
    ("written", "given", "value"),
    [
        ("1 +\n 2", -4, -4),
        ("1", "-2.5", -2.5),
        ("1", np.float32(0.5), 0.5),
        ('"a"', "x\")\n# \\u0041 '", "x\")\n# \\u0041 '"),
        ('"a"', "007", "007"),
        ("true", "false", False),
        ('date("2020-01-01")', "2021-02-03", datetime.date(2021, 2, 3)),
        ('date("2020-01-01")', datetime.datetime(2021, 2, 3, 4, 5), datetime.datetime(2021, 2, 3, 4, 5)),
        ("1d", datetime.timedelta(hours=36), datetime.timedelta(hours=36)),
        ('date("2020-01-01") + 3d', "2021-02-03", datetime.date(2021, 2, 3)),
        ("1", np.datetime64("2020-01-02T03:00:00.000000000"), datetime.datetime(2020, 1, 2, 3)),
        ("1d", "2w", datetime.timedelta(14)),
    ],
)
def test_a_constant_can_be_bound(written, given, value):
    program = tldb.Program(f"First = 0. C = {written}  # a comment\nA(First, x) :- x = C")
    assert program.bind(C=given, First=5).query("A").rows() == [(5, value)]
    assert program.query("A").rows()[0][0] == 0


@pytest.mark.parametrize(
    "constants",
    [{"D": 1}, {"A": 1}, {"C": "1. B(2)"}, {"C": '"x"'}, {"C": None}, {"C": ""}, {"C": "3d"}, {"C": np.nan}],
)
def test_only_values_can_be_bound_and_only_to_constants(constants):
    with pytest.raises(tldb.Error):
        tldb.Program("C = 1\nA(C)").bind(**constants)


@pytest.mark.parametrize("borrowed", [False, True])
def test_threads_share_a_program_and_a_database(borrowed):
    program = tldb.Program(CLOSURE + "Start = 1\nFrom(y) :- Path(Start, y)")
    db = tldb.connect({"edges": {"x": list(range(40)), "y": list(range(1, 41))}})
    if borrowed:
        db = duckdb.connect()
        db.execute("CREATE TABLE edges AS SELECT range, range + 1 FROM range(40)")

    def reached(start):
        return program.bind(Start=start).count("From", db, engine=("sql", "matrix")[start % 2])

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(reached, range(24))) == [40 - start for start in range(24)]


def test_a_notebook_shows_text_as_text():
    page = tldb.Program("").query("t", {"t": {"<b>": ["<script>", *map(str, range(30))]}})._repr_html_()
    assert "<th>&lt;b&gt;</th>" in page and "<script>" not in page and "31 rows, the first 20 shown" in page


NOISY = tldb.Program("""
    param W[points.kind]
    Loss avg= (dropout(W[k], 0.2) x - y)^2 :- points(k, x, y)
    Valid avg= (W[k] x - y)^2 :- points(k, x, y), x < 20
""")
POINTS = {"points": {"kind": [k % 3 for k in range(60)], "x": list(range(60)), "y": [k % 7 for k in range(60)]}}


def stop_after(steps, monkeypatch, stop=KeyboardInterrupt):
    """As a signal would, in the middle of the loop."""
    from tldb.training import fit

    def show(step, *_):
        if step == steps:
            raise stop

    monkeypatch.setattr(fit, "_progress", lambda _: nullcontext(show))


@pytest.mark.parametrize("options", [{"batch": 16}, {"validate": "Valid", "lr": 0.3, "patience": 9}])
@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit], ids=["interrupted", "without a last word"])
def test_a_stopped_training_goes_on_to_the_same_result(options, stop, monkeypatch):
    from tldb.training import checkpoints

    whole = NOISY.fit(POINTS, steps=30, **options)
    with monkeypatch.context() as patch, pytest.raises(stop):
        patch.setattr(checkpoints.Checkpoint, "is_due", stop is SystemExit)
        stop_after(7, patch, stop)
        NOISY.fit(POINTS, steps=30, checkpoint="state", **options)
    stop_after(3, monkeypatch, AssertionError)  # which a new start would reach
    resumed = NOISY.fit(POINTS, steps=30, checkpoint="state", **options)
    assert (resumed.text, resumed.history) == (whole.text, whole.history) and not os.path.exists("state")


def test_a_training_ends_at_its_time_limit():
    with pytest.raises(tldb.Error, match="time limit"):
        NOISY.fit(POINTS, steps=10**9, timeout=1)


def test_a_checkpoint_serves_only_its_own_training(monkeypatch):
    stop_after(2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        NOISY.fit(POINTS, checkpoint="state")
    other = {"points": POINTS["points"] | {"y": list(range(60))}}
    for db, options in [(other, {}), (POINTS, {"lr": 0.5})]:
        with pytest.raises(tldb.Error, match="another program, data or settings"):
            NOISY.fit(db, checkpoint="state", **options)
    Path("notes").write_text("keep me")
    with pytest.raises(tldb.Error, match="not a checkpoint"):
        NOISY.fit(POINTS, checkpoint="notes")
    assert Path("notes").read_text() == "keep me"
