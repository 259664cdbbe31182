"""The ways to run a stratum on the tensor engine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tldb.ir.expr import Access, Wildcard, accesses, is_call, walk
from tldb.ir.module import Definition
from tldb.ir.semiring import OR
from tldb.ir.typing import Typing
from tldb.plan import costs
from tldb.plan.contraction import LEAST_DENSITY, Policy
from tldb.plan.factoring import NotForTensors, choose_layouts
from tldb.plan.recursion import invents, method_for
from tldb.plan.steps import Method, Step, dense_layout
from tldb.plan.workspace import Workspace, outputs


@dataclass(frozen=True)
class _Variant:
    keeps_arrays: bool  # reads what is an array already as an array, and not through SQL
    least_density: float | None = None  # makes arrays of the other inputs that are at least so full


_VARIANTS = (_Variant(False), _Variant(True), _Variant(True, LEAST_DENSITY), _Variant(True, 0.0))


def suits_tensors(stratum: Sequence[Definition], work: Workspace, forced: bool) -> bool:
    """Whether JAX could give the same answer as SQL, and there is any work for it."""
    if invents(stratum) or not all(_is_plain_arithmetic(definition, work) for definition in stratum):
        return False
    method, rule = method_for(stratum, work.signatures), stratum[0].op is OR
    if rule and method is not Method.ONCE:
        return forced  # how far a relation grows cannot be foreseen, and SQL is never far from the best
    clauses = [clause for definition in stratum for clause in definition.clauses]
    reads_array = any(name in work.arrays for clause in clauses for name in clause.reads)
    return (forced and not rule) or reads_array or method is Method.ITERATED or any(c.contracts for c in clauses)


def tensor_steps(stratum: Sequence[Definition], work: Workspace, device: costs.Device) -> Iterator[Step]:
    """Each way once, with its cost. If a learned stratum has none, the reason is raised."""
    learned = stratum[0].name in work.learned
    seen = []
    for variant in _VARIANTS:
        try:
            step = _step(stratum, work, variant)
        except NotForTensors:
            if learned and not variant.keeps_arrays:
                raise
            continue
        if step not in seen and (learned or not _only_copies_rows(step)):
            seen.append(step)
            yield _costed(step, work, device)


def _only_copies_rows(step: Step) -> bool:
    """Whether SQL would do all the work, and leave JAX with rows that later steps could not use as dense arrays."""
    sparse = step.method is Method.ONCE and any(len(group) > 1 for group in step.layouts[step.outputs[0]])
    return step.layouts.keys().isdisjoint(step.reads) and (sparse or step.definitions[-1].op is OR)


def _step(stratum: Sequence[Definition], work: Workspace, variant: _Variant) -> Step:
    method, names = method_for(stratum, work.signatures), {definition.name for definition in stratum}
    changing = names | work.learned
    arrays = changing | work.arrays.keys() if variant.keeps_arrays else changing
    policy = Policy(arrays, changing, isolate=variant.least_density is not None)
    if method is not Method.ONCE:
        definitions = work.round(stratum, policy, changing)
    else:
        definitions = (work.contracted(stratum[0], replace(policy, arrays=())) if policy.isolate else stratum[0],)
    step = Step("jax", method, outputs(stratum), definitions, learned=stratum[0].name in work.learned)
    inputs = {name: work.arrays[name] for name in step.reads if name in arrays}
    if variant.least_density is not None:
        dense = (name for name in step.reads if name not in inputs and _can_be_dense(name, step, work, variant))
        inputs |= {name: dense_layout(len(work.signatures[name].keys)) for name in dense}
    return replace(step, layouts=choose_layouts(definitions, inputs, work.signatures))


def _costed(step: Step, work: Workspace, device: costs.Device) -> Step:
    cost = costs.tensor_cost(step.definitions, step.layouts, work.signatures, work.estimates, device)
    moved = [name for name in step.reads if (name in step.layouts) != (name in work.arrays)]
    prepared = work.unplanned(step.reads, apart_from=step.outputs)
    once = cost.once + costs.sql_seconds(prepared, work.estimates) + costs.transfer_seconds(moved, work.estimates)
    repeats = costs.ROUNDS[step.method] * (costs.TRAINING_STEPS if step.learned else 1)
    return replace(step, seconds=once + repeats * cost.each, bytes=cost.bytes)


def _can_be_dense(name: str, step: Step, work: Workspace, variant: _Variant) -> bool:
    signature = work.signatures[name]
    uses = accesses(
        *(part for definition in step.definitions for clause in definition.clauses for part in clause.parts)
    )
    if signature.bag or len(signature.keys) < 2 or any(use.name == name and Wildcard() in use.args for use in uses):
        return False
    if signature.value and signature.value.kind not in ("integer", "float"):
        return False
    size = work.estimates.size(name)
    return size.rows >= (variant.least_density or 0) * size.cells


def _is_plain_arithmetic(definition: Definition, work: Workspace) -> bool:
    """Arrays hold floats, which are no place for dates, text or exact decimals."""
    value = work.signatures[definition.name].value
    if value and value.kind not in ("integer", "float"):
        return False
    for clause in definition.clauses:
        typing = Typing(clause, work.signatures)
        for node in walk(*clause.parts):
            exact = is_call(node, "+", "*", "%") or (isinstance(node, Access) and node.name in work.arrays)
            if exact and typing.of(node).kind == "decimal":
                return False
    return True
