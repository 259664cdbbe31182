"""A model's predictions for a table of the database, as one query that never takes the rows out of it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tldb.analysis.build import Compiled, compile_query
from tldb.analysis.resolve import ANSWER
from tldb.analysis.signatures import input_signature
from tldb.data.session import Session
from tldb.errors import Error, Text, listing
from tldb.induction.rows import find_column
from tldb.induction.setting import find_table
from tldb.induction.task import EXAMPLE, PREDICTION, ROW, Task
from tldb.ir.expr import TRUE, Atom, Const, Expr, Read, Var, Wildcard, Window, as_vars, call, variables
from tldb.ir.module import Clause, Definition, Module, Signature, Table, distinct_names
from tldb.ir.semiring import MAX, OR
from tldb.ir.types import INTEGER, TEXT, Type
from tldb.ir.typing import Typing
from tldb.run.job import Job
from tldb.syntax.parser import parse_query

_DISTINCT, _NUMBER = f"{EXAMPLE}.distinct", f"{EXAMPLE}.number"


@dataclass(frozen=True)
class _Catalog:
    """The database, and an `Example` that is yet to be defined."""

    session: Session
    example: Table

    @property
    def names(self) -> Collection[str]:
        return {*(name for name in self.session.names if name.casefold() != EXAMPLE.casefold()), EXAMPLE}

    def table(self, name: str) -> Table:
        return self.example if name == EXAMPLE else self.session.table(name)


def scoring(job: Job, task: Task, rows: str) -> Compiled:
    """Each row of the table `rows`, with the columns that `predict` adds. They are NULL where a row has no key."""
    if not isinstance(rows, str):
        raise Error(f"`rows` is the name of a table in the database, not a {type(rows).__name__}")
    table = job.session.table(find_table(rows, job.session.names))
    if table.name == EXAMPLE:
        raise Error(f"the rows cannot be in a table named `{EXAMPLE}`", hint=f"ask for `{PREDICTION}`, which reads it")
    signatures = {table.name: input_signature(table)}
    every = Atom(table.name, as_vars(table.columns))
    *names, row = distinct_names([*(f"example.{column}" for column in task.given_columns), ROW], table.columns)
    bindings = [call("=", Var(name), _given(column, task, table)) for name, column in zip(names, task.given_columns)]
    typing = Typing(Clause((), None, (every, *bindings)), signatures)
    types = tuple(typing.variables[name] for name in names)

    example = Table(EXAMPLE, (*(ROW,) * task.numbered, *task.given_columns), (INTEGER,) * task.numbered + types)
    asked = job.program.query(parse_query(Text("<query>", PREDICTION)))
    compiled = compile_query(job.program, asked, _Catalog(job.session, example), lambda p: job.parameter(job, p))
    module = compiled.module
    module.entries[table.name], module.signatures[table.name] = table, signatures[table.name]
    module.signatures[PREDICTION] = replace(module.signatures[PREDICTION], absent=True)

    needed = every.with_args(arg if arg.free[0] in variables(*bindings) else Wildcard() for arg in every.args)
    keys = [name for name, column in zip(names, task.given_columns) if column == task.time or not task.numbered]
    known = [call("not", call("is null", Var(name))) for name in keys]
    distinct = Clause(as_vars(names), None, (needed, *bindings, *known))
    _define(module, Definition(_DISTINCT if task.numbered else EXAMPLE, OR, (distinct,)), Signature(types))
    if task.numbered:
        _number(module, names, types)
        bindings.append(call("=", Var(row), Read(_NUMBER, as_vars(names))))

    added = _predictions(task, (row,) if task.numbered else tuple(names))
    if taken := [name for name in table.columns if name.casefold() in map(str.casefold, added)]:
        raise Error(f"the rows have {listing(taken)} already, which would be lost", hint="rename it")
    answer = Clause((*every.args, *added.values()), None, (every, *bindings))
    typing = Typing(answer, module.signatures)
    _define(
        module, Definition(ANSWER, OR, (answer,), PREDICTION), Signature(tuple(map(typing.of, answer.head)), bag=True)
    )
    return replace(compiled, target=ANSWER, columns=(*table.columns, *added))


def _given(name: str, task: Task, table: Table) -> Expr:
    """A column of `Example`, from a row of the table."""
    value = Var(find_column(name, table.columns, f"the table `{table.name}` has"))
    type_ = table.types[table.columns.index(value.name)]
    if name in task.texts:
        return call("text", value)
    if name == task.time and not (type_.temporal or type_ == TEXT):
        raise Error(f"`{name}` must hold dates or timestamps, not {type_}")
    if name == task.time and (task.whole_days or type_ == TEXT):
        return call("date" if task.whole_days else "timestamp", value)
    if type_.kind == "text":
        raise Error(f"`{name}` is text in these rows, but was not in the examples that the model learned from")
    return value


def _number(module: Module, names: Sequence[str], types: tuple[Type, ...]) -> None:
    """Examples without a key are told apart by their place in order, which is the same however often it is computed."""
    given = as_vars(names)
    place = Clause(given, Window("row_number", (TRUE,), (), tuple(names)), (Atom(_DISTINCT, given),))
    _define(module, Definition(_NUMBER, MAX, (place,)), Signature(types, INTEGER, absent=True))
    example = Clause((Read(_NUMBER, given), *given), None, (Atom(_NUMBER, given),))
    _define(module, Definition(EXAMPLE, OR, (example,)), Signature((INTEGER, *types)))


def _predictions(task: Task, keys: tuple[str, ...]) -> dict[str, Expr]:
    def read(*which: Expr) -> Expr:
        return Read(PREDICTION, (*as_vars(keys), *which), frozenset(keys))

    if not task.classes:
        return {"prediction": read()}
    chances = {name: read(Const(name)) for name in task.classes}
    greatest = call("max", *chances.values())
    likeliest: Expr = Var("")  # a variable that nothing binds is NULL
    for name in reversed(task.classes):
        likeliest = call("if", call(">=", chances[name], greatest), Const(name), likeliest)
    return {"prediction": likeliest} | {f"p_{name}": chance for name, chance in chances.items()}


def _define(module: Module, definition: Definition, signature: Signature) -> None:
    module.entries[definition.name], module.signatures[definition.name] = definition, signature
