"""A stratum as a step of the SQL engine."""

from __future__ import annotations

from collections.abc import Sequence

from tldb.ir.module import Definition, Signature
from tldb.plan import costs
from tldb.plan.contraction import Policy
from tldb.plan.recursion import invents, method_for, seeds_and_rounds
from tldb.plan.steps import Method, Step, delta_name
from tldb.plan.workspace import Workspace, outputs

_NEW_SHARE = 0.2  # of a relation, in a typical round


def sql_step(stratum: Sequence[Definition], work: Workspace) -> Step:
    method, names = method_for(stratum, work.signatures), [definition.name for definition in stratum]
    if method is Method.ONCE:
        return Step("sql", method, outputs(stratum), tuple(stratum))
    seeds, rounds = seeds_and_rounds(stratum) if method is Method.SEMI_NAIVE else ([], stratum)
    for name in names:
        work.signatures[delta_name(name)] = work.signatures[name]
        work.estimates.assume_share(delta_name(name), name, _NEW_SHARE)
    changing = {*names, *map(delta_name, names)}
    definitions = work.round(rounds, Policy(repeated=changing), changing)
    seeds = [work.contracted(seed, Policy()) for seed in seeds]
    return Step("sql", method, outputs(stratum), definitions, tuple(seeds), invents=invents(stratum))


def plain_recursion(stratum: Sequence[Definition], signatures: dict[str, Signature]) -> Step:
    """Recursive rules as they stand, for when there are no statistics to contract them by."""
    signatures |= {delta_name(definition.name): signatures[definition.name] for definition in stratum}
    seeds, rounds = seeds_and_rounds(stratum)
    return Step("sql", Method.SEMI_NAIVE, outputs(stratum), tuple(rounds), tuple(seeds), invents=invents(stratum))


def sql_step_seconds(step: Step, work: Workspace) -> float:
    rounds = 1 / _NEW_SHARE if step.method is Method.SEMI_NAIVE else costs.ROUNDS[step.method]
    arrays = [name for name in step.reads if name in work.arrays]
    return rounds * costs.sql_seconds(step.definitions, work.estimates) + costs.transfer_seconds(arrays, work.estimates)
