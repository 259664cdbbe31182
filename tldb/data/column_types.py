"""The type of each column of text: the one whose spelling fits all its values.

A few values suggest a spelling, DuckDB checks it on every row, and the rows where it fails suggest the next.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tldb.data.duck import Connection
from tldb.data.spelling import (
    MISSING,
    NOTHING,
    PLAIN_FLOAT,
    SPELLINGS,
    Spelling,
    compiled,
    is_missing,
    is_value,
    padded,
)
from tldb.data.text_format import DATE_ORDERS, DECIMAL_MARKS, TextFormat, option
from tldb.ir.types import TEXT, Type
from tldb.sql.trees import identifier, render

_GLANCE = 100  # rows
_MOSTLY = 0.5


@dataclass(frozen=True)
class RawTable:
    """A table of DuckDB whose columns c0, c1, … hold text."""

    sql: str
    names: Mapping[int, str]  # of the columns to keep
    quoted: Collection[int] = ()  # columns that hold no numbers, however they look
    semicolons: bool = False  # a sign that the comma may be the decimal mark
    spaced: bool = False  # spaces around a field are layout


@dataclass
class _Column:
    name: str
    raw: str
    fitting: list[Spelling]
    seen: dict[str, int] = field(default_factory=dict)  # values, and the first row of each
    misfit: tuple[int, str] = (0, "")  # the last value to rule a spelling out, and its row

    def see(self, cells: Sequence[tuple[int, str | None]]) -> None:
        present = {text: row for row, text in reversed(cells) if text is not None}
        values = sorted((row, text) for text, row in present.items() if not is_missing(text))
        self.seen = {text: row for row, text in values} | self.seen
        if present and NOTHING in self.fitting:
            self.fitting.remove(NOTHING)
        for spelling in self.fitting[:]:
            fits = compiled(spelling.pattern).fullmatch
            if misfit := next((cell for cell in values if not fits(cell[1])), None):
                self.rule_out(spelling, misfit)

    def rule_out(self, spelling: Spelling, misfit: tuple[int, str]) -> None:
        self.fitting, self.misfit = [other for other in self.fitting if other != spelling], max(self.misfit, misfit)

    @property
    def best(self) -> list[Spelling]:
        """The narrowest spelling, or the narrowest under each convention."""
        if not self.fitting or not self.fitting[0].convention:
            return self.fitting[:1]
        return list({spelling.convention: spelling for spelling in reversed(self.fitting)}.values())


def store_typed(connection: Connection, raw: RawTable, format_: TextFormat, target: str) -> tuple[Type, ...]:
    """Copy a table with its values converted. Text that was probably meant as numbers or dates carries a doubt."""
    as_text = {name.casefold() for name in format_.as_text}
    columns = {
        k: _Column(name, f"c{k}", [NOTHING, *_allowed(format_, k in raw.quoted)])
        for k, name in raw.names.items()
        if name.casefold() not in as_text
    }
    first_rows = connection.execute(f"FROM {raw.sql} LIMIT {_GLANCE}").fetchall()
    for k, column in columns.items():
        column.see([(number, row[k]) for number, row in enumerate(first_rows)])
    _check_every_row(connection, raw.sql, columns.values())
    shown = {column.best[0].convention for column in columns.values() if len(column.best) == 1}
    values, types = [], []
    for k, name in raw.names.items():
        found = _settled(columns[k], shown, raw, format_) if k in columns else None
        if isinstance(found, Spelling):
            value, type_ = found.value(f"c{k}"), found.type  # which leaves NULL for what is missing
        else:
            value, type_ = f"NULLIF(TRIM(c{k}), '')" if raw.spaced else f"c{k}", replace(TEXT, doubt=found)
        values.append(f"{value} AS {render(identifier(name))}")
        types.append(type_)
    connection.execute(f"CREATE TABLE {target} AS SELECT {', '.join(values)} FROM (FROM {raw.sql})")
    return tuple(types)


def _allowed(format_: TextFormat, quoted: bool) -> Iterator[Spelling]:
    for spelling in SPELLINGS:
        other_order = spelling.convention in DATE_ORDERS and spelling.convention != format_.dates
        if not (other_order if format_.dates else spelling.on_request) and (spelling.type.temporal or not quoted):
            yield spelling


def _check_every_row(connection: Connection, table: str, columns: Collection[_Column]) -> None:
    sure: set[tuple[str, Spelling]] = set()
    while open_ := [(column, best) for column in columns for best in column.best if (column.raw, best) not in sure]:
        tests = ", ".join(f"MIN(CASE WHEN {_fails(column.raw, best)} THEN rowid END)" for column, best in open_)
        for (column, best), row in zip(open_, connection.execute(f"SELECT {tests} FROM {table}").fetchall()[0]):
            if row is None:
                sure.add((column.raw, best))
                continue
            query = f"SELECT rowid, {column.raw} FROM {table} WHERE rowid >= {row} AND {column.raw} IS NOT NULL"
            cells = connection.execute(f"{query} LIMIT {_GLANCE}").fetchall()
            column.see(cells)
            column.rule_out(best, cells[0])


def _fails(column: str, spelling: Spelling) -> str:
    if spelling == NOTHING:
        return f"{column} IS NOT NULL"
    pattern, missing = (padded(each).replace("'", "''") for each in (spelling.pattern, MISSING))
    impossible = f"{spelling.value(column)} IS NULL" if spelling.type.temporal else "FALSE"  # such as 30 February
    return f"""CASE WHEN REGEXP_FULL_MATCH({column}, '{pattern}') THEN {impossible}
        ELSE NOT REGEXP_FULL_MATCH({column}, '{missing}') END"""


def _settled(column: _Column, shown: set[str | None], raw: RawTable, format_: TextFormat) -> Spelling | str | None:
    """The column's spelling, or else any doubt about it. `shown` are the conventions that other columns prove."""
    best = {spelling.convention: spelling for spelling in column.best}
    if not column.seen:  # marks for what is missing are text if there is nothing else
        return NOTHING if NOTHING in column.fitting else None
    if len(best) < 2:
        return column.best[0] if best else _doubt(column, format_)
    dates = column.best[0].type.temporal
    proved = shown & best.keys()
    if not dates and not raw.semicolons and best["."] == PLAIN_FLOAT:  # one odd column does not make 1.200 a thousand
        proved = set() if proved == {","} else {"."}
    if chosen := (None if dates else format_.decimal) or (len(proved) == 1 and proved.pop()):
        return best[chosen]
    if dates:
        example, way = next(iter(column.seen)), option("dates", *DATE_ORDERS)
        return f"the column `{column.name}` is text because {example!r} may start with the day or the month; give {way}"
    example, way = next(text for text in column.seen if re.search("[.,]", text)), option("decimal", *DECIMAL_MARKS)
    return f"the column `{column.name}` is text because {example!r} may be a fraction or thousands; give {way}"


def _doubt(column: _Column, format_: TextFormat) -> str | None:
    codes = any(re.fullmatch(r" *(0\d+|\+\d{7,}|\d{39,}) *", text) for text in column.seen)
    if codes or sum(map(is_value, column.seen)) < _MOSTLY * len(column.seen):
        return None
    row, text = column.misfit
    short_year = any(each.on_request and compiled(each.pattern).fullmatch(text) for each in SPELLINGS)
    way = f"give {option('dates', *DATE_ORDERS)}" if short_year and not format_.dates else "write 1234.5 and 2020-01-31"
    return f"the column `{column.name}` is text because row {row + 1} has {text[:40]!r}; {way}"
