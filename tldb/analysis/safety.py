"""Checks that every variable has values to range over, and that no recursion goes through negation or a comparison."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from tldb.errors import Error, suggestion
from tldb.ir.body import schedule
from tldb.ir.expr import (
    Access,
    Atom,
    Read,
    Var,
    accesses,
    is_call,
    keys_of,
    mention,
    substitute,
    variables,
    walk,
)
from tldb.ir.functions import CONDITIONS, FUNCTIONS
from tldb.ir.graph import path, strata
from tldb.ir.module import Clause, Definition, dependencies


def ranging_variables(clause: Clause) -> tuple[str, ...]:
    """The variables that the body only uses to index tensors, and that therefore range over those tensors' axes."""
    targets = [literal.children[0] for literal in clause.body if is_call(literal, "=", "in")]
    bindable = {*keys_of(*clause.atoms), *(target.name for target in targets if isinstance(target, Var))}
    indexing = set(keys_of(*(read for read in accesses(*clause.body) if isinstance(read, Read))))
    return tuple(name for name in variables(*clause.body) if name in indexing - bindable)


def bound_variables(clause: Clause) -> frozenset[str]:
    """The variables that a match of the body gives values to."""
    return schedule(clause.body, ranging_variables(clause)).bound


def check_variables(clause: Clause) -> None:
    bound = bound_variables(clause)
    checked = clause.body if clause.value is not None else (*clause.body, *clause.head)
    # A condition may mask the head indices of an equation, as in `A[i, j] = B[i, j] :- i < j`.
    maskable = variables(*clause.head) if clause.value is not None else ()
    for name in variables(*checked):
        if name not in bound and name not in maskable:
            message = f"unsafe variable `{name}`: no positive atom binds it"
            raise Error(message, mention(name, *checked), _unsafe_hint(name, clause, bound))
    if clause.value is not None:
        indexing = {*bound, *keys_of(*accesses(*clause.parts))}
        for node in walk(*clause.parts):
            if isinstance(node, Var) and node.name not in indexing:
                hint = suggestion(node.name, indexing) or f"bind it in the body, as in `{node.name} in 0..N`"
                raise Error(f"`{node.name}` has no domain: it indexes nothing, and no body binds it", node.span, hint)


def _unsafe_hint(name: str, clause: Clause, bound: frozenset[str]) -> str | None:
    if not clause.body:
        return f'a fact holds constants: write `"{name}"`'
    for literal in clause.body:
        if name not in variables(literal):
            continue
        if is_call(literal, "not") and sum(node == Var(name) for node in walk(*clause.parts)) == 1:
            return "under `not`, write `_` for any value"
        if is_call(literal, "==") and Var(name) in literal.children:
            return "`==` only compares; `=` binds"
        if is_call(literal, *FUNCTIONS):
            return "this is a built-in function; to read a table of that name, put the name in backticks"
    return suggestion(name, bound)


def stratify(definitions: Mapping[str, Definition]) -> dict[str, Definition]:
    """Refuse recursion that has no least fixpoint. A binding that reads its own recursion moves to the right side."""
    graph = dependencies(definitions)
    result = dict(definitions)
    for stratum in map(frozenset, strata(graph, graph)):
        for name in sorted(stratum):
            clauses = [_inline_recursive_bindings(clause, stratum) for clause in definitions[name].clauses]
            result[name] = definitions[name].with_clauses(clauses)
            for access in (access for clause in clauses for access in _tested(clause) if access.name in stratum):
                cycle = " -> ".join([name, *path(graph, access.name, name)])
                if isinstance(access, Atom):
                    message = f"negation through a cycle: {cycle}"
                else:
                    message = f"`{access.name}` is compared or used as a key inside its own recursion: {cycle}"
                raise Error(message, access.span, f"`{access.name}` must be complete before it is used in this way")
    return result


def _tested(clause: Clause) -> Iterator[Access]:
    """The accesses that decide which matches there are, other than by being joined."""
    for part in (*clause.head, *clause.body, *clause.declared):
        yield from accesses(*part.children) if part in clause.atoms else accesses(part)
    if clause.value is not None:
        for node in walk(clause.value):
            if isinstance(node, Access) or (is_call(node, *CONDITIONS) and not is_call(node, "is null", "not")):
                yield from accesses(*node.children)


def _inline_recursive_bindings(clause: Clause, stratum: frozenset[str]) -> Clause:
    if clause.value is None or not stratum.intersection(clause.reads):
        return clause
    value, body = clause.value, clause.body
    for binder in reversed(schedule(body, ranging_variables(clause)).binders):
        (name,), rest = variables(binder.args[0]), tuple(literal for literal in body if literal != binder)
        recursive = binder.name == "=" and any(access.name in stratum for access in accesses(binder))
        if recursive and name not in (*variables(*clause.head, *rest), *keys_of(*accesses(value))):
            value, body = substitute(value, {name: binder.args[1]}), rest
    return replace(clause, value=value, body=body)
