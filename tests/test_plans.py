import re

import duckdb
import jax
import numpy as np
import pyarrow as pa
import pytest

import tldb

PRODUCTS = [
    "C[i, k] = x y :- a(i, j, x), b(j, k, y)",
    "A[i, j] = x :- a(i, j, x)\nB[j, k] = y :- b(j, k, y)\nC[i, k] = A[i, j] B[j, k]",
    "C[i, k] = a(i, j, _) b(j, k, _)",
    "C(i, k) :- a(i, j, _), b(j, k, _)",
]


def matrices(size, density, values=lambda generator, count: generator.normal(size=count)):
    generator = np.random.default_rng(0)

    def matrix():
        rows, columns = np.nonzero(generator.random((size, size)) < density)
        return pa.table({"row": rows, "column": columns, "v": values(generator, len(rows))})

    return {"a": matrix(), "b": matrix()}


def engine_of(name, plan):
    return re.search(rf"^  {name}: (\w+)", plan, re.M)[1]


@pytest.mark.parametrize("text", PRODUCTS)
def test_a_product_leaves_sql_as_its_data_grows_denser(text):
    program, dense = tldb.Program(text), "matrix" if text.startswith("C(") else "jax"
    assert [engine_of("C", program.explain("C", matrices(800, density))) for density in (0.005, 0.9)] == ["sql", dense]
    small = matrices(12, 0.3)
    assert [engine_of("C", program.explain("C", small, engine=engine)) for engine in ("sql", "jax")] == ["sql", "jax"]


def test_a_sparse_relation_that_would_not_fit_stays_sparse():
    nodes = np.arange(300_000)
    db = {"edge": {"a": nodes, "b": nodes + 1}}
    program = tldb.Program("E(x, y) :- edge(x, y)\nTwo[x, z] = E(x, y) E(y, z)")
    assert "dense × dense" not in program.explain("Two", db, engine="jax")
    assert len(program.query("Two", db, engine="jax")) == len(nodes) - 1


def test_integers_that_floats_would_round_go_back_to_sql():
    db = matrices(6, 1, lambda generator, count: generator.integers(10**8, 10**9, count))
    program = tldb.Program(PRODUCTS[1])
    a, b = (db[name]["v"].to_numpy().reshape(6, 6) for name in "ab")
    assert (program.query("C", db, engine="jax").numpy() == a @ b).all()
    assert "in sql because its integers are too large" in program.explain("C", db, engine="jax", analyze=True)


def test_infinity_does_not_spread_through_elements_that_are_not_listed():
    db = matrices(6, 0.6, lambda generator, count: np.where(np.arange(count) == 3, np.inf, 1.0))
    sql, dense = (tldb.Program(PRODUCTS[1]).query("C", db, engine=engine).rows() for engine in ("sql", "jax"))
    assert sql == dense


def test_duplicates_are_dropped_between_joins_only_where_they_pile_up():
    program = tldb.Program("Far(x, w) :- a(x, y, _), a(y, z, _), a(z, w, _)")
    assert re.search(r"order: .*\(a · a\)", program.explain("Far", matrices(100, 0.3), engine="sql"))
    assert "order: a · a · a" in program.explain("Far", matrices(1000, 0.001), engine="sql")


def test_work_without_parameters_stays_in_sql_and_layers_use_the_sparse_product():
    program = tldb.Program("""
        param V[a.column, 8]
        Degree[n] = a(n, m, _)
        Norm[n, m] = a(n, m, _) / Degree[n]
        H[n, d] = relu(Norm[n, m] V[m, d])
        Loss = H[n, d]^2""")
    db = matrices(500, 0.005)
    plan = program.explain("Loss", db, analyze=True)
    assert [engine_of(name, plan) for name in ("Degree", "Norm", "H", "Loss")] == ["sql", "sql", "jax", "jax"]
    assert "H[n, d] = relu(sum(m: Norm[n, m] V[m, d]))" in plan
    loss, params = program.function("Loss", db)
    assert str(jax.make_jaxpr(jax.grad(loss))(params)).count("multilinear[") == 2


def test_only_what_a_query_needs_is_computed():
    program = tldb.Program("A(1)\nEndless(0)\nEndless(x + 1) :- Endless(x)\nB(x) :- missing(x)")
    assert program.query("A").rows() == [(1,)]


@pytest.mark.parametrize("query", ["Path", "Square", "Odd", "Dist", "Rank", "Score", "Nothing", "Path(0, y)", "W"])
def test_the_exported_statement_gives_the_same_answer(query):
    program = tldb.Program("""
        Path(x, y) :- edge(x, y, _).  Path(x, z) :- Path(x, y), edge(y, z, _)
        Square(x, y) :- edge(x, y, _).  Square(x, z) :- Square(x, y), Square(y, z)
        Even(0).  Odd(y) :- Even(x), edge(x, y, _).  Even(y) :- Odd(x), edge(x, y, _)
        Dist[0] min= 0.  Dist[y] min= Dist[x] + w :- edge(x, y, w)
        Rank[y] = 1 :- edge(_, y, _).  Rank[y] = 0.2 Rank[x] :- edge(x, y, _)
        param W[edge.a] = {0: 0.5, 1: -2}
        Name("it's"). Name("--")
        Score[x, n] = sig(W[x]) :- edge(x, _, _), Name(n)
        Nothing = w :- edge(9, _, w)""")
    connection = duckdb.connect()
    connection.execute("CREATE TABLE edge AS FROM (VALUES (0, 1, 2), (1, 2, 1), (2, 0, 1), (0, 2, 7)) t(a, b, w)")
    exported = connection.sql(program.sql(query, connection))
    answer = program.query(query, connection)
    assert exported.columns == answer.columns
    assert sorted(exported.fetchall()) == [pytest.approx(row) for row in answer.rows()]


@pytest.mark.parametrize(
    ("rules", "query", "answer"),
    [
        ("A(x, y) :- e(x, y)\nA(x, z) :- A(x, y), e(y, z)", "A(199998, y)", [(199999,), (200000,)]),
        ("A(x, y) :- e(x, y)\nA(x, z) :- e(x, y), A(y, z)", "A(x, 2)", [(0,), (1,)]),
        ("A(x, y) :- e(x, y)\nA(x, z) :- A(x, y), e(y, z)\nN[x] = A(x, y)", "N[199990]", [(10,)]),
    ],
)
def test_a_constant_limits_a_recursion_that_is_too_large_to_compute(rules, query, answer):
    chain = {"e": {"x": np.arange(200_000), "y": np.arange(1, 200_001)}}
    assert tldb.Program(rules).query(query, chain).rows() == answer


def test_an_outer_product_is_trained_only_where_it_is_read():
    keys = np.arange(100_000)
    program = tldb.Program("""
        param U[r.u, 2]
        param V[r.i, 2]
        Guess[u, i] = sig(U[u, k] V[i, k])
        Loss avg= (y - Guess[u, i])^2 :- r(u, i, y)
    """)
    losses = program.fit({"r": {"u": keys, "i": keys[::-1].copy(), "y": keys % 2.0}}, steps=20, lr=0.1).history.loss
    assert losses[-1] < losses[0] / 2


def test_a_long_chain_of_definitions_is_planned():
    text = "R0 = [1, 2]\n" + "".join(f"R{k + 1}[i] = abs(R{k}[i]) + 1\n" for k in range(60))
    assert tldb.Program(text).query("R60", engine="sql").rows() == [(0, 61), (1, 62)]
