"""From a resolved program and a database's catalog to the core module that some targets need."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from tldb.analysis.lower import Lowering
from tldb.analysis.resolve import ANSWER, Param, Resolved
from tldb.analysis.signatures import infer, input_signature
from tldb.analysis.tables import Catalog, TableBinder
from tldb.errors import Error, ErrorList
from tldb.ir.expr import Access, Read, keys_of, variables
from tldb.ir.graph import postorder, strata
from tldb.ir.module import Array, Definition, Module, dependencies
from tldb.ir.semiring import SUM


@dataclass(frozen=True)
class Compiled:
    module: Module
    written: Mapping[str, Definition]  # the program's own definitions, with their sums written out
    target: str
    columns: tuple[str, ...]  # the names of the target's keys, and of its value
    axes: Callable[[], tuple[str, ...]]  # adds a relation for each axis of the target to the module


def compile_query(
    program: Resolved, answer: Definition, catalog: Catalog, value_of: Callable[[Param], Array], training: bool = False
) -> Compiled:
    """Check and lower what a query needs. Dropout is active only for `training`."""
    needed = [program.definitions[name] for name in postorder(dependencies(program.definitions), answer.reads)]
    binder = TableBinder(program.symbols, {*program.definitions, *program.inputs, *program.params}, catalog)
    written, errors = {}, ErrorList()
    for definition in needed:
        with errors.catching():
            written[definition.name] = binder.bind(definition)
    errors.raise_any()
    written[ANSWER] = answer = binder.bind_query(answer)

    reads = sorted({name for definition in written.values() for name in definition.reads})
    module = Module(params=frozenset(program.params).intersection(reads))
    for name in (name for name in reads if name not in written):
        entry = value_of(program.params[name]) if name in program.params else (program.inputs | binder.tables)[name]
        module.entries[name], module.signatures[name] = entry, input_signature(entry)
    module.entries |= written

    lowering = Lowering(module, training)
    declared = {name: declaration.type for name, declaration in program.symbols.declared.items()}
    for stratum in strata(dependencies(written), [ANSWER]):
        definitions = [written[name] for name in stratum]
        infer(definitions, module.signatures, floats=[name for name in stratum if declared.get(name) == "float"])
        for name in stratum:
            value = module.signatures[name].value
            if declared.get(name) == "int" and value and value.kind != "integer":
                raise Error(f"`{name}` is declared `int`, but its value is {value}", written[name].span)
        if stratum == [ANSWER] and isinstance(read := answer.clauses[0].value, Read):
            module.signatures[ANSWER] = replace(module.signatures[ANSWER], absent=module.signatures[read.name].absent)
        lowering.add(definitions)

    def axes() -> tuple[str, ...]:
        return tuple(lowering.relation(ANSWER, lowering.domains.axis(ANSWER, k)) for k in range(answer.arity))

    columns = answer.columns + (("value",) if answer.op is SUM else ())
    return Compiled(module, written, _whole_target(answer, module) or ANSWER, columns, axes)


def _whole_target(answer: Definition, module: Module) -> str | None:
    """The relation or tensor, if the query asks for all of one."""
    (clause,) = answer.clauses
    match (clause.value,) if answer.op is SUM else clause.body:
        case [Access(name, args) as access] if len(keys_of(access)) == len(args) and name in module.definitions:
            return name if variables(access) == variables(*clause.head) else None
    return None
