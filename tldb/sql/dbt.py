"""A statement as a dbt model: a Jinja template, in which only the references to tables are code."""

from __future__ import annotations

import json
import os
import re

from tldb.errors import Error
from tldb.sql import trees


class DbtModel:
    """Given the name of a dbt source, tables are that source's. Given true, they are other models."""

    def __init__(self, source: bool | str) -> None:
        if source is not True and not (isinstance(source, str) and source):
            raise Error(f"dbt must be true, or the name of a dbt source, not {source!r}")
        self._source, self._mark = source if isinstance(source, str) else None, f"tldb_{os.urandom(8).hex()}_"
        self._references: list[str] = []

    def stand_in(self, path: tuple[str, ...]) -> tuple[str, ...]:
        """A path to write in the place of a table's, until `text` replaces it."""
        names = ", ".join(map(_quoted, [self._source, path[-1]] if self._source else [path[-1]]))
        self._references.append(f"{{{{ {'source' if self._source else 'ref'}({names}) }}}}")
        return (f"{self._mark}{len(self._references) - 1}",)

    def text(self, sql: str, dialect: str) -> str:
        # Jinja also rewrites every kind of line break.
        plain = re.sub(r"\{(?=[{%#\r])|\r", lambda found: f"{{{{ {_quoted(found[0])} }}}}", sql)
        for number, reference in enumerate(self._references):
            plain = plain.replace(trees.identifier(f"{self._mark}{number}").sql(dialect), reference)
        return plain


def _quoted(text: str) -> str:
    """A string of Jinja's. dbt looks for blocks before it reads strings, so they show no braces."""
    return json.dumps(text, ensure_ascii=False).replace("{", r"\x7b").replace("}", r"\x7d")
