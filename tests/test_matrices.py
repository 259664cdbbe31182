"""The matrix engine gives what SQL gives, in whichever form it holds its matrices."""

import datetime
import random
import re
from unittest.mock import Mock

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import tldb
from datasets import generators, workloads
from tests import random_programs
from tests.naive.checks import assert_same_rows, model_of
from tests.test_random import seeds
from tldb.matrix import accelerated, fixpoint, growing, hashed, matching, packed, products, structure
from tldb.plan.rates import RATES
from tldb.run import limits, matrices, numbering
from tldb.sql import engine

BASE = "R(x, y) :- e(x, y, _, _)\n"
LENGTHS = "R[x, y] min= w :- e(x, y, _, w)\n"
PROGRAMS = {
    "left": BASE + "R(x, z) :- R(x, y), f(y, z, _, _)",
    "right": BASE + "R(x, z) :- f(x, y, _, _), R(y, z)",
    "squared": BASE + "R(x, z) :- R(x, y), R(y, z)",
    "squared apart": BASE + "R(x, z) :- R(x, y), R(y, z), x != z",
    "symmetric": BASE + "R(y, x) :- R(x, y)\nR(x, z) :- R(x, y), R(y, z)",
    "generation": "R(x, y) :- e(p, x, _, _), e(p, y, _, _), x != y\nR(x, y) :- e(a, x, _, _), R(a, b), f(b, y, _, _)",
    "ordered": BASE + "R(x, z) :- R(x, y), e(y, z, _, _), x < z, y != z",
    "killed": BASE + "R(x, z) :- R(x, y), e(y, z, _, _), not f(x, z, _, _), not f(x, _, 0, 1)",
    "filtered": BASE + "R(x, z) :- R(x, y), e(y, z, _, w), w < 7, f(x, _, _, _), R(z, _)",
    "diagonal": BASE + "R(x, z) :- R(x, y), e(y, z, _, _)\nR(x, x) :- R(x, y), R(y, y)",
    "both ways": BASE + "R(x, z) :- R(x, y), e(y, z, _, _)\nR(x, z) :- R(x, y), R(y, x), f(y, z, _, _)",
    "brackets": BASE + "R(x, z) :- R(x, y), R(y, z)\nR(x, w) :- e(x, y, i, _), R(y, z), f(z, w, i, _)",
    "pointers": BASE + "R(x, z) :- f(x, y, 0, _), R(y, w), R(w, z)\nR(w, z) :- f(x, y, 1, 2), R(x, w), R(y, z)",
    "mutual": BASE
    + "S(x, z) :- R(x, y), f(y, z, _, _)\nR(x, z) :- e(x, y, _, _), S(y, z)\nS(x, y) :- R(z, x), S(z, y)",
    "labelled": "R(l, x, y) :- e(x, y, l, _)\nR(l, x, z) :- R(l, x, y), f(y, z, l, _)\nR(0, y, x) :- R(1, x, y)",
    "labelled twice": "R(x, l, y) :- e(x, y, l, _)\nR(x, l, z) :- R(x, l, y), R(y, l, z)",
    "gate": BASE + "R(v, z) :- R(v, x), R(v, y), e(x, z, _, _), f(y, z, _, _)\nR(v, z) :- R(v, x), e(x, z, 0, _)",
    "reached": "R(x) :- e(x, _, 0, 1)\nR(y) :- R(x), f(x, y, _, _)",
    "layers": "P(x, y) :- e(x, y, _, _)\nP(x, z) :- P(x, y), e(y, z, _, _)\n"
    "R(x, y) :- P(x, y), P(y, x)\nR(x, z) :- R(x, y), f(y, z, _, _), not P(z, x)",
    "far": "P(x, y) :- e(x, y, _, _)\nP(x, z) :- P(x, y), e(y, z, _, _)\nR(x) :- P(x, y), not e(x, y, _, _)",
    "inner": BASE + "R(x, z) :- R(x, y), e(y, z, _, _)\nR(x, x) :- R(x, _), R(_, x)",
    "equated": BASE + "R(x, z) :- R(x, y), f(s, z, _, _), y == s",
    "two hops": "R(x, z) :- e(x, y, _, _), f(y, s, _, _), e(s, z, _, _), x != z",
    "shortest": LENGTHS + "R[x, z] min= R[x, y] + w / 4 :- f(y, z, _, w)",
    "shortest squared": LENGTHS + "R[x, z] min= R[x, y] + R[y, z]",
    "shortest around": LENGTHS + "R[x, z] min= R[x, y] + w + 1 :- e(y, z, _, w), not f(x, z, _, _), x != z",
    "shortest both ends": LENGTHS + "R[x, y] min= u + R[a, b] + w :- e(a, x, _, u), f(b, y, _, w)",
    "longest": "R[x, y] max= w :- e(x, y, _, w), x < y\nR[x, z] max= R[x, y] + w :- e(y, z, _, w), y < z",
    "widest": "R[x, y] max= w :- e(x, y, _, w)\nR[x, z] max= min(R[x, y], w) :- f(y, z, _, w)",
    "from one": "R[x] min= 0 :- e(x, _, 0, 1)\nR[y] min= R[x] + w :- e(x, y, _, w)\nR[y] min= R[x] :- f(y, x, 0, _)",
    "least label": "R[x] min= w :- e(x, _, _, w)\nR[y] min= R[x] :- f(x, y, _, _)",
}
KEYS = {
    "dense": lambda k: k,
    "spread": lambda k: (k - 40) * 10**13,
    "text": lambda k: f"é{k}",
    "dates": lambda k: datetime.date(2020, 1, 1) + datetime.timedelta(k),
}
FORMS = {
    "by cost": {},
    "searched": {"matrix_round": 1e9, "swept_word": 1},
    "swept": {"matrix_round": 1e9, "swept_word": 0, "graph_edge": 1},
    "lists": {"packed_product": 1e9},
    "blocks": {"packed_product": 0, "match": 1},
    "transposed": {"packed_product": 0, "match": 1, "transposed_word": 0},
    "mixed": {"packed_product": 0, "result_word": 1e-7, "gathered_word": 0, "listed": 0},
}


def hold_as(form, rng, monkeypatch):
    """Rates under which one form always wins, and limits at which small matrices are cut into many pieces."""
    for name, seconds in FORMS[form].items():
        monkeypatch.setattr(RATES, name, seconds)
    if rng.random() < 0.5:
        monkeypatch.setattr(growing, "_SPARE_BYTES", -1e12)
    if rng.random() < 0.5:
        for module, limit in [(packed, "_TILE_WORDS"), (packed, "_TASK_WORDS"), (packed, "_PIECE_ELEMENTS")]:
            monkeypatch.setattr(module, limit, 256)
        monkeypatch.setattr(matching, "_PIECE_MATCHES", 1000)
        monkeypatch.setattr(structure, "_SKEWED_WORDS", 0)
        monkeypatch.setattr(structure, "_REPEATING_ELEMENTS", 50)
        monkeypatch.setattr(structure, "_ELEMENTS_PER_WORD", 0)
        monkeypatch.setattr(numbering, "_CHEAPLY_SORTED", 0)
        monkeypatch.setattr(hashed, "_PIECE", 1000)


def graphs(rng):
    nodes, key, nulls = rng.choice([20, 64, 90, 140]), rng.choice(list(KEYS.values())), rng.choice([0, 0, 0.03])

    def table():
        rows = range(int(nodes * rng.choice([0.8, 1.3, 2.5])))
        ends = {end: [None if rng.random() < nulls else key(rng.randrange(nodes)) for _ in rows] for end in "ab"}
        return pa.table(ends | {"label": [rng.randrange(3) for _ in rows], "w": [rng.randrange(9) for _ in rows]})

    return {"e": table(), "f": table()}


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("name", PROGRAMS)
def test_every_form_agrees_with_sql(name, seed, monkeypatch):
    rng = random.Random(f"{name} {seed}")
    program, db = tldb.Program(PROGRAMS[name]), tldb.connect(graphs(rng))
    expected = program.query("R", db, engine="sql").arrow()
    plan = program.explain("R", db, engine="matrix", analyze=True)
    assert ": matrix" in plan and "because" not in plan
    for form in FORMS:
        with monkeypatch.context() as patch:
            hold_as(form, rng, patch)
            assert program.query("R", db, engine="matrix").arrow().equals(expected), form


@pytest.mark.parametrize("seed", seeds(20))
def test_random_rules_on_blocks(seed, monkeypatch):
    generated = random_programs.rules(seed + 1000)
    hold_as(["blocks", "transposed"][seed % 2], random.Random(seed), monkeypatch)
    model, db = model_of(generated.text(), generated.tables), tldb.connect(generated.tables)
    for query in generated.queries:
        got = tldb.Program(generated.text()).query(query, db, engine="matrix").rows()
        assert_same_rows(got, model.query(query), f"{generated}\n? {query}")


def test_a_large_transposition_is_exact(monkeypatch):
    hold_as("transposed", random.Random(0), monkeypatch)
    rng = np.random.default_rng(0)
    db = {"e": pa.table({"a": rng.integers(9000, size=30_000), "b": rng.integers(9000, size=30_000)})}
    program = tldb.Program("R(x, z) :- e(x, y), e(y, z)\nR(y, x) :- R(x, y)")
    assert program.query("R", db, engine="matrix").arrow().equals(program.query("R", db, engine="sql").arrow())


@pytest.mark.parametrize("name", ["squared apart", "generation", "pointers", "mutual"])
def test_dense_products_in_jax_agree_with_sql(name, monkeypatch):
    rng = random.Random(name)
    hold_as("blocks", rng, monkeypatch)
    multiply = Mock(wraps=accelerated.dense_product)
    monkeypatch.setattr(accelerated, "dense_product", multiply)
    monkeypatch.setattr(accelerated, "_TILE", 64)
    monkeypatch.setattr(products, "_suits_accelerator", lambda *_: True)
    program, db = tldb.Program(PROGRAMS[name]), tldb.connect(graphs(rng))
    assert program.query("R", db).arrow().equals(program.query("R", db, engine="sql").arrow())
    assert multiply.called


CLOSURE = tldb.Program("Path(x, y) :- edges(x, y)\nPath(x, z) :- Path(x, y), edges(y, z)")


def test_recursive_rules_go_to_matrices_unless_they_invent_keys():
    db = workloads.chain(20)
    assert "Path: matrix" in CLOSURE.explain("Path", db)
    assert "N: sql" in tldb.Program("N(x) :- edges(x, _)\nN(y) :- N(x), y = x + 1, y < 30").explain("N", db)


def test_a_join_goes_to_matrices_only_where_its_matches_pile_up():
    program = tldb.Program("Near(x, z) :- edges(x, y), edges(y, z)")
    assert "Near: matrix" in program.explain("Near", generators.random_graph(500, 60_000))
    assert "Near: sql" in program.explain("Near", generators.random_graph(50_000, 60_000))


def test_what_does_not_fit_in_memory_goes_to_sql_and_spills(monkeypatch):
    monkeypatch.setattr(limits, "_ARRAY_SHARE", 0.01)
    rounds = Mock(wraps=engine.StandardLoop)
    monkeypatch.setattr(engine, "StandardLoop", rounds)
    stars = {"edges": {"src": [*range(1, 1601), *[0] * 1600], "dst": [*[0] * 1600, *range(2001, 3601)]}}
    plan = CLOSURE.explain("Path", stars, analyze=True, memory="400MB", threads=1)
    assert f"actual {1600 * 1602:,} rows" in plan and "in sql because its matrices would not fit" in plan
    assert rounds.called


def test_limits_are_lifted_after_the_call():
    connection, settings = duckdb.connect(), "SELECT current_setting('memory_limit'), current_setting('threads')"
    connection.execute("SET threads = 3; CREATE TABLE edges AS SELECT 1, 2")
    before = connection.execute(settings).fetchall()
    assert CLOSURE.count("Path", connection, memory="1GB", threads=1) == 1
    assert connection.execute(settings).fetchall() == before
    with pytest.raises(tldb.Error, match="memory must be a size"):
        CLOSURE.count("Path", connection, memory="plenty")


@pytest.mark.parametrize("length", [2**53 + 1, float("inf"), float("nan")])
def test_lengths_that_floats_would_spoil_stay_exact(length):
    program = tldb.Program("D[1] min= 0\nD[y] min= D[x] + w :- e(x, y, w)")
    db = {"e": {"x": [1, 2], "y": [2, 3], "w": [length, 2]}}
    assert_same_rows(program.query("D", db).rows(), [(1, 0), (2, length), (3, length + 2)], length)


def test_integer_keys_of_several_widths_keep_their_own_types():
    narrow, wide = pa.array([1, 2, 127], pa.int8()), pa.array([2, 2**40, -5])
    program = tldb.Program("R(x, y) :- e(x, y)\nR(x, z) :- R(x, y), e(y, z)")
    db = {"e": pa.table([narrow, wide], ["x", "y"])}
    assert program.query("R", db).arrow().equals(program.query("R", db, engine="sql").arrow())


def test_queries_share_a_recursion(monkeypatch):
    runs = Mock(wraps=fixpoint.Fixpoint)
    monkeypatch.setattr(matrices, "Fixpoint", runs)
    assert CLOSURE.count_all(["Path", "Path(x, _)", "Path(x, x)"], workloads.chain(10)) == [55, 10, 0]
    assert runs.call_count == 1


@pytest.mark.parametrize("rule", ["Path(x, y), edges(y, z)", "edges(x, y), Path(y, z)", "Path(x, y), Path(y, z)"])
@pytest.mark.parametrize(
    ("asked", "rows"),
    [
        ("Q(y) :- Path(1, y)", 300),
        ("Q(x) :- Path(x, 301)", 300),
        ("Q(y) :- Path(x, y), x == 1", 300),
        ('Q(y) :- names(x, "first"), Path(x, y)', 300),
        ("Reach[x] = Path(x, y)\nQ[x] = Reach[x] :- names(x, _)", 1),
    ],
)
def test_only_the_paths_that_are_asked_for_are_found(rule, asked, rows):
    program = tldb.Program(f"Path(x, y) :- edges(x, y)\nPath(x, z) :- {rule}\n{asked}")
    db = {"edges": {"src": list(range(1, 301)), "dst": list(range(2, 302))}, "names": {"id": [1], "name": ["first"]}}
    sizes = re.findall(r"([\d,]+) rows?", " ".join(re.findall("actual (.*)", program.explain("Q", db, analyze=True))))
    assert max(int(size.replace(",", "")) for size in sizes) <= 301
    assert program.count("Q", db) == rows


REACH = "R(x, y) :- e(x, y)\nR(x, z) :- R(x, y), e(y, z)\n"


@pytest.mark.parametrize("engine", ["auto", "sql"])
@pytest.mark.parametrize(
    ("text", "query", "rows"),
    [
        (REACH + "S(x) :- R(x, y), not e(x, y)", "S", [(0,), (1,)]),
        (REACH + "S(x, y) :- R(x, y)\nS(x, z) :- R(x, y), S(y, z)", "S(1, z)", [(2,), (3,)]),
        (REACH, "R(x, 5000000000)", []),
        (
            "P(x, y) :- e(x, y)\nP(x, z) :- P(x, y), P(y, z)\n`P.step`(0, 1)\nS(y) :- P(0, y), not `P.step`(0, y)",
            "S",
            [(2,), (3,)],
        ),
        (
            "D[0, 9] max= 4\nD[x, z] max= 1 + D[y, z] :- e(x, y)\n"
            "D[x, z] max= 1 + D[y, z] :- e(x, _), e(_, y), y == 1, x == 1",
            "D[0, y]",
            [(9, 4)],
        ),
        (
            "D[0] min= 0\nD[y] min= D[x] + w * w :- e(x, y), e(w, _), w == x\nD[y] min= D[x] + y * y :- far(x, y)",
            "D[3]",
            [(5,)],
        ),
    ],
)
def test_rewrites_change_no_answer(text, query, rows, engine):
    edges = pa.table([pa.array([0, 1, 2], pa.int32()), pa.array([1, 2, 3], pa.int32())], ["a", "b"])
    db = {"e": edges, "far": {"a": [77], "b": [2**40]}}
    assert tldb.Program(text).query(query, db, engine=engine, max_rounds=100).rows() == rows


@pytest.mark.parametrize(
    "setup",
    [
        "CREATE TABLE e(a TEXT COLLATE nocase, b TEXT COLLATE nocase)",
        "SET default_collation = 'nocase'; CREATE TABLE e(a TEXT, b TEXT)",
    ],
)
def test_text_is_compared_as_its_table_says(setup):
    connection = duckdb.connect()
    connection.execute(f"{setup}; INSERT INTO e VALUES ('a', 'B'), ('b', 'c'), ('C', 'd')")
    assert tldb.Program(REACH).count("R", connection) == 6


def test_a_small_answer_from_a_large_table_needs_no_matrices():
    nodes = np.arange(1, 300_000)
    tree = tldb.connect({"edges": {"parent": nodes // 2, "child": nodes}})
    assert "in sql because it has few rows" in CLOSURE.explain("Path(x, 299999)", tree, analyze=True)
    assert CLOSURE.count_all(["Path(x, 299999)", "Path(0, y)"], tree) == [19, 299_999]


@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.parametrize("step", ["R(x, y), e(y, z, _, _)", "e(x, y, _, _), R(y, z)", "f(x, y, _, _), R(y, z)"])
def test_a_closure_from_one_key_is_a_part_of_the_whole(step, seed):
    rng = random.Random(seed)
    ends = {name: [[rng.choice([None, *range(9)]) for _ in range(16)] for _ in range(4)] for name in "ef"}
    db = tldb.connect({name: dict(zip("abcd", columns)) for name, columns in ends.items()})
    program = tldb.Program(f"{BASE}R(x, z) :- {step}")
    whole = program.query("R", db, engine="sql").rows()
    for key in (1, 5):
        assert program.query(f"R({key}, y)", db).rows() == [(y,) for x, y in whole if x == key]
        assert program.query(f"R(x, {key})", db).rows() == [(x,) for x, y in whole if y == key]
