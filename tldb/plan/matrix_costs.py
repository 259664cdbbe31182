"""Whether a step is better done on matrices than in SQL."""

from __future__ import annotations

from collections.abc import Sequence

from tldb.ir.expr import accesses
from tldb.ir.module import Definition
from tldb.ir.semiring import OR
from tldb.plan import costs
from tldb.plan.rates import RATES
from tldb.plan.steps import Method, Step
from tldb.plan.workspace import Workspace

_FEW_ROWS = 200_000  # loading them takes less time than taking statistics
# SQL may be a hundred times slower where a recursion turns out dense or deep, and matrices only a few times.
_DOUBT = 2.0


def may_suit_matrices(stratum: Sequence[Definition], work: Workspace) -> bool:
    """A quick test for a stratum without recursion: it multiplies matrices, or joins one that is held already."""

    def joins_held(reads: Sequence[str]) -> bool:
        return len(reads) > 1 and not work.matrices.isdisjoint(reads)

    clauses = stratum[0].clauses
    return any(c.contracts or joins_held([access.name for access in set(accesses(*c.body))]) for c in clauses)


def is_better_on_matrices(step: Step, stratum: Sequence[Definition], work: Workspace, device: costs.Device) -> bool:
    if step.method is Method.ONCE:
        others = [name for name in step.reads if name not in work.matrices]
        if len(others) < len(step.reads) and work.stored_rows(others) <= _FEW_ROWS / 4:
            return True
        in_sql = costs.sql_seconds(stratum, work.estimates)
        return in_sql > _DOUBT * RATES.matrix_step and in_sql > _DOUBT * matrix_seconds(step, work)
    if work.stored_rows(step.reads) <= _FEW_ROWS:
        return True
    loaded, found = _loaded_rows(step, work), _found_rows(step, work)
    in_sql = (RATES.sql_match * loaded + RATES.sql_recursive_row * found) * RATES.threads / device.threads
    return matrix_seconds(step, work) < _DOUBT * in_sql


def may_be_small(step: Step, work: Workspace) -> bool:
    """Whether recursive rules start from a small part of large inputs."""
    if step.method is Method.ONCE or step.definitions[0].op is not OR or work.stored_rows(step.reads) <= _FEW_ROWS:
        return False
    return sum(map(work.estimates.rows, step.outputs)) < _loaded_rows(step, work) / 100


def matrix_seconds(step: Step, work: Workspace) -> float:
    """Loading the inputs, and then the cheaper of matching elements and going through packed rows."""
    estimates, loading = work.estimates, 0.0
    for name in (definition.name for definition in step.seeds):
        rates = (
            RATES.loaded_integer if key.kind == "integer" else RATES.loaded_key for key in work.signatures[name].keys
        )
        loading += estimates.rows(name) * sum(rates)
    cells = sum(estimates.size(name).cells for name in step.outputs)
    words = cells / 64 if step.definitions[0].op is OR else cells
    matches = _found_rows(step, work)
    if step.method is Method.ONCE:
        matches = sum(estimates.body(clause.body).rows for clause in step.definitions[0].clauses)
    packed = costs.ROUNDS[step.method] * RATES.result_word * words + RATES.match * _loaded_rows(step, work)
    return RATES.matrix_step + loading + min(RATES.match * matches, packed)


def _loaded_rows(step: Step, work: Workspace) -> float:
    return sum(work.estimates.rows(definition.name) for definition in step.seeds)


def _found_rows(step: Step, work: Workspace) -> float:
    """Estimates follow only a few rounds, so a recursion is taken to go through all of its inputs at least."""
    return max(sum(map(work.estimates.rows, step.outputs)), _loaded_rows(step, work))
