"""gcn.tl, gat.tl and rgcn.tl in PyTorch Geometric, each in several modes."""

import warnings
from collections.abc import Callable, Mapping
from itertools import product

import numpy as np
import torch
import torch_geometric
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import FastRGCNConv, GATConv, GCNConv, Linear, RGCNConv

from bench.contestants.gcn import (
    DROPOUT,
    HEAD_WIDTH,
    HEADS,
    HIDDEN,
    LEARNING_RATE,
    PENALTY,
    Inputs,
    Links,
    Model,
    Sparse,
    fastest,
    fixed_weights,
)
from bench.job import Trial

Layer = Callable[[Tensor], Tensor]
Weights = dict[torch.nn.Parameter, np.ndarray]  # with their fixed values

_GRAPHS, _FEATURES = ("CSR", "edge_index"), ("sparse", "dense")
_MOST_COPIED = 250e6  # FastRGCNConv copies a matrix for each edge


def gcn(db: str, input_dropout: bool = True, precomputed: bool = False) -> Trial:
    inputs = _read(db)
    v, w = inputs.weights().values()
    x = _propagated(inputs) if precomputed else inputs.features

    def model(graph: str, features: str) -> Model:
        first, penalised = _linear(v) if precomputed else _convolution(v, inputs.layers[0].matrix(), graph)
        second, others = _convolution(w, inputs.layers[1].matrix(), graph)
        rates = DROPOUT * input_dropout, DROPOUT
        return _model(inputs, _features(x, features), (first, second), rates, penalised, others)

    return _fastest({f"{g}, {f} features": model(g, f) for g, f in product(_GRAPHS, _FEATURES)})


def gat(db: str) -> Trial:
    inputs = _read(db)
    hidden, words, classes = (HEADS, HEAD_WIDTH), inputs.features.shape[1], inputs.classes
    shapes = {"V": (words, *hidden), "Own": hidden, "Other": hidden}
    start = fixed_weights(shapes | {"W": (*hidden, classes), "Own2": (classes,), "Other2": (classes,)})

    def attention(links: Links, matrix: np.ndarray, own: np.ndarray, other: np.ndarray) -> tuple[Layer, Weights]:
        width = own.shape[-1]
        layer = GATConv(len(matrix), width, own.size // width, add_self_loops=False, bias=False)
        edges = _edge_index(links.matrix())
        weights = {layer.lin.weight: matrix.T, layer.att_dst: own, layer.att_src: other}
        return lambda x: layer(x, edges), weights

    def model(features: str) -> Model:
        first, own = attention(inputs.layers[0], start["V"].reshape(words, -1), start["Own"], start["Other"])
        second, others = attention(inputs.layers[1], start["W"].reshape(-1, classes), start["Own2"], start["Other2"])
        x, penalised = _features(inputs.features, features), dict([next(iter(own.items()))])
        return _model(inputs, x, (first, second), (DROPOUT, DROPOUT), penalised, own | others)

    return _fastest({f"{features} features": model(features) for features in _FEATURES})


def rgcn(db: str) -> Trial:
    inputs = _read(db)
    shapes = {"V": (inputs.features.shape[1], HIDDEN), "W": (HIDDEN, inputs.classes)}
    start = fixed_weights({name: (inputs.types, *shape) for name, shape in shapes.items()})
    start |= fixed_weights({f"Self{name}": shape for name, shape in shapes.items()})

    def relational(kind: type | None, links: Links, name: str) -> tuple[Layer, Weights, Weights]:
        if kind is None:
            parts = [_convolution(v, links.matrix(links.types == r), "CSR") for r, v in enumerate(start[name])]
            root, root_weights = _linear(start[f"Self{name}"])
            by_type = {parameter: values for _, own in parts for parameter, values in own.items()}
            return lambda x: sum((part(x) for part, _ in parts), root(x)), by_type, root_weights
        layer = kind(*shapes[name], inputs.types, bias=False, is_sorted=True)
        order = np.lexsort((links.rows, links.types))
        edges, types = torch.tensor(np.stack([links.columns, links.rows])[:, order]), torch.tensor(links.types[order])
        return lambda x: layer(x, edges, types), {layer.weight: start[name]}, {layer.root: start[f"Self{name}"]}

    def model(kind: type | None, features: str) -> Model:
        first, penalised, root = relational(kind, inputs.layers[0], "V")
        second, by_type, last_root = relational(kind, inputs.layers[1], "W")
        x = _features(inputs.features, features)
        return _model(inputs, x, (first, second), (0, 0), penalised, root | by_type | last_root)

    models = {f"a GCNConv for each type, CSR, {features} features": model(None, features) for features in _FEATURES}
    models["RGCNConv"] = model(RGCNConv, "dense")
    if len(inputs.layers[0].rows) * np.prod(shapes["V"]) <= _MOST_COPIED:
        models["FastRGCNConv"] = model(FastRGCNConv, "dense")
    return _fastest(models)


def _read(db: str) -> Inputs:
    warnings.filterwarnings("ignore", "Sparse")
    return Inputs.read(db)


def _fastest(models: Mapping[str, Model]) -> Trial:
    return fastest(models, PyTorch=torch.__version__, PyG=torch_geometric.__version__)


def _model(
    inputs: Inputs,
    x: Tensor,
    layers: tuple[Layer, Layer],
    rates: tuple[float, float],
    penalised: Weights,
    others: Weights,
) -> Model:
    train, labels, weights = torch.tensor(inputs.train), torch.tensor(inputs.labels), penalised | others
    optimizer = torch.optim.Adam(weights, LEARNING_RATE, fused=True)

    def backward(training: bool) -> Tensor:
        optimizer.zero_grad()
        hidden = layers[0](_dropout(x, rates[0] * training)).relu()
        logits = layers[1](_dropout(hidden, rates[1] * training))
        penalty = sum(parameter.square().sum() for parameter in penalised)
        loss = functional.cross_entropy(logits[train], labels) + PENALTY * penalty
        loss.backward()
        return loss

    def one_step() -> None:
        backward(training=True)
        optimizer.step()

    def reset() -> None:
        for parameter, values in weights.items():
            parameter.data.copy_(torch.tensor(values).reshape(parameter.shape))

    def probe() -> tuple[float, float]:
        reset()
        loss = backward(training=False)
        return loss.item(), torch.cat([parameter.grad.flatten() for parameter in weights]).double().norm().item()

    reset()
    return Model(one_step, probe)


def _linear(matrix: np.ndarray) -> tuple[Layer, Weights]:
    layer = Linear(*matrix.shape, bias=False)
    return layer, {layer.weight: matrix.T}


def _convolution(matrix: np.ndarray, adjacency: Sparse, graph: str) -> tuple[Layer, Weights]:
    layer = GCNConv(*matrix.shape, normalize=False, bias=False)
    links = (_csr(adjacency),) if graph == "CSR" else (_edge_index(adjacency), torch.tensor(adjacency.values))
    return lambda x: layer(x, *links), {layer.lin.weight: matrix.T}


def _propagated(inputs: Inputs) -> Sparse:
    product = (_csr(inputs.layers[0].matrix()) @ torch.tensor(inputs.features.dense())).numpy()
    return Sparse(*product.nonzero(), product[product.nonzero()], product.shape)


def _features(matrix: Sparse, layout: str) -> Tensor:
    return _csr(matrix) if layout == "sparse" else torch.tensor(matrix.dense())


def _edge_index(matrix: Sparse) -> Tensor:
    return torch.tensor(np.stack([matrix.columns, matrix.rows]))


def _csr(matrix: Sparse) -> Tensor:
    starts, columns = (torch.tensor(indices, dtype=torch.int64) for indices in (matrix.row_starts, matrix.columns))
    return torch.sparse_csr_tensor(starts, columns, torch.tensor(matrix.values), matrix.shape)


def _dropout(x: Tensor, rate: float) -> Tensor:
    if not rate or x.layout == torch.strided:
        return functional.dropout(x, rate) if rate else x
    return torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), _dropout(x.values(), rate), x.shape)
