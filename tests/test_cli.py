import json
import subprocess
import sys

import duckdb
import pytest

from tldb.cli import main

PROGRAM = """\
Path(x, y) :- edge(x, y)
Path(x, z) :- Path(x, y), edge(y, z)
param W
Loss = (W - y)^2 :- edge(_, y)
Path(1, y)?
"""


@pytest.fixture
def tldb(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "edge.csv").write_text("src,dst\n1,2\n2,3\n")
    (tmp_path / "rules.tl").write_text(PROGRAM)

    def run(line, status=0):
        assert main(line.split()) == status
        out, err = capsys.readouterr()
        return err if status else out

    return run


def test_run_answers_the_programs_own_query_in_each_format(tldb):
    assert tldb("run rules.tl --db data") == "y\n-\n2\n3\n(2 rows)\n"
    assert tldb("run rules.tl --db data --format csv") == "y\n2\n3\n"
    assert json.loads(tldb("run rules.tl --table edge=data/edge.csv --format json")) == [{"y": 2}, {"y": 3}]
    assert tldb("run rules.tl --db data --query Path --query Path(3,y) --count --engine jax") == "3\n0\n"


def test_run_writes_a_file(tldb):
    assert tldb("run rules.tl --db data --query Path --out paths.parquet") == ""
    assert duckdb.connect().sql("FROM 'paths.parquet'").fetchall() == [(1, 2), (1, 3), (2, 3)]


def test_fit_saves_a_model_that_runs(tldb):
    assert tldb("fit rules.tl --db data --out model.tl --steps 300 --lr 0.1 --seed 1") == ""
    assert float(tldb("run model.tl --query W --format csv").split()[1]) == pytest.approx(2.5, abs=1e-3)


def test_explain_and_sql(tldb):
    assert "actual 3 rows" in tldb("explain rules.tl --db data --query Path --analyze")
    connection = duckdb.connect()
    connection.execute("CREATE TABLE edge AS FROM 'data/edge.csv'")
    assert sorted(connection.execute(tldb("sql rules.tl --db data")).fetchall()) == [(2,), (3,)]


def test_an_error_shows_its_place(tldb, tmp_path):
    (tmp_path / "rules.tl").write_bytes("\ufeffA(1)\r\nB(x) :- egde(x, _)\r\nB?\r\n".encode())
    assert tldb("run rules.tl --db data", status=1).splitlines() == [
        "error: rules.tl:2:9: unknown name `egde`: it is neither defined nor a table",
        "  2 | B(x) :- egde(x, _)",
        "    |         ^^^^^^^^^^",
        "  hint: did you mean `edge`?",
    ]
    assert "cannot read missing.tl" in tldb("run missing.tl", status=1)


@pytest.mark.parametrize("line", ["", "run", "run a.tl --engine gpu", "fit a.tl", "fit a.tl --out b --steps -1"])
def test_a_wrong_call_has_status_2(line):
    with pytest.raises(SystemExit) as raised:
        main(line.split())
    assert raised.value.code == 2


def test_a_program_of_rules_never_imports_jax(tldb):
    script = (
        "import sys, tldb.cli; tldb.cli.main('run rules.tl --db data --count'.split()); print('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "2\nFalse\n"
