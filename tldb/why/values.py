"""Values that come back from the database: as keys, as SQL, as text and as JSON."""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import pyarrow as pa

from tldb.ir import types
from tldb.ir.expr import Scalar
from tldb.ir.printer import show_value
from tldb.ir.types import Type

Keys = tuple[Any, ...]

_LONGEST_TEXT = 80


def identity(keys: Iterable[Any]) -> Keys:
    """What keys have in common if the engine takes them for the same, whatever the types of their columns.

    >>> identity([datetime.date(2020, 1, 1), Decimal("0.1")]) == identity([datetime.datetime(2020, 1, 1), 0.1])
    True
    """
    return tuple(map(_identity, keys))


def _identity(value: Any) -> Any:
    if isinstance(value, datetime.datetime):
        return _in_utc(value)
    if isinstance(value, datetime.date):
        return datetime.datetime.combine(value, datetime.time())
    if isinstance(value, Decimal) and value != value.to_integral_value():
        return float(value)
    return repr(value) if value != value or isinstance(value, list | dict) else value


def type_of(value: Any) -> Type:
    """Unknown for a value that has no literal, which then takes the type of the column that it is meant for."""
    if isinstance(value, Decimal) and (places := -int(value.as_tuple().exponent)) > 0:
        return types.decimal(places)
    if isinstance(value, datetime.datetime):
        return types.TIMESTAMP
    plain = int(value) if isinstance(value, Decimal) else value
    return types.of_value(plain) if isinstance(plain, int | float | str | datetime.date) else types.UNKNOWN


def castable(value: Any) -> Scalar | None:
    """A literal that gives the value when SQL casts it to the value's type."""
    if isinstance(value, pa.MonthDayNano):
        return f"{value.months} months {value.days} days {value.nanoseconds // 1000} microseconds"
    if isinstance(value, bytes):
        return "".join(f"\\x{byte:02X}" for byte in value)
    if isinstance(value, datetime.datetime):
        return str(_in_utc(value))
    return value if value is None or isinstance(value, int | float) else str(value)


def spelled(value: Any) -> str:
    """About as a program would write it, but short.

    >>> print(*map(spelled, [None, 1 / 3, Decimal("9.50"), "a", datetime.date(2020, 1, 31)]))
    null 0.333333 9.50 "a" date("2020-01-31")
    """
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e4 else f"{round(value, 2):.15g}"
    if isinstance(value, datetime.datetime):
        return show_value(_in_utc(value))
    if isinstance(value, int | Decimal | datetime.date):
        return str(value) if isinstance(value, Decimal) else show_value(value)
    return "null" if value is None else printable(show_value(shortened(str(castable(value)), _LONGEST_TEXT)))


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def printable(text: str) -> str:
    """Control characters would let a value break the layout, or steer the terminal."""
    return text if text.isprintable() else "".join(letter if letter.isprintable() else "�" for letter in text)


def for_json(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    return str(value) if isinstance(value, float) and not math.isfinite(value) else castable(value)


def _in_utc(moment: datetime.datetime) -> datetime.datetime:
    return moment.astimezone(datetime.UTC).replace(tzinfo=None) if moment.tzinfo else moment
