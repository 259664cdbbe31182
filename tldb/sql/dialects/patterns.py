"""Regular expressions in the part of the syntax that RE2, PostgreSQL and Java all read alike."""

from __future__ import annotations

import re

_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": r" \t\n\f\r"}
_ESCAPED = r"\\[!-/:-@\[-`{-~nt]"
_TOKEN = re.compile(
    rf"""
      \[ \^? (?: [^\\\[\]&] | {_ESCAPED} | \\[dws] )+ \]
    | \\[dwsDWS] | {_ESCAPED}
    | \( (?: \?: | (?![?*]) )
    | (?: [*+?] | \{{ \d+ (?:,\d*)? \}} ) (?!\+)
    | [^\\\[\](*+?{{}}]
    """,
    re.VERBOSE,
)


def portable_pattern(pattern: str, end: str) -> str | None:
    r"""The pattern with all spelled out that the engines differ on, if that can be done. `end` is the end of the text.

    >>> print(portable_pattern(r"^\d+.[\s,]$", r"\z"), portable_pattern(r"(?i)\bx", "$"))
    ^[0-9]+[^\n][ \t\n\f\r,]\z None
    """

    def spelled(token: str) -> str:
        if token[0] == "[":
            return re.sub(r"\\(.)", lambda escape: _CLASSES.get(escape[1], escape[0]), token)
        if token[0] == "\\" and token[1].lower() in _CLASSES:
            return f"[{'^' * token[1].isupper()}{_CLASSES[token[1].lower()]}]"
        return {".": r"[^\n]", "$": end}.get(token, token)

    tokens = _TOKEN.findall(pattern)
    return "".join(map(spelled, tokens)) if "".join(tokens) == pattern and not pattern.startswith("*") else None
