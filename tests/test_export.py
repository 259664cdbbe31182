"""Exported SQL gives tldb's own answer on DuckDB, PostgreSQL and SQLite. tests/test_spark.py does so for Spark."""

import os
import re
import sqlite3

import pyarrow as pa
import pytest
import sqlglot

import tldb
from tests import corpus, exports, random_programs, targets
from tests.edges import EDGES
from tldb.cli import main
from tldb.plan import recursion

CASES = list(corpus.cases())
CHAIN = {"e": pa.table({"a": range(8), "b": range(1, 9)})}
PATHS = tldb.Program("""
    Linear(x, y) :- e(x, y).  Linear(x, z) :- Linear(x, y), e(y, z)
    Twice(x, y) :- e(x, y).  Twice(x, z) :- Twice(x, y), Twice(y, z), x != z
    Even(0).  Odd(y) :- Even(x), e(x, y).  Even(y) :- Odd(x), e(x, y)
    Count(0).  Count(n + 1) :- Count(n)""")


@pytest.fixture(scope="module")
def in_postgres(postgres):
    target = targets.PostgresTarget(postgres)
    yield target
    target.connection.close()


@pytest.fixture(params=["duckdb", "postgres", "sqlite"])
def dialect(request):
    return request.param


@pytest.fixture
def target(dialect, request):
    if dialect == "sqlite" and sqlite3.sqlite_version_info < (3, 39):
        pytest.skip("this Python's SQLite is older than 3.39")
    return request.getfixturevalue("in_postgres") if dialect == "postgres" else getattr(targets, f"{dialect}_with")


@pytest.mark.parametrize("case", [case for case in CASES if case.answers], ids=lambda case: case.name)
def test_the_corpus(dialect, target, case):
    exports.check_case(dialect, target, case)


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if case.refusals and case.name.startswith(("numbers", "fixpoints"))],
    ids=lambda case: case.name,
)
def test_overflow_and_divergence_give_no_answer(dialect, target, case):
    with target(case.tables) as run, pytest.raises(Exception, match=r"(?i)overflow|out of range|the recursion"):
        run(tldb.Program(case.program).sql(case.refusals[0].query, case.tables, dialect=dialect, **case.options))


@pytest.mark.parametrize("topic", EDGES)
def test_functions_at_their_edges(dialect, target, topic):
    exports.check_edges(dialect, target, *EDGES[topic])


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("TLDB_SEEDS", "0:1").split(":"))))
@pytest.mark.parametrize("generate", [random_programs.rules, random_programs.equations])
def test_random_programs(dialect, target, generate, seed):
    generated = generate(seed)
    program, db = tldb.Program(generated.text()), tldb.connect(generated.tables)
    with target(generated.tables) as run:
        for query in generated.queries:
            expected = program.query(query, db, engine="sql", tolerance=1e-13).rows()
            exports.check(dialect, run, program, query, db, expected, tolerance=1e-13)


@pytest.mark.parametrize("kind", ["churn", "segment", "spend"])
def test_a_model_predicts_the_same_inside_the_database(dialect, target, kind):
    model, tables = exports.learned(kind)
    with target(tables) as run:
        exports.check_predictions(run(model.sql(db=tables, dialect=dialect, rows="rows")), model, tables, dialect)


def test_a_row_without_a_key_gets_no_prediction():
    model, tables = exports.learned("segment")
    tables = tables | {"rows": pa.table({"customer_id": [1000, None], "time": ["2024-06-01", "2024-06-01"]})}
    with targets.duckdb_with(tables) as run:
        known, unknown = targets.in_order(run(model.sql(db=tables, rows="rows")))
    assert None not in known
    assert unknown == (None, "2024-06-01", None, None, None, None)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({"customer_id": [1]}, "has no column `time`"),
        ({"customer_id": [1], "time": [1]}, "must hold dates"),
        ({"customer_id": ["1"], "time": ["2024-06-01"]}, "is text in these rows"),
        ({"customer_id": [1], "time": ["2024-06-01"], "Prediction": [1]}, "`Prediction` already"),
    ],
)
def test_rows_that_do_not_suit_the_model_are_refused(rows, cause):
    model, tables = exports.learned("churn")
    with pytest.raises(tldb.Error, match=cause):
        model.sql(db=tables | {"rows": rows}, rows="rows")


def test_linear_recursion_runs_everywhere_and_the_rest_is_run_or_refused(dialect, target):
    with target(CHAIN) as run:
        assert len(run(PATHS.sql("Linear", CHAIN, dialect=dialect))) == 36
        assert sorted(run(PATHS.sql("Odd", CHAIN, dialect=dialect))) == [(1,), (3,), (5,), (7,)]
        if dialect != "sqlite":
            assert len(run(PATHS.sql("Twice", CHAIN, dialect=dialect))) == 36


def test_runaway_recursion_ends(dialect, target, monkeypatch):
    monkeypatch.setattr(recursion, "MOST_INVENTED_ROWS", 100)
    with target({}) as run, pytest.raises(Exception, match="the recursion of `Count` reaches no fixpoint"):
        run(PATHS.sql("Count", CHAIN, dialect=dialect, max_rounds=100))


@pytest.mark.parametrize(
    ("dialect", "program", "what"),
    [
        ("sqlite", "P(x, y) :- e(x, y). P(x, z) :- P(x, y), P(y, z), x != z", "the recursion"),
        ("spark", "P(x, y) :- e(x, y). P(x, z) :- P(x, y), e(y, z)", "the recursion"),
        ("mysql", "P[0] min= 0. P[y] min= P[x] + 1 :- e(x, y)", "the recursion"),
        ("postgres", r'P(x) :- e(x, _), regexp(text(x), "(?i)\\b1")', "this `regexp`"),
        ("spark", 'P(left("abc", -1))', "`left` with the argument -1"),
        ("spark", "P(x) :- e(x, _), x * 1mo > 40d", "months or years"),
        ("sqlite", "P(round(0.5, x)) :- e(x, _)", "`round` to a number of digits"),
    ],
)
def test_what_a_dialect_cannot_express_is_named(dialect, program, what):
    with pytest.raises(
        tldb.Error, match=rf":1:\d+: the {dialect} dialect cannot express {re.escape(what)}.* `P` needs"
    ):
        tldb.Program(program).sql("P", CHAIN, dialect=dialect)


def test_other_dialects_are_marked_untested():
    sql = PATHS.sql("Linear", CHAIN, dialect="mysql")
    assert sql.startswith("-- Untested")
    assert sqlglot.parse_one(sql, dialect="mysql").find(sqlglot.exp.Union)
    with pytest.raises(tldb.Error, match="did you mean `postgres`"):
        PATHS.sql("Linear", CHAIN, dialect="postgresql")


def test_names_and_values_stay_data(dialect, target):
    program, tables, expected = exports.odd_program([*exports.ODD, sqlglot.Generator.SENTINEL_LINE_BREAK])
    with target(tables) as run:
        assert exports.check(dialect, run, program, None, tables, expected)


def test_long_names_stay_apart(dialect, target):
    long = "Ü" * 40
    program = tldb.Program(f"{long}1(1). {long}2(x + 1) :- {long}1(x). {long}3(x + 1) :- {long}2(x). {long}3(x)?")
    with target({}) as run:
        assert run(program.sql(dialect=dialect)) == [(3,)]


@pytest.mark.parametrize("source", [True, "raw 'x' }}"])
def test_a_dbt_model_has_no_code_but_its_references(source):
    jinja2 = pytest.importorskip("jinja2")
    program, tables, _ = exports.odd_program()
    named = []

    def reference(*names):
        named.append(names)
        return targets.quoted(names[-1])

    model = jinja2.Template(program.sql(db=tables, dbt=source), undefined=jinja2.StrictUndefined)
    assert model.render({"ref" if source is True else "source": reference}) == program.sql(db=tables)
    assert set(named) == {(name,) if source is True else (source, name) for name in tables}


def test_the_command_prints_a_statement_or_a_dbt_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "e.csv").write_text("a,b\n1,2\n")
    (tmp_path / "p.tl").write_text("P(a) :- e(a, _)\nP?\n")
    assert main(["sql", "p.tl", "--db", "e.csv", "--dialect", "spark"]) == 0
    assert re.search(r"FROM `e` .*;\n$", capsys.readouterr().out, re.S)
    assert main(["sql", "p.tl", "--db", "e.csv", "--dbt", "shop"]) == 0
    assert re.search(r"""FROM \{\{ source\("shop", "e"\) \}\} [^;]*$""", capsys.readouterr().out)
    assert main(["sql", "p.tl", "--db", "e.csv", "--dbt", "--query", "P", "--query", "P(1)"]) == 1
    assert "one query" in capsys.readouterr().err
