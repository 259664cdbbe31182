"""A position in the tokens of one statement, and the literals that can be read there."""

from __future__ import annotations

import datetime
import json
import math
import re
from collections.abc import Callable
from typing import TypeVar

from tldb.errors import Error, Span, Text
from tldb.ir.expr import Const, Duration
from tldb.syntax.lexer import Token

T = TypeVar("T")

DURATION_UNITS = ("s", "min", "h", "d", "w", "mo", "y")
_NUMBER = re.compile(r"([0-9]+)(\.[0-9]+)?([eE][-+]?[0-9]+)?(.*)")
_MOST_DIGITS = 38


class Cursor:
    def __init__(self, text: Text, tokens: list[Token]) -> None:
        self.text, self._tokens, self._position = text, tokens, 0

    def peek(self, ahead: int = 0) -> Token:
        return self._tokens[min(self._position + ahead, len(self._tokens) - 1)]

    def at(self, *kinds: str) -> bool:
        return self._tokens[self._position].kind in kinds

    def touches(self, kind: str, ahead: int = 0) -> bool:
        """Whether that token is of this kind, with no space before it."""
        return self.peek(ahead).kind == kind and self.peek(ahead).start == self.peek(ahead - 1).end

    def take(self) -> Token:
        token = self._tokens[self._position]
        self._position += token.kind != "end"
        return token

    def accept(self, *kinds: str) -> Token | None:
        return self.take() if self.at(*kinds) else None

    def expect(self, kind: str, wanted: str | None = None) -> Token:
        if not self.at(kind):
            raise self.unexpected(wanted or f"`{kind}`")
        return self.take()

    def unexpected(self, wanted: str, hint: str | None = None) -> Error:
        found = "the statement ends" if self.at("end") else f"found `{self.peek().text[:40]}`"
        return Error(f"expected {wanted}, but {found}", self.span(self.peek()), hint)

    def span(self, token: Token) -> Span:
        return Span(self.text, token.start, token.end)

    def since(self, token: Token) -> Span:
        return Span(self.text, token.start, self.peek(-1).end)

    def separated(self, item: Callable[[], T], closer: str) -> list[T]:
        """Items with commas between them, up to and including the closing bracket."""
        items = []
        while not self.accept(closer):
            items.append(item())
            if not self.at(closer):
                self.expect(",", f"`,` or `{closer}`")
        return items

    def name(self) -> str:
        token = self.accept("quoted") or self.expect("name", "a name")
        return token.text[1:-1].replace("``", "`") if token.kind == "quoted" else token.text

    def literal(self) -> Const | None:
        """A number, a duration, text, a truth value, or a date that is spelled out."""
        token = self.peek()
        if self.accept("number"):
            return Const(self._number(token), span=self.span(token))
        if self.accept("text"):
            return Const(self._text(token), span=self.span(token))
        if self.accept("true", "false"):
            return Const(token.kind == "true", span=self.span(token))
        if token.text in ("date", "timestamp") and [self.peek(k).kind for k in (1, 2, 3)] == ["(", "text", ")"]:
            spelled = [self.take() for _ in range(4)][2]
            return Const(self._moment(token.text, spelled), span=self.since(token))
        return None

    def _number(self, token: Token) -> int | float | Duration:
        whole, fraction, exponent, unit = _NUMBER.findall(token.text)[0]
        if unit in DURATION_UNITS and not fraction and not exponent and len(whole) < 10:
            return Duration(int(whole), unit)
        if unit:
            hint = f"a product needs a space, and a duration is a whole number of {', '.join(DURATION_UNITS)}"
            raise Error(f"`{token.text[:40]}` is not a number or a duration", self.span(token), hint)
        if math.isinf(float(token.text)) or (len(whole) > _MOST_DIGITS and not fraction and not exponent):
            raise Error("this number is too large", self.span(token))
        return float(token.text) if fraction or exponent else int(whole)

    def _text(self, token: Token) -> str:
        # A backslash that starts no escape stands for itself, as regular expressions need.
        escaped = re.sub(r'\\(["\\bfnrt]|u[0-9a-fA-F]{4})?', lambda match: match[0] if match[1] else r"\\", token.text)
        value: str = json.loads(escaped, strict=False)
        if re.search("[\0\ud800-\udfff]", value):
            raise Error("text cannot hold a NUL character or half a surrogate pair", self.span(token))
        return value

    def _moment(self, function: str, token: Token) -> datetime.date:
        spelled = self._text(token)
        try:
            moment = datetime.datetime.fromisoformat(spelled)
            if moment.tzinfo:
                moment = moment.astimezone(datetime.UTC).replace(tzinfo=None)
        except (ValueError, OverflowError):
            hint = 'write the year first: date("2020-01-31") or timestamp("2020-01-31 09:30")'
            raise Error(f"{token.text} is not a {function}", self.span(token), hint) from None
        return moment.date() if function == "date" and moment.time() == datetime.time() else moment
