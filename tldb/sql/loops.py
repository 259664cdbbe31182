"""Recursive steps as recursive common table expressions. The members of a recursion share one table."""

from __future__ import annotations

import math
from collections.abc import Sequence

from sqlglot import exp

from tldb.ir.module import Definition, Signature
from tldb.ir.semiring import OR, SUM
from tldb.ir.types import FLOAT, INTEGER, TEXT, Type
from tldb.plan.recursion import MOST_IMPROVEMENTS, MOST_INVENTED_ROWS, no_fixpoint
from tldb.plan.steps import Method, Step, delta_name
from tldb.settings import Settings
from tldb.sql import trees
from tldb.sql.dialects.base import AGGREGATES, Pair
from tldb.sql.matches import Scope
from tldb.sql.select import clause_query, column_names, definition_query
from tldb.sql.trees import Relation, Sql, cast, column, common_table, literal, named, select, table, template

_MEMBER, _STATUS = "member", -1
_COUNTERS = ("rounds", "work")
_COUNTED_ROUND = """
    SELECT * FROM found CROSS JOIN (
        SELECT CASE WHEN MAX(rounds) >= most_rounds OR MAX(work) >= most_work THEN ERROR(why) ELSE MAX(rounds) + 1 END,
            MAX(work) + SUM(size)
        FROM loop
    )"""
# One round may join a great many rows to find a few.
_BOUNDED_ROUND = "SELECT * FROM found QUALIFY CASE WHEN ROW_NUMBER() OVER () > most THEN ERROR(why) ELSE TRUE END"
PROGRESS = ("rounds", "stale", "settled")
_STATUS_ROW = f"""
    SELECT
        CASE WHEN stale >= most_stale OR rounds >= most_rounds OR (broken AND NOT moved) THEN failure
            ELSE rounds + 1 END AS rounds,
        CASE WHEN grown > 0 THEN 0 ELSE stale + 1 END AS stale,
        NOT moved AS settled
    FROM loop CROSS JOIN (
        SELECT COALESCE(BOOL_OR(moved), FALSE) AS moved, COALESCE(BOOL_OR(broken), FALSE) AS broken, SUM(grown) AS grown
        FROM changes
    ) AS summary
    WHERE {_MEMBER} = {_STATUS} AND NOT settled"""


class Loop:
    """The table has a column, or slot, for each key and value that the members need. Those of one type are shared."""

    def __init__(self, step: Step, name: str, scope: Scope, settings: Settings) -> None:
        self._step, self._name, self._scope, self._settings = step, name, scope, settings
        self.failure = no_fixpoint(step, settings)  # what it means if the query raises this error's message
        self._members = [definition for definition in step.definitions if definition.name in step.outputs]
        alone = step.method is Method.SEMI_NAIVE and len(self._members) == 1 and self._members[0].arity
        self._slots: dict[str, Type] = {} if alone else {_MEMBER: INTEGER}
        self._used = {output: self._place(scope.module.signatures[output]) for output in step.outputs}

    def relation(self, member: str, *schema: str) -> Relation:
        only = trees.binary(exp.EQ, column(_MEMBER), literal(self._step.outputs.index(member)))
        return Relation((*schema, self._name), self._used[member], only if _MEMBER in self._slots else None)

    def query(self) -> Sql:
        """The fixpoint. `relation` finds each member in it."""
        if self._step.method is Method.SEMI_NAIVE:
            return self._semi_naive()
        body = trees.union([self._first_iteration(), exp.Subquery(this=self._next_iteration((self._name,)))])
        return self._result(body, PROGRESS, where=[column("settled")])

    def _semi_naive(self) -> Sql:
        """DuckDB gives each round the new rows under the table's name, and all of them under `recurring`."""
        step = self._step
        relations = {output: self.relation(output, "recurring") for output in step.outputs}
        relations |= {delta_name(output): self.relation(output) for output in step.outputs}
        start, rounds = self._seeds(), self._found(relations)
        keys = self._counting_keys() if step.invents or self._members[0].op is not OR else []
        if keys:
            start = template("SELECT *, 0, CAST(0 AS BIGINT) FROM q", q=trees.subquery(start, "seeds"))
            why = literal(self.failure.message)
            if step.invents and any(name in step.outputs for d in step.definitions for name in d.reads):
                found = trees.subquery(rounds, "found")
                rounds = template(_BOUNDED_ROUND, found=found, most=literal(2 * MOST_INVENTED_ROWS), why=why)
            texts = (slot for slot, type_ in self._slots.items() if type_ == TEXT)
            rounds = template(
                _COUNTED_ROUND,
                found=trees.subquery(rounds, "found"),
                loop=table(self._name),
                most_rounds=literal(self._settings.growth_rounds),
                most_work=literal(MOST_INVENTED_ROWS if step.invents else MOST_IMPROVEMENTS),
                size=template(" + ".join(["1", *(f"COALESCE(STRLEN({slot}), 0) // 16" for slot in texts)])),
                why=why,
            )
        body = exp.Union(this=exp.Subquery(this=start), expression=exp.Subquery(this=rounds), distinct=True)
        return self._result(body, _COUNTERS if keys else (), keys=keys)

    def _seeds(self) -> Sql:
        nothing = select(self._row(None, []), where=[literal(False)])
        return trees.union(self._matches(self._step.seeds, self._scope) or [nothing])

    def _found(self, relations: dict[str, Relation]) -> Sql:
        """What a semi-naive round finds, given where the members and their new rows are."""
        step = self._step
        helpers = self._common_tables([d for d in step.definitions if d.name not in step.outputs], relations)
        return trees.with_tables(trees.union(self._matches(self._members, self._scope.extended(relations))), helpers)

    def _counting_keys(self) -> list[Sql]:
        """For USING KEY: keeps each key's best value, and counters that never make an old row look new."""
        op = self._members[0].op
        keys = [column(slot) for slot in self._slots if not slot.startswith("value")]
        if op is OR:
            return [*keys, *(template(f"MIN({counter})") for counter in _COUNTERS)]
        value = column(self._used[self._members[0].name][-1])
        counters = [template(f"ARG_{op.name}({counter}, v)", v=value) for counter in _COUNTERS]
        return [*keys, AGGREGATES[op](this=value), *counters]

    def _first_iteration(self) -> Sql:
        return select([*self._row(None, []), *map(named, map(literal, (0, 0, False)), PROGRESS)])

    def _next_iteration(self, last: tuple[str, ...]) -> Sql:
        """Each round gives all the members anew, and a status row. Only the round that has settled is kept."""
        settings, status = self._settings, Relation((f"{self._name}.status",), ())
        old = {output: self.relation(output).at(*last) for output in self._step.outputs}
        tables = self._common_tables(self._step.definitions, relations := dict(old))
        changes = [_change(d, old[d.name], relations[d.name], self._scope, settings) for d in self._members]
        status_row = template(
            _STATUS_ROW,
            loop=table(*last),
            changes=trees.subquery(trees.union(changes), "changes"),
            most_stale=literal(settings.iteration_rounds),
            most_rounds=literal(max(settings.growth_rounds, settings.iteration_rounds)),
            failure=self._scope.dialect.failure(self.failure.message, INTEGER),
        )
        tables.append(common_table(status.path[0], status_row))

        def rows(member: str | None) -> Sql:
            values = [column(name, "member") for name in relations[member].columns] if member else []
            progress = [column(name, "status") for name in PROGRESS]
            query = select([*self._row(member, values), *progress], status.aliased("status"))
            if member:
                query.set("joins", [exp.Join(this=relations[member].aliased("member"), kind="CROSS")])
            return query

        return trees.with_tables(trees.union([rows(member) for member in (None, *self._step.outputs)]), tables)

    def _result(self, body: Sql, extra: Sequence[str], keys: Sequence[Sql] = (), where: Sequence[Sql] = ()) -> Sql:
        recursion = common_table(self._name, body, [*self._slots, *extra])
        recursion.set("key_expressions", list(keys))
        result = select(list(map(column, self._slots)), table(self._name), where)
        return trees.with_tables(result, [recursion], recursive=True)

    def _common_tables(self, definitions: Sequence[Definition], relations: dict[str, Relation]) -> list[exp.CTE]:
        """Definitions within a round. What comes after one reads it from its table, which `relations` gains."""
        tables = []
        for number, definition in enumerate(definitions, 1):
            name = f"{self._name}{number}"
            tables.append(common_table(name, definition_query(definition, self._scope.extended(relations))))
            relations[definition.name] = Relation((name,), column_names(definition))
        return tables

    def _place(self, signature: Signature) -> tuple[str, ...]:
        used: list[str] = []
        for k, type_ in enumerate(signature.columns):
            prefix = "key" if k < len(signature.keys) else "value"
            free = (slot for slot, held in self._slots.items() if held == type_ and slot.startswith(prefix))
            used.append(next((slot for slot in free if slot not in used), f"{prefix}{len(self._slots)}"))
            self._slots[used[-1]] = type_
        return tuple(used)

    def _row(self, member: str | None, values: Sequence[Sql]) -> list[Sql]:
        """A member's values in their slots, or with no member a row of NULL."""
        filled = dict(zip(self._used[member], values)) if member else {}
        filled[_MEMBER] = cast(literal(self._step.outputs.index(member) if member else _STATUS), INTEGER)
        return [named(filled.get(slot) or cast(literal(None), type_), slot) for slot, type_ in self._slots.items()]

    def _matches(self, definitions: Sequence[Definition], scope: Scope) -> list[Sql]:
        """A query for each clause, which gives rows of the table."""
        queries: list[Sql] = []
        for definition in definitions:
            for clause in definition.clauses:
                signature = scope.module.signatures[definition.name]
                queries.append(query := clause_query(clause, signature, self._used[definition.name], scope))
                query.set("expressions", self._row(definition.name, [part.unalias() for part in query.expressions]))
        return queries


def _change(member: Definition, old: Relation, new: Relation, scope: Scope, settings: Settings) -> Sql:
    """For each element of either round: whether it has moved, is no finite number, or is new (1) or gone (-1)."""

    def side(relation: Relation, alias: str) -> Sql:
        keys = [named(column(slot), f"key{k}") for k, slot in enumerate(relation.columns[: member.arity])]
        value = literal(True) if member.op is OR else column(relation.columns[-1])
        return trees.subquery(select([*keys, named(value, "value")], relation.aliased("rows")), alias)

    dialect, signature = scope.dialect, scope.module.signatures[member.name]
    moved, broken = "new.value IS DISTINCT FROM old.value", "FALSE"
    if signature.value == FLOAT:  # NaN is the greatest float, so it is not less than infinity
        scale = "(SELECT MAX(ABS(value)) FROM scale WHERE ABS(value) < inf)"
        close = f"ABS(new.value) < inf AND ABS(new.value - old.value) <= relative * ABS(new.value) + noise * {scale}"
        moved += f" AND NOT COALESCE({close}, FALSE)"
        broken = "NOT ABS(new.value) < inf" if member.op is SUM else "new.value > inf"
    keys = [Pair(column(f"key{k}", "new"), column(f"key{k}", "old"), key, True) for k, key in enumerate(signature.keys)]
    relative, noise = map(literal, settings.convergence("float64"))
    return template(
        f"""SELECT {moved} AS moved, {broken} AS broken,
            CASE WHEN old.value IS NULL THEN 1 WHEN new.value IS NULL THEN -1 ELSE 0 END AS grown
            FROM new FULL JOIN old ON same""",
        new=side(new, "new"),
        old=side(old, "old"),
        scale=side(new, "scale"),
        same=trees.conjunction(dialect.equalities(keys)),
        relative=relative,
        noise=noise,
        inf=literal(math.inf),
    )
