"""Sums over data that are computed a piece at a time: in turn on one device, and side by side on several."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, PartitionSpec

from tldb.tensor.grounded import Array, Graph, pytree
from tldb.tensor.pointwise import Context
from tldb.tensor.reduce import tally
from tldb.tensor.replay import Blocks, Values, replay

SPLIT, COPIED = PartitionSpec("pieces"), PartitionSpec()


class Tallied(NamedTuple):
    tallies: Values
    settled: Values
    blocks: Blocks  # what led to them, if there was only one piece


def mesh_of(devices: Sequence[Any]) -> Mesh:
    return Mesh(np.array(devices), tuple(SPLIT), axis_types=(AxisType.Auto,))


@pytree("structure", "count", "mesh")
@dataclass(frozen=True)
class Pieces:
    """Graphs of one structure and shape. The last step of each holds its share of the scalars to tally.

    Each leaf is in one of the two lists, and None in the other.
    """

    shared: list[Array]
    own: list[Array]  # with a first axis for the pieces, if there are several
    structure: Any
    count: int  # a multiple of the number of devices
    mesh: Mesh | None

    def tallied(self, context: Context) -> Tallied:
        """The context holds the parameters."""
        if self.count == 1:
            return self._one(context, self.own)
        keys = None if context.key is None else jax.random.split(context.key, self.count)

        def in_turn(shared: list[Array], blocks: Blocks, own: list[Array], keys: Array) -> Tallied:
            def one(piece: tuple[list[Array], Array]) -> Tallied:
                tallied = replace(self, shared=shared)._one(Context(blocks, context.dtype, piece[1]), piece[0])
                return tallied._replace(blocks={})

            # The gradient computes each piece again, so that only one is in memory at a time.
            alone = self.mesh is not None and self.mesh.size == self.count
            return jax.lax.map(one if alone else jax.checkpoint(one, prevent_cse=False), (own, keys))

        spread = partial(jax.shard_map, mesh=self.mesh, in_specs=(COPIED, COPIED, SPLIT, SPLIT), out_specs=SPLIT)
        run = spread(in_turn, check_vma=False) if self.mesh else in_turn
        tallies, settled, _ = run(self.shared, dict(context.blocks), self.own, keys)
        return Tallied(jax.tree.map(partial(jnp.sum, axis=0), tallies), jax.tree.map(jnp.all, settled), {})

    def _one(self, context: Context, own: list[Array]) -> Tallied:
        graph: Graph = self.structure.unflatten([a if b is None else b for a, b in zip(self.shared, own)])
        blocks, settled = replay(graph.steps[:-1], replace(context, blocks={**graph.constants, **context.blocks}))
        scalars = graph.steps[-1].definitions
        return Tallied({d.name: tally(d, replace(context, blocks=blocks)) for d in scalars}, settled, blocks)
