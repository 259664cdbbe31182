"""Generated inputs for the recursive and the relational examples. The same seed gives the same tables."""

import numpy as np
import pyarrow as pa

from datasets.generators import Tables, random_graph


def chain(edges: int) -> Tables:
    """edges(src, dst) of one path from node 1, through the other nodes in a random order."""
    nodes = np.concatenate([[1], np.random.default_rng(0).permutation(edges) + 2])
    return {"edges": pa.table({"src": nodes[:-1], "dst": nodes[1:]})}


def grid(side: int) -> Tables:
    """edges(src, dst) between the neighbours of a square grid, in both directions."""
    nodes = np.arange(side**2).reshape(side, side)
    first, second = (np.concatenate([nodes[some].ravel(), nodes[:, some].ravel()]) for some in (np.s_[:-1], np.s_[1:]))
    return {"edges": pa.table({"src": np.concatenate([first, second]), "dst": np.concatenate([second, first])})}


def with_lengths(tables: Tables, seed: int = 0) -> Tables:
    """Each edge gains a `length` from 1 to 10."""
    edges = tables["edges"]
    return {"edges": edges.append_column("length", [np.random.default_rng(seed).integers(1, 11, len(edges))])}


def call_graph(nodes: int, edges: int, sites: int, seed: int = 0) -> Tables:
    """edges(src, dst, label, idx): plain steps, and calls and returns at some sites."""
    random, table = np.random.default_rng(seed), random_graph(nodes, edges, seed=seed)["edges"]
    labels = random.choice(["a", "call_i", "ret_i"], edges)
    site = pa.array(random.integers(sites, size=edges), mask=labels == "a")
    return {"edges": table.append_column("label", [labels]).append_column("idx", [site])}


def control_flow(points: int, variables: int, seed: int = 0) -> Tables:
    """cfg_edge(point1, point2), var_used_at(var, point) and var_defined_at(var, point)."""
    random = np.random.default_rng(seed)

    def places() -> pa.Table:
        return pa.table({"var": random.integers(variables, size=points), "point": random.integers(points, size=points)})

    edges = random_graph(points, 3 * points // 2, seed=seed)["edges"].rename_columns(["point1", "point2"])
    return {"cfg_edge": edges, "var_used_at": places(), "var_defined_at": places()}


def sales(rows: int, seed: int = 0) -> Tables:
    """sales(customer, product, amount), customers(id, region), products(id, category) and returns(customer)."""
    random, customers, products = np.random.default_rng(seed), rows // 10, rows // 100

    def named(prefix: str, kinds: int, count: int) -> np.ndarray:
        return random.choice([f"{prefix} {number}" for number in range(kinds)], count)

    bought = {"customer": customers, "product": products, "amount": 100}
    return {
        "sales": pa.table({name: random.integers(most, size=rows) for name, most in bought.items()}),
        "customers": pa.table({"id": np.arange(customers), "region": named("region", 20, customers)}),
        "products": pa.table({"id": np.arange(products), "category": named("category", 30, products)}),
        "returns": pa.table({"customer": random.integers(customers, size=customers // 5)}),
    }
