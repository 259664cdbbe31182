"""The options that settle what a text file leaves open."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from tldb.errors import Error, listing, suggestion
from tldb.settings import check_choice

DAY_FIRST, MONTH_FIRST = DATE_ORDERS = ("day-first", "month-first")
DECIMAL_MARKS = (".", ",")


@dataclass(frozen=True)
class TextFormat:
    encoding: str = "utf-8"
    separator: str | None = None
    header_line: int | None = None  # from 1, and 0 where there is none
    decimal: str | None = None
    dates: str | None = None
    as_text: tuple[str, ...] = ()  # the names of columns

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> TextFormat:
        known = [option.name for option in fields(cls)]
        for name in options.keys() - set(known):
            raise Error(f"there is no option `{name}`", hint=suggestion(name, known) or f"there are {listing(known)}")
        given = {name: value for name, value in options.items() if value is not None}
        names = given.get("as_text", ())
        given["as_text"] = tuple(map(str, names if isinstance(names, list | tuple | set) else [names]))
        if given.get("separator") in ("tab", r"\t"):
            given["separator"] = "\t"
        return cls(**given)

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError):
            raise Error(f"there is no encoding {self.encoding!r}", hint="try cp1252, latin-1 or utf-16") from None
        one_character = isinstance(self.separator, str) and len(self.separator) == 1
        if self.separator is not None and (not one_character or self.separator in '"\r\n\0'):
            raise Error(f"`separator` is one character other than a quote, or `tab`, not {self.separator!r}")
        if self.header_line is not None and (type(self.header_line) is not int or self.header_line < 0):
            raise Error(f"`header_line` is the number of a line, or 0 for none, not {self.header_line!r}")
        if self.decimal is not None:
            check_choice("`decimal`", self.decimal, DECIMAL_MARKS)
        if self.dates is not None:
            check_choice("`dates`", self.dates, DATE_ORDERS)


def option(name: str, *values: object) -> str:
    """How a message names an option.

    >>> option("header_line", 1, 3)
    '--header-line 1 or --header-line 3 (`header_line` in `tldb.connect`)'
    """
    flags = " or ".join(f"--{name.replace('_', '-')} {value}" for value in values)
    return f"{flags} (`{name}` in `tldb.connect`)"
