"""Matches that each pick one of a few dense matrices, as the type of an edge does in a relational convolution.

The form is the sum of `weights[match] left[row, a] right[column, b] matrices[group, b, a]`. The matches are sorted into
tiles of one group each, so that a tile is one dense product and no matrix is copied for each match.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from tldb.tensor.grounded import Array, pytree
from tldb.tensor.multilinear import Shape, added_to_rows, rows_of
from tldb.tensor.sparse import counting_sort

_TILES_PER_RUN = 4  # of matches with one group, on average. The last one is half padding
_BAND_CELLS = 1_600_000
_LONGEST_ROUND, _MOST_CELLS = 2**14, 2**20  # of the matches that a round gathers, and of their features
_LONG_TILE = 2**11  # is a round by itself, since XLA multiplies one pair of matrices faster than a stack of them

_einsum = partial(jnp.einsum, precision="highest")


@pytree()
@dataclass(frozen=True)
class Tiles:
    """Each array has an axis for the rounds of a loop, one for a round's tiles, and one for a tile's matches."""

    matches: Array  # padding repeats a match of the same tile
    real: Array
    rows: Array
    columns: Array
    groups: Array  # one for each tile
    rounds: Array  # that hold any real match. The shapes allow for more, and so depend on sizes alone

    @classmethod
    def of(cls, rows: np.ndarray, columns: np.ndarray, groups: np.ndarray, shapes: Sequence[Shape]) -> Tiles:
        """`shapes` are those of `right` and `matrices`."""
        (size, _), (group_count, *widths) = shapes
        # Where tiles stay long, all groups go through one band of `right` before the next, while it is in the cache.
        most_bands = len(groups) // (group_count * _TILES_PER_RUN * _LONG_TILE)
        bands = max(min(-(-size * widths[0] // _BAND_CELLS), most_bands), 1)
        runs = bands * group_count
        order, starts = counting_sort(columns // -(-size // bands) * group_count + groups, runs)

        per_round = min(_power_of_two(_MOST_CELLS // max(widths)), _LONGEST_ROUND)
        length = min(_power_of_two(len(groups) // (_TILES_PER_RUN * runs)), per_round)
        most = len(groups) // length + runs
        together = 1 if length >= _LONG_TILE else min(per_round // length, most)

        tile_counts = -(-np.diff(starts) // length)
        run = np.repeat(np.arange(runs), tile_counts)
        first = starts[run] + length * (np.arange(len(run)) - (tile_counts.cumsum() - tile_counts)[run])
        spare = (0, most + -most % together - len(run))
        places = np.pad(first, spare)[:, None] + np.arange(length)
        ends = np.pad(starts[run + 1], spare)[:, None]
        matches = order[np.minimum(places, ends - 1)].reshape(-1, together, length)
        real, rounds = (places < ends).reshape(matches.shape), np.array(-(-len(run) // together), np.int32)
        return cls(matches, real, rows[matches], columns[matches], groups[matches[..., 0]], rounds)

    def anywhere(self, operands: Sequence[Array], shape: Shape) -> Array:
        tiles = (array.reshape(-1, *array.shape[2:]) for array in self._arrays)
        return _added(_zeros(operands, shape), operands, *tiles)

    def on_cpu(self, operands: Sequence[Array], shape: Shape) -> Array:
        """A round at a time, so that what it gathers stays in the cache."""

        def add_round(number: Array, total: Array) -> Array:
            return _added(total, operands, *(array[number] for array in self._arrays))

        return jax.lax.fori_loop(0, self.rounds, add_round, _zeros(operands, shape))

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return self.matches, self.real, self.rows, self.columns, self.groups


def _added(
    total: Array, operands: Sequence[Array], matches: Array, real: Array, rows: Array, columns: Array, groups: Array
) -> Array:
    """The open slot's array, with what some tiles add to it."""
    places = matches, rows, columns, groups
    gathered: list[Array] = [None if array is None else rows_of(array, at) for array, at in zip(operands, places)]
    weights, left, right, matrices = gathered
    if weights is None:
        products = (left * _einsum("tmb,tba->tma", right, matrices)) @ jnp.ones(left.shape[-1], total.dtype)
        return added_to_rows(total, matches, jnp.where(real, products, 0))

    def weighted(array: Array) -> Array:
        return jnp.where(real[..., None], weights[..., None] * array, 0)

    if left is None:
        return added_to_rows(total, rows, weighted(_einsum("tmb,tba->tma", right, matrices)))
    if right is None:
        return added_to_rows(total, columns, weighted(_einsum("tma,tba->tmb", left, matrices)))
    return added_to_rows(total, groups, _einsum("tam,tmb->tab", weighted(left).swapaxes(1, 2), right).swapaxes(1, 2))


def _zeros(operands: Sequence[Array], shape: Shape) -> Array:
    return jnp.zeros(shape, next(operand.dtype for operand in operands if operand is not None))


def _power_of_two(limit: int) -> int:
    """The largest that is at most the limit, or 1."""
    return 1 << max(limit.bit_length() - 1, 0)
