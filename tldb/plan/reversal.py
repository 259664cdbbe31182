"""A recursion that carries its answers back to what is asked for is better walked from there.

For `Path(1, z)`, the rule `Path(x, z) :- edge(x, y), Path(y, z)` needs the paths from every node that 1 reaches. But
`z` only rides along, so it is enough to know those nodes:

    Via(c, c) :- Wanted(c)
    Via(c, y) :- Via(c, x), edge(x, y)
    Path(c, z) :- Via(c, x), edge(x, z)      # and so for every rule that is not recursive
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

from tldb.analysis.helpers import canonical
from tldb.ir.expr import (
    ZERO,
    Atom,
    Const,
    Expr,
    Read,
    Var,
    Window,
    accesses,
    as_vars,
    call,
    joined,
    keys_of,
    operands,
    variables,
    walk,
)
from tldb.ir.module import Clause, Definition, Module, Signature, distinct_names
from tldb.ir.semiring import OR
from tldb.ir.types import HUGE_INTEGER, INTEGER, Type, integer_bits
from tldb.ir.typing import Typing


def walked(definition: Definition, bound: Sequence[int], wanted: str, module: Module) -> list[Definition] | None:
    """Any `Via`, and then the new definition, if its `bound` columns move and all the others ride along."""
    name, signatures = definition.name, module.signatures
    value = signatures[name].value
    steps = [clause for clause in definition.clauses if name in clause.reads]
    if not definition.op.idempotent or len(bound) == definition.arity or (value and not value.numeric):
        return None
    if not all(_only_carries(clause, name, bound, signatures) for clause in steps):
        return None
    if any(isinstance(node, Window) for clause in definition.clauses for node in walk(*clause.parts)):
        return None
    if all(_own_atom(clause, name).args == clause.head for clause in steps):
        return None
    taken = [variable for clause in definition.clauses for variable in clause.variables]
    via, origin = module.free_name(f"{name}.via"), as_vars(distinct_names(["start"] * len(bound), taken))

    if turned := _turned_closure(definition, bound, Atom(wanted, origin)):
        return [turned]

    def continued(clause: Clause, head: Sequence[Expr], dropped: Atom | None = None) -> Clause:
        reached = Atom(via, (*origin, *(clause.head[k] for k in bound)))
        total = None
        if clause.value is not None:
            terms = [term for term in operands(clause.value, "+") if not isinstance(term, Read) or term.atom != dropped]
            total = joined("+", [Read(via, reached.args), *terms], ZERO)
        return Clause(tuple(head), total, (reached, *(part for part in clause.body if part != dropped)), clause.span)

    fits = [test for key, k in zip(origin, bound) for test in _fitting(key, signatures[name].keys[k])]
    start = Clause(
        (*origin, *origin), None if definition.op is OR else ZERO, (Atom(wanted, origin), *fits), definition.span
    )
    moves = [continued(c, (*origin, *((own := _own_atom(c, name)).args[k] for k in bound)), own) for c in steps]
    ends = [
        continued(clause, [origin[bound.index(k)] if k in bound else arg for k, arg in enumerate(clause.head)])
        for clause in definition.clauses
        if clause not in steps
    ]
    return [replace(definition, name=via, clauses=(start, *moves)), definition.with_clauses(ends)] if ends else None


def _turned_closure(definition: Definition, bound: Sequence[int], wanted: Atom) -> Definition | None:
    """If its one step is also its one start, a closure can grow at the other end, and needs no `Via`."""
    name, riding = definition.name, [k for k in range(definition.arity) if k not in bound]
    if definition.op is not OR or len(definition.clauses) != 2 or len(riding) != len(bound):
        return None
    base, step = sorted(definition.clauses, key=lambda clause: name in clause.reads)
    if name in base.reads or len(keys_of(Atom(name, base.head))) < definition.arity:
        return None
    own, near, far = _own_atom(step, name), [base.head[k] for k in bound], [base.head[k] for k in riding]
    link = tuple(args[k] for args in (step.head, own.args) for k in bound)
    rest = Clause(link, None, tuple(part for part in step.body if part != own))
    if canonical(rest) != canonical(Clause((*near, *far), None, _joining_on(far, base.body))):
        return None

    def placed(at_bound: Sequence[Expr], at_riding: Sequence[Expr]) -> tuple[Expr, ...]:
        return tuple(arg for _, arg in sorted(zip([*bound, *riding], [*at_bound, *at_riding]), key=itemgetter(0)))

    grown = _joining_on(near, [Atom(name, placed(wanted.args, near)), *base.body])
    first = replace(base, body=(wanted.with_args(near), *base.body))
    return definition.with_clauses([first, Clause(placed(wanted.args, far), None, grown, step.span)])


def _joining_on(keys: Sequence[Expr], body: Iterable[Expr]) -> tuple[Expr, ...]:
    """The body as it is where these variables join it to something, and so cannot be NULL."""
    names = set(variables(*keys))
    return tuple(
        replace(part, strict=part.strict | names.intersection(keys_of(part))) if isinstance(part, Atom) else part
        for part in body
    )


def _fitting(key: Expr, type_: Type) -> list[Expr]:
    """A wanted key is copied to the head, so one that its column could not hold must be left out first."""
    if type_.kind != "integer" or type_ in (INTEGER, HUGE_INTEGER) or type_.sql == "UHUGEINT":
        return []
    signed, bits = integer_bits(type_)
    least = -(2 ** (bits - 1)) if signed else 0
    within = call("and", call(">=", key, Const(least)), call("<", key, Const(least + 2**bits)))
    return [call("or", call("is null", key), within)]


def _own_atom(clause: Clause, name: str) -> Atom:
    return next(atom for atom in clause.atoms if atom.name == name)


def _only_carries(clause: Clause, name: str, bound: Sequence[int], signatures: Mapping[str, Signature]) -> bool:
    own = [atom for atom in clause.atoms if atom.name == name]
    if len(own) != 1:
        return False
    (atom,), terms = own, operands(clause.value, "+") if clause.value else ()
    reads = [term for term in terms if isinstance(term, Read) and term.atom == atom]
    rest = [*(part for part in clause.body if part != atom), *(term for term in terms if term not in reads)]
    if (terms and len(reads) != 1) or any(access.name == name for access in accesses(*rest)):
        return False
    before, after = ([args[k] for k in bound] for args in (clause.head, atom.args))
    riding = [arg for k, arg in enumerate(clause.head) if k not in bound]
    if riding != [arg for k, arg in enumerate(atom.args) if k not in bound]:
        return False
    if len(keys_of(Atom(name, tuple(riding)))) < len(riding) or set(variables(*riding)) & set(
        variables(*rest, *before, *after)
    ):
        return False
    joins = set(keys_of(*(other for other in clause.atoms if other != atom)))
    known = joins | (set(variables(*before)) - atom.strict)
    typing, keys = Typing(clause, signatures), signatures[name].keys
    return all(
        (isinstance(arg, Const) or (isinstance(arg, Var) and arg.name in known)) and typing.of(arg).kind == keys[k].kind
        for k, arg in ((k, atom.args[k]) for k in bound)
    )
