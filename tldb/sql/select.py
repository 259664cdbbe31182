"""Definitions as SELECT statements."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from sqlglot import exp

from tldb.ir.body import schedule
from tldb.ir.expr import (
    ONE,
    TRUE,
    Const,
    Var,
    Wildcard,
    joined,
    keys_of,
    unique,
    variables,
)
from tldb.ir.module import Clause, Definition, Signature, distinct_names
from tldb.ir.semiring import OR, SUM
from tldb.ir.types import INTEGER
from tldb.plan.siblings import Sibling
from tldb.sql import trees
from tldb.sql.matches import Matches, Scope
from tldb.sql.trees import Sql, cast, column, conjunction, literal, named

VALUE = "value"

_MOST_FILTERS = 8  # alternatives, beyond which testing them costs more than dropping rows early gains


def column_names(definition: Definition) -> tuple[str, ...]:
    return definition.columns + (() if definition.op is OR else (VALUE,))


def definition_query(definition: Definition, scope: Scope) -> Sql:
    """One row for each element that the definition lists, or if it is a bag for each match."""
    signature, names, op = scope.module.signatures[definition.name], column_names(definition), definition.op
    if len(definition.clauses) == 1 and (
        signature.bag or _one_match_each(definition.clauses[0], scope.module.signatures)
    ):
        return clause_query(definition.clauses[0], signature, names, scope)
    queries = [clause_query(clause, signature, names, scope) for clause in definition.clauses]
    if op is OR:
        if not _disjoint(definition.clauses):
            return trees.union(queries, distinct=True)
        for query, clause in zip(queries, definition.clauses):
            query.set("distinct", None if _one_match_each(clause, scope.module.signatures) else exp.Distinct())
        return trees.union(queries)
    query = queries[0]
    if len(queries) > 1:
        query = trees.select([column(name) for name in names], trees.subquery(trees.union(queries), "terms"))
    *keys, value = query.expressions
    return _grouped(query, keys, [named(_aggregate(definition, value.unalias(), scope), VALUE)])


def siblings_query(named_siblings: Mapping[str, Sibling], keys: Sequence[str], scope: Scope) -> Sql:
    """The keys under these names, and a column for each sibling."""
    siblings = list(named_siblings.values())
    family = siblings[0].family
    common = [test for test in siblings[0].filters if all(test in sibling.filters for sibling in siblings)]
    own = [tuple(test for test in sibling.filters if test not in common) for sibling in siblings]
    weakest = [tests for tests in unique(own) if not any(set(other) < set(tests) for other in set(own))]
    wanted = joined("or", [joined("and", tests, TRUE) for tests in weakest], Const(False))
    common += [wanted] if wanted != TRUE and len(weakest) <= _MOST_FILTERS else []
    matches = Matches(Clause(family.head, None, (*family.join, *common)), scope)
    columns = {name: matches.key(arg, type_) for name, arg, type_ in zip(keys, family.head, family.keys)}
    names: dict[object, str] = {}

    def computed_once(key: object, build: Callable[[], Sql]) -> Sql:
        if key not in names:
            (names[key],) = distinct_names([f"c{len(names)}"], keys)
            columns[names[key]] = build()
        return column(names[key])

    totals = []
    for (title, sibling), tests in zip(named_siblings.items(), own):
        type_ = scope.module.signatures[sibling.definition.name].columns[-1]
        value = computed_once((sibling.value, type_), partial(matches.exactly, sibling.value, type_))
        if tests:  # DuckDB does this many times faster than FILTER
            passes = conjunction(computed_once(test, partial(matches.condition, test)) for test in tests)
            value = exp.Case(ifs=[exp.If(this=passes, true=value)])
        totals.append(named(_aggregate(sibling.definition, value, scope, skips=bool(tests)), title))
    rows = matches.select([named(value, name) for name, value in columns.items()])
    return _grouped(trees.select([], trees.subquery(rows, "matches")), list(map(column, keys)), totals)


def _aggregate(definition: Definition, value: Sql, scope: Scope, skips: bool = False) -> Sql:
    """NULL if it gets no value. `skips`: some rows give it none."""
    op, type_ = definition.op, scope.module.signatures[definition.name].columns[-1]
    if op is SUM and [clause.value for clause in definition.clauses] == [ONE] and type_ == INTEGER:
        return exp.Nullif(this=exp.Count(this=value), expression=literal(0)) if skips else exp.Count(this=exp.Star())
    total = scope.dialect.aggregate(op, value, type_)
    return cast(total, type_) if op is SUM and type_.kind == "integer" else total


def _grouped(query: Sql, keys: Sequence[Sql], totals: Sequence[Sql]) -> Sql:
    query.set("expressions", [*keys, *totals])
    if keys:
        query.set("group", exp.Group(expressions=[literal(k + 1) for k in range(len(keys))]))
    else:
        query.set("having", exp.Having(this=trees.template("COUNT(*) > 0")))
    return query


def clause_query(clause: Clause, signature: Signature, names: Sequence[str], scope: Scope) -> exp.Select:
    """One row for each match that gives a value."""
    matches = Matches(clause, scope)
    columns = [matches.key(arg, type_) for arg, type_ in zip(clause.head, signature.keys)]
    if clause.value is not None and signature.value is not None:
        columns.append(matches.exactly(clause.value, signature.value))
        matches.where += matches.not_null(clause.value)
    return matches.select([named(value, name) for value, name in zip(columns, names)])


def _disjoint(clauses: Sequence[Clause]) -> bool:
    """Whether no two clauses can give the same row, since each has a constant of its own in some column."""
    columns = zip(*(clause.head for clause in clauses))
    constants = ({arg.value for arg in args if isinstance(arg, Const) and arg.kind in (int, str)} for args in columns)
    return len(clauses) == 1 or any(len(values) == len(clauses) for values in constants)


def _one_match_each(clause: Clause, signatures: Mapping[str, Signature]) -> bool:
    plan = schedule(clause.body)
    enumerated = {*keys_of(*plan.atoms), *variables(*(part.args[0] for part in plan.binders if part.name == "in"))}
    repeats = any(signatures[atom.name].bag or Wildcard() in atom.args for atom in plan.atoms)
    return not repeats and all(Var(name) in clause.head for name in enumerated)
