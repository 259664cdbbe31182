"""One run of a program, to which further definitions and questions about matches can be put."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from tldb.analysis.build import Compiled
from tldb.errors import Error
from tldb.ir import types
from tldb.ir.body import schedule
from tldb.ir.expr import Atom, Call, Expr, Read, Var, Wildcard, accesses, as_vars, call, unique, variables
from tldb.ir.graph import postorder, strata
from tldb.ir.module import Array, Clause, Definition, Signature, Table, dependencies
from tldb.ir.semiring import AVG, MIN, OR, SUM, Semiring
from tldb.ir.typing import Typing
from tldb.plan.in_sql import plain_recursion
from tldb.plan.steps import Method, Step
from tldb.run.job import Job
from tldb.sql import trees
from tldb.sql.select import clause_query
from tldb.why.values import Keys, castable, identity, spelled, type_of

Values = Mapping[Expr, Any]  # in one match: of each variable, of each argument of an atom, and of what is read

_FIRST_MATCHES = """
    SELECT * EXCLUDE (place) FROM (
        SELECT *, COUNT(*) OVER ({partition}) AS count, {total} OVER ({partition}) AS total,
            ROW_NUMBER() OVER ({partition} ORDER BY {order}) AS place
        FROM matches
    ) WHERE place <= {most} ORDER BY {order}"""


@dataclass
class Found:
    """What a clause gives to one element."""

    count: int
    total: Any  # of the values of all the matches, where they are numbers to be added
    first: list[Values]


class Inquiry:
    def __init__(self, job: Job, compiled: Compiled, targets: Sequence[str]) -> None:
        self.entries, self.definitions = compiled.module.entries, compiled.module.definitions
        dense = any(isinstance(entry, Array) for entry in self.entries.values())
        if job.settings.engine == "auto" and not dense:  # SQL computes a relation only once it is asked for
            job = replace(job, settings=replace(job.settings, engine="sql"))
        for table in (entry for entry in self.entries.values() if isinstance(entry, Table)):
            job.session.locate(table.name)  # fetches all of a remote one, since proofs show whole rows and failed ones
        self._run = job.run(compiled, targets)
        self.signatures = self._run.module.signatures
        self._graph, self._numbers = dependencies(self.definitions), itertools.count(1)
        self._ready: set[str] = set()

    def declare(self, signature: Signature) -> str:
        """A new name, which no program can have."""
        self.signatures[name := f"why.{next(self._numbers)}"] = signature
        return name

    def given(self, name: str, rows: Sequence[Keys], positions: Iterable[int] | None = None) -> str:
        """A relation with these rows, which are keys of `name`, or those of its keys at some positions."""
        declared = self.signatures[name].keys
        columns = zip(range(len(declared)) if positions is None else positions, zip(*rows))
        keys = tuple(reduce(lambda met, key: _meet(name, met, key), column, declared[k]) for k, column in columns)
        relation = self.declare(Signature(keys))
        if keys:
            cells: list[Any] = [list(map(castable, row)) for row in rows]
            self._run.sql.add_rows(relation, [f"x{k}" for k in range(len(keys))], cells)
        else:
            self.define([Definition(relation, OR, (Clause((), None, ()),))])
        return relation

    def define(self, definitions: Sequence[Definition]) -> None:
        """Compute definitions in the core language, which may read each other. Their names must be declared."""
        own, sql = {definition.name: definition for definition in definitions}, self._run.sql
        self._prepare(name for definition in definitions for name in definition.reads if name not in own)
        self._run.module.entries |= own
        for names in strata(dependencies(own), own):
            stratum = [own[name] for name in names]
            if set(names).isdisjoint(stratum[0].reads):
                sql.add(Step("sql", Method.ONCE, tuple(names), tuple(stratum)))
            else:
                sql.add(replace(plain_recursion(stratum, self.signatures), outputs=tuple(names), invents=False))
            sql.store(names)

    def matches(self, clause: Clause, most: int = 1, op: Semiring = OR, also: Sequence[Expr] = ()) -> dict[Keys, Found]:
        """For each head that a core clause gives, the matches that count most under the operator."""
        looked_at = list(accesses(*clause.parts, *also))
        arguments = (arg for access in looked_at for arg in access.args if arg != Wildcard())
        reads = (access for access in looked_at if isinstance(access, Read))
        asked = unique([*clause.head, *as_vars(clause.variables), *arguments, *reads, *also])
        clause, head = replace(clause, head=asked), clause.head
        self._prepare(clause.reads)
        typing = Typing(clause, self.signatures)
        value = None if clause.value is None else types.widened(typing.of(clause.value))
        signature = Signature(tuple(map(typing.of, asked)), value)
        names = [f"c{k}" for k in range(len(signature.columns))] or ["1"]
        adds = value is not None and value.numeric and op in (SUM, AVG)
        by_value = [f"ABS({names[-1]}) DESC" if adds else names[-1] + " DESC" * (op is not MIN)] if value else []
        latest = [f"{name} DESC" for name, type_ in zip(names, signature.keys) if type_.temporal]
        wrapper = _FIRST_MATCHES.format(
            total=f"SUM({names[-1]})" if adds else "MAX(NULL)",
            partition="PARTITION BY " + ", ".join(names[: len(unique(head))]) if head else "",
            order=", ".join([*by_value, *latest, *names]),
            most=most,
        )
        sql = self._run.sql
        found = trees.subquery(clause_query(clause, signature, names, sql.scope), "matches")
        table = sql.arrow(trees.template(wrapper, matches=found), clause.reads)
        exprs = (*asked, *(() if clause.value is None else (clause.value,)))
        result: dict[Keys, Found] = {}
        for *cells, count, total in zip(*(column.to_pylist() for column in table.columns)):
            values = dict(zip(exprs, cells))
            total = int(total) if value and adds and value.kind == "integer" else total
            result.setdefault(identity(values[arg] for arg in head), Found(count, total, [])).first.append(values)
        return result

    def example(self, body: Iterable[Expr], also: Sequence[Expr] = ()) -> Values | None:
        """One match of a body, if it has any."""
        found = self.matches(Clause((), None, tuple(body)), also=also)
        return found[()].first[0] if found else None

    def _prepare(self, names: Iterable[str]) -> None:
        """Store what these need, so that nothing is computed twice."""
        names, sql = list(names), self._run.sql
        needed = postorder(self._graph, names, self._ready)
        for name in names:
            if name in self._run.held or name in self._run.found:
                self._run.to_sql(name)
            elif name not in sql:  # it exists only within the rounds of a recursion
                self.define([self.definitions[name]])
        sql.store([name for name in (*needed, *names) if name in self.definitions and name in sql])


def among(relation: str, args: Iterable[Expr], rows: Iterable[Keys] | None, beside: Clause | None = None) -> list[Expr]:
    """Literals which say that a relation has these keys, NULL being a key like any other. The first is an atom.

    They are to be added `beside` a clause's body. Where `rows` are known to have no NULL, SQL joins on plain equality.
    """
    keys, tests = list(args), list[Expr]()
    nullable = [True] * len(keys) if rows is None else [None in column for column in zip(*rows)]
    computed = variables(*(binder.args[0] for binder in schedule(beside.body if beside else ()).binders))
    strict = variables(*(arg for arg, null in zip(keys, nullable) if isinstance(arg, Var) and not null))
    for k, arg in enumerate(keys):
        if nullable[k] and (isinstance(arg, Call | Read) or arg in as_vars(computed)):  # these find nothing at NULL
            keys[k] = key = Var(f"#key{k}")
            null_or_nan = (call("not", call("==", side, side)) for side in (arg, key))
            tests.append(call("or", call("==", arg, key), call("and", *null_or_nan)))
    return [Atom(relation, tuple(keys), frozenset(strict)), *tests]


def spread(clause: Clause, prefix: str = "#") -> Clause:
    """The clause with a variable for each `_` that it joins, so that a match tells whole rows."""
    fresh = (Var(f"{prefix}{number}") for number in itertools.count())
    body = (
        part.with_args([next(fresh) if arg == Wildcard() else arg for arg in part.args])
        if isinstance(part, Atom)
        else part
        for part in clause.body
    )
    return replace(clause, body=tuple(body))


def is_spread(arg: Expr) -> bool:
    return isinstance(arg, Var) and arg.name.startswith("#")


def _meet(name: str, column: types.Type, key: Any) -> types.Type:
    own = type_of(key)
    met = column if own.kind == column.kind == "timestamp" else types.common(column, own)
    if met is None:
        raise Error(f"{spelled(key)} is {own}, but `{name}` has {column} there")
    return met
