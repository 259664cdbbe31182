"""The small language of `--predict` and `--where`, such as `count(orders where total > 0) == 0`, as equations."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence

from tldb.analysis.tables import matching
from tldb.errors import Error, Span, Text, listing, suggestion
from tldb.induction.bodies import TIME, Body, Row
from tldb.induction.paths import Graph, Path, turn
from tldb.induction.rows import find_column
from tldb.induction.wording import duration, fresh, title
from tldb.ir.expr import Duration
from tldb.ir.printer import show_value
from tldb.syntax.cursor import Cursor
from tldb.syntax.lexer import KEYWORDS, tokens

_OPERATORS = {"count": "=", "exists": "max=", "sum": "=", "avg": "avg=", "mean": "avg=", "min": "min=", "max": "max="}
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|`[^`]*`|'((?:[^']|'')*)'|(<>)""")


class Question:
    """An expression over aggregates of an entity's rows, which lie after the example's time if `ahead` is given."""

    def __init__(
        self, option: str, written: str, graph: Graph, anchor: Callable[[], Row], ahead: Duration | None = None
    ) -> None:
        self._graph, self._anchor, self._ahead = graph, anchor, ahead
        self._name = "Outcome" if ahead else "Past"
        text = Text(f"<{option}>", _QUOTED.sub(_in_our_spelling, written))
        found = list(tokens(text))
        if [token.kind for token in found].count("end") != 1:
            raise Error(f"{option} takes one expression, such as `count(orders) == 0`")
        self._cursor = Cursor(text, found)
        if found[-2].kind not in ("name", "quoted", "number", "text", ")", "null", "true", "false"):
            raise Error("the expression is not complete", Span(text, found[-2].start, found[-2].end))
        self.lines: list[str] = []
        self.paths: list[Path] = []
        self._names: list[str] = []
        self.body = Body(graph, anchor())  # joins the entity's own row, if its columns are used
        self.expression = self._rewrite(self._attribute, aggregates=True)
        self._cursor.expect("end", "the end")

    def _rewrite(self, variable: Callable[[list[str], Span], str], aggregates: bool = False) -> str:
        """The text up to a closing bracket or `within`, with variables for columns and tensors for aggregates."""
        cursor, text, depth = self._cursor, "", 0
        while not cursor.at("end") and (depth or not (cursor.at(")") or self._at_word("within"))):
            token, called = cursor.peek(), cursor.peek(1).kind == "("
            text += " " * bool(text and not cursor.touches(token.kind))
            if token.text.lower() in KEYWORDS:
                text += cursor.take().text.lower()
            elif called and aggregates and self._is_aggregate():
                text += self._aggregate()
            elif cursor.at("name", "quoted") and not called:
                text += variable(self._dotted_name(), cursor.since(token))
            else:
                depth += (token.kind == "(") - (token.kind == ")")
                text += {"=": "=="}.get(cursor.take().kind, token.text)
        return text

    def _at_word(self, word: str) -> bool:
        return self._cursor.at("name") and self._cursor.peek().text.lower() == word

    def _is_aggregate(self) -> bool:
        name = self._cursor.peek().text.lower()
        if name == "list":
            raise Error(
                "`list` cannot be predicted", self._cursor.span(self._cursor.peek()), "predict a count or a sum"
            )
        inner = self._cursor.peek(3).kind  # `min` and `max` of two values are plain functions
        return name in _OPERATORS and (name not in ("min", "max") or inner == ".")

    def _dotted_name(self) -> list[str]:
        parts = [self._cursor.name()]
        while self._cursor.accept("."):
            parts.append(self._cursor.name())
        return parts

    def _aggregate(self) -> str:
        cursor = self._cursor
        function = (first := cursor.take()).text.lower()
        cursor.take()
        distinct = function == "count" and self._at_word("distinct") and cursor.take()
        path, column = self._table_and_column(self._dotted_name(), cursor.since(first))
        if column is None and (distinct or function not in ("count", "exists")):
            raise Error(f"`{function}` needs a column, as in `{function}(orders.total)`", cursor.since(first))
        self.paths.append(path)
        body = follow(self._graph, self._anchor(), path, past=self._ahead is None)
        if body.when is None:
            hint = "give it a time column in the schema"
            raise Error(f"the rows of `{path[-1].table}` have no time", cursor.since(first), hint)
        value = body.variable(body.rows[-1], column) if column else "1"
        if self._at_word("where") and cursor.take():
            body.tests.append(self._rewrite(lambda parts, span: self._column_on(body, parts, span)))
        if self._ahead:
            body.tests += [f"{body.when} >= {TIME}", f"{body.when} < {TIME} + {show_value(self._ahead)}"]
        elif self._at_word("within") and cursor.take():
            body.tests.append(f"{body.when} >= {TIME} - {show_value(duration(cursor.take().text, '`within`'))}")
        cursor.expect(")", "`where` or `)`")
        return self._define(function, bool(distinct), path, body, value)

    def _define(self, function: str, distinct: bool, path: Path, body: Body, value: str) -> str:
        name = fresh(f"{self._name}{title(path[-1].table)}{function.title()}", [*self._names, *self._graph.schema])
        self._names.append(name)
        keys = ", ".join(body.rows[0].args.values())
        if distinct:
            self.lines.append(f"{name}Seen({keys}, {value}) :- {body}, {value} is not null")
            self.lines.append(f"{name}[{keys}] = {name}Seen({keys}, {value})")
        else:
            counted = f"{value} is not null" if function in ("count", "exists") and value != "1" else value
            self.lines.append(f"{name}[{keys}] {_OPERATORS[function]} {counted} :- {body}")
        return f"coalesce({name}[{keys}], 0)" if function == "exists" else f"{name}[{keys}]"

    def _table_and_column(self, parts: list[str], span: Span) -> tuple[Path, str | None]:
        schema = self._graph.schema
        whole, shorter = matching(".".join(parts), schema), matching(".".join(parts[:-1]), schema)
        if not whole and not shorter:
            hint = suggestion(parts[0], schema) or f"the tables are {listing(schema)}"
            raise Error(f"there is no table `{parts[0]}`", span, hint)
        table = (whole or shorter)[0]
        column = None if whole else find_column(parts[-1], list(schema[table].roles), f"the table `{table}` has")
        paths = [path for path in self._graph.paths(3) if path and path[-1].table == table and not turn(path)]
        paths = [path for path in paths if any(hop.many for hop in path)] or paths
        if not paths:
            raise Error(f"no link leads from the entity to `{table}`", span, "`tldb schema` shows the links")
        if rivals := [path for path in paths[1:] if [hop.table for hop in path] == [hop.table for hop in paths[0]]]:
            ways = listing(", ".join(path[0].columns) for path in (paths[0], *rivals))
            raise Error(f"`{table}` is linked to the entity in several ways: {ways}", span, "keep one in the schema")
        return paths[0], column

    def _column_on(self, body: Body, parts: Sequence[str], span: Span) -> str:
        """A column of the aggregated table, or else of one on the way to it."""
        rows = [row for row in body.rows[:0:-1] if len(parts) == 1 or matching(".".join(parts[:-1]), [row.table])]
        for row in rows:
            if found := matching(parts[-1], self._graph.schema[row.table].roles):
                return body.variable(row, found[0])
        known = [column for row in rows for column in self._graph.schema[row.table].roles]
        hint = suggestion(parts[-1], known) or f'text takes quotes: "{parts[-1]}"'
        raise Error(f"there is no column `{'.'.join(parts)}` here", span, hint)

    def _attribute(self, parts: list[str], span: Span) -> str:
        own = [path for path in self._graph.paths(0) if path]
        if self._ahead or not own:
            raise Error(f"`{'.'.join(parts)}` needs an aggregate around it, such as `count(…)` or `sum(…)`", span)
        if len(self.body.rows) == 1:
            self.body.follow(own[0][0], own_entity=True)
        return self._column_on(self.body, parts, span)


def follow(graph: Graph, start: Row, path: Path, past: bool = True) -> Body:
    body = Body(graph, start)
    for length, hop in enumerate(path, 1):
        body.follow(hop, graph.is_own_entity(path[:length]), past)
    return body


def _in_our_spelling(found: re.Match[str]) -> str:
    """SQL's single quotes and `<>`, which are handier inside a shell's double quotes."""
    if found[2]:
        return "!="
    return found[0] if found[1] is None else json.dumps(found[1].replace("''", "'"), ensure_ascii=False)
