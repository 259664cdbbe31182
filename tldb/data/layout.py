"""The separator and the header of a text file, from its first lines."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

from tldb.data.spelling import is_missing, is_value
from tldb.data.text_format import TextFormat, option
from tldb.errors import Error

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"  # in a file of one column, commas belong to the values
_MOST_TITLES = 20


@dataclass(frozen=True)
class Layout:
    separator: str
    names: Sequence[str]  # empty where a column has none
    lines_before_rows: int
    spaced: bool  # a space follows each separator


@dataclass(frozen=True)
class _Row:
    cells: Sequence[str]
    start: int  # its lines, from 0
    end: int
    spaced: bool

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @cached_property
    def span(self) -> int:
        return max(k for k, cell in enumerate(self.cells, 1) if cell)

    @property
    def could_be_names(self) -> bool:
        values = [cell for cell in self.filled if is_value(cell)]
        return len(values) < len(self.filled) and all(re.fullmatch(r"(19|20)\d\d", value) for value in values)

    @property
    def is_prose(self) -> bool:
        return self.spaced or not self.could_be_names or (len(self.filled) == 1 and " " in self.filled[0])


def layout(lines: Sequence[str], format_: TextFormat, usual_separator: str | None = None) -> Layout:
    """
    >>> found = layout(["Sales, by city", "", "city;total", "Rome;1,5"], TextFormat())
    >>> found.separator, found.names, found.lines_before_rows
    (';', ['city', 'total'], 3)
    """
    start = max((format_.header_line or 0) - 1, 0)
    stated = format_.separator
    if lines and (hint := re.fullmatch(r'"?sep=(.)"?\n?', lines[0])):  # a line for Excel
        start, stated = max(start, 1), stated or hint[1]
    split = {separator: _rows(lines, start, separator) for separator in stated or _SEPARATORS}
    if not all(split.values()):
        raise Error(f"it has nothing from line {start + 1} on" if start else "it is empty, and has not even a header")
    separator = _separator(split, format_.header_line is not None, usual_separator)
    rows = split[separator]
    header = rows[0] if format_.header_line is not None else _header(rows, separator)
    width = min(len(header.cells), max(header.span, _commonest(len(row.cells) for row in rows)))
    if format_.header_line == 0:
        return Layout(separator, [f"column{k}" for k in range(len(header.cells))], start, header.spaced)
    if width == len(header.cells) == 1 and not stated:
        separator = _NO_SEPARATOR
    return Layout(separator, header.cells[:width], header.end, header.spaced)


def _rows(lines: Sequence[str], start: int, separator: str) -> list[_Row]:
    """Those that are not blank."""
    reader, rows, end = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True), [], start
    with suppress(csv.Error):  # a very long field ends the sample
        for cells in reader:
            begin, end = end, start + reader.line_num
            if any(cells := [cell.strip() for cell in cells]):
                spaced = 0 < len(cells) - 1 <= lines[begin].count(f"{separator} ") == lines[begin].count(separator)
                rows.append(_Row(cells, begin, end, spaced))
    return rows


def _separator(split: dict[str, list[_Row]], header_first: bool, usual: str | None) -> str:
    """The one that gives all rows, or the longest run, equally many fields, with the fewest quotes inside them."""

    def merit(separator: str) -> tuple[int, int, int, bool]:
        widths = [len(row.cells) for row in split[separator]]
        width = widths[0] if header_first or _commonest(widths) == 1 else _commonest(widths)
        quotes = sum("".join(row.cells).count('"') for row in split[separator])
        run = max(len(list(alike)) for each, alike in groupby(widths) if each == width)
        fit = (run == len(widths), run) if width > 1 else (0, 0)
        return *fit, -quotes, separator == usual

    merits = {separator: merit(separator) for separator in split}
    best, *others = (separator for separator in split if merits[separator] == max(merits.values()))
    if others and merits[best][1]:
        ways = option("separator", *(repr(separator).replace(r"'\t'", "tab") for separator in (best, others[0])))
        raise Error(f"both {best!r} and {others[0]!r} could separate its columns", hint=f"give {ways}")
    return best


def _header(rows: Sequence[_Row], separator: str) -> _Row:
    """The first row, unless that is a title. Where a row might be lost, it asks."""
    first, span = rows[0], _commonest(row.span for row in rows)
    filled = _commonest(len(row.filled) for row in rows)
    k = next((k for k, row in enumerate(rows) if row.span >= span and 2 * len(row.filled) >= filled), 0)
    for after, (above, row) in enumerate(pairwise(rows[:_MOST_TITLES]), 1):
        set_apart = after > k and above.end < row.start and all(title.is_prose for title in rows[k:after])
        if set_apart and row.could_be_names and not row.is_prose and _heads_values(row, rows[after + 1 :]):
            return row
    row, below = rows[k], rows[k + 1 :]
    if k == 0:
        if not first.could_be_names and _looks_like_data(first, below):
            ways = f"{option('header_line', first.start + 1)} if it is the header, or 0 if there is none"
            raise Error(f"line {first.start + 1} looks like data, not like a header", hint=f"give {ways}")
        return first
    plain_title = all(len(title.filled) == 1 for title in rows[:k]) and (k > 1 or first.cells[1:] or first.is_prose)
    set_apart = rows[k - 1].end < row.start
    if row.could_be_names and (set_apart or _heads_values(row, below) or (plain_title and not row.spaced)):
        return row
    decimal_commas = separator == "," and len(row.cells) == 2
    if all(is_value(cell) for each in rows[1 : k + 1] for cell in each.filled) and (first.cells[1:] or decimal_commas):
        return first
    ways = option("header_line", first.start + 1, row.start + 1)
    raise Error(f"either line {first.start + 1} or line {row.start + 1} could be its header", hint=f"give {ways}")


def _value_columns(rows: Sequence[_Row], width: int) -> list[int]:
    columns = ([row.cells[k] for row in rows if row.cells[k:] and not is_missing(row.cells[k])] for k in range(width))
    return [k for k, cells in enumerate(columns) if cells and all(map(is_value, cells))]


def _heads_values(row: _Row, below: Sequence[_Row]) -> bool:
    return any(not is_value(row.cells[k]) and not is_missing(row.cells[k]) for k in _value_columns(below, row.span))


def _looks_like_data(row: _Row, below: Sequence[_Row]) -> bool:
    return bool(row.cells[0]) and (not below or bool(_value_columns(below, row.span))) and not _heads_values(row, below)


def _commonest(numbers: Iterable[int]) -> int:
    return max(Counter(numbers).items(), key=lambda item: item[::-1])[0]
