"""What each command does."""

from __future__ import annotations

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import tldb
from tldb.data.output import check_writable, format_of
from tldb.errors import counted
from tldb.settings import Settings

_TERMINAL_ROWS = 100


def _run(database: tldb.Database, arguments: argparse.Namespace) -> None:
    program = tldb.load(arguments.program)
    queries, options = _queries(program, arguments), _options(arguments)
    if len(queries) > 1 and (arguments.out or (arguments.format in ("csv", "json") and not arguments.count)):
        raise tldb.Error(f"a file holds one answer, but there are {len(queries)} queries", hint="pick one with --query")
    if arguments.out:
        rows = program.write(queries[0], database, arguments.out, arguments.format, **options)
        if arguments.count:
            print(rows)
        return
    if arguments.count:
        print(*program.count_all(queries, database, **options), sep="\n")
    elif arguments.format in (None, "table"):
        for number, (query, result) in enumerate(zip(queries, program.query_all(queries, database, **options))):
            if len(queries) > 1:
                print(f"\n{query}?" if number else f"{query}?")
            print(result.text(_TERMINAL_ROWS if sys.stdout.isatty() else None))
    else:
        _print_file(partial(program.write, queries[0], database, format=arguments.format, **options))


def _fit(database: tldb.Database, arguments: argparse.Namespace) -> None:
    program = tldb.load(arguments.program)
    check_writable(arguments.out)
    chosen = _given(arguments, "steps", "lr", "optimizer", "batch", "validate", "patience", "progress")
    trained = program.fit(database, **chosen, **_options(arguments))
    trained.save(arguments.out)
    history = trained.history
    assert history is not None
    figures = [f"loss {history.loss[0]:.5g} at the start and {history.loss[-1]:.5g} at the end"] if history.loss else []
    figures += [f"validation loss {history.validation[history.steps]:.5g}"] if history.validation else []
    print("; ".join([f"saved {arguments.out} after {counted(history.steps, 'step')}", *figures]), file=sys.stderr)


def _explain(database: tldb.Database, arguments: argparse.Namespace) -> None:
    program = tldb.load(arguments.program)
    options = _given(arguments, "analyze", "training") | _options(arguments)
    print("\n\n".join(program.explain(query, database, **options) for query in _queries(program, arguments)))


def _sql(database: tldb.Database, arguments: argparse.Namespace) -> None:
    program = tldb.load(arguments.program)
    options = _given(arguments, "dialect", "rows", "dbt") | _options(arguments)
    queries, end = _queries(program, arguments), "" if arguments.dbt else ";"
    if len(queries) > 1 and arguments.dbt:
        raise tldb.Error(f"a dbt model is one query, but there are {len(queries)}", hint="pick one with --query")
    print("\n\n".join(program.sql(query, database, **options) + end for query in queries))


def _schema(database: tldb.Database, arguments: argparse.Namespace) -> None:
    print(tldb.schema(database, arguments.tables).rstrip())


def _learn(database: tldb.Database, arguments: argparse.Namespace) -> None:
    from tldb.induction.header import header_facts
    from tldb.induction.task import SCORE

    check_writable(arguments.out)
    options = vars(arguments).keys() - {"command", "db", "table", "text_format", "out"}
    model = tldb.learn(database, **_given(arguments, *options))
    model.save(arguments.out)
    for name, fact in header_facts(model.text):
        if name not in ("version", "data"):
            print(f"{name}: {fact}", file=sys.stderr)
    rules = sum(line.startswith(f"{SCORE}[") for line in model.text.splitlines())
    print(f"saved {counted(rules, 'rule')} in {arguments.out}", file=sys.stderr)


def _predict(database: tldb.Database, arguments: argparse.Namespace) -> None:
    if arguments.out:
        check_writable(arguments.out)
        format_of(arguments.out, arguments.format)
    options = _given(arguments, "at", "until", "utilities") | _options(arguments)
    plain = arguments.out and arguments.rows and not _given(arguments, "at", "until", "utilities")
    if database.spark and plain and not Path(arguments.rows).is_file():  # the rows need not leave the cluster
        model = tldb.load(arguments.program)
        model.write(None, database, arguments.out, arguments.format, rows=arguments.rows, **options)
        return
    result = tldb.load(arguments.program).predict(arguments.rows, database, **options)
    if arguments.out:
        result.write(arguments.out, arguments.format)
    elif arguments.format in (None, "table"):
        print(result.text(_TERMINAL_ROWS if sys.stdout.isatty() else None))
    else:
        _print_file(partial(result.write, format=arguments.format))


def _evaluate(database: tldb.Database, arguments: argparse.Namespace) -> None:
    options = _given(arguments, "at", "until", "k", "report") | _options(arguments)
    result = tldb.load(arguments.program).evaluate(arguments.examples, database, **options)
    print(result.json() if arguments.format == "json" else result)


def _why(database: tldb.Database, arguments: argparse.Namespace) -> None:
    question = Path(arguments.rows) if arguments.rows else arguments.fact or arguments.query
    options = _given(arguments, "row", "show") | _options(arguments)
    result = tldb.load(arguments.program).why(question, database, **options)
    print(json.dumps(result.to_dict(), indent=2, default=str) if arguments.format == "json" else result)


def _print_file(write: Callable[[Path], object]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write(file := Path(folder, "answer"))
        with file.open(encoding="utf-8", newline="") as text:
            shutil.copyfileobj(text, sys.stdout)


def _queries(program: tldb.Program, arguments: argparse.Namespace) -> list[Any]:
    return arguments.query or program.queries or [None]


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    return _given(arguments, *(option.name for option in fields(Settings)))


COMMANDS = {
    command.__name__.lstrip("_"): command
    for command in (_run, _fit, _explain, _sql, _schema, _learn, _predict, _evaluate, _why)
}
