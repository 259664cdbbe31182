"""Sparse products give what the same einsum gives on dense arrays, in value and under every transformation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tldb
from datasets import generators
from examples.compile_sql import SMALL
from tldb.tensor.grouped import Tiles
from tldb.tensor.multilinear import fill_slot
from tldb.tensor.sparse import FixedMatrix, Pattern
from tldb.training import hoisting

MATCHES, ROWS, COLUMNS, GROUPS = 700, 30, 20, 6
RANDOM = np.random.default_rng(0)
ROW, COLUMN = (
    np.sort(RANDOM.integers(1, ROWS, size=MATCHES, dtype="i4")),
    RANDOM.integers(COLUMNS, size=MATCHES, dtype="i4"),
)
GROUP = np.minimum(RANDOM.geometric(0.5, MATCHES), GROUPS - 1).astype("i4")  # skewed, and none is 0
WEIGHT = RANDOM.normal(size=MATCHES).astype("f4")
PATTERN = Pattern.of(ROW, COLUMN, (ROWS, COLUMNS), in_order=True, learned=True)

# Each form, the shapes of its slots, and its value when all are given.
FORMS = {
    "heads": (
        PATTERN,
        [(MATCHES, 2), (ROWS, 2, 101), (COLUMNS, 2, 101)],
        lambda w, a, b: jnp.einsum("eh,ehd,ehd", w, a[ROW], b[COLUMN]),
    ),
    "fixed": (
        FixedMatrix.of(PATTERN, WEIGHT),
        [(ROWS, 1, 3), (COLUMNS, 1, 3)],
        lambda a, b: jnp.einsum("e,ehd,ehd", WEIGHT, a[ROW], b[COLUMN]),
    ),
    "groups": (
        Tiles.of(ROW, COLUMN, GROUP, [(COLUMNS, 2**14), (GROUPS, 2**14, 1)]),
        [(MATCHES,), (ROWS, 3), (COLUMNS, 5), (GROUPS, 5, 3)],
        lambda w, a, b, m: jnp.einsum("e,ea,eb,eba", w, a[ROW], b[COLUMN], m[GROUP]),
    ),
}


def assert_close(actual, expected):
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


@pytest.mark.parametrize("name", FORMS)
def test_each_slot_of_a_form_is_its_derivative_on_every_device(name):
    form, shapes, value = FORMS[name]
    arrays = [np.random.default_rng(1).normal(size=shape).astype("f4") for shape in shapes]

    @jax.jit
    def slots(form, arrays):
        opened = [([*arrays[:k], None, *arrays[k + 1 :]], shape) for k, shape in enumerate(shapes)]
        return [[kernel(*slot) for slot in opened] for kernel in (form.on_cpu, form.anywhere)]

    def ours(*arrays):
        return jnp.vdot(fill_slot(form, [*arrays[:-1], None], shapes[-1]), arrays[-1])

    def second_derivative(function):
        gradient = jax.grad(lambda arrays: function(*arrays) ** 2)
        return jax.jit(lambda arrays: jax.jvp(gradient, [arrays], [arrays]))(arrays)

    assert_close(slots(form, arrays), [jax.jit(jax.grad(lambda arrays: value(*arrays)))(arrays)] * 2)
    assert_close(second_derivative(ours), second_derivative(value))


def test_tiles_that_go_through_a_large_table_in_bands_hold_each_match_once():
    rows, columns, groups = (RANDOM.integers(size, size=70_000, dtype="i4") for size in (9, 100_000, 2))
    tiles = Tiles.of(rows, columns, groups, [(100_000, 64), (2, 64, 8)])
    assert np.array_equal(np.sort(tiles.matches[tiles.real]), np.arange(70_000))
    assert ((groups[tiles.matches] == tiles.groups[..., None]) | ~tiles.real).all()
    assert tiles.columns[0].max() < 25_000 and not tiles.real[tiles.rounds :].any()


def dense_inputs(tables):
    edges, words, papers = (tables[name].to_pydict() for name in ("edges", "words", "papers"))
    size = len(papers["paper"])
    links, x = np.zeros((max(edges.get("type", [0])) + 1, size, size)), np.zeros((size, max(words["word"]) + 1))
    links[edges.get("type", 0), edges["src"], edges["dst"]] = x[words["paper"], words["word"]] = 1
    train = np.flatnonzero(np.array(papers["split"]) == "train")[:, None]
    return links, x / np.maximum(x.sum(1, keepdims=True), 1), train, np.array(papers["label"])[train]


def dense_gat(p, links, x):
    def layer(z, own, other):
        score = (z * own).sum(-1)[:, None] + (z * other).sum(-1)
        mask = (links[0] + np.eye(len(x)) > 0)[..., None]
        return jnp.einsum("nmh,mhd->nhd", jax.nn.softmax(jax.nn.leaky_relu(score, 0.2), 1, where=mask), z)

    hidden = jax.nn.relu(layer(jnp.einsum("nw,whd->nhd", x, p["V"]), p["Own"], p["Other"]))
    return layer(jnp.einsum("nhd,hdc->nc", hidden, p["W"])[:, None], p["Own2"], p["Other2"])[:, 0]


def dense_rgcn(p, links, x):
    norm = links / np.maximum(links.sum(2, keepdims=True), 1)
    hidden = jax.nn.relu(jnp.einsum("rnm,mw,rwd->nd", norm, x, p["V"]) + x @ p["SelfV"])
    return jnp.einsum("rnm,md,rdc->nc", norm, hidden, p["W"]) + hidden @ p["SelfW"]


def forms_of(function):
    return {type(c.product.form) for d in function.graph.definitions for c in d.clauses if c.product}


@pytest.mark.parametrize(
    ("name", "types", "logits", "form"), [("gat", 0, dense_gat, Pattern), ("rgcn", 12, dense_rgcn, Tiles)]
)
def test_an_example_matches_its_dense_version(name, types, logits, form, monkeypatch):
    monkeypatch.setattr(hoisting, "LEAST_MASKED_CELLS", 0)
    tables = generators.citation_graph(300, 900, 6, classes=3, types=types)  # some have no edges, or no words
    links, x, train, labels = dense_inputs(tables)

    def dense_loss(p):
        return -jax.nn.log_softmax(logits(p, links, x))[train, labels].mean() + 0.00025 * jnp.sum(p["V"] ** 2)

    loss, params = SMALL[name].program.function("Loss", tables)
    assert form in forms_of(loss)
    assert any(definition.listing for definition in loss.graph.definitions)
    assert_close(*(jax.jit(jax.value_and_grad(function))(params) for function in (loss, dense_loss)))


def test_a_propagation_without_parameters_is_computed_once_where_that_is_cheaper():
    program = tldb.Program(SMALL["gcn"].program.text.replace("dropout(X[m, w], 0.5)", "X[m, w]"))
    tables = generators.citation_graph(2000, 40_000, 16)
    rare_words = {"paper": np.arange(20_000) // 10, "word": np.arange(20_000) % 4999}
    hoisted = "order: (Norm · X) · V"
    assert hoisted in program.explain("Loss", tables)
    assert hoisted not in program.explain("Loss", tables | {"words": rare_words})


def test_only_the_rows_that_the_loss_needs_are_computed():
    chain = {"edges": {"src": np.arange(999), "dst": np.arange(1, 1000)}}
    loss, params = tldb.Program("""
        param X[edges.dst, 2] = 1
        First[n, d] = edges(n, m) X[m, d]
        Second[n, d] = edges(n, m) First[m, d]
        Loss = Second[n, d] :- n in 0..3
    """).function("Loss", chain)
    assert [loss.graph.shapes[name] for name in ("First", "Second")] == [(3, 2), (3, 2)]
    assert np.flatnonzero(jax.grad(loss)(params)["X"][:, 0]).tolist() == [1, 2, 3]
