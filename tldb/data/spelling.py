"""The type of a column of text, by how all its values are spelled.

DuckDB's own guesses would make a date of 01-02-03 and a boolean of F. The spellings here have only one meaning.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from sqlglot import exp

from tldb.data.duck import Connection
from tldb.ir import types
from tldb.ir.types import BOOLEAN, DATE, FLOAT, HUGE_INTEGER, INTEGER, TEXT, TIMESTAMP, UNKNOWN, ZONED_TIMESTAMP, Type
from tldb.sql import trees
from tldb.sql.trees import Sql, column, literal, render, select, template

_DAY = r"\d{4}-\d\d-\d\d"
_MOMENT = _DAY + r"[ T]\d\d:\d\d(:\d\d(\.\d+)?)?"
_WHOLE = r"(0|[1-9]\d{0,17})"
_MISSING, _GROUPED, _CODE, _ODD, _WORDS = "missing", "grouped", "code", "odd", "words"
_SPELLINGS: dict[Type | str, str] = {
    INTEGER: f"-?{_WHOLE}",
    _GROUPED: r"-?[1-9]\d{0,2}\.\d{3}",  # a float, unless the point groups thousands
    FLOAT: rf"[-+]?((0|[1-9]\d*)?\.\d+([eE][-+]?\d+)?|{_WHOLE}\.?([eE][-+]\d+)?)|(?i:[-+]?inf(inity)?|nan)",
    HUGE_INTEGER: r"-?[1-9]\d{18,37}",
    DATE: _DAY,
    TIMESTAMP: _MOMENT,
    ZONED_TIMESTAMP: _MOMENT + r"(Z| UTC|[-+]\d\d(:?\d\d)?)",
    BOOLEAN: "(?i:true|false)",
    _MISSING: r"(?i:na|n/a|#n/a|null|none)|\\N|",
    _CODE: r"\d+",
    _ODD: r"[-+−($€£]*\d[\d.,'’ /:\x{a0}-]*[%)€]?",  # a number or a date in a spelling that is not certain
}
_KINDS = (*_SPELLINGS, _WORDS)
_GLANCE = 1000  # rows that are enough to see that a column is plain text
_MOSTLY = 0.5

Counts = dict[Type | str, int]


def typed_columns(
    connection: Connection, rows: Sql, columns: Sequence[str], has_semicolons: Callable[[], bool]
) -> list[tuple[Sql, Type]]:
    """Each column's value and type. Text that was probably meant as numbers or dates carries a doubt."""
    counts = _counts(connection, template(f"(SELECT * FROM t LIMIT {_GLANCE})", t=rows), columns)
    counts |= _counts(connection, rows, [name for name in columns if not _is_words(counts[name])])
    result = []
    for name in columns:
        found = counts[name]
        type_ = _common([FLOAT if kind == _GROUPED else kind for kind in found if kind != _MISSING])
        if _GROUPED in found and FLOAT not in found and has_semicolons():
            type_ = TEXT
        if type_ == UNKNOWN and found:
            type_ = TEXT
        value = trees.cast(column(name), type_, exp.TryCast)  # which leaves NULL for what is missing
        if type_ == TEXT:
            value, type_ = column(name), replace(TEXT, doubt=_doubt(connection, rows, name, found))
        result.append((value, type_))
    return result


def _kind_of(name: str) -> Sql:
    """The position of a value's spelling in _KINDS."""
    cases = []
    for number, (kind, form) in enumerate(_SPELLINGS.items()):
        real = " AND TRY_CAST(c AS TIMESTAMP) IS NOT NULL" if isinstance(kind, Type) and kind.temporal else ""
        cases.append(f"WHEN REGEXP_FULL_MATCH(c, {render(literal(f' *({form}) *'))}){real} THEN {number}")
    return template(f"CASE {' '.join(cases)} WHEN c IS NOT NULL THEN {len(_SPELLINGS)} END", c=column(name))


def _counts(connection: Connection, rows: Sql, columns: Sequence[str]) -> dict[str, Counts]:
    """How often each spelling occurs. As one list, the columns share the expression, which is slow to prepare."""
    counts: dict[str, Counts] = {name: {} for name in columns}
    if columns:
        cells = exp.Array(expressions=list(map(column, columns)))
        stacked = template(
            f"(SELECT UNNEST(RANGE({len(columns)})) AS k, UNNEST(cells) AS c FROM t)", cells=cells, t=rows
        )
        query = template(
            "SELECT k, kind, COUNT(*) FROM t WHERE c IS NOT NULL GROUP BY 1, 2", kind=_kind_of("c"), t=stacked
        )
        for k, kind, count in connection.execute(render(query)).fetchall():
            counts[columns[k]][_KINDS[kind]] = count
    return counts


def _is_words(found: Counts) -> bool:
    return found.get(_WORDS, 0) > _MOSTLY * sum(count for kind, count in found.items() if kind != _MISSING)


def _common(kinds: Sequence[Type | str]) -> Type:
    known = [kind for kind in kinds if isinstance(kind, Type)]
    if len(known) < len(kinds) or (BOOLEAN in known and len(known) > 1):
        return TEXT
    return reduce(lambda met, kind: types.common(met, kind) or TEXT, known, UNKNOWN)


def _doubt(connection: Connection, rows: Sql, name: str, found: Counts) -> str | None:
    odd = [_KINDS.index(kind) for kind in (_ODD, _WORDS) if kind in found] or [_KINDS.index(_GROUPED)]
    if _is_words(found) or _CODE in found or not found.keys() & {_ODD, _WORDS, _GROUPED}:
        return None
    numbered = template("(SELECT *, ROW_NUMBER() OVER () AS tldb_row FROM t)", t=rows)
    test = template(f"kind IN ({', '.join(map(str, odd))})", kind=_kind_of(name))
    query = select([column("tldb_row"), column(name)], numbered, [test]).limit(1, copy=False)
    ((row, value),) = connection.execute(render(query)).fetchall()
    return f"the column `{name}` is text because row {row} has {value[:40]!r}; write 1234.5 and 2020-01-31"
