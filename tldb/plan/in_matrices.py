"""A stratum as a step of the matrix engine.

That engine only joins, negates and compares numbered keys, and adds up lengths. Whatever else a clause asks for must
concern only what is known before the step, and is moved into *inputs* that SQL computes once. So

    Dist[y] min= Dist[x] + 2 w :- road(x, y, w), not closed(y)

becomes `Dist[y] min= Dist[x] + Input[x, y]`, with `Input[x, y] min= 2 w :- road(x, y, w), not closed(y)`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from tldb.ir import types
from tldb.ir.body import schedule
from tldb.ir.expr import (
    ZERO,
    Access,
    Atom,
    Call,
    Const,
    Expr,
    Read,
    Var,
    Wildcard,
    Window,
    accesses,
    as_vars,
    call,
    is_call,
    joined,
    keys_of,
    operands,
    transform,
    unique,
    variables,
    walk,
)
from tldb.ir.functions import COMPARISONS
from tldb.ir.graph import connected
from tldb.ir.module import Clause, Definition, Signature
from tldb.ir.semiring import MAX, MIN, OR, Semiring
from tldb.ir.types import Type
from tldb.ir.typing import Typing
from tldb.plan.recursion import method_for, round_order
from tldb.plan.steps import Method, Step
from tldb.plan.workspace import Workspace

Column = tuple[str, int]

_KEY_KINDS = ("boolean", "integer", "decimal", "text", "date", "timestamp")
_MOST_LOADED_ROWS = 2_000_000  # for a join that is done only once; SQL does better to filter larger tables


class _Unfit(Exception):
    pass


def matrix_step(stratum: Sequence[Definition], work: Workspace) -> Step | None:
    """None if the matrix engine could not give the same answer as SQL, or would have nothing to do."""
    method, first = method_for(stratum, work.signatures), stratum[0]
    value = work.signatures[first.name].value
    if method is Method.ITERATED or first.op not in (OR, MIN, MAX):
        return None
    if value and (value.kind not in ("integer", "float") or types.widened(value) == types.HUGE_INTEGER):
        return None
    inputs = _Inputs(work)
    try:
        rewritten = {definition.name: _rewritten(definition, stratum, inputs) for definition in stratum}
        definitions = tuple(round_order(rewritten, rewritten))
        step = Step("matrix", method, tuple(d.name for d in stratum), definitions, tuple(inputs.definitions.values()))
        key_classes(step, work.signatures)
        times_of(step)
    except _Unfit:
        return None
    clauses = (clause for definition in definitions for clause in definition.clauses)
    return (
        step if any(clause.body[1:] or clause.atoms[0].name not in inputs.definitions for clause in clauses) else None
    )


def key_classes(step: Step, signatures: Mapping[str, Signature]) -> dict[tuple[Column, ...], Type]:
    """The columns whose keys are numbered together, since some rule passes keys between them, and their type."""
    columns: dict[str, Column] = {}
    links = []
    for definition in step.definitions:
        for clause in definition.clauses:
            places: dict[str, list[str]] = {}
            for access in (Atom(definition.name, clause.head), *accesses(*clause.body)):
                for k, name in enumerate(variables(arg)[0] for arg in access.args):
                    columns[label := f"{k} {access.name}"] = access.name, k
                    places.setdefault(name, []).append(label)
            tests = (part for part in clause.body if is_call(part, "=", *COMPARISONS))
            links += [*places.values(), *([places[name][0] for name in variables(test)] for test in tests)]
    classes = (tuple(sorted(columns[label] for label in group)) for group in connected(columns, links))
    return {group: _key_type([signatures[name].keys[k] for name, k in group]) for group in classes}


def times_of(step: Step) -> str:
    """How the step's equations join values: by `+`, `min` or `max`."""
    values = (clause.value for definition in step.definitions for clause in definition.clauses)
    used = {value.name for value in values if isinstance(value, Call)}
    if len(used) > 1:
        raise _Unfit
    return used.pop() if used else "+"


def _key_type(given: Sequence[Type]) -> Type:
    """Only integers are sure to compare alike in a type that is not their own."""
    met = given[0] if len(set(given)) == 1 else types.INTEGER
    narrow = (type_.kind == "integer" and types.widened(type_) == types.INTEGER for type_ in given)
    if met.kind not in _KEY_KINDS or "HUGEINT" in met.sql or not (len(set(given)) == 1 or all(narrow)):
        raise _Unfit
    return met


class _Inputs:
    def __init__(self, work: Workspace) -> None:
        self.work = work
        self.definitions: dict[str, Definition] = {}

    def define(self, owner: Definition, op: Semiring, clauses: Sequence[Clause]) -> str:
        name = self.work.helpers.define(owner.owner, op, clauses)
        definition = self.work.module.entries[name]
        assert isinstance(definition, Definition)
        self.definitions[name] = definition
        return name


def _rewritten(definition: Definition, stratum: Sequence[Definition], inputs: _Inputs) -> Definition:
    members, clauses, in_sql = {member.name for member in stratum}, [], []
    for clause in definition.clauses:
        if own := _own_clause(definition, clause, members, inputs):
            clauses.append(own)
        elif members.isdisjoint(clause.reads):
            in_sql.append(clause)
        else:
            raise _Unfit
    if in_sql:
        keys = as_vars(definition.columns)
        atom = Atom(inputs.define(definition, definition.op, in_sql), keys)
        clauses.insert(
            0, Clause(keys, None if definition.op is OR else Read(atom.name, keys), (atom,), definition.span)
        )
    return definition.with_clauses(clauses)


def _own_clause(definition: Definition, clause: Clause, members: set[str], inputs: _Inputs) -> Clause | None:
    """The clause for the engine, if it can and should take it. Relations that it holds stay there if they can."""
    work, recursive = inputs.work, not members.isdisjoint(clause.reads)
    held, multiplies = work.matrices.intersection(clause.reads), recursive or clause.contracts
    if not recursive and not ((held or multiplies) and _has_few_rows(clause, work)):
        return None
    for loaded in [members | held] * bool(held) + [members] * multiplies:
        attempt = _Inputs(work)
        with suppress(_Unfit):
            own = _Rewrite(definition, _unified(clause, work.signatures), loaded, attempt).clause()
            inputs.definitions |= attempt.definitions
            return own
    return None


def _unified(clause: Clause, signatures: Mapping[str, Signature]) -> Clause:
    """With one variable for two that are tested to be equal, so that their atoms are joined on it."""
    for test in (literal for literal in clause.body if is_call(literal, "=", "==")):
        names, typing = keys_of(Atom("", test.children)), Typing(clause, signatures)
        if (
            len(names) == 2
            and set(names) <= set(keys_of(*clause.atoms))
            and len(set(map(typing.of, test.children))) == 1
        ):

            def unify(node: Expr, kept: str = names[0], gone: str = names[1]) -> Expr:
                if isinstance(node, Access) and kept in keys_of(node):
                    return replace(node, strict=node.strict - {gone} | {kept})
                return Var(kept) if node == Var(gone) else node

            rest = replace(clause, body=tuple(literal for literal in clause.body if literal is not test))
            return _unified(rest.map(partial(transform, function=unify)), signatures)
    return clause


def _has_few_rows(clause: Clause, work: Workspace) -> bool:
    return work.stored_rows([name for name in clause.reads if name not in work.matrices]) <= _MOST_LOADED_ROWS


@dataclass(eq=False)
class _Group:
    """A part of a clause that becomes one input."""

    literals: list[Expr]
    bound: set[str]
    terms: list[Expr] = field(default_factory=list)


class _Rewrite:
    def __init__(self, definition: Definition, clause: Clause, loaded: Collection[str], inputs: _Inputs) -> None:
        """`loaded`: what the engine holds by itself."""
        self._definition, self._clause, self._loaded, self._inputs = definition, clause, loaded, inputs
        self._fresh = (Var(f"#{number}") for number in count())
        self._body: list[Expr] = []  # of the new clause
        self._groups: list[_Group] = []

    def clause(self) -> Clause:
        clause, plan = self._clause, schedule(self._clause.body)
        if any(isinstance(node, Window) for node in walk(*clause.parts)):
            raise _Unfit
        if any(arg.children for atom in plan.atoms for arg in atom.args):
            raise _Unfit
        moving = {atom: self._plain(atom) for atom in plan.atoms if atom.name in self._loaded}
        self._body += moving.values()
        for atom in sorted((atom for atom in plan.atoms if atom not in moving), key=lambda atom: -len(keys_of(atom))):
            if not (keys_of(atom) and self._joins_a_group(atom)):
                self._groups.append(_Group([atom], set(keys_of(atom))))
        for binder in plan.binders:
            group = self._covering(binder, variables(*binder.args[1:]))
            group.literals.append(binder)
            group.bound.update(variables(binder))
        for condition in plan.conditions:
            self._add_condition(condition)
        times, terms = self._terms(moving)
        head = self._as_variables(clause.head)
        for group in self._groups:
            outside = (
                *head,
                *self._body,
                *(Var(n) for other in self._groups if other is not group for n in other.bound),
            )
            kept = [name for name in variables(*group.literals) if name in variables(*outside)]
            value = joined(times, group.terms, Wildcard()) if group.terms else None
            self._body.append(atom := self._input(as_vars(kept), value, group.literals))
            terms += [Read(atom.name, atom.args)] if group.terms else []
        return Clause(head, joined(times, terms, ZERO) if terms else None, tuple(self._body), clause.span)

    def _input(self, head: tuple[Expr, ...], value: Expr | None, body: Iterable[Expr]) -> Atom:
        op = OR if value is None else self._definition.op
        name = self._inputs.define(self._definition, op, [Clause(head, value, tuple(body), self._clause.span)])
        return Atom(name, head, span=self._clause.span)

    def _constant(self, constant: Expr) -> Var:
        """A variable that takes only this value."""
        if not isinstance(constant, Const):
            raise _Unfit
        self._body.append(replace(self._input((constant,), None, ()), args=(variable := next(self._fresh),)))
        return variable

    def _as_variables(self, args: Iterable[Expr]) -> tuple[Expr, ...]:
        return tuple(arg if isinstance(arg, Var) else self._constant(arg) for arg in args)

    def _plain(self, atom: Atom) -> Atom:
        """The atom with another variable in each place."""
        args: list[Expr] = []
        for arg in atom.args:
            if isinstance(arg, Var) and arg in args:
                args.append(next(self._fresh))
                self._body.append(call("=", arg, args[-1]))
            else:
                args += [next(self._fresh)] if isinstance(arg, Wildcard) else self._as_variables([arg])
        return atom.with_args(args)

    def _joins_a_group(self, literal: Expr) -> bool:
        """A test on what one input holds is made once, before the step, and makes that input smaller."""
        fitting = [group for group in self._groups if group.bound.issuperset(variables(literal))]
        if not fitting or any(access.name in self._loaded for access in accesses(literal)):
            return False
        fitting[0].literals.append(literal)
        return True

    def _add_condition(self, condition: Expr) -> None:
        if self._joins_a_group(condition):
            return
        match condition:
            case Call("not", (Atom(name, args) as atom,)) if not any(arg.children for arg in args):
                if name not in self._loaded or len(keys_of(atom)) < len(args):
                    atom = self._input(as_vars(keys_of(atom)), None, [atom])
                self._body.append(condition.with_args([atom]))
            case Call(name, args) if name in COMPARISONS and all(isinstance(arg, Var | Const) for arg in args):
                self._body.append(condition.with_args(self._as_variables(args)))
            case _:
                self._covering(condition, variables(condition)).literals.append(condition)

    def _covering(self, expr: Expr, names: Collection[str]) -> _Group:
        """One group that binds these variables. Those that it takes are joined in SQL, so they must be linked."""
        if any(access.name in self._loaded for access in accesses(expr)):
            raise _Unfit
        chosen, missing = list[_Group](), set(names)
        while missing:
            best = max(self._groups, key=lambda group: len(group.bound & missing), default=None)
            if best is None or best.bound.isdisjoint(missing):
                raise _Unfit
            chosen.append(best)
            missing -= best.bound
        chosen = chosen or self._groups[:1]
        bound = set[str]().union(*(group.bound for group in chosen))
        if len(connected(bound, (group.bound for group in chosen))) > 1:
            raise _Unfit
        literals = [literal for group in chosen for literal in group.literals]
        whole = _Group(literals, bound, [term for group in chosen for term in group.terms])
        self._groups = [whole, *(group for group in self._groups if group not in chosen)]
        return whole

    def _terms(self, moving: Mapping[Atom, Atom]) -> tuple[str, list[Expr]]:
        """How the value's terms are joined, and those that the engine holds. The others go to their groups."""
        value, signatures = self._clause.value, self._inputs.work.signatures
        if value is None:
            if any(signatures[atom.name].value for atom in moving):
                raise _Unfit
            return "+", []
        times = "max" if self._definition.op is MIN else "min"
        times, typing = times if is_call(value, times) else "+", Typing(self._clause, signatures)
        own = [term for term in operands(value, times) if isinstance(term, Read) and term.atom in moving]
        tensors = [atom for atom in moving if signatures[atom.name].value]
        if len(own) != len(tensors) or set(unique(term.atom for term in own)) != set(tensors):
            raise _Unfit
        for term in (term for term in operands(value, times) if term not in own):
            if typing.of(term).kind not in ("integer", "float"):
                raise _Unfit
            self._covering(term, variables(term)).terms.append(term)
        return times, [Read(term.name, moving[term.atom].args) for term in own]
