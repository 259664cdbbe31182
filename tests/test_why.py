"""Proofs, missing facts and elements, against what can be worked out by hand."""

import datetime
import json
import math
import random
from decimal import Decimal

import pyarrow as pa
import pytest

import tldb
from tldb.settings import Settings
from tldb.why import why, why_element

FAMILY = """Parent(Alice, Bob). Parent(Bob, Chris)
Parent(Chris, Dan)
Ancestor(x, y) :- Parent(x, y)
Ancestor(x, z) :- Ancestor(x, y),
    Parent(y, z)  # one more step
"""
SHOP = {
    "customers": {"id": [1, 2, 3], "plan": ["free", "pro", "free"], "region": ["north", "north", None]},
    "orders": {
        "id": [1, 2, 3, 4],
        "customer_id": [1, 1, 1, 2],
        "total": [Decimal("120.50"), Decimal("30.00"), Decimal("30.00"), Decimal("5.00")],
        "placed": [datetime.date(2019, 12, day) for day in (1, 5, 9, 11)],
    },
    "Example": {"id": [1], "time": [datetime.date(2019, 12, 10)]},
}
RULES = """Big(c) :- orders(customer_id: c, total: t), t > 100
Calm(c) :- customers(id: c), not Big(c)
Spend[c] = t :- orders(customer_id: c, total: t)
Rich(c) :- customers(id: c), Spend[c] > 100
Region[r] = Spend[c] :- customers(id: c, region: r)
Last[c] max= p :- orders(customer_id: c, placed: p)
Mean[c] avg= t :- orders(customer_id: c, total: t)
Mean[c] avg= 3 :- customers(id: c)
Label(c, r + "!") :- customers(id: c, region: r)
"""
MODEL = """Orders[c, t] = 1 :- Example(c, t), orders(customer_id: c, placed: p), p < t, p >= t - 7d
Age[c, t, o.] = row_number(p) :- Example(c, t), orders(id: o, customer_id: c, placed: p), p < t
Latest[c, t] avg= v :- Example(c, t), orders(id: o, total: v), Age[c, t, o] <= 1
Score[c, t] = -0.5 :- Example(c, t)
Score[c, t] = 1.25 :- Example(c, t), Orders[c, t] < 3, customers(id: c, plan: "free")  # odds × 3.5
Score[c, t] = 9 :- Example(c, t), Orders[c, t] > 3
Score[c, t] = -0.125 (min(Latest[c, t], 20) - 4) :- Example(c, t), Orders[c, t] > 0
Prediction[c, t] = sig(Score[c, t]) :- Example(c, t)
"""
LEFT = "P(x, y) :- edge(x, y). P(x, z) :- P(x, y), edge(y, z)"
RIGHT = "P(x, y) :- edge(x, y). P(x, z) :- edge(x, y), P(y, z)"
DOUBLING = "P(x, y) :- edge(x, y). P(x, z) :- P(x, y), P(y, z)"
MUTUAL = "P(x, y) :- edge(x, y). P(x, z) :- Q(x, y), edge(y, z). Q(x, y) :- P(x, y)"


def ask(text, db, question, keys=None, rows=5, **options):
    with tldb.Program(text)._job(db, Settings.of(options)) as job:
        return why(job, question, rows) if keys is None else why_element(job, question, keys, rows)


def lines(explanation):
    return [line.lstrip("│├└─ ") for line in str(explanation).splitlines()]


def steps_of(explanation):
    return json.loads(json.dumps(explanation.to_dict(), allow_nan=False))["steps"]


def path_of(steps):
    """The stored rows of a proof from left to right, and its height."""
    rows, height, waiting = [], 0, [({"step": 0}, 0)]
    while waiting:
        premise, depth = waiting.pop()
        if "row" in premise:
            rows, height = [*rows, tuple(premise["row"].values())], max(height, depth)
        else:
            (rule,) = steps[premise["step"]]["rules"]
            waiting += [(part, depth + 1) for part in reversed(rule["matches"][0]["premises"])]
    return rows, height


def test_a_proof_goes_down_to_written_facts():
    explanation = ask(FAMILY, None, "Ancestor(Bob, Dan)")
    assert explanation.holds
    assert str(explanation).splitlines() == [
        "Ancestor(Bob, Dan)  by line 4: Ancestor(x, z) :- Ancestor(x, y), Parent(y, z)  # one more step",
        "├─ Ancestor(Bob, Chris)  by line 3: Ancestor(x, y) :- Parent(x, y)",
        "│  └─ Parent(Bob, Chris)  written on line 1",
        "└─ Parent(Chris, Dan)  written on line 2",
    ]


@pytest.mark.parametrize(
    ("program", "height"),
    [
        (LEFT, lambda n: n),
        (RIGHT, lambda n: n),
        (DOUBLING, lambda n: 1 + math.ceil(math.log2(n))),
        (MUTUAL, lambda n: 2 * n - 1),
    ],
)
def test_a_proof_is_a_path_of_least_height(program, height):
    draw = random.Random(3)
    edges = {(k, (k + 1) % 40) for k in range(40)} | {(draw.randrange(40), draw.randrange(40)) for _ in range(12)}
    distances, frontier = {0: 0}, [0]
    for node in frontier:
        for target in (b for a, b in edges if a == node and b not in distances):
            distances[target] = distances[node] + 1
            frontier.append(target)
    for goal in (frontier[-1], frontier[12]):
        path, found = path_of(
            steps_of(ask(program, {"edge": dict(zip("ab", map(list, zip(*edges))))}, f"P(0, {goal})"))
        )
        assert found == height(distances[goal])
        assert edges.issuperset(path) and [0, *(b for _, b in path)] == [*(a for a, _ in path), goal]


def test_a_deep_proof_is_whole_as_json_and_short_as_text():
    explanation = ask(LEFT, {"edge": {"a": list(range(3000)), "b": list(range(1, 3001))}}, "P(0, 3000)")
    assert path_of(steps_of(explanation)) == ([(k, k + 1) for k in range(3000)], 3000)
    shown = lines(explanation)
    assert len(shown) < 40 and "edge(a: 0, b: 1)" in shown and "⋮ 2,987 levels left out, down to" in shown


def test_a_wide_proof_prints_boundedly():
    explanation = ask(DOUBLING, {"edge": {"a": list(range(256)), "b": list(range(1, 257))}}, "P(0, 256)")
    assert len(steps_of(explanation)) == 511
    assert len(shown := lines(explanation)) < 650 and shown[-1].endswith("…")


@pytest.mark.parametrize(
    ("question", "holds", "expected"),
    [
        ("Calm(2)", True, ['customers(id: 2, plan: "pro", region: "north")', "not Big(2)"]),
        ("Big(1)", True, ['orders(id: 1, customer_id: 1, total: 120.50, placed: date("2019-12-01"))', "120.50 > 100"]),
        ("Rich(1)", True, ["Spend[1] > 100", "Spend[1] = 180.50"]),
        ("Calm(9)", False, ["✗ no row matches customers(id: 9)"]),
        ("Calm(1)", False, ["✗ not Big(1) fails", "120.50 > 100"]),
        ("Big(2)", False, ["✗ 5.00 > 100 fails"]),
        ("Rich(2)", False, ["✗ Spend[2] > 100 fails", "Spend[2] = 5.00"]),
        ("Rich(3)", False, ["✗ Spend[3] > 100 fails", "Spend[3] = 0.00  (nothing matches)"]),
        ("Last[3]", False, ["Last[3] has no value", "✗ no row matches orders(customer_id: 3, placed: p)"]),
        ("Last[1]", True, ['Last[1] = date("2019-12-09")', "the greatest of 3 matches"]),
        ('Region["north"]', True, ['Region["north"] = 185.50', "Spend[1] = 180.50", "Spend[2] = 5.00"]),
        ('customers(plan: "pro")', True, ['customers(id: 2, plan: "pro", region: "north")']),
    ],
)
def test_what_is_shown(question, holds, expected):
    explanation = ask(RULES, SHOP, question)
    assert explanation.holds == holds
    assert [line for line in lines(explanation) if line in expected] == expected


def test_a_missing_fact_follows_the_atom_that_fails():
    explanation = ask(FAMILY, None, "Ancestor(Chris, Alice)")
    assert not explanation.holds
    assert [line for line in lines(explanation) if not line.startswith("line")] == [
        "✗ Ancestor(Chris, Alice) does not hold",
        "✗ Parent(Chris, Alice) does not hold  (no written fact matches)",
        "Ancestor(Chris, Dan)  …",
        "✗ Parent(Dan, Alice) does not hold  (no written fact matches)",
    ]


def test_a_sum_counts_all_its_matches_and_shows_the_largest():
    (rule,) = steps_of(ask(RULES, SHOP, "Spend[1]", rows=2))[0]["rules"]
    assert (rule["contribution"], rule["count"]) == (180.5, 3)
    assert [match["value"] for match in rule["matches"]] == [120.5, 30]


def test_means_share_their_value():
    rules = steps_of(ask(RULES, SHOP, "Mean[1]"))[0]["rules"]
    assert [rule["contribution"] for rule in rules] == pytest.approx([180.5 / 3 / 2, 3 / 2])


def test_a_least_value_follows_the_matches_that_attain_it():
    roads = {"road": {"a": [0, 0, 1], "b": [2, 1, 2], "km": [9, 3, 4]}}
    explanation = ask("Dist[0] min= 0. Dist[y] min= Dist[x] + w :- road(x, y, w)", roads, "Dist[2]")
    assert [(step["text"], step["value"]) for step in steps_of(explanation)] == [
        ("Dist[2]", 7),
        ("Dist[1]", 3),
        ("Dist[0]", 0),
    ]
    assert "km: 9" not in str(explanation)


@pytest.mark.parametrize("engine", ["sql", "jax"])
def test_a_nested_sum_of_dense_tensors(engine):
    program = (
        "W = [[0.5, -2.0], [1.0, 1.0]]. param X[2] = [1, 2]. Y[i] = tanh(W[i, j] X[j] + X[i]). P[i.] = softmax(Y[i])"
    )
    explanation = ask(program, None, "P[0]", engine=engine)
    assert explanation.value == pytest.approx(1 / (1 + math.exp(math.tanh(5) - math.tanh(-2.5))))
    assert lines(explanation)[4:8] == ["sum over j = -3.5", "-4  for j = 1", "W[0, 1] = -2", "X[1] = 2"]


def test_a_prediction():
    explanation = ask(MODEL, SHOP, 'Prediction[1, date("2019-12-10")]')
    assert explanation.value == pytest.approx(1 / (1 + math.exp(2 - 1.25 + 0.5)))
    score, shown = steps_of(explanation)[1], lines(explanation)
    assert [(rule["line"], rule["contribution"]) for rule in score["rules"]] == [(7, -2), (5, 1.25), (4, -0.5)]
    assert f"+1.25  line 5: {MODEL.splitlines()[4]}" in shown and shown[-1] == "nothing from 1 other equation"
    feature = 'Orders[1, date("2019-12-10")] = 2'
    assert [line for line in shown if line.startswith(feature)] == [feature, f"{feature}  (see above)"]
    assert [line[:17] for line in shown if "orders(id: " in line and "line" not in line] == [
        "+1  orders(id: 3,",
        "+1  orders(id: 2,",
        "orders(id: 3, cus",
    ]
    assert not any(line.startswith("Example") for line in shown)


@pytest.mark.parametrize(
    "keys",
    [
        pa.array(["it's \"\n\x1b", "b"]),
        pa.array([2**62 + 1, 2**62]),
        pa.array([Decimal("0.10"), Decimal("0.11")]),
        pa.array([0.1, 0.3], pa.float32()),
        pa.array([None, 1]),
        pa.array([True, False]),
        pa.array([b"\x00\xff", b"a"]),
        pa.array([datetime.time(9, 30), datetime.time(10)]),
        pa.array([1_600_000_000_000_001, 1_600_000_000_000_000], pa.timestamp("us", "Asia/Tokyo")),
    ],
    ids=lambda keys: str(keys.type),
)
def test_keys_of_any_type(keys):
    program, db = "Has(k) :- t(k, _). Sum[k] = v :- t(k, v), Has(k)", {"t": pa.table({"k": keys, "v": [3, 4]})}
    explanation = ask(program if keys[0].is_valid else "Sum[k] = v :- t(k, v)", db, "Sum", [keys[0].as_py()])
    assert explanation.value == 3 and all(step["rules"] for step in steps_of(explanation))
    assert "v: 4" not in str(explanation) and "\x1b" not in str(explanation)


def test_a_computed_null_is_a_key():
    assert lines(ask(RULES, SHOP, "Label", [3, None]))[1] == 'customers(id: 3, plan: "free", region: null)'


@pytest.mark.parametrize(
    ("question", "keys", "message"),
    [
        ("Big(c)", None, "needs a value for `c`"),
        ("Big(_)", None, "needs a value for `_`"),
        ("Spend", None, "needs a value for `c`"),
        ("Big(1), Big(2)", None, "one fact or one element"),
        ("Bgi(1)", None, "did you mean `Big`"),
        ('Spend["a"]', None, "is text, but `Spend` has an integer"),
        ("Spend", ["a"], "is text, but `Spend` has an integer"),
        ("Spend", [1, 2], "has 1 index"),
        ("Spent", [1], "did you mean `Spend`"),
    ],
)
def test_bad_questions(question, keys, message):
    with pytest.raises(tldb.Error, match=message):
        ask(RULES, SHOP, question, keys)
