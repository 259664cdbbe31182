"""Any program through tldb, and gcn.tl written directly in JAX. Both take the same optimizer step."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.experimental.sparse import BCSR
from jax.tree_util import Partial

import tldb
from bench.contestants.gcn import DROPOUT, LEARNING_RATE, PENALTY, Inputs, Model, Sparse, fastest, fixed_weights, trial
from bench.job import Trial

Array = jax.Array
Product = Callable[[Array, Array], Array]  # of a matrix with the given stored values, and a dense one

_ADAM = optax.adam(LEARNING_RATE)


def tldb_step(text: str, db: str) -> Trial:
    loss, params = tldb.Program(text).function("Loss", db)
    model = adam_model(loss, fixed_weights({name: values.shape for name, values in params.items()}))
    model.step()  # compiles
    return trial(model, {}, {})


def handwritten_step(db: str) -> Trial:
    inputs = Inputs.read(db)
    layers, features = [links.matrix() for links in inputs.layers], inputs.features
    sparse = {"BCSR": _bcsr_product, "segment_sum": _segment_product}
    models = {}
    for graph, layout in product(sparse, ("sparse", "dense")):
        propagate = [Partial(_call, sparse[graph](matrix), matrix.values) for matrix in layers]
        embed, x = Partial(jnp.matmul), features.dense()
        if layout == "sparse":
            embed, x = sparse[graph](features), features.values
        loss = jax.device_put(Partial(_loss, propagate, embed, x, inputs.train, inputs.labels))
        models[f"{graph}, {layout} features"] = adam_model(loss, inputs.weights())
    return fastest(models)


def adam_model(loss: Any, weights: Mapping[str, np.ndarray]) -> Model:
    state = jax.device_put((weights, _ADAM.init(weights), jax.random.key(0)))

    def step() -> None:
        nonlocal state
        state = jax.block_until_ready(_update(loss, *state))

    def probe() -> tuple[float, float]:
        value, gradient = jax.jit(jax.value_and_grad(lambda params, f: f(params)))(weights, loss)
        return float(value), float(optax.tree.norm(gradient))

    return Model(step, probe)


@jax.jit
def _update(loss: Any, params: Any, moments: Any, key: Array) -> tuple[Any, Any, Array]:
    key, drawn = jax.random.split(key)
    updates, moments = _ADAM.update(jax.grad(loss)(params, drawn), moments)
    return optax.apply_updates(params, updates), moments, key


def _loss(
    propagate: Sequence[Callable[[Array], Array]],
    embed: Product,
    x: Array,
    train: Array,
    labels: Array,
    params: Any,
    key: Array | None = None,
) -> Array:
    first, second = (None, None) if key is None else jax.random.split(key)
    hidden = jax.nn.relu(propagate[0](embed(_dropout(x, first), params["V"])))
    logits = propagate[1](_dropout(hidden, second) @ params["W"])
    fit = optax.softmax_cross_entropy_with_integer_labels(logits[train], labels).mean()
    return fit + PENALTY * jnp.sum(params["V"] ** 2)


def _call(multiply: Product, values: Array, dense: Array) -> Array:
    return multiply(values, dense)


def _dropout(x: Array, key: Array | None) -> Array:
    return x if key is None else jnp.where(jax.random.bernoulli(key, 1 - DROPOUT, x.shape), x / (1 - DROPOUT), 0)


def _segment_product(matrix: Sparse) -> Product:
    def multiply(rows: Array, columns: Array, values: Array, dense: Array) -> Array:
        return jax.ops.segment_sum(values[:, None] * dense[columns], rows, matrix.shape[0], indices_are_sorted=True)

    return Partial(multiply, matrix.rows, matrix.columns)


def _bcsr_product(matrix: Sparse) -> Product:
    """The gradient is a product with the stored transpose, which is faster than the scatter that JAX would derive."""
    transposed = Sparse.of(matrix.columns, matrix.rows, matrix.values, matrix.shape[::-1])
    order = np.lexsort((matrix.rows, matrix.columns))

    @jax.custom_vjp
    def multiply(indices: Any, values: Array, dense: Array) -> Array:
        return BCSR((values, *indices["matrix"]), shape=matrix.shape) @ dense

    def forward(indices: Any, values: Array, dense: Array) -> tuple[Array, Any]:
        return multiply(indices, values, dense), (indices, values)

    def backward(saved: Any, gradient: Array) -> tuple[None, None, Array]:
        indices, values = saved
        transpose = BCSR((values[indices["order"]], *indices["transposed"]), shape=transposed.shape)
        return None, None, transpose @ gradient

    multiply.defvjp(forward, backward)
    parts = {"matrix": matrix, "transposed": transposed}
    return Partial(multiply, {name: (part.columns, part.row_starts) for name, part in parts.items()} | {"order": order})
