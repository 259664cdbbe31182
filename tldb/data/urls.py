"""The URL of a PostgreSQL database, which never shows its password."""

from __future__ import annotations

import re

from tldb.errors import Error

# Stricter than libpq, which would take part of an unescaped password for a host or a port, and then repeat it.
_HOST = r"(\[[\w:.%]+\]|[\w.%-]*)(:\d{1,5})?"
_FORM = re.compile(
    rf"""postgres(ql)?(\+\w+)?://
    (?P<rest> ((?P<user>[^:@/?]*)(:[^@/]*)?@)? (?P<place>{_HOST}(,{_HOST})*(/[^@?]*)?) (\?[^@]*)? )""",
    re.VERBOSE,
)
_HINT = "write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for @, %2F for /, %25 for % and %20 for a space"


class PostgresUrl:
    def __init__(self, text: str) -> None:
        if not (parts := _FORM.fullmatch(text.strip())):
            raise malformed()
        self.secret = f"postgresql://{parts['rest']}"
        self._shown = f"postgresql://{parts['user'] + '@' if parts['user'] else ''}{parts['place']}"

    def __repr__(self) -> str:
        """
        >>> PostgresUrl("postgres://ann:secret@localhost:5432/shop?sslpassword=secret")
        postgresql://ann@localhost:5432/shop
        """
        return self._shown


def is_postgres(text: str) -> bool:
    return bool(re.match(r"\s*postgres(ql)?(\+\w+)?://", text))


def malformed() -> Error:
    return Error("the PostgreSQL URL is malformed, or has an unknown parameter", hint=_HINT)
