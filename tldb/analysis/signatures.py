"""Infers the signature of each relation and tensor."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from tldb.errors import Error, Span
from tldb.ir import types
from tldb.ir.expr import Window, accesses
from tldb.ir.functions import RANKS
from tldb.ir.module import Array, Clause, Definition, Facts, Signature, Table, is_recursive
from tldb.ir.semiring import OR, SUM
from tldb.ir.types import FLOAT, INTEGER, UNKNOWN, Type
from tldb.ir.typing import Typing


def input_signature(entry: Table | Facts | Array) -> Signature:
    if isinstance(entry, Table):
        return Signature(tuple(map(types.loaded, entry.types)), bag=True)
    if isinstance(entry, Array):
        value = None if entry.values is None else FLOAT if entry.values.dtype.kind == "f" else INTEGER
        return Signature(entry.types, value)
    columns = [UNKNOWN] * len(entry.columns)
    for row in entry.rows:
        for k, cell in enumerate(row):
            columns[k] = _meet(columns[k], types.of_value(cell.value), "this", "other facts have", cell.span)
    return Signature(tuple(columns), bag=True)


def infer(stratum: Iterable[Definition], signatures: dict[str, Signature], floats: Iterable[str] = ()) -> None:
    """Add the signatures of definitions that may read each other. Those named in `floats` hold floats."""
    definitions = list(stratum)
    for definition in definitions:
        value = None if definition.op is OR else FLOAT if definition.name in floats else UNKNOWN
        signatures[definition.name] = Signature((UNKNOWN,) * definition.arity, value)
    recursive = is_recursive(definitions)
    changed = True
    while changed:
        changed = False
        for definition in definitions:
            signature = _widen(definition, signatures)
            changed |= recursive and signature != signatures[definition.name]
            signatures[definition.name] = signature
    for definition in definitions:
        if definition.op is SUM and signatures[definition.name].value == UNKNOWN:
            signatures[definition.name] = replace(signatures[definition.name], value=INTEGER)


def _widen(definition: Definition, signatures: Mapping[str, Signature]) -> Signature:
    name, old = definition.owner, signatures[definition.name]
    keys, value = list(old.keys), old.value
    for clause in definition.clauses:
        typing = Typing(clause, signatures)
        for literal in clause.body:
            typing.check_condition(literal)
        for k, arg in enumerate(clause.head):
            declared = [signatures[axis.name].keys[0] for axis in accesses(*clause.declared[k : k + 1])][:1]
            for type_ in (*declared, typing.of(arg)):
                keys[k] = _meet(keys[k], type_, "this", f"elsewhere `{name}` has", arg.span or clause.span)
        if value is not None:
            given = _value_type(definition, clause, typing)
            value = _meet(value, given, "this equation's value", f"elsewhere `{name}` has", clause.span)
    ranks = all(isinstance(clause.value, Window) and clause.value.name in RANKS for clause in definition.clauses)
    return Signature(tuple(keys), value, absent=definition.op.absent or ranks or bool(value and not value.numeric))


def _value_type(definition: Definition, clause: Clause, typing: Typing) -> Type:
    assert clause.value is not None
    type_ = typing.of(clause.value)
    if definition.op is not SUM or type_.numeric:
        return typing.combined(definition.op, clause.value)
    if clause.body or len(definition.clauses) > 1:
        hint = type_.doubt or "use `min=` or `max=` to pick one value, or a rule to list them all"
        raise Error(f"`=` sums its matches, but this is {type_}", clause.value.span, hint)
    return type_


def _meet(old: Type, new: Type, subject: str, elsewhere: str, span: Span | None) -> Type:
    met = types.common(old, new)
    if met is None:
        raise Error(f"{subject} is {new}, but {elsewhere} {old} here", span)
    return met
