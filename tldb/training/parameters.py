"""The values that parameters start from."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from tldb.analysis.arrays import is_positions, positions, spelled_array
from tldb.analysis.resolve import ANSWER, Param, Resolved
from tldb.errors import Error, counted
from tldb.ir.expr import Atom, Expr, Read, Reduce, Var, accesses, factors, is_call, variables, walk
from tldb.ir.graph import all_reads
from tldb.ir.module import Array, Clause, Definition, dependencies
from tldb.ir.semiring import OR
from tldb.ir.types import INTEGER, UNKNOWN, Type, common
from tldb.run.arrays import positions_in
from tldb.run.job import Job
from tldb.syntax.statements import Elements, StoredValue

_UNSUMMED_SCALE = 0.1
_MOST_ELEMENTS = 2**31 - 1


@dataclass(frozen=True)
class Parameters:
    """Gives each parameter its array. One that has values with keys needs no table, unless it is `growing`."""

    stored: Mapping[str, Array]
    growing: bool = False  # keys that the database has gained join the axes, so that training can reach them
    fixed: Mapping[str, Array] = field(default_factory=dict)  # those that are settled already

    def __call__(self, job: Job, param: Param) -> Array:
        if param.name in self.fixed:
            return self.fixed[param.name]
        known = self.known(param)
        if known and not self.growing:
            return known
        axes = [_axis(job, param, k) for k in range(len(param.axes))]
        if known:
            axes = [_united(axis, *own, param) for axis, own in zip(axes, zip(known.keys, known.types))]
        keys, types = tuple(keys for keys, _ in axes), tuple(type_ for _, type_ in axes)
        values = _fresh_values(job, param, tuple(map(len, keys)))
        if known:
            values[np.ix_(*positions_in(keys, known.keys))] = known.values
        return Array(param.name, keys, types, values)

    def known(self, param: Param) -> Array | None:
        """The values that the program gives element by element, if it does."""
        start = param.declaration.start
        if isinstance(start, StoredValue):
            array = self.stored[param.name]
        elif isinstance(start, Elements):
            array = spelled_array(param.name, start)
        else:
            return None
        assert array.values is not None
        if len(array.keys) != len(param.axes):
            declared = counted(len(param.axes), "axis", "axes")
            raise Error(
                f"shapes clash: `{param.name}` has {declared}, but its values have {len(array.keys)}", start.span
            )
        for k, (axis, keys) in enumerate(zip(param.axes, array.keys)):
            if isinstance(axis, int) and (len(keys) != axis or not is_positions(keys)):
                raise Error(f"shapes clash: axis {k} of `{param.name}` needs a list of {axis} values", start.span)
            if isinstance(axis, str) and isinstance(start, Elements) and start.keys[k] is None:
                hint = 'write a map, as in {"a": 0.5, "b": 1}'
                raise Error(f"axis {k} of `{param.name}` is a column, so its values need keys", start.span, hint)
        return replace(array, values=array.values.astype(float))


def _axis(job: Job, param: Param, k: int) -> tuple[pa.Array, Type]:
    axis, span = param.axes[k], param.declaration.span
    if isinstance(axis, int):
        _check_size(job, param, axis)
        return positions(axis), INTEGER
    graph = dependencies(job.program.definitions)
    if not all_reads(graph, [axis]).isdisjoint(job.program.params):
        raise Error(f"an axis of `{param.name}` depends on a parameter", span)
    key = Var("key")
    compiled = job.compile(Definition(ANSWER, OR, (Clause((key,), None, (Atom(axis, (key,)),), span),)))
    keys = job.run(compiled).rows(compiled.target, ("key",)).column(0).combine_chunks()
    return keys.sort(), compiled.module.signatures[axis].keys[0]


def _united(axis: tuple[pa.Array, Type], keys: pa.Array, type_: Type, param: Param) -> tuple[pa.Array, Type]:
    met = common(axis[1], type_)
    if met is None:
        message = f"`{param.name}` has values for keys that are {type_}, but the column holds {axis[1]}"
        raise Error(message, param.declaration.span)
    if UNKNOWN in (axis[1], type_):
        return axis if type_ == UNKNOWN else (keys, type_)
    arrow_type = axis[0].type if axis[1] == met else keys.type
    return pa.concat_arrays([axis[0].cast(arrow_type), keys.cast(arrow_type)]).unique().sort(), met


def _check_size(job: Job, param: Param, elements: int) -> None:
    if elements > min(_MOST_ELEMENTS, job.session.memory / 8):
        raise Error(f"`{param.name}` has {elements:,} elements, too many for memory", param.declaration.span)


def _fresh_values(job: Job, param: Param, shape: tuple[int, ...]) -> np.ndarray:
    _check_size(job, param, math.prod(shape))
    if isinstance(param.declaration.start, Expr):
        return np.full(shape, float(job.program.number(param.declaration.start)))
    fan_in = max((math.prod(shape[k] for k in axes) for axes in _summed_axes(job.program, param.name)), default=0)
    generator = np.random.default_rng([job.settings.seed, zlib.crc32(param.name.encode())])
    return np.asarray(generator.normal(0, fan_in**-0.5 if fan_in else _UNSUMMED_SCALE, shape))


def _summed_axes(program: Resolved, name: str) -> Iterator[list[int]]:
    """For each product that sums over the parameter, the axes that it shares with another tensor there."""
    values = (clause.value for d in program.definitions.values() for clause in d.clauses if clause.value is not None)
    for total in (node for node in walk(*values) if isinstance(node, Reduce) and is_call(node.args[0], "*", "/")):
        parts = factors(total.args[0])
        others = variables(*(part for part in parts if any(access.name != name for access in accesses(part))))
        for read in (part for part in parts if isinstance(part, Read) and part.name == name):
            summed = {Var(index) for index in total.indices if index in others}
            if axes := [k for k, arg in enumerate(read.args) if arg in summed]:
                yield axes
