"""Functions within a group, in terms of the core."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tldb.ir.expr import Expr, Read, Window, accesses, as_vars, call, unique
from tldb.ir.functions import RANKS
from tldb.ir.module import Clause
from tldb.ir.semiring import MAX, SUM, Semiring


def lower_window(window: Window, argument: Read, helper: Callable[[Semiring, Sequence[Clause]], Read]) -> Read:
    """The window's result, given a tensor that lists its argument for each element that it covers."""

    def define(op: Semiring, keys: tuple[Expr, ...], value: Expr) -> Read:
        return helper(op, [Clause(keys, value, unique(read.atom for read in accesses(value)), window.span)])

    elements, groups = argument.args, as_vars(window.within)
    if window.name in RANKS:
        return define(MAX, elements, window.with_args([argument]))
    # Taking off the group's greatest value changes nothing but keeps `exp` finite.
    greatest = define(MAX, groups, call("stop_gradient", argument))
    shifted = call("+", argument, call("neg", greatest))
    weight = define(SUM, elements, call("exp", shifted))
    total = define(SUM, groups, weight)
    if window.name == "softmax":
        return define(SUM, elements, call("/", weight, total))
    return define(SUM, elements, call("+", *shifted.args, call("neg", call("log", total))))
