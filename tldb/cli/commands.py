"""What each command does."""

from __future__ import annotations

import argparse
import json
import math
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import tldb
from tldb.data.destinations import Destination
from tldb.data.output import check_writable
from tldb.errors import counted
from tldb.settings import Settings

T = TypeVar("T")
Facts = dict[str, Any]  # for the summary

_TERMINAL_ROWS = 100


def _run(database: tldb.Database, arguments: argparse.Namespace) -> Facts:
    program = _program(arguments)
    queries, options = _queries(program, arguments), _options(arguments)
    if len(queries) > 1 and (arguments.out or (arguments.format in ("csv", "json") and not arguments.count)):
        raise tldb.Error(f"a file holds one answer, but there are {len(queries)} queries", hint="pick one with --query")

    def write(out: Any) -> int:
        return program.write(queries[0], database, out, arguments.format, table=arguments.out_table, **options)

    if arguments.out:
        counts = [write(arguments.out)]
    elif arguments.count:
        counts = program.count_all(queries, database, **options)
    elif arguments.format in (None, "table"):
        results = program.query_all(queries, database, **options)
        database.close()
        for number, (query, result) in enumerate(zip(queries, results)):
            if len(queries) > 1:
                print(f"\n{query}?" if number else f"{query}?")
            _print_table(result)
        counts = list(map(len, results))
    else:
        counts = [_print_file(write)]
    if arguments.count:
        print(*counts, sep="\n")
    return {"rows": sum(counts), "out": arguments.out}


def _fit(database: tldb.Database, arguments: argparse.Namespace) -> Facts:
    program = _program(arguments)
    check_writable(arguments.out)
    chosen = _given(arguments, "steps", "lr", "optimizer", "batch", "validate", "patience", "progress", "checkpoint")
    trained = program.fit(database, **chosen, **_options(arguments))
    trained.save(arguments.out)
    history = trained.history
    assert history is not None
    figures = [f"loss {history.loss[0]:.5g} at the start and {history.loss[-1]:.5g} at the end"] if history.loss else []
    figures += [f"validation loss {history.validation[history.steps]:.5g}"] if history.validation else []
    print("; ".join([f"saved {arguments.out} after {counted(history.steps, 'step')}", *figures]), file=sys.stderr)
    finite = [loss for loss in history.loss[-1:] if math.isfinite(loss)]
    return {"out": arguments.out, "steps": history.steps, "loss": finite[0] if finite else None}


def _explain(database: tldb.Database, arguments: argparse.Namespace) -> None:
    program = _program(arguments)
    options = _given(arguments, "analyze", "training") | _options(arguments)
    print("\n\n".join(program.explain(query, database, **options) for query in _queries(program, arguments)))


def _sql(database: tldb.Database, arguments: argparse.Namespace) -> None:
    program = _program(arguments)
    options = _given(arguments, "dialect", "rows", "dbt") | _options(arguments)
    queries, end = _queries(program, arguments), "" if arguments.dbt else ";"
    if len(queries) > 1 and arguments.dbt:
        raise tldb.Error(f"a dbt model is one query, but there are {len(queries)}", hint="pick one with --query")
    print("\n\n".join(program.sql(query, database, **options) + end for query in queries))


def _schema(database: tldb.Database, arguments: argparse.Namespace) -> None:
    print(tldb.schema(database, arguments.tables).rstrip())


def _learn(database: tldb.Database, arguments: argparse.Namespace) -> Facts:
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
    return {"out": arguments.out, "rules": rules}


def _predict(database: tldb.Database, arguments: argparse.Namespace) -> Facts:
    model, out = _program(arguments), {"format": arguments.format, "table": arguments.out_table}
    destination = Destination(arguments.out, arguments.format, arguments.out_table) if arguments.out else None
    options = _given(arguments, "at", "until", "utilities") | _options(arguments)
    plain = arguments.out and arguments.rows and not _given(arguments, "at", "until", "utilities")
    if database.spark and plain and not Path(arguments.rows).is_file():  # the rows need not leave the cluster
        count = model.write(None, database, arguments.out, rows=arguments.rows, **out, **options)
        return {"rows": count, "out": arguments.out}
    result = model.predict(arguments.rows, database, **options)
    if destination:
        database.release(destination.file)
        result.write(arguments.out, **out)
    elif arguments.format in (None, "table"):
        _print_table(result)
    else:
        _print_file(partial(result.write, **out))
    return {"rows": len(result), "out": arguments.out}


def _evaluate(database: tldb.Database, arguments: argparse.Namespace) -> None:
    options = _given(arguments, "at", "until", "k", "report") | _options(arguments)
    result = _program(arguments).evaluate(arguments.examples, database, **options)
    print(result.json() if arguments.format == "json" else result)


def _why(database: tldb.Database, arguments: argparse.Namespace) -> None:
    question = Path(arguments.rows) if arguments.rows else arguments.fact or arguments.query
    options = _given(arguments, "row", "show") | _options(arguments)
    result = _program(arguments).why(question, database, **options)
    print(json.dumps(result.to_dict(), indent=2, default=str) if arguments.format == "json" else result)


def _program(arguments: argparse.Namespace) -> tldb.Program:
    program = tldb.load(arguments.program)
    return program.bind(**dict(arguments.set)) if arguments.set else program


def _print_table(result: tldb.Result) -> None:
    print(result.text(_TERMINAL_ROWS if sys.stdout.isatty() else None))


def _print_file(write: Callable[[Path], T]) -> T:
    with tempfile.TemporaryDirectory() as folder:
        written = write(file := Path(folder, "answer"))
        with file.open(encoding="utf-8", newline="") as text:
            shutil.copyfileobj(text, sys.stdout)
    return written


def _queries(program: tldb.Program, arguments: argparse.Namespace) -> list[Any]:
    return arguments.query or program.queries or [None]


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    return _given(arguments, *(option.name for option in fields(Settings)))


COMMANDS: dict[str, Callable[[tldb.Database, argparse.Namespace], Facts | None]] = {
    command.__name__.lstrip("_"): command
    for command in (_run, _fit, _explain, _sql, _schema, _learn, _predict, _evaluate, _why)
}
