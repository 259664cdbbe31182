"""The action with the greatest expected utility."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from tldb.errors import Error, listing

Utilities: TypeAlias = Mapping[Any, Mapping[Any, float]] | pa.Table

_COLUMNS = ("action", "outcome", "utility")
_TRUTH = {"0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


def best_actions(
    probabilities: np.ndarray, outcomes: Sequence[Any], utilities: Utilities
) -> tuple[pa.Array, np.ndarray]:
    """The best action for each row, and its expected utility. Of equally good actions, the first is taken.

    `probabilities` has a column for each outcome. For two outcomes, the second column alone will do.

    >>> utilities = {"wait": {"no": 0, "yes": -100}, "call": {"no": -5, "yes": -55}}
    >>> actions, expected = best_actions(np.array([0.0, 0.5]), [False, True], utilities)
    >>> actions.to_pylist(), expected.tolist()
    (['wait', 'call'], [0.0, -30.0])
    """
    payoffs: dict[str, dict[int, float]] = {}
    for action, outcome, utility in _rows(utilities):
        row, column = payoffs.setdefault(str(action), {}), _position(outcome, outcomes)
        if column in row:
            raise Error(f"the action `{action}` has two utilities for the outcome `{outcome}`")
        row[column] = _number(utility, f"the utility of `{action}` for the outcome `{outcome}`")
    if not payoffs:
        raise Error("the utilities name no action")
    for action, row in payoffs.items():
        if missing := [str(outcome) for column, outcome in enumerate(outcomes) if column not in row]:
            raise Error(
                f"the action `{action}` has no utility for {listing(missing)}", hint="give one for each outcome"
            )
    if probabilities.ndim == 1:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    expected = probabilities @ np.array([[row[column] for row in payoffs.values()] for column in range(len(outcomes))])
    return pa.array(list(payoffs)).take(expected.argmax(axis=1)), expected.max(axis=1)


def _rows(utilities: Utilities) -> list[tuple[Any, ...]]:
    if isinstance(utilities, pa.Table):
        columns = {name.casefold(): name for name in utilities.column_names}
        if missing := [name for name in _COLUMNS if name not in columns]:
            raise Error(f"the utilities lack {listing(missing)}", hint=f"their columns are to be {listing(_COLUMNS)}")
        return list(zip(*(utilities[columns[name]].to_pylist() for name in _COLUMNS)))
    if not isinstance(utilities, Mapping) or not all(isinstance(row, Mapping) and row for row in utilities.values()):
        raise Error(f"utilities are {{action: {{outcome: utility}}}}, or a table with the columns {listing(_COLUMNS)}")
    return [(action, outcome, utility) for action, row in utilities.items() for outcome, utility in row.items()]


def _position(written: Any, outcomes: Sequence[Any]) -> int:
    for position, outcome in enumerate(outcomes):
        truth = isinstance(outcome, bool) and _TRUTH.get(str(written).strip().casefold()) is outcome
        if truth or written == outcome or str(written) == str(outcome):
            return position
    raise Error(f"the utilities name an unknown outcome `{written}`", hint=f"there are {listing(map(str, outcomes))}")


def _number(value: Any, subject: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise Error(f"{subject} must be a number, not {value!r}")
    return number
