"""A rule that chains a relation to itself need only chain it to what its other rules give.

    Path(x, z) :- Path(x, y), Path(y, z)     becomes     Path(x, z) :- Path(x, y), `Path.step`(y, z)

A pair is then found once for each last step of its paths, and no longer once for each node on them.
"""

from __future__ import annotations

from dataclasses import replace

from tldb.ir.expr import Access, Atom, Expr, Read, Var, as_vars, is_call, keys_of, transform
from tldb.ir.module import Clause, Definition, Module
from tldb.ir.semiring import OR


def linearised(module: Module) -> Module:
    module = module.copy()
    for name, definition in module.definitions.items():
        chains = [(clause, last) for clause in definition.clauses if (last := _last_link(definition, clause))]
        if len(chains) != 1 or len(definition.clauses) == 1:
            continue
        ((chain, last),), step = chains, module.free_name(f"{name}.step")

        def from_step(node: Expr, last: Atom = last, step: str = step) -> Expr:
            return replace(node, name=step) if isinstance(node, Access) and node.atom == last else node

        keys = as_vars(definition.columns)
        first = Clause(keys, None if definition.op is OR else Read(step, keys), (Atom(step, keys),), definition.span)
        others = tuple(clause for clause in definition.clauses if clause is not chain)
        module.entries[step], module.signatures[step] = Definition(step, definition.op, others), module.signatures[name]
        module.entries[name] = definition.with_clauses([first, chain.map(lambda part: transform(part, from_step))])
    return module


def _last_link(definition: Definition, clause: Clause) -> Atom | None:
    """The second of two atoms, if the clause does nothing but chain them: that is associative."""
    if not definition.op.idempotent or len(clause.body) != 2 or len(clause.atoms) != 2:
        return None
    accesses = (Atom(definition.name, clause.head), *clause.atoms)
    if any(atom.name != definition.name or len(keys_of(atom)) != len(atom.args) for atom in accesses):
        return None
    if (value := clause.value) is not None:
        reads = {Read(atom.name, atom.args, atom.strict) for atom in clause.atoms}
        if not is_call(value, "+", "min", "max") or len(value.children) != 2 or set(value.children) != reads:
            return None
    # The first atom is the one that shares the head's first column, apart from those that all three share.
    varying = [places for places in zip(clause.head, *(atom.args for atom in clause.atoms)) if len(set(places)) > 1]
    if not varying or any(own not in given for own, *given in varying):
        return None
    links: list[set[Expr]] = [{given[k] for own, *given in varying if given[k] != own} for k in range(2)]
    if links[0] != links[1] or any(isinstance(link, Var) and link in clause.head for link in links[0]):
        return None
    in_head, in_first, _ = varying[0]
    return clause.atoms[1] if in_head == in_first else clause.atoms[0]
