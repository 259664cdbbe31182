"""Recursive steps as recursive common table expressions. The members of a recursion share one table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from tldb.errors import Error
from tldb.ir.module import Definition, Signature
from tldb.ir.semiring import MIN, OR, SUM
from tldb.ir.types import FLOAT, INTEGER, Type
from tldb.plan.recursion import MOST_IMPROVEMENTS, MOST_INVENTED_ROWS, no_fixpoint
from tldb.plan.steps import Step, delta_name
from tldb.settings import Settings
from tldb.sql import trees
from tldb.sql.select import AGGREGATES, Scope, clause_query, column_names, definition_query
from tldb.sql.trees import Relation, Sql, cast, column, common_table, literal, named, select, table, template

_MEMBER, _STATUS = "member", -1


@dataclass(frozen=True)
class Loop:
    query: Sql
    outputs: dict[str, Relation]  # within the query's result, wherever that is put
    failure: Error | None  # what it means if the query raises this error's message


class _SharedTable:
    """A column for each key and value that the members need, used by as many of them as have its type."""

    def __init__(self, name: str, members: Sequence[Definition], scope: Scope, tagged: bool) -> None:
        self.name, self._scope, self._tagged = name, scope, tagged
        self._tags = {member.name: tag for tag, member in enumerate(members)}
        self.slots: dict[str, Type] = {_MEMBER: INTEGER} if tagged else {}
        self.used = {member.name: self._place(member, scope.module.signatures[member.name]) for member in members}

    def _place(self, member: Definition, signature: Signature) -> tuple[str, ...]:
        used: list[str] = []
        for k, type_ in enumerate((*signature.keys, *filter(None, [signature.value]))):
            prefix = "key" if k < len(signature.keys) else "value"
            free = (slot for slot, held in self.slots.items() if held == type_ and slot.startswith(prefix))
            used.append(next((slot for slot in free if slot not in used), f"{prefix}{len(self.slots)}"))
            self.slots[used[-1]] = type_
        return tuple(used)

    def relation(self, member: str, *path: str) -> Relation:
        only = trees.binary(exp.EQ, column(_MEMBER), literal(self._tags[member])) if self._tagged else None
        return Relation((*path, self.name), self.used[member], only)

    def row(self, member: str | None, values: Sequence[Sql]) -> list[Sql]:
        """A member's values in their slots, or with no member a row of NULL."""
        filled = dict(zip(self.used[member], values)) if member else {}
        filled[_MEMBER] = cast(literal(self._tags[member] if member else _STATUS), INTEGER)
        return [named(filled.get(slot) or cast(literal(None), type_), slot) for slot, type_ in self.slots.items()]

    def matches(self, definitions: Sequence[Definition], scope: Scope) -> list[Sql]:
        """A query for each clause, which gives rows of this table."""
        queries: list[Sql] = []
        for definition in definitions:
            for clause in definition.clauses:
                signature = scope.module.signatures[definition.name]
                queries.append(query := clause_query(clause, signature, self.used[definition.name], scope))
                query.set("expressions", self.row(definition.name, [part.unalias() for part in query.expressions]))
        return queries


def semi_naive(step: Step, name: str, scope: Scope, settings: Settings) -> Loop:
    """DuckDB gives each round the new rows under the table's name, and all of them under `recurring`."""
    members = [definition for definition in step.definitions if definition.name in step.outputs]
    shared = _SharedTable(name, members, scope, tagged=len(members) > 1 or not members[0].arity)
    relations = {output: shared.relation(output, "recurring") for output in step.outputs}
    relations |= {delta_name(output): shared.relation(output) for output in step.outputs}
    inner = scope.extended(relations)
    helpers = [_local(d, f"{name}.{k}", inner, relations) for k, d in enumerate(step.definitions) if d not in members]
    start = trees.union(shared.matches(step.seeds, scope) or [select(shared.row(None, []), where=[literal(False)])])
    rounds = trees.with_tables(trees.union(shared.matches(members, inner)), helpers)
    op, slots = members[0].op, list(shared.slots)
    failure, keys = None, None
    if step.invents or op is not OR:
        failure = no_fixpoint(step, settings)
        limits = literal(settings.growth_rounds), literal(MOST_INVENTED_ROWS if op is OR else MOST_IMPROVEMENTS)
        start = template("SELECT *, 0 AS rounds, CAST(0 AS BIGINT) AS work FROM q", q=trees.subquery(start, "seeds"))
        parts = {"loop": table(name), "most_rounds": limits[0], "most_work": limits[1], "why": literal(failure.message)}
        rounds = template(_COUNTED_ROUND, found=trees.subquery(rounds, "found"), **parts)
        keys = [column(slot) for slot in slots if not slot.startswith("value")]
        if op is OR:
            keys += [template("MIN(rounds)"), template("MIN(work)")]
        else:
            value, best = column(shared.used[members[0].name][-1]), "ARG_MIN" if op is MIN else "ARG_MAX"
            keys.append(AGGREGATES[op](this=value))
            keys += [template(f"{best}({counter}, v)", v=value) for counter in ("rounds", "work")]
    body = exp.Union(this=exp.Subquery(this=start), expression=exp.Subquery(this=rounds), distinct=True)
    recursion = common_table(name, body, [*slots, *(("rounds", "work") if keys else ())])
    recursion.set("key_expressions", keys)
    query = trees.with_tables(select(list(map(column, slots)), table(name)), [recursion], recursive=True)
    return Loop(query, {output: shared.relation(output) for output in step.outputs}, failure)


_COUNTED_ROUND = """
    SELECT * FROM found CROSS JOIN (
        SELECT CASE WHEN MAX(rounds) >= most_rounds OR MAX(work) >= most_work THEN ERROR(why) ELSE MAX(rounds) + 1 END,
            MAX(work) + COUNT(*)
        FROM loop
    )"""


def iterated(step: Step, name: str, scope: Scope, settings: Settings) -> Loop:
    """Each round gives all the members anew, and a status row. Only the round that has settled is kept."""
    members = [definition for definition in step.definitions if definition.name in step.outputs]
    shared = _SharedTable(name, members, scope, tagged=True)
    before = {output: shared.relation(output) for output in step.outputs}
    relations = dict(before)
    inner = scope.extended(relations)
    tables = [_local(d, f"{name}.{k}", inner, relations) for k, d in enumerate(step.definitions)]
    failure = no_fixpoint(step, settings)
    changes = [_change(d, before[d.name], relations[d.name], scope, settings) for d in members]
    status = template(
        _STATUS_ROW,
        loop=table(name),
        changes=trees.subquery(trees.union(changes), "changes"),
        most_stale=literal(settings.iteration_rounds),
        most_rounds=literal(max(settings.growth_rounds, settings.iteration_rounds)),
        why=literal(failure.message),
    )
    tables.append(common_table(f"{name}.status", status))
    progress = ["rounds", "stale", "settled"]
    rows = [select([*shared.row(None, []), *map(column, progress)], table(f"{name}.status"))]
    for output in step.outputs:
        values = shared.row(output, [column(slot, "member") for slot in relations[output].columns])
        rows.append(select([*values, *(column(c, "status") for c in progress)], relations[output].aliased("member")))
        rows[-1].set("joins", [exp.Join(this=Relation((f"{name}.status",), ()).aliased("status"), kind="CROSS")])
    start = select([*shared.row(None, []), literal(0), literal(0), literal(False)])
    body = trees.union([start, exp.Subquery(this=trees.with_tables(trees.union(rows), tables))])
    result = select(list(map(column, shared.slots)), table(name), where=[column("settled")])
    query = trees.with_tables(result, [common_table(name, body, [*shared.slots, *progress])], recursive=True)
    return Loop(query, before, failure)


_STATUS_ROW = f"""
    SELECT
        CASE WHEN stale >= most_stale OR rounds >= most_rounds OR (broken AND NOT moved) THEN ERROR(why)
            ELSE rounds + 1 END AS rounds,
        CASE WHEN grown > 0 THEN 0 ELSE stale + 1 END AS stale,
        NOT moved AS settled
    FROM loop CROSS JOIN (
        SELECT COALESCE(BOOL_OR(moved), FALSE) AS moved, COALESCE(BOOL_OR(broken), FALSE) AS broken, SUM(grown) AS grown
        FROM changes
    )
    WHERE {_MEMBER} = {_STATUS} AND NOT settled"""


def _change(member: Definition, old: Relation, new: Relation, scope: Scope, settings: Settings) -> Sql:
    """For each element of either round: whether it has moved, is no finite number, or is new (1) or gone (-1)."""

    def side(relation: Relation, alias: str) -> Sql:
        keys = [named(column(slot), f"key{k}") for k, slot in enumerate(relation.columns[: member.arity])]
        value = literal(True) if member.op is OR else column(relation.columns[-1])
        return trees.subquery(select([*keys, named(value, "value")], relation.aliased("rows")), alias)

    moved, broken = "new.value IS DISTINCT FROM old.value", "FALSE"
    if scope.module.signatures[member.name].value == FLOAT:
        scale = "(SELECT MAX(ABS(value)) FROM scale WHERE ISFINITE(value))"
        close = f"ISFINITE(new.value) AND ABS(new.value - old.value) <= relative * ABS(new.value) + noise * {scale}"
        moved += f" AND NOT COALESCE({close}, FALSE)"
        broken = "NOT ISFINITE(new.value)" if member.op is SUM else "ISNAN(new.value)"
    same = " AND ".join(f"new.key{k} IS NOT DISTINCT FROM old.key{k}" for k in range(member.arity)) or "TRUE"
    relative, noise = map(literal, settings.convergence("float64"))
    return template(
        f"""SELECT {moved} AS moved, {broken} AS broken,
            CASE WHEN old.value IS NULL THEN 1 WHEN new.value IS NULL THEN -1 ELSE 0 END AS grown
            FROM new FULL JOIN old ON {same}""",
        new=side(new, "new"),
        old=side(old, "old"),
        scale=side(new, "scale"),
        relative=relative,
        noise=noise,
    )


def _local(definition: Definition, name: str, scope: Scope, relations: dict[str, Relation]) -> exp.CTE:
    """A definition within a round. From here on, the round reads it from this table."""
    result = common_table(name, definition_query(definition, scope))
    relations[definition.name] = Relation((name,), column_names(definition))
    return result
