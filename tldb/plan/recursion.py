"""How a recursive stratum reaches its fixpoint."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from tldb.errors import Error, listing
from tldb.ir.expr import (
    Access,
    Atom,
    Call,
    Const,
    Expr,
    Read,
    Var,
    accesses,
    is_call,
    is_positive,
    keys_of,
    signed_terms,
    transform,
)
from tldb.ir.graph import postorder
from tldb.ir.module import Clause, Definition, Signature, is_recursive
from tldb.ir.semiring import OR
from tldb.plan.steps import Method, Step, delta_name
from tldb.settings import Settings

MOST_INVENTED_ROWS = 50_000_000
MOST_IMPROVEMENTS = 1_000_000_000

_INCREASING = ("min", "max", "relu", "exp", "float", "floor", "ceil", "sig", "tanh")


class NoFixpoint(Error):
    pass


def method_for(stratum: Sequence[Definition], signatures: Mapping[str, Signature]) -> Method:
    names = {definition.name for definition in stratum}
    if not is_recursive(stratum):
        return Method.ONCE
    alike = len({(definition.op, signatures[definition.name].value) for definition in stratum}) == 1
    monotone = all(_monotone(clause, names) for definition in stratum for clause in definition.clauses)
    plain = not any(definition.helps for definition in stratum)
    return Method.SEMI_NAIVE if alike and plain and monotone and stratum[0].op.idempotent else Method.ITERATED


def invents(stratum: Sequence[Definition]) -> bool:
    """Whether recursive rules compute keys that may occur nowhere in their inputs."""
    names = {definition.name for definition in stratum}
    return any(
        not isinstance(arg, Const) and not (isinstance(arg, Var) and arg.name in keys_of(*clause.atoms))
        for definition in stratum
        if definition.op is OR
        for clause in definition.clauses
        if names.intersection(clause.reads)
        for arg in clause.head
    )


def round_order(definitions: Mapping[str, Definition], outputs: Collection[str]) -> list[Definition]:
    """The order within a round. Only an output is ever read before the round has computed it anew."""
    order: list[str] = []
    helpers = {name: definition.reads for name, definition in definitions.items() if name not in outputs}
    seen: set[str] = set()
    for output in postorder({name: sorted(d.reads) for name, d in definitions.items()}, sorted(outputs)):
        if output in outputs:
            order += [*postorder(helpers, definitions[output].reads, seen), output]
    return [definitions[name] for name in order]


def seeds_and_rounds(stratum: Sequence[Definition]) -> tuple[list[Definition], list[Definition]]:
    """The clauses that start a semi-naive recursion, and those that continue it from what is new."""
    names = {definition.name for definition in stratum}
    seeds = [d.with_clauses(clause for clause in d.clauses if names.isdisjoint(clause.reads)) for d in stratum]
    rounds = [d.with_clauses(variant for clause in d.clauses for variant in _variants(clause, names)) for d in stratum]
    return [seed for seed in seeds if seed.clauses], rounds


def _variants(clause: Clause, names: Collection[str]) -> Iterator[Clause]:
    """A copy of the clause for each recursive atom, in which that atom reads only what is new."""
    for atom in dict.fromkeys(atom for atom in clause.atoms if atom.name in names):

        def from_delta(node: Expr, atom: Atom = atom) -> Expr:
            return replace(node, name=delta_name(atom.name)) if isinstance(node, Access) and node.atom == atom else node

        yield clause.map(lambda part: transform(part, from_delta))


def _monotone(clause: Clause, names: Collection[str]) -> bool:
    """Whether more or better input can only give more or better output."""

    def fixed(expr: Expr) -> bool:
        return not any(access.name in names for access in accesses(expr))

    def increasing(expr: Expr) -> bool:
        if fixed(expr) or not isinstance(expr, Call):
            return fixed(expr) or (isinstance(expr, Read) and expr.atom in clause.atoms)
        if expr.name == "+":
            return all(fixed(term) if subtracted else increasing(term) for subtracted, term in signed_terms(expr))
        if is_call(expr, "*", "/"):
            scaled = [arg for arg in expr.args if not is_positive(arg)]
            return len(scaled) == 1 and increasing(scaled[0]) and (expr.name == "*" or scaled[0] is expr.args[0])
        return expr.name in _INCREASING and all(map(increasing, expr.args))

    tests_fixed = all(fixed(literal) for literal in clause.body if not isinstance(literal, Atom))
    return tests_fixed and (clause.value is None or increasing(clause.value))


def no_fixpoint(step: Step, settings: Settings) -> Error:
    """What to say when a recursive step runs into its limits."""
    member = next(definition for definition in step.definitions if definition.name in step.outputs)
    inside = {*(definition.name for definition in step.definitions), *map(delta_name, step.outputs)}
    span = next((clause.span for clause in member.clauses if inside.intersection(clause.reads)), member.span)
    if step.method is Method.ITERATED:
        what = f"its values diverge, become NaN, or do not settle within {settings.iteration_rounds:,} rounds"
        hint = "damp the recursion; if it is only slow, raise `max_rounds` or `tolerance`"
    elif member.op is OR:
        what = f"it still finds new values after {settings.growth_rounds:,} rounds or {MOST_INVENTED_ROWS:,} rows"
        hint = "bound the computed value, as in `y = x + 1, y < 100`, or raise `max_rounds`"
    else:
        what = f"its values still improve after {settings.growth_rounds:,} rounds or {MOST_IMPROVEMENTS:,} changes"
        hint = "look for a cycle that improves on itself, such as one of negative length"
    names = listing(dict.fromkeys(definition.owner for definition in step.definitions))
    return NoFixpoint(f"the recursion of {names} reaches no fixpoint: {what}", span, hint)
