"""Statements as their author wrote them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import pairwise, takewhile

from tldb.errors import Span, Text
from tldb.syntax.lexer import tokens


@dataclass(frozen=True)
class Source:
    text: str  # on one line
    line: int
    comment: str  # that follows it on its last line


class Sources:
    r"""The statements of one text.

    >>> text = Text("example", 'P(1). Q(x) :- P(x),\n  x > 0.  # positive\n')
    >>> Sources(text).around(Span(text, 8, 9))
    Source(text='Q(x) :- P(x), x > 0', line=1, comment='positive')
    """

    def __init__(self, text: Text) -> None:
        self._content, self._tokens = text.content, list(tokens(text))
        self._firsts = [0, *(k + 1 for k, token in enumerate(self._tokens[:-1]) if token.kind == "end")]
        self._line_ends = [k for k, letter in enumerate(text.content + "\n") if letter == "\n"]

    def around(self, span: Span) -> Source:
        first = self._firsts[bisect_right(self._firsts, span.start, key=lambda k: self._tokens[k].start) - 1]
        following = (self._tokens[k] for k in range(first, len(self._tokens)))
        own = list(takewhile(lambda token: token.kind != "end", following))
        text = own[0].text + "".join(" " * (b.start > a.end) + b.text for a, b in pairwise(own))
        rest = self._content[own[-1].end : self._line_ends[bisect_left(self._line_ends, own[-1].end)]].lstrip(". \t")
        comment = rest[1:].strip() if rest.startswith("#") else ""
        return Source(text, bisect_left(self._line_ends, own[0].start) + 1, comment)
