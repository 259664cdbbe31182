"""The ways in which numbers, dates and truth values are spelled in text.

DuckDB's own guesses would make a date of 01-02-03 and a boolean of F. Each spelling here has only one meaning.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from tldb.data.text_format import DAY_FIRST, MONTH_FIRST
from tldb.ir.types import BOOLEAN, DATE, FLOAT, HUGE_INTEGER, INTEGER, TIMESTAMP, UNKNOWN, ZONED_TIMESTAMP, Type

# Both Python and DuckDB run these patterns.
MISSING = r"(?i:na|n/a|#n/a|null|none)|\\N|"
_WHOLE, _HUGE = r"(0|[1-9]\d{0,17})", r"(0|[1-9]\d{0,37})"
_SHORT_PLUS = r"\+(0|[1-9]\d{0,5})"  # a longer one is a telephone number
_EXPONENT = r"[eE][-+]?\d+"
_GAPS = " \u00a0\u202f'’"
_DAY, _MONTH = r"(0?[1-9]|[12]\d|3[01])", r"(0?[1-9]|1[0-2])"
_MONTH_ENDS = "uary|ruary|ch|il|e|y|ust|t|tember|ober|ember"
_NAMED_MONTH = rf"(?i:(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:{_MONTH_ENDS})?\.?)"
_ISO_DAY = r"\d{4}-\d\d-\d\d"
_ISO_MOMENT = _ISO_DAY + r"([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?"
_CLOCK = r"(,? \d\d?:\d\d(:\d\d(\.\d{1,6})?)?( [AaPp][Mm])?)?"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


@dataclass(frozen=True)
class Spelling:
    type: Type
    pattern: str
    plain: str = "{c}"  # SQL that turns such text into what DuckDB can cast
    convention: str | None = None  # the decimal mark or the order of day and month, if it depends on one
    on_request: bool = False  # only if an option says how dates are written

    def value(self, column: str) -> str:
        return f"TRY_CAST({self.plain.replace('{c}', column)} AS {self.type.sql})"


def _grouped(marks: str, groups: str = "+") -> str:
    return rf"[1-9]\d{{0,2}}([{marks}]\d{{3}}){groups}"


def _numbers(decimal: str, thousands: str) -> Iterator[Spelling]:
    # Four groups between points may be an IP address.
    whole = f"[-−]?({_WHOLE}|{_grouped(thousands, '{1,2}' if thousands == '.' else '{1,5}')}|{_grouped(_GAPS)})"
    fraction = rf"[-+−]?(0|[1-9]\d*|{_grouped(thousands)}|{_grouped(_GAPS)})?[{decimal}]\d+({_EXPONENT})?"
    plain = _translated(f"−{decimal}{thousands}{_GAPS}", "-.")
    yield Spelling(INTEGER, whole, plain, decimal)
    yield Spelling(FLOAT, rf"{whole}|{_SHORT_PLUS}|{fraction}|-?\d[eE][-+]\d+|(?i:nan)", plain, decimal)


def _translated(old: str, new: str) -> str:
    return "TRANSLATE({c}, '" + old.replace("'", "''") + f"', '{new}')"


def _dates(pattern: str, parts: str, convention: str | None = None, short: bool = False) -> Iterator[Spelling]:
    """`parts` is the format of the pattern's three groups."""
    for type_, clock, clocks in [(DATE, "", _CLOCKS[:1]), (TIMESTAMP, _CLOCK, _CLOCKS)]:
        text = rf"REGEXP_REPLACE(TRIM({{c}}), '^{pattern}(?:,?( )|$)', '\1 \2 \3\4')"
        if type_ == DATE and "%b" not in parts:  # several times faster
            text = "REPLACE(REPLACE(REPLACE({c}, '.', ' '), '/', ' '), '-', ' ')"
        formats = [parts + each for each in clocks]
        yield Spelling(type_, pattern + clock, f"TRY_STRPTIME({text}, {formats})", convention, short)


def _all_dates() -> Iterator[Spelling]:
    yield from _dates(rf"(\d{{4}})[-/.]{_MONTH}[-/.]{_DAY}", "%Y %m %d")
    for year, code, short in [(r"(\d{4})", "%Y", False), (r"(\d\d)", "%y", True)]:
        yield from _dates(f"{_DAY}[-/.]{_MONTH}[-/.]{year}", f"%d %m {code}", DAY_FIRST, short)
        yield from _dates(f"{_MONTH}[-/.]{_DAY}[-/.]{year}", f"%m %d {code}", MONTH_FIRST, short)
        yield from _dates(f"{_DAY}[- ]{_NAMED_MONTH}[- ]{year}", f"%d %b {code}", short=short)
    yield from _dates(rf"{_NAMED_MONTH} {_DAY},? (\d{{4}})", "%b %d %Y")


NOTHING = Spelling(UNKNOWN, "")
PLAIN_FLOAT = Spelling(
    FLOAT,
    rf"[-+]?((0|[1-9]\d*)?\.\d+({_EXPONENT})?|(?i:inf(inity)?|nan))|(-?{_HUGE}|{_SHORT_PLUS})\.?([eE][-+]\d+)?",
    convention=".",
)
PLAIN_INTEGER, PLAIN_DATE = Spelling(INTEGER, f"-?{_WHOLE}|{_SHORT_PLUS}"), Spelling(DATE, _ISO_DAY)
PLAIN_BOOLEAN = Spelling(BOOLEAN, "(?i:true|false)", "TRIM({c})")
SPELLINGS = (  # the narrowest first
    PLAIN_INTEGER,
    Spelling(HUGE_INTEGER, f"-?{_HUGE}"),
    Spelling(INTEGER, f"[-−]?({_WHOLE}|{_grouped(_GAPS, '{1,5}')})", _translated(f"−{_GAPS}", "-")),
    PLAIN_FLOAT,
    *_numbers(".", ","),
    *_numbers(",", "."),
    PLAIN_BOOLEAN,
    PLAIN_DATE,
    Spelling(TIMESTAMP, _ISO_MOMENT),
    Spelling(ZONED_TIMESTAMP, _ISO_MOMENT + r"(Z| UTC| ?[-+]\d\d(:?\d\d)?)?"),
    *_all_dates(),
)
_VALUE = rf"[-+−($€£]*[.,]?\d[\d.,/:{_GAPS}-]*[%)€]?|{_ISO_DAY}T.*|\d+(\.\d+)?[eE][-+]\d+"


def padded(pattern: str) -> str:
    return f" *(?:{pattern}) *"


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(padded(pattern), re.ASCII)


def is_missing(text: str) -> bool:
    return bool(compiled(MISSING).fullmatch(text))


def is_value(text: str) -> bool:
    """Whether it looks like a number or a date, in a spelling that is known or not.

    >>> [is_value(text) for text in ("$1,200", "01/02/03", "5 May 2024", "B12")]
    [True, True, True, False]
    """
    named = rf"(\d\d?[- ])?{_NAMED_MONTH}[- ]\d[\d ,:]*"
    return bool(compiled(_VALUE).fullmatch(text) or (text[-1:].isdigit() and compiled(named).fullmatch(text)))
