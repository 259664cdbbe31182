"""Spark as an engine, and as a database for exported SQL. `TLDB_SPARK=all` runs the whole corpus, and not a part."""

import io
import os
import pickle
import socket
import time
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import tldb
from tests import cluster, companies, corpus, exports, targets
from tests.edges import EDGES
from tests.naive.checks import assert_same_rows
from tldb.cli import main
from tldb.data.spark import SparkSession
from tldb.ir.module import Array
from tldb.ir.types import FLOAT, INTEGER, TEXT
from tldb.sql.dense import DenseProduct

ALL = os.environ.get("TLDB_SPARK") == "all"
ON_THE_ENGINE = (
    "recursion: points-to analysis",
    "fixpoints: the likeliest path",
    "fixpoints: counting paths is exact and counts repeated rows",
    "numbers: overflow in a sum is an error",
    "text_and_time: every time zone gives the same moment",
)
EXPORTED = ("numbers: decimal sums are exact", "numbers: NaN fails every comparison but one")
EDGES_TRIED = ("a float", "floats", "a text", "moments", "zoned moments")


def chosen(names, among):
    cases = [pytest.param(case, id=case.name) for case in among if ALL or case.name in names]
    assert len(cases) >= len(names)
    return pytest.mark.parametrize("case", cases)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def spark():
    connect = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(free_port()),
    }
    with cluster.running_spark(**connect) as session:
        yield session


@pytest.fixture
def target(spark):
    yield partial(cluster.spark_with, spark)
    assert [row.tableName for row in spark.sql("SHOW TABLES").collect()] == []


@chosen(ON_THE_ENGINE, corpus.cases())
def test_the_corpus(spark, target, case):
    with target(case.tables):
        for answer in case.answers:
            result = tldb.Program(case.program).query(answer.query, spark, **case.options)
            assert_same_rows(result.rows(), answer.rows, answer.query)
        for refusal in case.refusals:
            with pytest.raises(tldb.Error) as caught:
                tldb.Program(case.program).query(refusal.query, spark, **case.options)
            for phrase in refusal.phrases:
                assert phrase.lower() in f"{caught.value.message}\n{caught.value.hint}".lower()


@chosen(EXPORTED, [case for case in corpus.cases() if case.answers])
def test_the_exported_corpus(target, case):
    exports.check_case("spark", target, case)


@pytest.mark.parametrize("topic", EDGES if ALL else EDGES_TRIED)
def test_exported_functions_at_their_edges(target, topic):
    exports.check_edges("spark", target, *EDGES[topic])


def test_exported_names_and_values_stay_data(target):
    program, tables, expected = exports.odd_program([*exports.ODD, "${env:HOME}", "${spark.master}\\"])
    with target(tables) as run:
        assert exports.check("spark", run, program, None, tables, expected)


def test_spark_must_be_in_ansi_mode(spark):
    lax, program = spark.newSession(), tldb.Program("P(9223372036854775807 + x) :- x in 1..2")
    lax.conf.set("spark.sql.ansi.enabled", "false")
    with pytest.raises(tldb.Error, match=r"needs spark\.sql\.ansi\.enabled"):
        program.query("P", lax)
    with pytest.raises(Exception, match=r"needs spark\.sql\.ansi\.enabled"):
        lax.sql(program.sql("P", dialect="spark")).collect()


def test_runaway_recursion_is_stopped_and_its_rounds_are_freed(spark, target):
    stored = spark.sparkContext._jsc.getPersistentRDDs
    before = set(stored())
    with pytest.raises(tldb.Error, match="`N` reaches no fixpoint"):
        tldb.Program("N(0). N(x + 1) :- N(x)").query("N", spark, max_rounds=4)
    assert set(stored()) <= before


def test_rounds_do_not_grow(spark, target, monkeypatch):
    sizes, store = [], SparkSession.store

    def measured(session, query):
        frame = spark.table((path := store(session, query))[0])
        guess = frame._jdf.queryExecution().optimizedPlan().stats().sizeInBytes()
        sizes.append((frame.rdd.getNumPartitions(), len(str(guess))))
        return path

    monkeypatch.setattr(SparkSession, "store", measured)
    program = tldb.Program("V[s] max= s + 0.5 sum(t: Step(s, t) V[t]) :- s in 0..2. Step(0, 1). Step(1, 1)")
    with pytest.raises(tldb.Error, match="within 6 rounds"):
        program.query("V", spark, max_rounds=6)
    assert len(sizes) > 6
    assert all(partitions <= 4 and digits < 100 for partitions, digits in sizes)


@pytest.mark.parametrize("kind", ["churn", "segment", "spend"] if ALL else ["spend"])
def test_an_exported_model_predicts_the_same(target, kind):
    model, tables = exports.learned(kind)
    with target(tables) as run:
        exports.check_predictions(run(model.sql(db=tables, dialect="spark", rows="rows")), model, tables, "spark")


def test_a_table_is_predicted_without_being_collected(spark, target, tmp_path, monkeypatch):
    model, tables = exports.learned("segment")
    with target(tables):
        with monkeypatch.context() as patch:
            patch.setattr(SparkSession, "arrow", None)
            patch.setattr(tldb, "load", lambda path: model)
            patch.setattr(tldb, "connect", lambda *_, **__: tldb.Database(spark))
            assert main(["predict", "m.tl", "--rows", "rows", "--out", str(tmp_path / "out.parquet")]) == 0
            frame = model.spark(db=spark, rows="rows")
        for rows in (pyarrow.parquet.read_table(tmp_path / "out.parquet"), frame.toArrow()):
            exports.check_predictions(targets.rows_of(rows), model, tables, "spark")


def test_rules_learned_on_spark_are_those_learned_here(spark, target):
    db = companies.only(companies.company(100), "customers", "tickets")
    db["examples"] = companies.with_target(companies.examples(db), "churn")
    tables = {name: pa.Table.from_pandas(frame, preserve_index=False) for name, frame in db.items()}
    here = tldb.learn(tables, "examples", "churn", "time", depth=1, max_rules=3)
    with target(tables):
        there = tldb.learn(spark, "examples", "churn", "time", depth=1, max_rules=3)
    assert there.text == here.text
    assert "tickets(" in companies.code(there)


def test_a_dense_product_is_done_on_the_executors(spark, target, monkeypatch):
    random, frames = np.random.default_rng(0), type(spark.range(1))
    features = {"n": random.choice([1, 2, 3, None], 60), "k": random.integers(0, 7, 60), "v": random.normal(size=60)}
    tables = {"x": pa.table({name: values.tolist() for name, values in features.items()})}
    program = tldb.Program(f"""
        W = {random.normal(size=(5, 64)).round(2).tolist()}
        X[n, k] = v :- x(n, k, v)
        H[d, n] = relu(X[n, k] W[k, d])""")
    mapped, original = [], frames.mapInArrow
    monkeypatch.setattr(frames, "mapInArrow", lambda *given: mapped.append(given) or original(*given))
    with target(tables):
        assert_same_rows(program.query("H", spark).rows(), program.query("H", tables).rows(), "H")
    assert len(mapped) == 1


def test_zoned_timestamps_come_back_as_they_are(spark, target, tmp_path):
    tables, program = {"v": EDGES["zoned moments"][0]}, tldb.Program("P(a, hour(a)) :- v(_, a, _)")
    expected = program.query("P", tables).arrow()
    with target(tables):
        assert program.query("P", spark).arrow() == expected
        program.write("P", spark, tmp_path / "p.parquet")
    assert targets.rows_of(pyarrow.parquet.read_table(tmp_path / "p.parquet")) == targets.rows_of(expected)


def test_an_element_is_explained_and_a_parameter_fitted(spark, target):
    tables = {"v": pa.table({"x": [1, 2, 2], "y": [3.0, 6.0, 6.5]})}
    program = tldb.Program("param G = 0.1. Sum[x] = y :- v(x, y). Loss = (G x - y)^2 :- v(x, y)")
    with target(tables):
        assert str(program.why("Sum[2]", spark)) == str(program.why("Sum[2]", tables))
        assert program.fit(spark, steps=3).history.loss == pytest.approx(program.fit(tables, steps=3).history.loss)


@pytest.mark.parametrize("last", [1.0, np.inf])
@pytest.mark.parametrize(
    "found", [[(1, 0, 2.0), (1, 1, 3.0), (None, 0, 1.0), (2, 1, 1.0), (2, 2, 1.0), (3, 7, 1.0)], []]
)
def test_batches_are_multiplied_without_tldb_and_skip_what_is_not_listed(found, last):
    cloudpickle = pytest.importorskip("pyspark.cloudpickle", reason="the `spark` extra is not installed")
    matrix = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, last]])
    array = Array("W", (pa.array(range(3)), pa.array(["a", "b"])), (INTEGER, TEXT), matrix)
    product = DenseProduct(None, {"k0": INTEGER, "s0": INTEGER, "value": FLOAT}, array, {"s0": 0}, {"k1": 1})
    batch = pa.record_batch(list(map(list, zip(*found, (4, 9, 1.0)))), list(product.columns))

    class WithoutTldb(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("tldb")
            return super().find_class(module, name)

    (sums,) = WithoutTldb(io.BytesIO(cloudpickle.dumps(product.on_batches()))).load()([batch])
    expected = [(1, "a", 11), (1, "b", 16), (2, "a", 8), (2, "b", 4 + last), (None, "a", 1), (None, "b", 2)]
    assert targets.in_order(targets.rows_of(sums)) == (expected if found else [])


def test_the_command_runs_through_spark_connect(spark, tmp_path, capsys):
    pytest.importorskip("grpc", reason="pyspark has no `connect` extra")
    url = f"sc://127.0.0.1:{spark.conf.get('spark.connect.grpc.binding.port')}"
    (tmp_path / "p.tl").write_text("P(x, y) :- e(x, y)\nP(x, z) :- P(x, y), P(y, z)\n")
    spark.sql("CREATE TABLE e USING parquet AS VALUES (1, 2), (2, 3) AS t(a, b)")
    try:
        assert main(["run", str(tmp_path / "p.tl"), "--query", "P", "--db", url, "--format", "csv"]) == 0
    finally:
        spark.sql("DROP TABLE e")
    assert capsys.readouterr().out == "x,y\n1,2\n1,3\n2,3\n"


def test_a_time_limit_cancels_the_job(spark, target):
    started = time.monotonic()
    with pytest.raises(tldb.Error, match="time limit of 1 s"):
        tldb.Program("S = sin(x) :- x in 0..2000000000").query("S", spark, timeout=1)
    assert tldb.Program("S = x :- x in 0..4").query("S", spark).item() == 6
    assert time.monotonic() - started < 30
    assert not spark.sparkContext.getJobTags()


def test_what_would_bring_tables_to_the_driver_is_refused(spark):
    with pytest.raises(tldb.Error, match="the engine `jax` would bring"):
        tldb.Program("P(1)").query("P", spark, engine="jax")
    with pytest.raises(tldb.Error, match="cannot be combined"):
        tldb.connect(spark, {"t": {"a": [1]}})


@pytest.mark.parametrize(
    ("url", "cause"),
    [("sc://127.0.0.1:{}/;token=sesame", "nothing answers|needs pyspark"), ("sc://sesame@", "malformed")],
)
def test_a_bad_url_is_named_without_its_token(url, cause):
    with socket.socket() as deaf, pytest.raises(tldb.Error, match=cause) as caught:
        deaf.bind(("127.0.0.1", 0))
        tldb.Program("P(1)").query("P", url.format(deaf.getsockname()[1]))
    assert "sesame" not in str(caught.value)
