"""Models without a graph, each as a program and written directly in JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.tree_util import Partial

from bench.contestants.gcn import columns_of, fixed_weights, trial
from bench.contestants.gcn_jax import adam_model, tldb_step
from bench.job import Trial

Array = jax.Array

PROGRAMS = {
    "mlp": """
        param A[inputs.feature, 256]
        param BiasA[256]
        param B[256, 256]
        param BiasB[256]
        param C[256, labels.label]
        X[e, j] = v :- inputs(e, j, v)
        First[e, k] = relu(X[e, j] A[j, k] + BiasA[k])
        Second[e, l] = relu(First[e, k] B[k, l] + BiasB[l])
        P[e, c.] = log_softmax(Second[e, l] C[l, c])
        Loss avg= -P[e, c] :- labels(e, c)
    """,
    "attention": """
        param Wq[inputs.feature, 4, 16]
        param Wk[inputs.feature, 4, 16]
        param Wv[inputs.feature, 4, 16]
        param Wo[4, 16, labels.label]
        X[e, p, j] = v :- inputs(e, p, j, v)
        Q[e, h, p, d] = X[e, p, j] Wq[j, h, d]
        K[e, h, p, d] = X[e, p, j] Wk[j, h, d]
        V[e, h, p, d] = X[e, p, j] Wv[j, h, d]
        Att[e, h, p, q.] = softmax(Q[e, h, p, d] K[e, h, q, d] / 4)
        Mixed[e, h, p, d] = relu(Att[e, h, p, q] V[e, h, q, d])
        Pooled[e, h, d] avg= Mixed[e, h, p, d]
        P[e, c.] = log_softmax(Pooled[e, h, d] Wo[h, d, c])
        Loss avg= -P[e, c] :- labels(e, c)
    """,
    "factorisation": """
        param U[ratings.user, 32]
        param V[ratings.item, 32]
        Loss avg= (U[u, k] V[i, k] - r)^2 :- ratings(u, i, r)
    """,
}


def program(model: str, db: str) -> Trial:
    return tldb_step(PROGRAMS[model], db)


def handwritten(model: str, db: str) -> Trial:
    loss, shapes = {"mlp": _mlp, "attention": _attention, "factorisation": _factorisation}[model](db)
    steps = adam_model(jax.device_put(loss), fixed_weights(shapes))
    steps.step()  # compiles
    return trial(steps, {}, {})


def _mlp(db: str) -> tuple[Partial, dict[str, tuple[int, ...]]]:
    def loss(x: Array, labels: Array, params: Any, key: Any = None) -> Array:
        first = jax.nn.relu(x @ params["A"] + params["BiasA"])
        second = jax.nn.relu(first @ params["B"] + params["BiasB"])
        return optax.softmax_cross_entropy_with_integer_labels(second @ params["C"], labels).mean()

    x, labels = _examples(db)
    shapes = {"A": (x.shape[-1], 256), "BiasA": (256,), "B": (256, 256), "BiasB": (256,), "C": (256, labels.max() + 1)}
    return Partial(loss, x, labels), shapes


def _attention(db: str) -> tuple[Partial, dict[str, tuple[int, ...]]]:
    def loss(x: Array, labels: Array, params: Any, key: Any = None) -> Array:
        q, k, v = (jnp.einsum("epj,jhd->ehpd", x, params[name]) for name in ("Wq", "Wk", "Wv"))
        mixed = jax.nn.relu(jax.nn.softmax(q @ k.swapaxes(2, 3) / 4) @ v)
        logits = jnp.einsum("ehd,hdc->ec", mixed.mean(axis=2), params["Wo"])
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    x, labels = _examples(db)
    shapes = dict.fromkeys(("Wq", "Wk", "Wv"), (x.shape[-1], 4, 16)) | {"Wo": (4, 16, labels.max() + 1)}
    return Partial(loss, x, labels), shapes


def _factorisation(db: str) -> tuple[Partial, dict[str, tuple[int, ...]]]:
    def loss(users: Array, items: Array, ratings: Array, params: Any, key: Any = None) -> Array:
        return jnp.mean((jnp.sum(params["U"][users] * params["V"][items], axis=1) - ratings) ** 2)

    table = columns_of(db, "ratings")
    order = np.lexsort((table["item"], table["user"]))
    users, items = (np.unique(table[name][order], return_inverse=True)[1] for name in ("user", "item"))
    return Partial(loss, users, items, table["rating"][order]), {"U": (users.max() + 1, 32), "V": (items.max() + 1, 32)}


def _examples(db: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows are in the order of their keys."""
    *keys, values = columns_of(db, "inputs").values()
    return values.reshape([column.max() + 1 for column in keys]), columns_of(db, "labels")["label"]
