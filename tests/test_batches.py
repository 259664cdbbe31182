"""A loss taken in mini-batches, in pieces or on several devices is the same loss."""

import mmap
import os
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import jax
import numpy as np
import pytest

import tldb
from datasets import generators
from examples.compile_sql import SMALL
from tests.test_products import assert_close
from tldb.data.session import Session
from tldb.run import spill
from tldb.training.batches import batches
from tldb.training.grounded import ground_function

GRAPH = """
param V[nodes.n, 4]
param W[4, 2]
param M[edges.type, 4, 4]
Link(n, m) :- edges(n, m, _)
H[n, d] = tanh(V[m, k] M[r, k, d]) :- edges(n, m, r)
Top[n, d] max= H[m, d] :- Link(n, m)
Mean[n, d] avg= H[m, d] W[d, 0] :- Link(n, m)
Att[n, m.] = softmax(H[n, d] H[m, d]) :- Link(n, m)
Place[n] = row_number(V[n, 0])
Mixed[n, d] = Att[n, m] H[m, d] + coalesce(Top[n, d], 0) + coalesce(Mean[n, d], 0) + edges(n, m, r) V[m, k] M[r, k, d]
P[n, c.] = softmax(Mixed[n, d] W[d, c]) :- nodes(n, _)
Fit OP -log(P[n, c]) Place[n] / 100 :- nodes(n, c)
Loss = Fit + 0.1 W[d, c]^2
"""

LINKS = """
param E[triples.tail, 4]
param R[triples.relation, 4]
Asked(h, r) :- triples(h, r, _)
P[h, r, t.] = log_softmax(E[h, d] R[r, d] E[t, d]) :- Asked(h, r), t in 0..400
Fit avg= -P[h, r, t] :- triples(h, r, t), t < 390
Loss = sqrt(Fit) + 0.01 E[e, d]^2
"""

both = jax.jit(lambda function, params: jax.value_and_grad(function)(params))


def graph(nodes=300):
    random = np.random.default_rng(0)
    ends = {"a": random.integers(nodes - 20, size=2 * nodes), "b": random.integers(nodes, size=2 * nodes)}
    return {
        "nodes": {"n": np.arange(nodes), "label": random.integers(2, size=nodes)},
        "edges": {**ends, "type": random.integers(3, size=2 * nodes)},
    }


def triples(count=1003):
    random = np.random.default_rng(0)
    ends = {"head": random.integers(400, size=count), "relation": random.integers(50, size=count)}
    return {"triples": {**ends, "tail": np.arange(count) % 400}}


def grounded(text, db):
    program = tldb.Program(text)
    with program._job(db, tldb.settings.Settings(precision="float32")) as job:
        return ground_function(job, program._answer("Loss"), dropout=False)


def limit_memory(monkeypatch, size):
    """Of tldb's own arrays; DuckDB keeps its limit."""
    monkeypatch.setattr(Session, "memory", 2 * size)


@pytest.mark.parametrize("op", ["=", "avg="])
def test_the_batches_of_an_epoch_average_to_the_whole_loss_and_gradient(op):
    loss = grounded(
        GRAPH.replace("OP", op) if op == "=" else LINKS.replace("sqrt(Fit)", "Fit"), graph() | triples(1220)
    )
    (total,), (whole, params) = loss.examples(more_than=10).totals, loss.on_device()
    parts = [both(function, params) for function in islice(batches(loss, total // 10, seed=0), 10)]
    assert_close(jax.tree.map(lambda *values: np.mean(values, axis=0), *parts), both(whole, params))
    assert len({float(value) for value, _ in parts}) == 10


def test_batches_hold_only_their_neighbourhoods_and_keep_their_shapes():
    loss = grounded(SMALL["gcn"].program.text, generators.citation_graph(20_000, 40_000, 4))
    functions = list(islice(batches(loss, 32, seed=0), 120))
    shapes = {(jax.tree.structure(f), *(leaf.shape for leaf in jax.tree.leaves(f))) for f in functions}
    assert len(shapes) <= 2
    size, whole = (sum(leaf.size for leaf in jax.tree.leaves(f)) for f in (functions[-1], loss.whole()))
    assert size < whole / 3


def test_a_softmax_over_all_entities_need_not_fit_in_memory():
    loss = grounded(LINKS, triples())
    (whole, params), small = loss.on_device(), replace(loss, memory=1e6)
    assert whole.pieces is None and small.whole().pieces.count > 8
    assert_close(both(small.whole(), params), both(whole, params))
    assert_close(small.evaluator()(params), whole(params))


def test_a_batch_that_does_not_fit_is_taken_in_pieces():
    loss = grounded(LINKS, triples())
    one, several = (next(batches(replace(loss, memory=memory), 101, seed=0)) for memory in (1e9, 4e5))
    assert one.pieces.count == 1 < several.pieces.count
    assert_close(both(several, loss.start()), both(one, loss.start()))


def test_what_cannot_be_cut_to_fit_is_an_error(monkeypatch):
    limit_memory(monkeypatch, 1e5)
    with pytest.raises(tldb.Error, match=r"(?s)`K` needs an array of 300 × 300, too large for memory.*`batch`"):
        tldb.Program("param A[300]\nK[i, j] = A[i] A[j]\nLoss max= K[i, j]").fit()


def test_a_graph_too_large_for_memory_needs_batches():
    loss = replace(grounded(SMALL["gcn"].program.text, generators.citation_graph(400, 20_000, 4)), memory=6e4)
    with pytest.raises(tldb.Error, match=r"(?s)too much for memory.*`batch`"):
        loss.whole()


def test_a_batch_that_turns_nan_says_where():
    program = tldb.Program("param A = 1\nRoot[x] = log(A - x) :- x in 0..50\nLoss avg= Root[x] x :- x in 0..50")
    with pytest.raises(tldb.Error, match="starting in `Root`"):
        program.fit(batch=10)


def test_a_graph_too_large_for_memory_trains_from_files(monkeypatch):
    text = "param X[edges.dst, 2]\nH[n, d] = w X[m, d] :- edges(n, m, w)\nLoss avg= (H[n, 0] - 1)^2 :- edges(n, _, _)"
    edges = generators.random_graph(5000, 40_000)["edges"]
    db, options = {"edges": edges.append_column("w", [np.linspace(0, 1, len(edges))])}, {"steps": 3, "batch": 16}
    expected = tldb.Program(text).fit(db, **options).history.loss
    limit_memory(monkeypatch, 2e5)
    monkeypatch.setattr(spill, "_NEVER_SPILLED", 0)
    assert any(isinstance(leaf.base, mmap.mmap) for leaf in jax.tree.leaves(grounded(text, db).function))
    assert tldb.Program(text).fit(db, **options).history.loss == pytest.approx(expected, rel=1e-5)


ON_DEVICES = """
import jax, numpy as np, tldb
from examples.compile_sql import SMALL
from tldb.training.batches import batches, mesh_for
from tests.test_batches import grounded

text, tables = SMALL["gcn"].program.text.replace("0.5)", "0)"), SMALL["gcn"].tables()
own = jax.tree.leaves(next(batches(grounded(text, tables), 10, 0, mesh_for(10))).pieces.own)
assert own and all([len(shard.data) for shard in leaf.addressable_shards] == [1, 1, 1] for leaf in own)
options = {"steps": 6, "batch": 10, "optimizer": "sgd", "lr": 1, "validate": "Valid"}
spread = tldb.Program(text).fit(tables, **options).history
with jax.default_device(jax.devices()[0]):
    alone = tldb.Program(text).fit(tables, **options).history
np.testing.assert_allclose([*spread.loss, spread.validation[6]], [*alone.loss, alone.validation[6]], rtol=1e-5)
"""


def test_batches_spread_over_devices():
    devices = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=3"}
    subprocess.run(
        [sys.executable, "-c", ON_DEVICES], env=os.environ | devices, cwd=Path(__file__).parents[1], check=True
    )
