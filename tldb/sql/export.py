"""A plan as one SQL statement that needs nothing but the tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

import sqlglot
from sqlglot import exp

from tldb.errors import Error, suggestion
from tldb.ir.expr import Wildcard, accesses
from tldb.ir.module import Array, Module, Table
from tldb.plan.in_sql import plain_recursion
from tldb.plan.steps import Step
from tldb.settings import Settings
from tldb.sql import trees
from tldb.sql.dbt import DbtModel
from tldb.sql.dialects.base import Dialect, Recursion
from tldb.sql.dialects.duckdb import DuckDB
from tldb.sql.dialects.postgres import Postgres
from tldb.sql.dialects.spark import Spark
from tldb.sql.dialects.sqlite import SQLite
from tldb.sql.dialects.untested import Untested
from tldb.sql.script import Script
from tldb.sql.standard_loops import is_linear
from tldb.sql.trees import Sql

_TESTED = {dialect.name: dialect for dialect in (DuckDB(), Postgres(), SQLite(), Spark())}


def export(
    module: Module,
    steps: Sequence[Step],
    target: str,
    columns: Sequence[str],
    dialect: str,
    settings: Settings,
    locate: Callable[[str], tuple[str, ...]],
    rows_of: Callable[[Array], list[tuple]],
    dbt: bool | str = False,
) -> str:
    spoken, model = _dialect(dialect), None if dbt is False else DbtModel(dbt)
    script = Script(module, settings, (lambda name: model.stand_in(locate(name))) if model else locate, spoken)
    if spoken.recursion is Recursion.LINEAR:  # which has no room for the helpers of a round
        steps = [_plain(step, module) if is_linear(step) else step for step in steps]
    for table, used in _used_columns(module, steps).items():
        _convert_columns(script, table, used)
    for step in steps:
        for name in step.reads:
            if name not in script and isinstance(array := module.entries[name], Array):
                script.add_rows(name, array.columns + (() if array.values is None else ("value",)), rows_of(array))
        script.add(step)
    answer = script.answer(target, columns).where(*spoken.preconditions(), copy=False)
    text = _text(script.statement(answer, script.tables([target])), spoken)
    return model.text(text, dialect) if model else text


def _dialect(name: str) -> Dialect:
    known = [dialect.value for dialect in sqlglot.Dialects if dialect.value]
    if name not in known:
        raise Error(f"there is no SQL dialect `{name}`", hint=suggestion(str(name), known))
    return _TESTED.get(name) or Untested(name)


def _plain(step: Step, module: Module) -> Step:
    return plain_recursion([module.definitions[name] for name in step.outputs], module.signatures)


def _used_columns(module: Module, steps: Sequence[Step]) -> dict[Table, set[str]]:
    used = defaultdict[Table, set[str]](set)
    clauses = (clause for step in steps for d in (*step.seeds, *step.definitions) for clause in d.clauses)
    for access in accesses(*(part for clause in clauses for part in clause.parts)):
        if isinstance(table := module.entries.get(access.name), Table):
            used[table].update(name for name, arg in zip(table.columns, access.args) if arg != Wildcard())
    return used


def _convert_columns(script: Script, table: Table, used: set[str]) -> None:
    """Read a table through a common table of its own, if the dialect cannot compute with its columns as they are."""
    types = {name: type_ for name, type_ in zip(table.columns, table.types) if name in used}
    values = {name: script.dialect.stored(trees.column(name, "t1"), type_) for name, type_ in types.items()}
    if not all(isinstance(value, exp.Column) for value in values.values()):
        query = trees.select(list(map(trees.named, values.values(), values)), script.relation(table.name).aliased("t1"))
        script.add_query(table.name, f"{table.name}.rows", query, table.columns, inlined=True)


def _text(statement: Sql, dialect: Dialect) -> str:
    statement = dialect.finished(statement)
    mark = sqlglot.Generator.SENTINEL_LINE_BREAK  # which the pretty printer would turn into a line break
    pretty = not any(mark in node.name for node in statement.find_all(exp.Literal, exp.Identifier, exp.Var))
    try:
        text = statement.sql(dialect.name, copy=False, pretty=pretty, unsupported_level=sqlglot.ErrorLevel.RAISE)
    except sqlglot.UnsupportedError as error:
        raise dialect.refusal(f"this program: {error}") from error
    if isinstance(dialect, Untested):
        return f"-- Untested: sqlglot translated this for {dialect.name}. Compare its answer with tldb's own.\n{text}"
    return text
