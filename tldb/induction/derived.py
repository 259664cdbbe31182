"""The head of a background rule, described as a table so that paths can lead through it."""

from __future__ import annotations

from collections.abc import Mapping

from tldb.discovery.model import Link, TableSchema
from tldb.induction.paths import Graph
from tldb.induction.wording import title
from tldb.ir.expr import accesses
from tldb.ir.module import Definition, Module, Table, distinct_names
from tldb.ir.semiring import OR

_ROWS_PER_KEY = 3  # a guess: the relation is not computed just to be counted


def derived_table(
    definition: Definition, written: Mapping[str, Definition], module: Module, graph: Graph, since: bool, as_of: bool
) -> TableSchema | None:
    """Its keys, any value or time since which it holds, and any time as of which. None if it has no identifier."""
    signature, columns, links, distinct = module.signatures[definition.name], [], [], []
    origins = [_origin(definition.name, k, written, module, graph, set()) for k in range(definition.arity)]
    for own, type_, origin in zip(definition.columns, signature.keys, origins):
        role = graph.schema[origin[0]].roles[origin[1]] if origin else ""
        link = origin and role == "id" and _entity(graph.schema[origin[0]], origin[1])
        plain = "number" if type_.numeric else "category" if type_.kind == "text" and role != "unused" else "unused"
        # An identifier without a table is linked by its name.
        columns.append((origin[1] if origin and role == "id" and not link else own, "id" if role == "id" else plain))
        links.append(link)
        distinct.append(graph.schema[origin[0]].distinct[origin[1]] if origin else _ROWS_PER_KEY)
    if "id" not in dict(columns).values():
        return None
    columns += [("since", "time")] if since else []
    columns += [("value", "number" if signature.value.numeric else "unused")] if signature.value else []
    columns += [("time", "unused")] if as_of else []
    names = distinct_names(name for name, _ in columns)
    return TableSchema(
        definition.name if definition.op is OR and not since else f"{title(definition.name)}{'At' if since else 'Of'}",
        rows=_ROWS_PER_KEY * max(distinct),
        key=(),
        time=names[-1] if since else None,
        links=tuple(Link((name,), *link) for name, link in zip(names, links) if link),
        roles={name: role for name, (_, role) in zip(names, columns)},
        distinct=dict.fromkeys(names, max(distinct)) | dict(zip(names, distinct)),
    )


def _origin(
    name: str, k: int, written: Mapping[str, Definition], module: Module, graph: Graph, seen: set[tuple[str, int]]
) -> tuple[str, str] | None:
    """A stored column whose values end up in this one."""
    if isinstance(table := module.entries[name], Table):
        return (name, table.columns[k]) if name in graph.schema else None
    if name not in written or (name, k) in seen:
        return None
    seen.add((name, k))
    sources = (
        _origin(access.name, j, written, module, graph, seen)
        for clause in written[name].clauses
        for access in accesses(*clause.parts)
        for j, arg in enumerate(access.args)
        if arg == clause.head[k]
    )
    return next(filter(None, sources), None)


def _entity(table: TableSchema, column: str) -> tuple[str, tuple[str, ...]] | None:
    linked = next(((link.table, link.key) for link in table.links if link.columns == (column,)), None)
    return linked or ((table.name, table.key) if table.key == (column,) else None)
