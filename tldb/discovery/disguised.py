"""Times that are stored as text or as numbers."""

from __future__ import annotations

import re

from tldb.discovery import names
from tldb.discovery.profile import Column

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"""\s*([a-z]{{3,9}},?\ )?(
        (19|20)\d\d[-/.]\d\d?([-/.]\d\d?)? | \d\d?(?P<gap>[-/])\d\d?(?P=gap)(\d\d){{1,2}} | \d\d?\.\d\d?\.\d{{4}}
        | \d\d?[-\ /]?{_MONTH}[-\ /,]*\d{{2,4}} | {_MONTH}\ (\d\d?\w*,?\ )?\d{{4}}
    )([\ T,:].*)?""",
    re.IGNORECASE | re.VERBOSE,
)
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d)?.{0,7}")
_DATE_WORDS = names.vocabulary("date datetime timestamp ts dt epoch at unixtime")
_TIME_WORDS = _DATE_WORDS | names.vocabulary("time day on when created month period")
_YEAR = 365.25 * 86400


def is_disguised_time(column: Column) -> bool:
    if column.is_text and sum(bool(_DATE.fullmatch(text)) for text in column.specimens) >= 2:
        return not names.is_marked(column.name) or names.mentions(column.name, _TIME_WORDS)
    if not _DATE_WORDS.isdisjoint(names.words(column.name)[-1:]) and column.distinct > 2:
        if column.is_text:
            return any(re.search(r"\d{4}", text) for text in column.specimens)
        return column.is_number and not names.mentions(column.name, names.vocabulary("to since per"))
    if not column.is_number:
        return False
    if names.mentions(column.name, _TIME_WORDS):
        return _is_epoch(column.high, column.high, 10) or _is_digits_of_day(column)
    anonymous = not names.is_identifier(column.name) and not names.is_quantity(column.name)
    return anonymous and (_is_epoch(column.low, column.high, 30) or _is_digits_of_day(column))


def is_clock(column: Column) -> bool:
    return sum(bool(_CLOCK.fullmatch(text)) for text in column.specimens) >= 2


def _is_epoch(low: float, high: float, least_years: int) -> bool:
    return any(least_years * _YEAR <= low / unit <= high / unit <= 70 * _YEAR for unit in (1, 1e3, 1e6, 1e9))


def _is_digits_of_day(column: Column) -> bool:
    return all(
        19000101 <= value <= 21001231 and 1 <= value // 100 % 100 <= 12 and 1 <= value % 100 <= 31
        for value in (column.low, column.high)
    )
