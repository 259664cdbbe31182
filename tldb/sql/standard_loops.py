"""Recursion for databases whose recursive tables show a round only the rows of the round before it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sqlglot import exp

from tldb.ir.module import Definition
from tldb.ir.semiring import OR
from tldb.ir.types import BOOLEAN, INTEGER
from tldb.plan import recursion
from tldb.plan.steps import Method, Step, delta_name
from tldb.sql import trees
from tldb.sql.dialects.base import Recursion
from tldb.sql.loops import PROGRESS, Loop
from tldb.sql.trees import Sql, cast, column, literal, named, select, subquery, table, template

FRESH = "fresh"


def is_linear(step: Step) -> bool:
    """Whether each new row follows from one earlier row, so that a round needs no others."""
    members = [definition for definition in step.definitions if definition.name in step.outputs]
    reads_all = any(name in step.outputs for definition in step.definitions for name in definition.reads)
    return step.method is Method.SEMI_NAIVE and members[0].op is OR and not reads_all


class StandardLoop(Loop):
    """Unless a recursion is linear, each round gives its whole *state*: the slots, and how far it has come."""

    def query(self) -> Sql:
        ability, step = self._scope.dialect.recursion, self._step
        if ability is not Recursion.NONE and is_linear(step):
            return self._linear(ability is Recursion.LINEAR)
        if ability is not Recursion.LAST_ROUND:
            hint = "tldb can run it there itself: give it the Spark session or its URL as the database"
            if ability is Recursion.LINEAR:
                hint = "it takes only rules that have one recursive atom each"
            raise self._scope.dialect.refusal("the recursion", hint)
        first, following = self.first_state(), self.next_state((self._last,))
        if step.method is Method.ITERATED:
            progress = [column(name) for name in PROGRESS]
            body = trees.union([self._typed(first, *progress), self._round(self._typed(following, *progress))])
            return self._result(body, PROGRESS, where=[column("settled")])
        following = self._typed(following, column(FRESH), self._next_number())
        following.where(template(f"EXISTS(SELECT 1 FROM t WHERE {FRESH})", t=table(self._last)), copy=False)
        body = trees.union([self._typed(first, column(FRESH), cast(literal(0), INTEGER)), self._round(following)])
        final = template("rounds = (SELECT MAX(rounds) FROM t)", t=table(self._name))
        return self._result(body, (FRESH, "rounds"), where=[final])

    def first_state(self) -> Sql:
        if self._step.method is Method.ITERATED:
            return self._first_iteration()
        return self._merged(None, self._seeds())

    def next_state(self, last: tuple[str, ...], part: tuple[int, int] = (0, 1)) -> Sql:
        """Of a semi-naive round in DuckDB, `part` takes one of so many shares of the keys."""
        if self._step.method is Method.ITERATED:
            return self._next_iteration(last)
        relations = {output: self.relation(output).at(*last) for output in self._step.outputs}
        for output, whole in list(relations.items()):
            fresh = trees.conjunction([column(FRESH), *([] if whole.only is None else [whole.only.copy()])])
            relations[delta_name(output)] = replace(whole, only=fresh)
        merged = self._merged(last, self._found(relations))
        keys = ", ".join(slot for slot in self._slots if not slot.startswith("value"))
        return merged.where(template(f"HASH({keys}) % {part[1]} = {part[0]}"), copy=False) if part[1] > 1 else merged

    def has_ended(self, fetch: Callable[[Sql], Any], state: tuple[str, ...], rounds: int) -> bool:
        """Of a stored state. Raises the failure if the rounds have passed their limits."""
        if self._step.method is Method.ITERATED:  # its rounds fail by themselves
            return bool(fetch(template("SELECT settled FROM t LIMIT 1", t=table(*state)))[0][0])
        ((fresh, rows),) = fetch(
            template(f"SELECT COUNT(CASE WHEN {FRESH} THEN 1 END), COUNT(*) FROM t", t=table(*state))
        )
        too_many = self._step.invents and rows > recursion.MOST_INVENTED_ROWS
        if fresh and self._may_not_end and (too_many or rounds > self._settings.growth_rounds):
            raise self.failure
        return not fresh

    @property
    def _may_not_end(self) -> bool:
        """Of a semi-naive recursion."""
        return self._step.invents or self._members[0].op is not OR

    @property
    def _last(self) -> str:
        return f"{self._name}.last"

    def _merged(self, last: tuple[str, ...] | None, found: Sql) -> exp.Select:
        """Each key once, with its best value, and whether the round has found or improved it."""
        parts = [select([*map(column, self._slots), named(literal(False), "known")], subquery(found, "found"))]
        if last:
            parts.append(select([*map(column, self._slots), literal(True)], table(*last)))
        keys = [slot for slot in self._slots if not slot.startswith("value")]
        columns, fresh = {key: column(key) for key in keys}, template("NOT BOOL_OR(known)")
        for slot in self._slots.keys() - columns.keys():
            best, before = (
                self._scope.dialect.aggregate(self._members[0].op, value, self._slots[slot])
                for value in (column(slot), template("CASE WHEN known THEN v END", v=column(slot)))
            )
            columns[slot], fresh = best, template("best IS DISTINCT FROM before", best=best, before=before)
        merged = [*(named(columns[slot], slot) for slot in self._slots), named(fresh, FRESH)]
        return select(merged, subquery(trees.union(parts), "candidates")).group_by(*map(column, keys), copy=False)

    def _typed(self, rows: Sql, *more: Sql) -> exp.Select:
        """PostgreSQL wants the very same types of the first round and the later ones."""
        slots = [named(cast(column(slot), type_), slot) for slot, type_ in self._slots.items()]
        counted = [cast(part.copy(), INTEGER) if part.name in ("rounds", "stale") else part.copy() for part in more]
        return select([*slots, *counted], subquery(rows, "state"))

    def _round(self, query: Sql) -> Sql:
        """The recursive table may be named only once, but a copy of it as often as need be."""
        copy = trees.common_table(self._last, select([exp.Star()], table(self._name)))
        return exp.Subquery(this=trees.with_tables(query, [copy]))

    def _next_number(self) -> Sql:
        number = "MAX(rounds) + 1"
        if self._may_not_end:
            number = f"CASE WHEN MAX(rounds) > {self._settings.growth_rounds:d} THEN failure ELSE {number} END"
        failure = self._scope.dialect.failure(self.failure.message, INTEGER)
        return template(f"(SELECT {number} FROM t)", t=table(self._last), failure=failure)

    def _linear(self, row_by_row: bool) -> Sql:
        """UNION keeps the rows that are new. `row_by_row`: each rule must read the recursive table itself."""
        step, most = self._step, recursion.MOST_INVENTED_ROWS
        direct = row_by_row or [len(definition.clauses) for definition in step.definitions] == [1]
        last = self._name if direct else self._last
        relations = {delta_name(output): self.relation(output).at(last) for output in step.outputs}
        if row_by_row:
            rules = map(self._unnested, self._matches(self._members, self._scope.extended(relations)))
            body: Sql = select([exp.Star()], subquery(self._seeds(), "seeds"))
            for rule in rules:
                body = exp.Union(this=body, expression=rule, distinct=True)
            body.set("limit", exp.Limit(expression=literal(most + 1)) if step.invents else None)
        else:
            rounds = self._typed(self._found(relations))
            body = trees.union([self._typed(self._seeds()), rounds if direct else self._round(rounds)], distinct=True)
        bounded = template(
            f"""(SELECT CASE WHEN COUNT(*) > {most} THEN failure ELSE TRUE END
                FROM (SELECT 1 FROM t LIMIT {most + 1}) AS t1)""",
            t=table(self._name),
            failure=self._scope.dialect.failure(runaway(self._members[0]), BOOLEAN),
        )
        return self._result(body, (), where=[bounded] if step.invents else [])

    def _unnested(self, rule: Sql) -> Sql:
        """The rule, with the choice of a member moved from a subquery into its own WHERE."""
        assert isinstance(rule, exp.Select)
        for source in [rule.args["from_"].this, *(join.this for join in rule.args["joins"])]:
            if isinstance(source, exp.Subquery) and (own := source.find(exp.Table)) and own.name == self._name:
                chosen = source.this.args["where"].this
                chosen.this.set("table", source.args["alias"].this.copy())
                own.set("alias", source.args["alias"])
                source.replace(own)
                rule.where(chosen, copy=False)
        return rule


def runaway(member: Definition) -> str:
    return f"the recursion of `{member.owner}` reaches no fixpoint within {recursion.MOST_INVENTED_ROWS:,} rows"
