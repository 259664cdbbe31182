"""The commands and their options."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NoReturn

from tldb.data.text_format import DATE_ORDERS, DECIMAL_MARKS, TextFormat
from tldb.errors import Error, without_passwords
from tldb.induction.task import KINDS, MOST_DEPTH
from tldb.settings import ENGINES, PRECISIONS, byte_count
from tldb.version import __version__

_FORMATS = ("table", "csv", "json")
_OUT = "write a .parquet, .csv, .tsv, .json or .jsonl file"
_UNTIL = "hide all rows that are dated later"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(without_passwords(message))


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser("tldb", description="A differentiable Datalog engine on a relational database.")
    parser.add_argument("--version", action="version", version=f"tldb {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    _model_commands(commands)
    _program_commands(commands)
    arguments, rest = parser.parse_known_args(argv)
    if arguments.command == "why" and arguments.fact is None and rest and not rest[0].startswith("-"):
        arguments.fact = rest.pop(0)  # argparse gives up on an optional argument once it has passed an option
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if problem := _wrong_combination(arguments):
        commands.choices[arguments.command].error(problem)
    arguments.text_format = {option.name: vars(arguments).pop(option.name) for option in fields(TextFormat)}
    return arguments


def _wrong_combination(arguments: argparse.Namespace) -> str | None:
    if arguments.command == "why" and sum(map(bool, (arguments.fact, arguments.query, arguments.rows))) != 1:
        return "give one FACT, or --rows"
    if arguments.command == "learn" and not arguments.refit:
        given, built = (arguments.examples, arguments.target), (arguments.for_, arguments.predict, arguments.within)
        if not (
            (all(given) and not any((*built[:2], arguments.where, arguments.every))) or (all(built) and not any(given))
        ):
            return "give --examples with --target, or --for with --predict and --within, or --refit"
    if getattr(arguments, "format", None) == "table" and getattr(arguments, "out", None):
        return "--format table is for the terminal, and cannot go with --out"
    if getattr(arguments, "out_table", None) and not arguments.out:
        return "--out-table needs --out, for the database"
    return None


def _command(commands: Any, name: str, summary: str, program: str | None = "PROGRAM") -> Any:
    parser = commands.add_parser(name, help=summary, description=summary)
    add = parser.add_argument
    add("--db", action="append", default=[], metavar="SOURCE", help="a file, a folder, or a postgresql:// URL")
    add("--table", action="append", default=[], type=_named_table, metavar="NAME=FILE", help="add one table")
    if name != "schema":
        add("--seed", type=_at_least(0), metavar="N", help="for whatever is random (default: 0)")
    if program:
        add("program", metavar=program, help="a .tl file")
        if name != "sql":
            add("--engine", choices=ENGINES, help="force an engine wherever it can do the work (default: auto)")
            add("--precision", choices=PRECISIONS, help=f"of arrays (default: float{32 if name == 'fit' else 64})")
        add("--tolerance", type=_positive_number, metavar="X", help="at which a recursion through sums has settled")
        add("--max-rounds", type=_at_least(1), metavar="N", help="after which a recursion that may not end fails")
    if name in ("run", "explain", "sql"):
        add("--query", action="append", metavar="Q", help="a name or an atom (default: the program's queries)")
    if program:
        add("--set", action="append", default=[], type=_constant, metavar="NAME=VALUE", help="replace a constant")
    if name in ("run", "predict"):
        add("--out", metavar="FILE", help=_OUT)
        add("--out-table", metavar="NAME", help="write this table of the DuckDB file or PostgreSQL URL in --out")
        add("--format", choices=_FORMATS, help="default: a table, or what the name of --out says")
    if name not in ("schema", "sql"):
        add = parser.add_argument_group("unattended jobs").add_argument
        add("--memory", type=_size, metavar="SIZE", help="such as 4GB; what would not fit is spilled to disk")
        add("--threads", type=_at_least(1), metavar="N", help="for SQL and for matrices (default: all cores)")
        add("--timeout", type=_positive_number, metavar="SECONDS", help="fail if the work takes longer")
        add("--summary", metavar="FILE", help="write what was done, or what went wrong, as JSON")
    add = parser.add_argument_group("text files").add_argument
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--separator", metavar="C", help="one character, or tab (default: found in each file)")
    add("--header-line", type=_at_least(0), metavar="N", help="0 for none (default: found in each file)")
    add("--decimal", choices=DECIMAL_MARKS, metavar="MARK", help="a point or a comma, where 1,200 could be either")
    add("--dates", choices=DATE_ORDERS, help="how to read 01/02/2024")
    add("--as-text", action="extend", type=_names, metavar="A,B", help="columns that stay text, however they look")
    return parser


def _model_commands(commands: Any) -> None:
    add = _command(commands, "schema", "show the keys, links and times that learn finds", None).add_argument
    add("--tables", action="extend", type=_names, metavar="A,B", help="only these tables")

    add = _command(commands, "learn", "learn weighted rules from linked tables", None).add_argument
    add("--out", metavar="MODEL", required=True, help="where to save the rules")
    add("--examples", metavar="TABLE_OR_FILE", help="rows with a key, a time if there is one, and the target")
    add("--target", metavar="COLUMN", help="what to predict")
    add("--time", metavar="COLUMN", help="each example sees only earlier rows")
    add("--for", dest="for_", metavar="TABLE.KEY", help="build examples for these entities")
    add("--predict", metavar="EXPRESSION", help='such as "count(orders where total > 0) == 0"')
    add("--within", metavar="30d", help="the window in which the target comes about")
    add("--where", metavar="CONDITION", help="the population (default: those that were recently active)")
    add("--every", metavar="30d", help="the time between examples (default: the window)")
    add("--task", choices=KINDS, help="default: by the target's values")
    add("--until", metavar="DATE", help=_UNTIL)
    add("--schema", metavar="FILE", help="a corrected output of `tldb schema`")
    add("--tables", action="extend", type=_names, metavar="A,B", help="use only these tables")
    add("--ignore", action="append", metavar="TABLE.COLUMN", help="never use this column, or this table")
    add("--admit", action="append", metavar="TABLE.COLUMN", help="use this column though it seems to leak")
    add("--rules", metavar="FILE", help="background rules, whose relations are used like tables")
    add(
        "--depth",
        type=int,
        choices=range(MOST_DEPTH + 1),
        metavar="N",
        help="the most hops from an entity (default: 3)",
    )
    add("--max-rules", type=_at_least(1), metavar="N", help="default: 50")
    add("--refit", metavar="MODEL", help="keep this model's rules, and fit their weights anew")
    add("--progress", action=argparse.BooleanOptionalAction, help="default: on a terminal")

    parser = _command(commands, "predict", "score rows with a learned model", "MODEL")
    add, either = parser.add_argument, parser.add_mutually_exclusive_group(required=True).add_argument
    either("--rows", metavar="TABLE_OR_FILE", help="the rows to predict")
    either("--at", metavar="DATE", help="predict the model's population on this date")
    add("--until", metavar="DATE", help=_UNTIL)
    add("--utilities", metavar="FILE", help="a table of action, outcome and utility: adds the best action")

    parser = _command(commands, "evaluate", "measure a learned model", "MODEL")
    add, either = parser.add_argument, parser.add_mutually_exclusive_group(required=True).add_argument
    either("--examples", "--rows", metavar="TABLE_OR_FILE", help="rows with their targets")
    either("--at", metavar="DATE", help="build the examples of this date, for a model that was learned with --for")
    add("--format", choices=("table", "json"))
    add("--until", metavar="DATE", help=_UNTIL)
    add("--k", type=_at_least(1), metavar="N", help="for precision at k (default: a tenth of the rows)")
    add("--report", metavar="FILE", help="also write an HTML page with the rules and plots")

    add = _command(commands, "why", "explain a prediction, a fact, or why a fact is missing").add_argument
    add("fact", nargs="?", metavar="FACT", help='such as "Ancestor(Alice, Chris)" or "Spend[42]"')
    add("--query", metavar="FACT", help="the same, as an option")
    add("--rows", metavar="FILE", help="explain the prediction for one of these rows")
    add("--row", type=_at_least(1), metavar="N", help="which one (default: 1, the first)")
    add("--show", type=_at_least(1), metavar="N", help="matches for each equation (default: 5)")
    add("--format", choices=("text", "json"))


def _program_commands(commands: Any) -> None:
    add = _command(commands, "run", "answer queries").add_argument
    add("--count", action="store_true", help="print only the number of rows")

    add = _command(commands, "fit", "train the parameters to minimise Loss").add_argument
    add("--out", metavar="MODEL", required=True, help="where to save the trained program")
    add("--steps", type=_at_least(0), metavar="N", help="default: 200")
    add("--lr", type=_positive_number, metavar="X", help="the learning rate (default: 0.01)")
    add("--optimizer", metavar="NAME", help="any of optax (default: adam)")
    add("--batch", type=_at_least(1), metavar="N", help="examples in each step (default: all)")
    add("--validate", metavar="SCALAR_OR_SOURCE", help="stop early, and keep the best parameters by this loss")
    add("--patience", type=_at_least(1), metavar="N", help="checks without a better validation loss (default: 50)")
    add("--progress", action=argparse.BooleanOptionalAction, help="default: on a terminal")

    add = _command(commands, "explain", "show the plan for a query").add_argument
    add("--analyze", action="store_true", help="run it, and show real sizes and times")
    add("--training", action=argparse.BooleanOptionalAction, help="plan as for fit (default: unless it is trained)")

    add = _command(commands, "sql", "print a query as one SQL statement").add_argument
    add("--dialect", metavar="D", help="duckdb (the default), postgres, sqlite or spark; sqlglot's others are untested")
    add("--rows", metavar="TABLE", help="for a model of `learn`, the table to predict")
    add(
        "--dbt",
        metavar="SOURCE",
        nargs="?",
        const=True,
        help="print a dbt model over this source, or over other models",
    )


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _named_table(text: str) -> dict[str, str]:
    name, _, file = text.partition("=")
    if not name or not file:
        raise argparse.ArgumentTypeError("expected NAME=FILE")
    return {name: file}


def _constant(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError("expected NAME=VALUE")
    return name.strip(), value


def _at_least(least: int) -> Any:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return whole_number


def _size(text: str) -> str:
    try:
        byte_count(text)
    except Error as error:
        raise argparse.ArgumentTypeError(error.message) from None
    return text


def _positive_number(text: str) -> float:
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("must be a number above 0")
