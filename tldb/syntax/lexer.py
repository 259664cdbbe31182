"""Program text as tokens, with a token wherever a statement ends."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from tldb.errors import Error, Span, Text

MOST_CHARACTERS = 20_000_000
MOST_NESTING = 64

KEYWORDS = frozenset({"and", "or", "not", "in", "is", "null", "true", "false"})

_TOKEN = re.compile(
    r"""(?P<space>[^\S\n]+|\#[^\n]*)
      | (?P<newline>\n)
      | (?P<number>[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?\w*)
      | (?P<name>[^\W\d]\w*'*)
      | (?P<quoted>`(?:[^`\n]|``)+`)
      | (?P<text>"(?:[^"\\\n]|\\.)*")
      | (?P<stop>\.(?=[\s#]|\Z))
      | (?P<symbol>:-|\.\.|[=!<>+]=|[-+*/%^=<>()\[\]{},:.?])
      | (?P<unknown>.)""",
    re.VERBOSE,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_CONTINUES_LINE = {*"+-*/%^=<>,", ":-", "..", "==", "!=", "<=", ">=", "+=", "and", "or", "not", "in", "is"}
_HINTS = {
    '"': "text must be closed on the line on which it starts",
    "`": "a name in backticks must be closed on the line on which it starts",
    **dict.fromkeys("'‘’“”", 'text takes plain double quotes, as in "this"'),
    **dict.fromkeys("!\\~", "negation is written `not`"),
    ";": "write one statement on each line, or one rule for each alternative",
    "&": "separate conditions with a comma, or with `and`",
    "|": "write `or`",
}


class Token(NamedTuple):
    kind: str  # "name", "quoted", "number", "text", "end", or the symbol or keyword itself
    text: str
    start: int
    end: int


def tokens(text: Text) -> Iterator[Token]:
    """The tokens. Each statement is followed by exactly one of kind "end"."""
    if len(text.content) > MOST_CHARACTERS:
        raise Error(f"{text.name} has more than {MOST_CHARACTERS:,} characters", hint="keep data in tables")
    open_brackets: list[Token] = []
    last = Token("end", "", 0, 0)
    for match in _TOKEN.finditer(text.content):
        kind, word = match.lastgroup, match.group()
        if kind == "space" or (kind == "newline" and (open_brackets or last.kind in _CONTINUES_LINE)):
            continue
        token = Token(word if kind == "symbol" or word in KEYWORDS else str(kind), word, *match.span())
        if kind == "unknown":
            raise Error(f"unexpected character {word!r}", Span(text, *match.span()), _HINTS.get(word))
        if kind == "stop" and open_brackets:
            token = token._replace(kind=".")
        elif kind in ("stop", "newline"):
            if last.kind == "end":
                continue
            token = Token("end", word, last.end, last.end)
        elif word == ":-" and open_brackets and last.kind in ("name", "quoted"):  # a column and a negative number
            yield Token(":", ":", token.start, token.start + 1)
            token = Token("-", "-", token.start + 1, token.end)
        elif kind == "symbol":
            _track_brackets(text, token, open_brackets)
        yield (last := token)
    if open_brackets:
        raise _unclosed(text, open_brackets[-1])
    if last.kind != "end":
        yield Token("end", "", last.end, last.end)


def _track_brackets(text: Text, token: Token, open_brackets: list[Token]) -> None:
    if token.kind in _CLOSERS:
        open_brackets.append(token)
        if len(open_brackets) > MOST_NESTING:
            raise Error(f"brackets are nested more than {MOST_NESTING} deep", Span(text, token.start, token.end))
    elif token.kind in _CLOSERS.values():
        if not open_brackets:
            raise Error(f"`{token.kind}` closes no bracket", Span(text, token.start, token.end))
        if _CLOSERS[(opener := open_brackets.pop()).kind] != token.kind:
            raise _unclosed(text, opener)


def _unclosed(text: Text, opener: Token) -> Error:
    return Error(f"this `{opener.kind}` has no `{_CLOSERS[opener.kind]}`", Span(text, opener.start, opener.end))
