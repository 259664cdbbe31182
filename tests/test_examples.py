"""Every example gives the right answer on small data, and so does the SQL in sql/."""

import re

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
import pytest

from datasets import generators
from examples import demo
from examples.compile_sql import COMPILED, EDGE_WEIGHTS, EXAMPLES, SMALL

BASELINES = sorted((COMPILED.parent / "baselines").glob("*.sql"))


def run_sql(file, tables):
    with duckdb.connect() as connection:
        for name, table in tables.items():
            connection.register(name, table)
        return connection.sql(file.read_text(encoding="utf-8")).order("ALL").to_arrow_table()


def assert_same_rows(actual, expected):
    assert actual.shape == expected.shape
    assert len(expected) > 0
    for ours, theirs in zip(actual.columns, expected.columns):
        if pa.types.is_floating(theirs.type):
            np.testing.assert_allclose(ours.to_numpy(), theirs.to_numpy(), rtol=1e-7)
        else:
            assert ours.cast(theirs.type).equals(theirs)


def dense(table, size):
    rows, columns, *values = (column.to_numpy() for column in table.columns)
    matrix = np.zeros((size, size))
    matrix[rows, columns] = values[0] if values else 1
    return matrix


def engine_of(name, explanation):
    return re.search(rf"^ +{name}: (\w+)", explanation, re.MULTILINE)[1]


def test_every_example_is_compiled():
    assert {file.stem for file in EXAMPLES.glob("*.tl")} == {file.stem for file in COMPILED.iterdir()} == set(SMALL)


@pytest.mark.parametrize("example", SMALL.values(), ids=SMALL)
def test_compiled_sql_is_current(example):
    assert example.sql_file.read_text(encoding="utf-8") == example.sql(), "run `make sql`"


@pytest.mark.parametrize("example", SMALL.values(), ids=SMALL)
def test_compiled_sql_gives_the_answer(example):
    tables = example.tables()
    assert_same_rows(run_sql(example.sql_file, tables), example.program.query(example.query, tables).arrow())


@pytest.mark.parametrize("file", BASELINES, ids=lambda file: file.stem)
def test_baseline_gives_the_answer(file):
    example = SMALL[file.stem]
    tables = example.tables()
    assert_same_rows(run_sql(file, tables), example.program.query(example.query, tables).arrow())


def test_closure_is_reachability():
    tables = generators.random_graph(40, 60)
    edges = dense(tables["edges"], 40)
    walks = edges @ np.linalg.matrix_power(edges + np.eye(40), 40)
    assert np.array_equal(dense(SMALL["closure"].program.query(None, tables).arrow(), 40), walks > 0)


def test_same_generation_pairs_siblings_and_cousins():
    edges = {"src": [0, 0, 1, 2, 3], "dst": [1, 2, 3, 4, 5]}
    assert SMALL["same_generation"].program.query(None, {"edges": edges}).rows() == [(1, 2), (2, 1), (3, 4), (4, 3)]


def test_points_to_aliases_what_equal_pointers_point_to():
    edges = {"src": ["p", "p", "q", "r"], "dst": ["q", "*p", "*q", "*r"], "label": ["a", "d", "d", "d"]}
    aliases = SMALL["points_to"].program.query("Ma(x, y), x != y", {"edges": edges})
    assert aliases.rows() == [("*p", "*q"), ("*q", "*p")]


@pytest.mark.parametrize("engine", ["sql", "jax"])
def test_matrix_product(engine):
    tables = generators.matrices(20, 0.2)
    product = SMALL["matrix_product"].program.query(None, tables, engine=engine).arrow()
    np.testing.assert_allclose(dense(product, 20), dense(tables["a"], 20) @ dense(tables["b"], 20))


@pytest.mark.parametrize(("density", "engine"), [(0.002, "sql"), (0.6, "jax")])
def test_matrix_product_changes_engine_with_density(density, engine):
    assert engine_of("C", SMALL["matrix_product"].program.explain(None, generators.matrices(1000, density))) == engine


def test_pagerank_weights_are_recovered():
    tables = SMALL["pagerank"].tables()
    model = SMALL["pagerank"].program.fit(tables, steps=150, lr=0.1)
    assert dict(model.query("Weight", tables).rows()) == pytest.approx(EDGE_WEIGHTS, abs=2e-3)
    np.testing.assert_allclose(model.query(None, tables).numpy(), tables["observed"]["rank"], rtol=0.01)


def test_gcn_labels_unseen_papers():
    program, tables = SMALL["gcn"].program, generators.citation_graph(400, 2400, 32, classes=4)
    plan = program.explain("Loss", tables)
    assert [engine_of(name, plan) for name in ("Norm", "H", "P")] == ["sql", "jax", "jax"]
    accuracy = dict(program.fit(tables, steps=150, lr=0.03).query("Accuracy", tables).rows())
    assert accuracy["test"] > 0.6  # chance is 0.25


def test_demo_beats_the_base_rate(tmp_path, capsys):
    demo.main(tmp_path)
    rules, base_rate = re.search(r"([\d.]+) with the rules, ([\d.]+) with the base", capsys.readouterr().out).groups()
    assert float(rules) < float(base_rate) - 0.03
    predictions = pyarrow.parquet.read_table(tmp_path / "predictions.parquet")
    assert predictions.column_names == ["carrier", "flight", "time", "value"]
    assert predictions["time"].to_numpy().min() >= np.datetime64("2013-10-01")


def test_flight_rules_read_nothing_from_the_future():
    program, tables = SMALL["flights"].program, SMALL["flights"].tables()
    flights, weather = tables["flights"], tables["weather"]
    now = pa.scalar(np.datetime64("2013-07-10T21:00", "us"))
    # An hour's departures are known two hours later, and its weather one hour later.
    known = pc.less_equal(flights["time_hour"], pc.subtract(now, pa.scalar(np.timedelta64(7200, "s"))))
    for name in ("dep_time", "dep_delay", "arr_time", "arr_delay", "air_time"):
        flights = flights.set_column(flights.schema.get_field_index(name), name, pc.if_else(known, flights[name], None))
    censored = tables | {"flights": flights, "weather": weather.filter(pc.less(weather["time_hour"], now))}
    query = 'Holds(rule, c, n, t), t <= timestamp("2013-07-10 21:00")'
    assert_same_rows(program.query(query, censored).arrow(), program.query(query, tables).arrow())


def test_generators_are_seeded():
    first, again, other = (generators.citation_graph(100, 400, 8, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    edges = dense(first["edges"], 100)
    assert edges.sum() == 400 and np.array_equal(edges, edges.T) and not edges.trace()
