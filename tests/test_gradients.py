"""`Program.function` has the naive evaluator's value, and the gradient that its finite differences give."""

import jax
import numpy as np
import pyarrow as pa
import pytest

import tldb
from tests import random_programs
from tests.naive.checks import model_of
from tests.test_random import seeds

STEP = 1e-6

TABLES = {
    "node": pa.table({"id": ["a", "b", "c", "d"]}),
    "edge": pa.table(
        {
            "source": ["a", "a", "a", "b", "c", "c", "b", None],
            "target": ["b", "b", "c", "c", "a", "d", "d", "a"],
            "weight": [0.5, 1.5, 2.0, 0.25, 1.0, 0.75, None, 3.0],
        }
    ),
}
PARAMETERS = """
param A[node.id] = {"a": 0.83, "b": -0.41, "c": 0.29, "d": -0.67}
param X[node.id, 2] = {"a": [0.3, -0.9], "b": [0.7, 0.2], "c": [-0.4, 0.6], "d": [0.1, 0.8]}
param W[2, 2] = [[0.55, -0.35], [0.15, 0.95]]
param G = 0.2
Edge(x, y) :- edge(x, y, _)
"""
PROGRAMS = {
    "dense layers": "H[n, d] = tanh(X[n, k] W[k, d] + G). Loss = (H[n, d] W[d, 0] - A[n])^2",
    "a join with repeated rows and NULL": "Loss = w A[x] X[y, d] W[d, 1] :- edge(x, y, w)",
    "a graph convolution": "H[n, d] = relu(edge(m, n, _) X[m, k] W[k, d] + G). Loss = H[n, d]^2",
    "a mean over matches": "M[y] avg= w A[x] :- edge(x, y, w). Loss = M[y]^2",
    "a mean over neighbours": "M[n, d] avg= Edge(n, m) X[m, d]. Loss avg= (M[n, d] - G)^2",
    "a maximum over matches": "M[y] max= w A[x] :- edge(x, y, w). Loss = M[y]^2",
    "a maximum that repeated rows tie": "M[y] max= A[x] :- edge(x, y, _). Loss = M[y]^2",
    "a minimum over an axis": "M[n] min= X[n, d] W[d, 0]. Loss = A[n] M[n]",
    "an absent value under a logarithm": "M[x] min= A[y]^2 :- Edge(x, y). Loss = log(M[x]) / M[x] :- node(x)",
    "an unlisted zero times an infinity": "S[x] = A[y]^2 :- Edge(x, y). Loss = S[x] log(S[x]) G :- node(x)",
    "a branch that is not taken": "Loss = if(A[x] > 0, sqrt(A[x]), G A[x]) :- node(x)",
    "a sparse softmax": "P[n, m.] = softmax(X[n, d] X[m, d]) :- Edge(n, m). Loss = P[n, m] A[m]",
    "a dot product for each match": "S[x, y] = X[x, d] X[y, d] :- Edge(x, y). Loss = S[x, y]^2 A[x]",
    "a matrix for each match": """
        M[r, k, d] = A[r] W[k, d] :- node(r), r < "c"
        Typed(x, "a", y) :- Edge(x, y)
        Typed(x, "b", y) :- Edge(y, x)
        H[n, d] = A[m] X[m, k] M[r, k, d] :- Typed(n, r, m)
        Loss = H[n, d]^2
    """,
    "a cross-entropy": "P[n, c.] = softmax(X[n, k] W[k, c]). Loss avg= -log(P[n, 1]) :- edge(_, n, _)",
    "a rank selects": "Place[n] = row_number(A[n]). Loss = A[n] X[n, 0] :- node(n), Place[n] <= 2",
    "recursion through a sum": "R[n] = A[n]. R[y] = G w R[x] :- edge(x, y, w). Loss = R[n]^2",
    "recursion through a function": "H[n, d] = tanh(X[n, d] + G Edge(m, n) H[m, k] W[k, d]). Loss = H[n, d] A[n]",
    "mutual recursion": "P[y] = A[y] + G Edge(x, y) Q[x]. Q[x] = sin(P[x]). Loss = P[n] Q[n]",
    "recursion through a minimum": """
        D["a"] min= G
        D[y] min= D[x] + w exp(A[y]) + X[x, 0]^2 :- edge(x, y, w)
        Loss = D[n]^2
    """,
    "a minimum around a cycle of no cost": "L[x] min= A[x] :- node(x). L[y] min= L[x] :- Edge(x, y). Loss = L[n]^2",
    "value iteration": """
        Q[x, y] = A[y] - 1 + 2 G V[y] :- Edge(x, y)
        V[x] max= Q[x, y] :- Edge(x, y)
        Loss = V[x]^2
    """,
    "a mask in a body": "Loss = w A[x] X[y, 0] :- edge(x, y, w), A[y] > 0",
    "a mask through a relation": "On(y) :- Edge(x, y), A[x] > 0. Loss = X[y, d]^2 :- On(y)",
    "a negated mask": "On(x) :- A[x] > 0. Loss avg= A[y] X[x, 1] :- Edge(x, y), not On(y)",
    "a learned value bound in a body": "Loss = v^2 :- Edge(x, y), v = A[x] - A[y], v > 0",
    "recursion over a mask": """
        Reach("a")
        Reach(y) :- Reach(x), Edge(x, y), A[y] > 0
        Loss = A[n] X[n, 0] :- Reach(n)
        Loss = G X[n, 1] :- node(n), not Reach(n)
    """,
}


def check(text, tables, description):
    rng = np.random.default_rng(0)

    def naive_loss(params):
        return model_of(text, tables, params).query("Loss")[0][0]

    with jax.enable_x64(True):
        f, start = tldb.Program(text).function("Loss", tables, precision="float64")
        value_and_gradient = jax.jit(jax.value_and_grad(f))
        assert float(value_and_gradient(start)[0]) == pytest.approx(naive_loss(None), rel=1e-8, abs=1e-9), description

        # Far from the start, masks and winners differ from any that were seen while grounding.
        start = {name: np.asarray(array) for name, array in start.items()}
        moved = {name: array * rng.uniform(-1, 1, array.shape) for name, array in start.items()}
        for params in (start, moved):
            value, gradient = value_and_gradient(params)
            assert float(value) == pytest.approx(naive_loss(params), rel=1e-8, abs=1e-9), description
            for name, array in params.items():
                direction = rng.normal(size=array.shape)
                above, below = (naive_loss(params | {name: array + step * direction}) for step in (STEP, -STEP))
                slope = np.sum(np.asarray(gradient[name]) * direction)
                assert slope == pytest.approx((above - below) / (2 * STEP), rel=1e-4, abs=1e-6), (
                    f"{name}: {description}"
                )


@pytest.mark.parametrize("name", PROGRAMS)
def test_written_program(name):
    check(PARAMETERS + PROGRAMS[name], TABLES, name)


@pytest.mark.parametrize("seed", seeds(10))
def test_generated_program(seed):
    generated = random_programs.equations(seed, learned=True)
    check(generated.text(), generated.tables, generated)
