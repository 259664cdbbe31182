"""Checks of exported SQL, for any database that tests/targets.py or tests/cluster.py sets up."""

import functools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import tldb
from tests import companies, targets
from tests.naive.checks import assert_same_rows
from tldb.ir.printer import show_value

_INEXACT = "cannot express (exact arithmetic on decimals|`round` of exact numbers|a decimal as text)"
_TO_TEXT = "cannot express (a zoned timestamp|a float) as text"
# All that a dialect may refuse, or its statement fail on. docs/export.md lists the same.
GAPS = {
    "duckdb": "$^",
    "postgres": f"cannot express `%` of floats|{_TO_TEXT}",
    "sqlite": f"cannot express (the recursion|`split_part`|`regexp`)|{_INEXACT}|{_TO_TEXT}|is NaN|`(low|upp)er` of a",
    "spark": "cannot express (the recursion|a zoned timestamp as|exact arithmetic .* more than 6 places)",
}
ODD = ["it's", 'a"b', "a`b", "\\", "\\'; --", "/* {{ 1 }} {% x %} {# #}", "a\nb\r\n c\r", "%s ? :a $1", "é😀\u2028"]


def check(dialect, run, program, query, db, expected, **options):
    """The export gives these rows, or is refused, or fails, for a reason that is known. Tells whether it gave them."""
    try:
        got = run(program.sql(query, db, dialect=dialect, **options))
    except Exception as error:
        if not re.search(GAPS[dialect], getattr(error, "message", str(error))):
            raise
        return False
    expected = [row or (True,) for row in (targets.as_in_sqlite(expected) if dialect == "sqlite" else expected)]
    assert_same_rows(targets.in_order(got), targets.in_order(expected), f"{dialect}: {query}\n{program}")
    return True


def check_case(dialect, target, case):
    if dialect == "sqlite" and any(len(without_nan(rows)) < len(rows) for rows in case.tables.values()):
        return
    program, db = tldb.Program(case.program), tldb.connect(case.tables)
    with target(case.tables) as run:
        for answer in case.answers:
            check(dialect, run, program, answer.query, db, answer.rows, **case.options)


def check_edges(dialect, target, table, expressions):
    """All expressions at once, and in halves where that meets a gap."""
    tables = {"v": without_nan(table) if dialect == "sqlite" else table}
    db, waiting = tldb.connect(tables), [expressions]
    with target(tables) as run:
        while waiting:
            some = waiting.pop()
            program = tldb.Program(f"P(i, {', '.join(some)}) :- v(i, a, b)")
            expected = targets.rows_of(program.query("P", db, engine="sql").arrow())
            if not check(dialect, run, program, "P", db, expected) and len(some) > 1:
                waiting += [some[: len(some) // 2], some[len(some) // 2 :]]


def odd_program(values=ODD):
    """A program with odd names for its tables and columns, and these constants; its tables; and its answer."""
    names = [name for name in ODD if "`" not in name and name.isprintable()]
    tables = {f"t{name}": pa.table({f"c{name}": values}) for name in names}
    spelled = [f"`t{name}`(x)" for name in names]
    constants = [show_value(value) for value in values]
    lines = [f"Given({constant})" for constant in constants]
    lines += [
        f"`P{names[0]}`(x, {constant}) :- Given(x), {', '.join(spelled)}, x == {constant}" for constant in constants
    ]
    return tldb.Program("\n".join([*lines, f"`P{names[0]}`(x, y)?"])), tables, [(value, value) for value in values]


def without_nan(table):
    for name in (field.name for field in table.schema if pa.types.is_floating(field.type)):
        table = table.filter(pc.invert(pc.is_nan(table[name]).fill_null(False)))
    return table


@functools.cache
def learned(target):
    """A model, and tables that include its `rows`. Those repeat, and for `spend` they have a column that counts."""
    db = companies.only(companies.company(100), "customers", "tickets", "orders")
    examples = companies.with_target(companies.examples(db), target)
    if target == "spend":
        examples = examples.assign(offer=np.resize(["none", "gift", None], len(examples)))
        examples["spend"] += 30 * examples.offer.eq("gift")
    tables = {name: pa.Table.from_pandas(frame, preserve_index=False) for name, frame in db.items()}
    model = tldb.learn(tables, examples, target, "time", depth=1)
    rows = pa.Table.from_pandas(
        examples.drop(columns=target).iloc[[*range(0, len(examples), 3), 0]], preserve_index=False
    )
    return model, tables | {"rows": rows}


def check_predictions(got, model, tables, dialect):
    expected = targets.rows_of(model.predict("rows", tables).arrow())
    expected = targets.as_in_sqlite(expected) if dialect == "sqlite" else expected
    assert len({row[-1] for row in expected}) > 2
    assert targets.in_order(got) == [
        tuple(pytest.approx(value, rel=0, abs=1e-6) if isinstance(value, float) else value for value in row)
        for row in targets.in_order(expected)
    ]
