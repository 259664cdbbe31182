"""The matches of a clause's body, as the FROM and WHERE of a query."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from tldb.ir.body import schedule
from tldb.ir.expr import Access, Atom, Const, Expr, Read, Var, Wildcard, Window, is_call, keys_of, variables
from tldb.ir.module import Clause, Module, Table
from tldb.ir.types import BOOLEAN, FLOAT, INTEGER, TEXT, UNKNOWN, Type, common
from tldb.ir.typing import Typing
from tldb.sql import trees
from tldb.sql.dialects.base import DUCKDB, Dialect, Pair
from tldb.sql.scalars import Scalars
from tldb.sql.trees import Relation, Sql, binary, cast, column, conjunction, is_not_null, literal

_MOST_REPEATED_NODES = 20_000


@dataclass(frozen=True)
class Scope:
    """What a query can read."""

    module: Module
    relation: Callable[[str], Relation]
    dialect: Dialect = DUCKDB

    def extended(self, relations: Mapping[str, Relation]) -> Scope:
        return replace(self, relation=lambda name: relations.get(name) or self.relation(name))


class Matches(Scalars):
    """The FROM and WHERE of a clause. Asking for a value adds the look-ups that it needs."""

    def __init__(self, clause: Clause, scope: Scope) -> None:
        super().__init__(Typing(clause, scope.module.signatures), scope.dialect)
        self.where: list[Sql] = []
        self._scope, self._signatures = scope, scope.module.signatures
        self._source: Sql | None = None
        self._joins: list[exp.Join] = []
        self._variables: dict[str, Sql] = {}
        self._sources: list[dict[str, Sql]] = []  # for each table that is joined, its column for each variable
        self._joined: dict[Atom, str] = {}
        self._looked_up: dict[object, str] = {}
        self._aliases = 0
        plan = schedule(clause.body)
        self._not_null = {name for atom in plan.atoms for name in atom.strict}
        aliases = self._join_atoms(plan.atoms)
        for binder in plan.binders:
            self._bind(*binder.args)
        for atom, alias in zip(plan.atoms, aliases):
            fixed = [k for k, arg in enumerate(atom.args) if not isinstance(arg, Var | Wildcard)]
            self.where += self._equalities(atom, [self._pair(atom, alias, k) for k in fixed])
        self.where += map(self.condition, plan.conditions)

    def select(self, columns: Sequence[Sql]) -> exp.Select:
        query = trees.select(columns, self._source, self.where)
        query.set("joins", self._joins)
        return query

    def exactly(self, expr: Expr, type_: Type) -> Sql:
        """The value in this very type, where DuckDB would give a small number a narrower one."""
        value = self.value(expr, type_)
        sure = isinstance(value, exp.Column | exp.Cast) or type_ in (TEXT, BOOLEAN, FLOAT)
        return value if sure else cast(value, type_)

    def key(self, expr: Expr, type_: Type) -> Sql:
        value = self.exactly(expr, type_)
        return _without_negative_zero(value) if type_ == FLOAT and not isinstance(expr, Const) else value

    def computed_once(self, value: Sql) -> Sql:
        if not self.dialect.has_lateral:
            if sum(1 for _ in value.walk()) > _MOST_REPEATED_NODES:
                raise self.dialect.refusal(
                    "an expression that is nested so deeply", "give its parts names of their own"
                )
            return value
        alias = self._new_alias()
        part = trees.subquery(trees.select([trees.named(value, "value")]), alias)
        self._add(
            part if self._source is None else exp.Lateral(this=exp.Subquery(this=part.this), alias=part.args["alias"]),
            [],
        )
        return column("value", alias)

    def leaf(self, expr: Expr) -> Sql:
        if isinstance(expr, Var):
            return self._variables[expr.name].copy()
        assert isinstance(expr, Read)
        value = self._column(expr, self._alias_of(expr.atom), len(expr.args))
        if expr.atom in self._joined or self._signatures[expr.name].absent:
            return value
        return exp.Coalesce(this=value, expressions=[literal(0)])

    def holds(self, atom: Atom) -> Sql:
        if atom in self._joined:
            return literal(True)
        if self._signatures[atom.name].value is not None and Wildcard() not in atom.args:
            return is_not_null(self._column(atom, self._alias_of(atom), len(atom.args)))
        alias = self._new_alias()
        source = self._scope.relation(atom.name).aliased(alias)
        return exp.Exists(this=trees.select([literal(1)], source, self._all_equal(atom, alias)))

    def may_be_null(self, expr: Expr) -> bool:
        if self.typing.of(expr) == UNKNOWN or is_call(expr, "%"):
            return True
        if isinstance(expr, Var):
            return expr.name not in self._not_null
        if isinstance(expr, Access):
            return isinstance(expr, Read) and self._signatures[expr.name].absent and expr.atom not in self._joined
        if is_call(expr, "coalesce"):
            return all(map(self.may_be_null, expr.children))
        return not isinstance(expr, Window) and any(map(self.may_be_null, expr.children))

    def _join_atoms(self, atoms: Sequence[Atom]) -> list[str]:
        compared, aliases = set[str](), []
        for atom in atoms:
            relation, row = self._scope.relation(atom.name), self._row_of(atom)
            shared = relation.wide and Wildcard() not in atom.args
            if not shared or row not in self._looked_up:
                self._joined[atom] = self._join(atom, replace(relation, only=None) if shared else relation, compared)
            if shared:
                self._joined[atom] = self._looked_up.setdefault(row, self._joined.get(atom, ""))
                self.where.append(is_not_null(self._column(atom, self._joined[atom], len(atom.args))))
            aliases.append(self._joined[atom])
        self.where += [is_not_null(self._variables[name].copy()) for name in sorted(self._not_null - compared)]
        for name in (name for name in compared if self.typing.variables[name] == FLOAT):
            self._variables[name] = _without_negative_zero(self._variables[name])
        return aliases

    def _join(self, atom: Atom, relation: Relation, compared: set[str]) -> str:
        """Join an atom on the variables that are bound, which `compared` gains, and bind its others."""
        alias, pairs, own = self._new_alias(), [], {}
        self._gather([name for name in keys_of(atom) if name in self._variables])
        for k, arg in enumerate(atom.args):
            if isinstance(arg, Var):
                if arg.name in self._variables:
                    pairs.append(self._pair(atom, alias, k))
                    compared.add(arg.name)
                own[arg.name] = self._converted(atom, alias, k, self.typing.of(arg))
                self._variables.setdefault(arg.name, own[arg.name])
        self._sources.append(own)
        self._add(relation.aliased(alias), self._equalities(atom, pairs))
        return alias

    def _gather(self, names: Sequence[str]) -> None:
        """Take these variables from one table if any has them all, so that a join on them is between two tables."""
        if len(names) > 1 and (source := next((own for own in self._sources if own.keys() >= set(names)), None)):
            self._variables |= {name: source[name] for name in names}
            self._reused.clear()

    def _bind(self, target: Expr, *sources: Expr) -> None:
        (name,) = variables(target)
        if len(sources) == 1:
            self._variables[name] = self.reused(sources[0])
            return
        start, stop = (self.value(source, INTEGER) for source in sources)
        numbers, self._variables[name] = self.dialect.series(start, stop, self._new_alias(), name)
        self._add(numbers, [])
        self._not_null.add(name)

    def _add(self, source: Sql, on: list[Sql], outer: bool = False) -> None:
        if self._source is None and not outer:
            self._source = source
            self.where += on
            return
        if self._source is None:
            self._source = trees.subquery(trees.select([]), "once")
        if outer:
            self._joins.append(exp.Join(this=source, on=conjunction(on), side="LEFT"))
        else:
            self._joins.append(exp.Join(this=source, on=conjunction(on)) if on else exp.Join(this=source, kind="CROSS"))

    def _alias_of(self, atom: Atom) -> str:
        if atom in self._joined:
            return self._joined[atom]
        relation, key = self._scope.relation(atom.name), self._row_of(atom)
        if key not in self._looked_up:
            self._looked_up[key] = alias = self._new_alias()
            source = (replace(relation, only=None) if relation.wide else relation).aliased(alias)
            self._add(source, self._all_equal(atom, alias), outer=True)
        return self._looked_up[key]

    def _row_of(self, atom: Atom) -> object:
        """The same for atoms that one row answers."""
        relation = self._scope.relation(atom.name)
        return relation.path if relation.wide else atom.name, atom.args, atom.strict

    def _new_alias(self) -> str:
        self._aliases += 1
        return f"t{self._aliases}"

    def _all_equal(self, atom: Atom, alias: str) -> list[Sql]:
        given = (k for k, arg in enumerate(atom.args) if not isinstance(arg, Wildcard))
        return self._equalities(atom, [self._pair(atom, alias, k) for k in given])

    def _equalities(self, atom: Atom, pairs: Sequence[Pair]) -> list[Sql]:
        return self.dialect.equalities(pairs, derived=not isinstance(self._scope.module.entries.get(atom.name), Table))

    def _pair(self, atom: Atom, alias: str, k: int) -> Pair:
        arg, own = atom.args[k], self._signatures[atom.name].keys[k]
        other = self.typing.of(arg)
        sides = self._converted(atom, alias, k, self.dialect.compared_as(own, other)), self.comparable(arg, own)
        null_matches = isinstance(arg, Var) and arg.name not in atom.strict and arg.name not in self._not_null
        return Pair(*sides, common(own, other) or own, null_matches)

    def _column(self, access: Access, alias: str, k: int) -> Sql:
        return column(self._scope.relation(access.name).columns[k], alias)

    def _converted(self, atom: Atom, alias: str, k: int, type_: Type) -> Sql:
        entry = self._scope.module.entries.get(atom.name)
        stored = entry.types[k] if isinstance(entry, Table) else self._signatures[atom.name].keys[k]
        if stored == UNKNOWN:
            return cast(literal(None), type_)
        value = self._column(atom, alias, k)
        return value if stored == type_ else self.dialect.converted(value, stored, type_)


def _without_negative_zero(value: Sql) -> Sql:
    return binary(exp.Add, value, literal(0.0))
