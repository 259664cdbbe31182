"""Names, variables and numbers as a model's text spells them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from tldb.errors import Error
from tldb.ir.expr import Duration
from tldb.ir.functions import ALIASES, FUNCTIONS, NORMALISERS, RANKS
from tldb.ir.semiring import BY_REDUCER
from tldb.syntax.cursor import DURATION_UNITS
from tldb.syntax.lexer import KEYWORDS

_MOST_WORD_LETTERS = 24
_RESERVED = {*KEYWORDS, *FUNCTIONS, *ALIASES, *NORMALISERS, *RANKS, *BY_REDUCER, "avg"}
_SECONDS = dict(zip(DURATION_UNITS, (1, 60, 3600, 86400, 7 * 86400, 2_629_800, 31_557_600)))


def words(name: object) -> list[str]:
    """
    >>> words("CustomerID"), words("days_late 2")
    (['Customer', 'ID'], ['days', 'late', '2'])
    """
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))


def title(name: object) -> str:
    return "".join(word.capitalize() for word in words(name))[:_MOST_WORD_LETTERS]


def stem(column: str) -> str:
    """A column's name as a variable, without the suffix that marks an identifier."""
    parts = [word.lower() for word in words(column)]
    parts = parts[:-1] if parts[1:] and parts[-1] in ("id", "key", "no") else parts
    name = "_".join(parts)[:_MOST_WORD_LETTERS]
    return name if name[:1].islower() and name not in KEYWORDS else f"v{name}"


def fresh(name: str, taken: Iterable[str]) -> str:
    known = set(taken)
    return next(
        candidate for k in range(1, len(known) + 2) if (candidate := f"{name}_{k}" if k > 1 else name) not in known
    )


def quoted(name: str) -> str:
    """The name of a table or a column. Backticks also keep it from being taken for a function."""
    return label(name) if name not in _RESERVED else f"`{name}`"


def label(column: str) -> str:
    return column if re.fullmatch(r"[^\W\d]\w*", column) else "`" + column.replace("`", "``") + "`"


def one_line(text: str) -> str:
    """Text for a comment, which a line break would end."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


def rounded(number: float, digits: int) -> int | float:
    """
    >>> rounded(1234.5, 2), rounded(0.01234, 2), rounded(0, 2)
    (1200, 0.012, 0)
    """
    value = float(f"{number:.{digits}g}")
    return int(value) if value == math.floor(value) and abs(value) < 1e15 else value


def duration(text: object, option: str) -> Duration:
    found = re.fullmatch(rf"\s*([1-9][0-9]{{0,5}})\s*({'|'.join(DURATION_UNITS)})\s*", str(text))
    if not found:
        raise Error(f"{option} takes a duration, such as 30d, not {text!r}", hint=f"units: {', '.join(DURATION_UNITS)}")
    return Duration(int(found[1]), found[2])


def seconds(length: Duration) -> int:
    return length.amount * _SECONDS[length.unit]
