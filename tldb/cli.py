"""The command line: a thin layer over the Python API. Data goes to standard output, and all else to standard error."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import tldb
from tldb.data.output import check_writable
from tldb.errors import counted
from tldb.settings import ENGINES, PRECISIONS, Settings

_TERMINAL_ROWS = 100
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports those signals


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        program = tldb.load(arguments.program)
        with tldb.connect(*arguments.db, *arguments.table) as database:
            arguments.command(program, database, arguments)
        sys.stdout.flush()
    except tldb.Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return _BROKEN_PIPE
    return 0


def _run(program: tldb.Program, database: tldb.Database, arguments: argparse.Namespace) -> None:
    queries, options = _queries(program, arguments), _options(arguments)
    if arguments.out and len(queries) > 1:
        raise tldb.Error(f"--out takes one answer, but there are {len(queries)} queries", hint="pick one with --query")
    if arguments.out:
        rows = program.write(queries[0], database, arguments.out, arguments.format, **options)
        if arguments.count:
            print(rows)
        return
    for number, query in enumerate(queries):
        if arguments.count:
            print(program.count(query, database, **options))
        elif arguments.format in (None, "table"):
            result = program.query(query, database, **options)
            if len(queries) > 1:
                print(f"\n{query}?" if number else f"{query}?")
            print(result.text(_TERMINAL_ROWS if sys.stdout.isatty() else None))
        else:
            with tempfile.TemporaryDirectory() as folder:
                program.write(query, database, file := Path(folder, "answer"), arguments.format, **options)
                with file.open(encoding="utf-8", newline="") as text:
                    shutil.copyfileobj(text, sys.stdout)


def _fit(program: tldb.Program, database: tldb.Database, arguments: argparse.Namespace) -> None:
    check_writable(arguments.out)
    chosen = _given(arguments, "steps", "lr", "optimizer", "batch", "validate", "patience", "progress")
    trained = program.fit(database, **chosen, **_options(arguments))
    trained.save(arguments.out)
    history = trained.history
    assert history is not None
    figures = [f"loss {history.loss[0]:.5g} at the start and {history.loss[-1]:.5g} at the end"] if history.loss else []
    figures += [f"validation loss {history.validation[history.steps]:.5g}"] if history.validation else []
    print("; ".join([f"saved {arguments.out} after {counted(history.steps, 'step')}", *figures]), file=sys.stderr)


def _explain(program: tldb.Program, database: tldb.Database, arguments: argparse.Namespace) -> None:
    options = _given(arguments, "analyze", "training") | _options(arguments)
    print("\n\n".join(program.explain(query, database, **options) for query in _queries(program, arguments)))


def _sql(program: tldb.Program, database: tldb.Database, arguments: argparse.Namespace) -> None:
    options = _given(arguments, "dialect") | _options(arguments)
    print("\n\n".join(f"{program.sql(query, database, **options)};" for query in _queries(program, arguments)))


def _queries(program: tldb.Program, arguments: argparse.Namespace) -> list[Any]:
    return arguments.query or program.queries or [None]


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    return _given(arguments, *(option.name for option in fields(Settings)))


def _named_table(text: str) -> dict[str, str]:
    name, _, file = text.partition("=")
    if not name or not file:
        raise argparse.ArgumentTypeError("expected NAME=FILE")
    return {name: file}


def _at_least(least: int) -> Any:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return whole_number


def _positive_number(text: str) -> float:
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("must be a number above 0")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("tldb", description="A differentiable Datalog engine on a relational database.")
    parser.add_argument("--version", action="version", version=f"tldb {tldb.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Any, summary: str) -> Any:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(command=action)
        add = sub.add_argument
        add("program", metavar="PROGRAM", help="a .tl file, or a saved model")
        add("--db", action="append", default=[], metavar="SOURCE", help="a DuckDB file, a table's file, or a folder")
        add("--table", action="append", default=[], type=_named_table, metavar="NAME=FILE", help="add one table")
        if name != "fit":
            add("--query", action="append", metavar="Q", help="a name or an atom (default: the program's queries)")
        if name != "sql":
            add("--engine", choices=ENGINES, help="force a side wherever it can do the work (default: auto)")
            add("--precision", choices=PRECISIONS, help=f"of arrays (default: float{32 if name == 'fit' else 64})")
        add("--seed", type=_at_least(0), metavar="N", help="for random starting values, batches and dropout")
        add("--tolerance", type=_positive_number, metavar="X", help="at which a recursion through sums has settled")
        add("--max-rounds", type=_at_least(1), metavar="N", help="after which a recursion that may not end fails")
        return add

    add = command("run", _run, "answer queries")
    add("--format", choices=("table", "csv", "json"), help="default: a table, or what the name of --out says")
    add("--out", metavar="FILE", help="write a .parquet, .csv, .tsv, .json or .jsonl file")
    add("--count", action="store_true", help="print only the number of rows")

    add = command("fit", _fit, "train the parameters to minimise Loss")
    add("--out", metavar="MODEL", required=True, help="where to save the trained program")
    add("--steps", type=_at_least(0), metavar="N", help="default: 200")
    add("--lr", type=_positive_number, metavar="X", help="the learning rate (default: 0.01)")
    add("--optimizer", metavar="NAME", help="any of optax (default: adam)")
    add("--batch", type=_at_least(1), metavar="N", help="examples in each step (default: all)")
    add("--validate", metavar="SCALAR_OR_SOURCE", help="stop early, and keep the best parameters by this loss")
    add("--patience", type=_at_least(1), metavar="N", help="checks without a better validation loss (default: 50)")
    add("--progress", action=argparse.BooleanOptionalAction, help="default: on a terminal")

    add = command("explain", _explain, "show the plan for a query")
    add("--analyze", action="store_true", help="run it, and show real sizes and times")
    add("--training", action=argparse.BooleanOptionalAction, help="plan as for fit (default: unless it is trained)")

    add = command("sql", _sql, "print a query as one SQL statement")
    add("--dialect", metavar="D", help="any of sqlglot (default: duckdb)")
    return parser
