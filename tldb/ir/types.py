"""The types of keys and values, and how two of them meet."""

from __future__ import annotations

import datetime
import re
from dataclasses import dataclass, field

from tldb.ir.expr import Duration, Scalar

_MOST_DIGITS = 38
_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}


@dataclass(frozen=True)
class Type:
    kind: str
    sql: str
    doubt: str | None = field(default=None, compare=False)  # why text is not the numbers or dates that it looks like

    @property
    def numeric(self) -> bool:
        return self.kind in ("boolean", "integer", "decimal", "float", "unknown")

    @property
    def temporal(self) -> bool:
        return self.kind in ("date", "timestamp")

    @property
    def scale(self) -> int:
        return int(self.sql.rstrip(")").rpartition(",")[2]) if self.kind == "decimal" else 0

    def __str__(self) -> str:
        if self.kind == "other":
            return f"a value of type {self.sql}"
        return "text" if self.kind == "text" else f"{'an' if self.kind[0] in 'iu' else 'a'} {self.kind}"


BOOLEAN = Type("boolean", "BOOLEAN")
INTEGER = Type("integer", "BIGINT")
HUGE_INTEGER = Type("integer", "HUGEINT")
FLOAT = Type("float", "DOUBLE")
TEXT = Type("text", "VARCHAR")
DATE = Type("date", "DATE")
TIMESTAMP = Type("timestamp", "TIMESTAMP")
ZONED_TIMESTAMP = Type("timestamp", "TIMESTAMP WITH TIME ZONE")
DURATION = Type("duration", "INTERVAL")
UNKNOWN = Type("unknown", "INTEGER")  # of a column that holds no value at all; it meets every type

_KINDS = {
    "boolean": "BOOLEAN",
    "integer": "U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER",
    "decimal": r"DECIMAL\(\d+, ?\d+\)",
    "float": "FLOAT|DOUBLE",
    "text": r"VARCHAR|UUID|JSON|ENUM\(.*\)",
    "date": "DATE",
    "timestamp": r"TIMESTAMP[A-Z_ ]*",
    "duration": "INTERVAL",
}


def from_sql(name: str) -> Type:
    """The type of a DuckDB column."""
    if name == '"NULL"':
        return UNKNOWN
    return Type(next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, name, re.S)), "other"), name)


def of_value(value: Scalar) -> Type:
    if isinstance(value, bool):
        return BOOLEAN
    if isinstance(value, int):
        return INTEGER if -(2**63) <= value < 2**63 else HUGE_INTEGER
    return {float: FLOAT, str: TEXT, datetime.date: DATE, datetime.datetime: TIMESTAMP, Duration: DURATION}[type(value)]


def integer_bits(type_: Type) -> tuple[bool, int]:
    """Whether an integer type is signed, and its width."""
    return not type_.sql.startswith("U"), _BITS[type_.sql.removeprefix("U")]


def decimal(scale: int) -> Type:
    return Type("decimal", f"DECIMAL({_MOST_DIGITS},{min(scale, _MOST_DIGITS)})")


def loaded(type_: Type) -> Type:
    """The type that a stored column has once it is read: every sort of text is plain, and every float a float64."""
    return type_ if type_ == TEXT else {"text": TEXT, "float": FLOAT}.get(type_.kind, type_)


def widened(type_: Type) -> Type:
    """The type in which arithmetic on a number is done, so that it overflows only where its kind must."""
    if type_.kind in ("boolean", "integer"):
        return HUGE_INTEGER if type_.sql in ("UBIGINT", "HUGEINT", "UHUGEINT") else INTEGER
    return decimal(type_.scale) if type_.kind == "decimal" else loaded(type_)


def common(a: Type, b: Type) -> Type | None:
    """The type that holds the values of both, if there is one.

    >>> print(common(INTEGER, FLOAT), common(INTEGER, TEXT))
    a float None
    """
    if a == b or b == UNKNOWN:
        return b if b.doubt else a
    if a == UNKNOWN:
        return b
    if a.numeric and b.numeric:
        kinds = {a.kind, b.kind}
        if "float" in kinds:
            return FLOAT
        if "decimal" in kinds:
            return decimal(max(a.scale, b.scale))
        return HUGE_INTEGER if HUGE_INTEGER in (widened(a), widened(b)) else INTEGER
    if a.temporal and b.temporal:
        if any("ZONE" in type_.sql or "TZ" in type_.sql for type_ in (a, b)):
            return ZONED_TIMESTAMP
        return next((type_ for type_ in (a, b) if type_.sql == "TIMESTAMP_NS"), TIMESTAMP)
    return None
