"""A plan as one SQL statement that needs nothing but the tables."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import sqlglot
from sqlglot import exp

from tldb.errors import Error, suggestion
from tldb.ir.module import Array, Module
from tldb.plan.steps import Step
from tldb.settings import Settings
from tldb.sql import trees
from tldb.sql.script import Script


def export(
    module: Module,
    steps: Sequence[Step],
    target: str,
    columns: Sequence[str],
    dialect: str,
    settings: Settings,
    locate: Callable[[str], tuple[str, ...]],
    rows_of: Callable[[Array], list[tuple]],
) -> str:
    known = [name.value for name in sqlglot.Dialects if name.value]
    if dialect not in known:
        raise Error(f"there is no SQL dialect `{dialect}`", hint=suggestion(str(dialect), known))
    script = Script(module, settings, locate)
    for step in steps:
        for name in step.reads:
            if name not in script and isinstance(array := module.entries[name], Array):
                script.add_rows(name, array.columns + (() if array.values is None else ("value",)), rows_of(array))
        script.add(step)
        if dialect != trees.DIALECT:
            _refuse_duckdb_recursion(script, step, dialect)
    statement = script.statement(script.answer(target, columns), script.tables([target]), dialect)
    try:
        return statement.sql(dialect, pretty=True, unsupported_level=sqlglot.ErrorLevel.RAISE)
    except sqlglot.UnsupportedError as error:
        raise Error(f"the {dialect} dialect cannot express this program: {error}") from error


def _refuse_duckdb_recursion(script: Script, step: Step, dialect: str) -> None:
    """Standard SQL has only recursion that reads its last round, once, and computes no aggregate of it."""
    query = script.pending[script.relation(step.outputs[0]).path[0]].query()
    for recursion in (cte for group in query.find_all(exp.With) if group.recursive for cte in group.expressions):
        uses = [table for table in recursion.this.find_all(exp.Table) if table.name == recursion.alias]
        if len(uses) > 1 or recursion.args.get("key_expressions") or recursion.this.find(exp.With):
            definition = step.definitions[-1]
            message = f"the {dialect} dialect cannot express the recursion of `{definition.owner}`"
            raise Error(message, definition.span, "it takes one recursive rule, with one recursive atom")
