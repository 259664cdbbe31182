import jax
import numpy as np
import optax
import pyarrow as pa
import pytest

import tldb

REGRESSION = """
param W[features.name]
param B = 0
Guess[e] = v W[k] :- features(e, k, v)
Loss avg= (Guess[e] + B - y)^2 :- targets(e, y, "train")
Valid avg= (Guess[e] + B - y)^2 :- targets(e, y, "valid")
"""
WEIGHTS = {"age": 2.0, "size": -1.0, "tenure": 0.5}


def regression_data(examples=200, noise=0.0, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(examples, len(WEIGHTS)))
    y = x @ list(WEIGHTS.values()) + 3 + noise * generator.normal(size=examples)
    features = {"e": np.repeat(np.arange(examples), len(WEIGHTS)), "name": list(WEIGHTS) * examples, "v": x.ravel()}
    targets = {"e": np.arange(examples), "y": y, "split": np.where(np.arange(examples) % 4, "train", "valid")}
    return {"features": pa.table(features), "targets": pa.table(targets)}


def shuffled(db, seed=1):
    return {name: table.take(np.random.default_rng(seed).permutation(len(table))) for name, table in db.items()}


def assert_recovered(trained, tolerance=0.02):
    assert dict(trained.query("W").rows()) == pytest.approx(WEIGHTS, abs=tolerance)
    assert trained.query("B").item() == pytest.approx(3, abs=tolerance)


def test_fit_recovers_weights_and_leaves_the_program_as_it_was():
    program = tldb.Program(REGRESSION)
    trained = program.fit(regression_data(), steps=300, lr=0.1)
    assert_recovered(trained)
    assert program.text == REGRESSION
    assert trained.history.loss[-1] < 1e-3 < trained.history.loss[0]


def test_a_seed_fixes_the_result_whatever_the_order_of_the_rows():
    program, db = tldb.Program(REGRESSION), regression_data()
    texts = [program.fit(data, steps=5, seed=seed).text for data, seed in [(db, 0), (shuffled(db), 0), (db, 1)]]
    assert texts[0] == texts[1] != texts[2]


@pytest.mark.parametrize("optimizer", ["sgd", optax.lbfgs(), optax.chain(optax.clip(1.0), optax.adamw(0.1))])
def test_any_optax_optimizer(optimizer):
    assert_recovered(tldb.Program(REGRESSION).fit(regression_data(), steps=200, lr=0.1, optimizer=optimizer))


def test_mini_batches_reach_the_same_weights():
    assert_recovered(tldb.Program(REGRESSION).fit(regression_data(), steps=400, lr=0.05, batch=16))


def test_early_stopping_keeps_the_best_parameters():
    db = regression_data(examples=8, noise=3)
    trained = tldb.Program(REGRESSION).fit(db, steps=2000, lr=0.1, validate="Valid", patience=10)
    history = trained.history
    assert len(history.loss) == history.steps + 10 < 2000
    assert trained.query("Valid", db).item() == pytest.approx(min(history.validation.values()), rel=1e-4)


def test_validation_on_other_data():
    other = regression_data(seed=5, noise=1)
    trained = tldb.Program(REGRESSION).fit(regression_data(), steps=50, lr=0.1, validate=other)
    assert trained.query("Loss", other).item() == pytest.approx(min(trained.history.validation.values()), rel=1e-4)


def test_a_loss_that_turns_nan_stops_and_says_where():
    program = tldb.Program("param A = 0.5\nRoot = log(A)\nLoss = 2 Root")
    with pytest.raises(tldb.Error, match=r"(?s)<program>:2:1: training stopped at step \d+: the loss is NaN.*`Root`"):
        program.fit(lr=0.3)


def test_a_diverging_recursion_stops_training_and_is_nan_under_jit():
    program = tldb.Program("param A = 2\nX = 1 + A X\nLoss = X^2")
    loss, params = program.function("Loss")
    assert np.isnan(jax.jit(loss)(params))
    for fails in (lambda: loss(params), program.fit):
        with pytest.raises(tldb.Error, match="`X` reaches no fixpoint"):
            fails()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("param A\nloss = A^2", {}, "there is no `Loss`"),
        ("param A[2]\nLoss[i] = A[i]", {}, "`Loss` is a tensor with 1 index"),
        ("param A\nLoss = 1 + 2", {}, "depends on no `param`"),
        ("param A\nLoss = A^2", {"optimizer": "adamm"}, "not an optimizer"),
        ("param A\nLoss = A^2", {"steps": -1}, "steps must be"),
        ("param A\nLoss = A^2", {"lr": 0}, "lr must be"),
        ("param A\nLoss = A^2", {"validate": "Valid"}, "there is no `Valid`"),
        ("param A\nLoss = A^2", {"stepz": 3}, "no option `stepz`"),
        ("param A\nR(y) :- y = A\nLoss = 1 :- R(_)", {}, "cannot be a key"),
        ("param A[2] = [1, 2, 3]\nLoss = A[i]^2", {}, "shapes clash"),
        ("param A[100000, 100000]\nLoss = A[i, j]^2", {}, "too many for memory"),
    ],
)
def test_what_cannot_be_fitted(text, options, message):
    with pytest.raises(tldb.Error, match=message):
        tldb.Program(text).fit(**options)


def test_the_progress_bar_goes_to_standard_error(capsys):
    tldb.Program("param A\nLoss = (A - 1)^2").fit(steps=3, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "3/3" in err


def test_a_key_that_training_never_saw_reads_as_zero():
    program = tldb.Program('param W[t.k]\nLoss = (W[k] - y)^2 :- t(k, y, "train")\nGuess[k] = W[k] :- t(k, _, _)')
    trained = program.fit({"t": {"k": ["a", "held out"], "y": [1, 5], "split": ["train", "test"]}}, lr=0.1)
    later = {"t": {"k": ["a", "held out", "new"], "y": [0, 0, 0], "split": ["", "", ""]}}
    assert dict(trained.query("Guess", later).rows()) == pytest.approx({"a": 1, "held out": 0, "new": 0}, abs=1e-3)


def test_further_training_keeps_old_keys_and_learns_new_ones():
    program = tldb.Program("param W[t.k]\nLoss = (W[k] - y)^2 :- t(k, y)")
    first = program.fit({"t": {"k": ["b"], "y": [1]}}, lr=0.1)
    second = first.fit({"t": {"k": ["a"], "y": [2]}}, lr=0.1)
    assert dict(second.query("W").rows()) == pytest.approx({"a": 2, "b": 1}, abs=1e-3)


def test_random_starts_are_scaled_by_fan_in():
    program = tldb.Program("param X[400]\nparam W[50, 400]\nY[i] = W[i, j] X[j]")
    assert program.query("W").numpy().std() == pytest.approx(400**-0.5, rel=0.05)


def test_dropout_acts_only_with_a_key():
    program = tldb.Program("param X[1000] = 1\nY[i] = dropout(X[i], 0.25)")
    function, params = program.function("Y")
    assert (program.query("Y").numpy() == 1).all()
    assert (function(params) == 1).all()
    dropped = np.asarray(function(params, key=jax.random.key(0)))
    assert np.unique(dropped) == pytest.approx([0, 4 / 3])
    assert dropped.mean() == pytest.approx(1, abs=0.06)


def test_dropout_is_independent_between_keys_tensors_and_elements():
    function, params = tldb.Program("""
        param X[100, 200] = 1
        Y[0, i, j] = dropout(X[i, j], 0.5)
        Y[1, i, j] = dropout(X[i, j], 0.5)
    """).function("Y")
    draws = np.concatenate([function(params, key=jax.random.key(seed)) for seed in range(3)])
    shifted = [np.roll(draws[0], 1, axis) for axis in (0, 1)]
    correlations = np.corrcoef([draw.ravel() for draw in (*draws, *shifted)])
    np.testing.assert_allclose(correlations, np.eye(8), atol=0.03)


def test_a_function_works_under_every_transformation():
    db = regression_data(examples=20)
    db["features"] = db["features"].filter(np.arange(60) % 7 > 0)
    program = tldb.Program(REGRESSION)
    loss, params = program.function("Loss", db)
    value = loss(params)
    assert (value.dtype, params["W"].shape) == (np.float32, (3,))
    assert value == pytest.approx(program.query("Loss", db).item(), rel=1e-5)
    assert jax.jit(lambda function, params: function(params))(loss, params) == pytest.approx(value)
    np.testing.assert_allclose(jax.jacfwd(loss)(params)["W"], jax.jit(jax.grad(loss))(params)["W"], rtol=1e-5)
    twice = jax.tree.map(lambda array: np.stack([array, array]), params)
    np.testing.assert_allclose(jax.vmap(jax.grad(loss))(twice)["W"][1], jax.grad(loss)(params)["W"], rtol=1e-5)
    assert not jax.config.jax_enable_x64


def test_a_function_gives_the_array_that_a_query_does():
    program = tldb.Program('param W[t.a] = {"x": 1, "y": 2}\nS[a, b] max= W[a] b :- t(a, b)\nC[a] = t(a, _)')
    db = {"t": {"a": ["y", "x", "y"], "b": [3, 5, 5]}}
    for name, expected in [("S", [[np.nan, 5], [6, 10]]), ("C", [1, 2])]:
        function, params = program.function(name, db)
        np.testing.assert_array_equal(function(params), expected)
        np.testing.assert_array_equal(program.query(name, db).numpy(), expected)


def test_a_function_checks_its_parameters():
    loss, _ = tldb.Program("param W[3]\nLoss = W[i]^2").function()
    with pytest.raises(tldb.Error, match=r"shape \(3,\)"):
        loss({"W": np.zeros(4)})


def test_training_in_float64():
    trained = tldb.Program("param A = 0\nLoss = (A - 1 / 3)^2").fit(optimizer="sgd", lr=0.4, precision="float64")
    assert trained.query("A").item() == pytest.approx(1 / 3, abs=1e-14)
    assert not jax.config.jax_enable_x64
