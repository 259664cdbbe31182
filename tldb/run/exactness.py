"""Whether the floats of the tensor engine held every integer of a step exactly."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tldb.ir.expr import Call, Const, Expr, Read, Window, is_call, walk
from tldb.ir.functions import CONDITIONS
from tldb.ir.module import Definition, Signature
from tldb.ir.typing import Typing
from tldb.tensor.grounded import Block, GroundClause, GroundDefinition

_BOUNDED_BY_ARGUMENTS = ("neg", "abs", "relu", "min", "max", "if", "coalesce", "listed", "%", "stop_gradient")


def integers_were_exact(
    definitions: Sequence[Definition],
    grounded: Sequence[GroundDefinition],
    blocks: Mapping[str, Block],
    signatures: Mapping[str, Signature],
    dtype: str,
) -> bool:
    """Judged by bounds on their sizes. `blocks` has the step's inputs and outputs."""
    limit = 2.0 ** (np.finfo(dtype).nmant + 1)
    integers = [name for name in blocks if (value := signatures[name].value) and value.kind == "integer"]
    bounds = {name: _largest(blocks[name].values) for name in integers}
    for definition, ground in zip(definitions, grounded):
        typings = [Typing(clause, signatures) for clause in definition.clauses]
        whole = {
            node
            for clause, typing in zip(definition.clauses, typings)
            for node in walk(*clause.parts)
            if isinstance(node, Call | Read) and typing.of(node).kind == "integer"
        }
        for clause in ground.clauses:
            computed = (*clause.conditions, *filter(None, [clause.value]))
            if any(_bound(node, clause, bounds) > limit for node in _in_arrays(computed, clause) if node in whole):
                return False
        if (value := signatures[definition.name].value) and value.kind == "integer":
            terms = (_bound(c.value, c, bounds) * _terms(c, ground) for c in ground.clauses if c.value is not None)
            if (total := sum(terms)) > limit:
                return False
            bounds.setdefault(definition.name, total)
    return True


def _in_arrays(exprs: Sequence[Expr], clause: GroundClause) -> list[Expr]:
    """The parts that JAX computed or was given."""
    columns = {column.expr for column in clause.columns}
    calls = [expr for expr in exprs if isinstance(expr, Call) and expr not in columns]
    return [*exprs, *(node for call in calls for node in _in_arrays(call.args, clause))]


def _terms(clause: GroundClause, definition: GroundDefinition) -> float:
    """The most matches that are added into one element."""
    if definition.op.idempotent:
        return 1
    kept = {scatter.component: 1 if scatter.counts is None else _largest(scatter.counts) for scatter in clause.scatters}
    return math.prod(kept.get(k, size) for k, size in enumerate(clause.sizes))


def _bound(expr: Expr, clause: GroundClause, bounds: Mapping[str, float]) -> float:
    for column in (column for column in clause.columns if column.expr == expr):
        return _largest(column.values)
    match expr:
        case Const(int(number)):
            return abs(number)
        case Read(name):
            return bounds.get(name, math.inf)
        case Window():
            return math.prod(clause.sizes)
        case Call("+" | "*" as operator, args):
            return (sum if operator == "+" else math.prod)([_bound(arg, clause, bounds) for arg in args])
        case Call(name, args) if name in _BOUNDED_BY_ARGUMENTS:
            return max(_bound(arg, clause, bounds) for arg in args)
    return math.inf if isinstance(expr, Call) and not is_call(expr, "step", "sign", *CONDITIONS) else 1


def _largest(array: np.ndarray) -> float:
    return float(np.abs(np.asarray(array)).max(initial=0))
