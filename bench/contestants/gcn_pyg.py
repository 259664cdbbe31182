"""gcn.tl in PyTorch Geometric."""

import warnings
from itertools import product

import numpy as np
import torch
import torch_geometric
from torch.nn import functional
from torch_geometric.nn import GCNConv

from bench.contestants.gcn import DROPOUT, LEARNING_RATE, PENALTY, Inputs, Model, Sparse, fastest
from bench.job import Trial


def step(db: str) -> Trial:
    warnings.filterwarnings("ignore", "Sparse")
    inputs = Inputs.read(db)
    modes = product(("CSR", "edge_index"), ("sparse", "dense"))
    models = {f"{graph}, {features} features": _model(inputs, graph, features) for graph, features in modes}
    return fastest(models, PyTorch=torch.__version__, PyG=torch_geometric.__version__)


def _model(inputs: Inputs, graph: str, features: str) -> Model:
    adjacency = inputs.adjacency
    if graph == "CSR":
        links = (_csr(adjacency),)
    else:
        links = torch.tensor(np.stack([adjacency.columns, adjacency.rows])), torch.tensor(adjacency.values)
    x = _csr(inputs.features) if features == "sparse" else torch.tensor(inputs.features.dense())
    train, labels, start = torch.tensor(inputs.train), torch.tensor(inputs.labels), inputs.weights().values()
    layers = torch.nn.ModuleList(GCNConv(*weights.shape, normalize=False, bias=False) for weights in start)
    optimizer = torch.optim.Adam(layers.parameters(), LEARNING_RATE, fused=True)

    def backward(training: bool) -> torch.Tensor:
        optimizer.zero_grad()
        hidden = layers[0](_dropout(x, training), *links).relu()
        logits = layers[1](_dropout(hidden, training), *links)
        loss = functional.cross_entropy(logits[train], labels) + PENALTY * layers[0].lin.weight.square().sum()
        loss.backward()
        return loss

    def one_step() -> None:
        backward(training=True)
        optimizer.step()

    def reset() -> None:
        for layer, weights in zip(layers, start):
            layer.lin.weight.data.copy_(torch.tensor(weights.T))

    def probe() -> tuple[float, float]:
        reset()
        loss = backward(training=False)
        return loss.item(), torch.cat([weights.grad.flatten() for weights in layers.parameters()]).norm().item()

    reset()
    return Model(one_step, probe)


def _csr(matrix: Sparse) -> torch.Tensor:
    starts, columns = (torch.tensor(indices, dtype=torch.int64) for indices in (matrix.row_starts, matrix.columns))
    return torch.sparse_csr_tensor(starts, columns, torch.tensor(matrix.values), matrix.shape)


def _dropout(x: torch.Tensor, training: bool) -> torch.Tensor:
    if x.layout == torch.strided:
        return functional.dropout(x, DROPOUT, training)
    return torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), _dropout(x.values(), training), x.shape)
