"""The error that users see, and the places in a program that it points to."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

_EXCERPT_WIDTH = 160
_MOST_ERRORS = 10


@dataclass(frozen=True)
class Text:
    """A program's text and the name under which errors show it."""

    name: str
    content: str = field(repr=False)


@dataclass(frozen=True)
class Span:
    """A stretch of a program's text."""

    text: Text
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.text.content.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.text.content.rfind("\n", 0, self.start)

    def to(self, other: Span | None) -> Span:
        return Span(self.text, self.start, other.end if other else self.end)

    def __str__(self) -> str:
        return f"{self.text.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The line, with carets under this stretch of it."""
        before = min(self.column - 1, _EXCERPT_WIDTH // 2 if self.column > _EXCERPT_WIDTH else _EXCERPT_WIDTH)
        shown = self.text.content[self.start - before : self.start + _EXCERPT_WIDTH].split("\n")[0].rstrip()
        carets = "^" * max(1, min(self.end - self.start, len(shown) - before))
        number = str(self.line)
        return f"  {number} | {shown.expandtabs(1)}\n  {' ' * len(number)} | {' ' * before}{carets}"


class Error(Exception):
    """Anything that a program, its data or a call to tldb can get wrong."""

    def __init__(self, message: str, span: Span | None = None, hint: str | None = None) -> None:
        message = without_passwords(message)
        super().__init__(message, span, hint)
        self.message, self.span, self.hint = message, span, hint
        self.others: list[Error] = []

    def __str__(self) -> str:
        lines = [f"{self.span}: {self.message}", self.span.excerpt()] if self.span else [self.message]
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join([*lines, *map(str, self.others)])


class ErrorList:
    """Gathers the errors of independent statements, so that one run reports them all."""

    def __init__(self) -> None:
        self._errors: list[Error] = []

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self._errors.append(error)
            if len(self._errors) == _MOST_ERRORS:
                self.raise_any()

    def raise_any(self) -> None:
        if self._errors:
            first, *first.others = sorted(self._errors, key=lambda error: error.span.start if error.span else 0)
            raise first from None


def without_passwords(text: str) -> str:
    """A URL can be given by mistake wherever a name or a path is expected.

    >>> without_passwords("cannot write postgresql://ann:secret@localhost/shop?password=secret")
    'cannot write postgresql://ann:…@localhost/shop?password=…'
    """
    return re.sub(r"(?i)(\w\w:/+[^\s:/]*:).*(?=@)|(password=)\S*", r"\1\2…", text)


def suggestion(name: str, known: Iterable[str]) -> str | None:
    """A hint that offers the known name closest to a misspelt one.

    >>> suggestion("parnet", ["Parent", "Child"])
    'did you mean `Parent`?'
    """
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in sorted(known)}
    close = get_close_matches(name.casefold(), by_folded, n=1)
    return f"did you mean `{by_folded[close[0]]}`?" if close else None


def listing(names: Iterable[str], most: int = 12) -> str:
    """Names for a message.

    >>> listing("abc", most=2)
    '`a`, `b` and 1 more'
    """
    quoted = [f"`{name}`" for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
