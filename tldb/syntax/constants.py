"""Gives a program's constants other values, in its text."""

from __future__ import annotations

import datetime
import math
from collections.abc import Mapping
from contextlib import suppress
from itertools import dropwhile, takewhile
from numbers import Integral, Real
from typing import Any

import numpy as np

from tldb.errors import Error, Span, Text
from tldb.ir.expr import Const, Duration, Expr, Scalar, walk
from tldb.ir.printer import show_value
from tldb.syntax.cursor import Cursor
from tldb.syntax.lexer import tokens


def with_constants(text: Text, given: Mapping[str, tuple[Span, Expr, Any]]) -> str:
    """`given`: for each name, the head of its equation, the present right side, and the new value."""
    content, ahead = text.content, list(tokens(text))
    for name, (head, old, value) in sorted(given.items(), key=lambda item: -item[1][0].start):
        rest = dropwhile(lambda token: token.kind not in ("=", "+="), [t for t in ahead if t.start >= head.start])
        _, *right = takewhile(lambda token: token.kind != "end", rest)
        content = content[: right[0].start] + show_value(_scalar(name, value, old)) + content[right[-1].end :]
    return content


def _scalar(name: str, value: Any, old: Expr) -> Scalar:
    """Text for a constant that is not text is read as the value that it spells, as a command line must give it."""
    first = next((node for node in walk(old) if isinstance(node, Const)), None)
    if isinstance(value, str) and first and first.kind is not str:
        value = _spelled(name, value, first.kind)
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value if np.datetime_data(value.dtype)[0] == "D" else value.astype(f"{value.dtype.char}8[us]")
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(value, datetime.timedelta) and value.days >= 0 and not value.microseconds:
        return Duration(int(value.total_seconds()), "s") if value.seconds else Duration(value.days, "d")
    if isinstance(value, bool | str | datetime.date | Duration):
        return value
    if isinstance(value, Integral) or (isinstance(value, Real) and math.isfinite(value)):
        return int(value) if isinstance(value, Integral) else float(value)
    raise Error(f"`{name}` takes text, a finite number, a truth value, a date or a duration, not {value!r:.60}")


def _family(kind: type) -> type:
    return {int: float, datetime.datetime: datetime.date}.get(kind, kind)


def _spelled(name: str, word: str, kind: type) -> Scalar:
    word = word.strip()
    source = (
        f"{'timestamp' if ':' in word else 'date'}({show_value(word)})" if issubclass(kind, datetime.date) else word
    )
    with suppress(Error, IndexError):  # the second if it has no tokens
        text = Text("<value>", source)
        cursor = Cursor(text, list(tokens(text)))
        negated, literal = cursor.accept("-"), cursor.literal()
        if literal and _family(literal.kind) == _family(kind) and cursor.peek().start == len(source):
            if not negated:
                return literal.value
            if isinstance(literal.value, int | float):
                return -literal.value
    raise Error(f"`{name}` is not text, and {word!r:.60} does not spell a value of its kind")
