"""Background rules, rewritten so that each example sees them as of its own time.

A rule without negation or aggregates only gains facts as rows arrive. Such a fact is true from the earliest time at
which all the rows of one of its proofs are there, which one `min=` recursion finds for all examples at once. Any other
rule is evaluated anew for each time at which there is an example.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tldb.analysis.resolve import ANSWER
from tldb.data.session import Session
from tldb.errors import Error
from tldb.induction.asking import job_for
from tldb.induction.bodies import TIME, Body, Row
from tldb.induction.derived import derived_table
from tldb.induction.paths import Graph
from tldb.induction.setting import Column, text_or_file
from tldb.induction.task import AT, EXAMPLE, MODEL_NAMES
from tldb.induction.wording import fresh
from tldb.ir.expr import (
    Access,
    Atom,
    Const,
    Expr,
    Read,
    Var,
    Wildcard,
    Window,
    accesses,
    call,
    descend,
    is_call,
    keys_of,
    substitute,
    walk,
)
from tldb.ir.graph import strata
from tldb.ir.module import Clause, Definition, Facts, Module, Table, dependencies
from tldb.ir.printer import show, show_clause, show_name
from tldb.ir.semiring import MIN, OR, SUM, Semiring
from tldb.run.job import Job

_TIMES = "ExampleTime"
_ALWAYS = 'date("0001-01-01")'


def with_background(
    session: Session, graph: Graph, given: Any, example: Row, closed: Mapping[Column, str]
) -> tuple[Graph, str, set[Column]]:
    """The graph with the head of each rule as one more table, the text that defines these, and the columns they read.

    `closed`: columns that hold targets, each with the time after which one is known.
    """
    content, name = text_or_file(given, "<rules>")
    module, written = _checked(job_for(content, session, name))
    rewriter = _Rewriter(graph, module, closed)
    for stratum in strata(dependencies(written), written):
        rewriter.add([written[name] for name in stratum])
    tables, as_of, coarse = {}, [], list(graph.coarse)
    for name, definition in written.items():
        table = derived_table(definition, written, module, graph, name in rewriter.since, name in rewriter.as_of)
        for clash in {table.name if table else name, _since(name) if name in rewriter.since else name} - {name}:
            if clash in written:
                raise Error(f"a model has its own `{clash}` beside `{name}`", written[clash].span, "use another name")
        if table is not None:
            tables[table.name] = table
            rewriter.expose(definition, table.name)
            as_of += [table.name] * (name in rewriter.as_of)
            coarse += [(table.name, table.time)] if table.time and rewriter.coarse else []
    lines = [f"{_TIMES}({TIME}) :- {example}"] * bool(rewriter.as_of) + rewriter.lines
    extended = Graph({**graph.schema, **tables}, graph.examples, graph.time, coarse, graph.own_table, as_of, [*tables])
    return extended, "\n".join(lines), rewriter.read


def _checked(job: Job) -> tuple[Module, dict[str, Definition]]:
    """The rules with their tables bound, once the engine has found no fault in them."""
    program = job.program
    for name, symbol in program.symbols.defined.items():
        if name in (EXAMPLE, *MODEL_NAMES, AT, _TIMES):
            raise Error(f"a model has its own `{name}`", symbol.span, "use another name")
        parts = (
            (part for clause in program.definitions[name].clauses for part in clause.parts)
            if name in program.definitions
            else ()
        )
        literal = any(read == name or read.startswith(f"{name}.values") for read in program.inputs)
        if name in program.symbols.declared or literal or any(isinstance(node, Window) for node in walk(*parts)):
            raise Error("background rules cannot have parameters, declarations, arrays or ranks", symbol.span)
    body = (Const(True), *(Atom(name, (Wildcard(),) * d.arity) for name, d in program.definitions.items()))
    compiled = job.compile(Definition(ANSWER, OR, (Clause((), None, body),)))
    return compiled.module, {name: definition for name, definition in compiled.written.items() if name != ANSWER}


class _Rewriter:
    def __init__(self, graph: Graph, module: Module, closed: Mapping[Column, str]) -> None:
        self._graph, self._entries, self._closed = graph, module.entries, closed
        self.read: set[Column] = set()
        self.since: set[str] = set()  # each has a tensor beside it, of the times from which its facts hold
        self.as_of: set[str] = set()  # each has the example's time as its last key
        self.coarse = False  # some of those times give only the day
        self.lines: list[str] = []

    def add(self, stratum: Sequence[Definition]) -> None:
        clauses = [clause for definition in stratum for clause in definition.clauses]
        dated = [
            (access, clause) for clause in clauses for access in accesses(*clause.parts) if self._is_dated(access.name)
        ]
        only_gains = stratum[0].op is OR and all(a in c.atoms and a.name not in self.as_of for a, c in dated)
        if dated:
            (self.since if only_gains else self.as_of).update(definition.name for definition in stratum)
        for definition in stratum:
            for clause in (part for whole in definition.clauses for part in self._spelled_out(whole)):
                if definition.name in self.as_of:
                    self._write(definition.name, definition.op, self._at_each_time(definition.name, clause))
                    continue
                self._write(definition.name, definition.op, clause)
                if dated:
                    self._write(_since(definition.name), MIN, self._earliest(clause))

    def expose(self, definition: Definition, table: str) -> None:
        """Define the relation that features read, unless that is the definition itself."""
        name, keys = definition.name, [f"k{k}" for k in range(definition.arity)]
        time = [TIME] * (name in self.as_of)
        head, element = ", ".join([*keys, "v", *time]), ", ".join([*keys, *time])
        if name in self.since:
            self.lines.append(
                f"{table}({head}) :- {show_name(name)}({element}), v = {show_name(_since(name))}[{element}]"
            )
        elif definition.op is not OR:
            self.lines.append(f"{table}({head}) :- v = {show_name(name)}[{element}]")

    def _is_dated(self, name: str) -> bool:
        graph = self._graph
        if isinstance(self._entries[name], Table) and graph.time and name not in graph.schema:
            raise Error(f"the background rules read `{name}`, which is left out, so its rows have no known time")
        stored = name in graph.schema and bool(graph.schema[name].time or graph.dated_parents(name))
        return bool(graph.time) and (stored or name in self.since or name in self.as_of)

    def _spelled_out(self, clause: Clause) -> list[Clause]:
        """The clause with no variable `t` of its own, or the facts that it stands for."""
        facts = self._entries[clause.atoms[0].name] if clause.atoms else None
        if isinstance(facts, Facts):
            arity = len(clause.head)
            return [Clause(row[:arity], row[arity] if row[arity:] else None, ()) for row in facts.rows]
        return [clause.map(partial(substitute, values={TIME: Var(fresh(TIME, [TIME, *clause.variables]))}))]

    def _write(self, name: str, op: Semiring, clause: Clause) -> None:
        def named(expr: Expr) -> Expr:
            stored = isinstance(expr, Atom) and isinstance(self._entries.get(expr.name), Table)
            return Var(str(self._row(expr))) if isinstance(expr, Atom) and stored else descend(expr, named)

        self.lines.append(show_clause(name, op, clause.map(named)))

    def _row(self, atom: Atom) -> Row:
        table = self._entries[atom.name]
        assert isinstance(table, Table)
        args = {column: show(arg) for column, arg in zip(table.columns, atom.args) if not isinstance(arg, Wildcard)}
        self.read.update((atom.name, column) for column in args)
        return Row(atom.name, args or {table.columns[0]: "_"})

    def _timed(self, atoms: Sequence[Atom], taken: Sequence[str]) -> tuple[Body, list[tuple[str, bool]]]:
        """The dated atoms as a body, and the times of what they match. Its parts are text that stands as a variable."""
        body, times = Body(self._graph, taken=taken), []
        for atom in atoms:
            if atom.name in self.since:
                row = Row(atom.name, {f"k{k}": show(arg) for k, arg in enumerate(atom.args) if arg != Wildcard()})
                row.positions = [f"k{k}" for k in range(len(atom.args))]
                keys = ", ".join(body.variable(row, column) for column in row.positions)
                times.append((f"{show_name(_since(atom.name))}[{keys}]", self.coarse))
                body.rows.append(row)
            else:
                body.rows.append(row := self._row(atom))
                row.args = {column: arg for column, arg in row.args.items() if arg != "_"}
                delays = [f" + {self._closed[row.table, c]}" for c in row.args if (row.table, c) in self._closed]
                times += [(time + delay, coarse) for time, coarse in body.times(row) for delay in delays or [""]]
        self.coarse |= any(coarse for _, coarse in times)
        return body, times

    def _earliest(self, clause: Clause) -> Clause:
        dated = [atom for atom in clause.atoms if self._is_dated(atom.name)]
        body, times = self._timed(dated, clause.variables)
        moments = list(dict.fromkeys(time for time, _ in times)) or [_ALWAYS]
        keys = [arg if isinstance(arg, Var | Const) else Var(f"key_{k}'") for k, arg in enumerate(clause.head)]
        rest = [literal for literal in clause.body if literal not in dated]
        rest += [call("=", key, arg) for key, arg in zip(keys, clause.head) if key != arg]
        value = Var(f"max({', '.join(moments)})" if moments[1:] else moments[0])
        return Clause(tuple(keys), value, (*([Var(str(body))] if dated else []), *rest))

    def _visible(self, atoms: Sequence[Atom], taken: Sequence[str]) -> list[Expr]:
        body, times = self._timed(atoms, taken)
        body.keep_past(times)
        return [Atom(_TIMES, (Var(TIME),)), *([Var(str(body))] if atoms else [])]

    def _at_each_time(self, owner: str, clause: Clause) -> Clause:
        def rewritten(expr: Expr, truth: bool = False) -> Expr:
            if not isinstance(expr, Access) or not self._is_dated(expr.name):
                return descend(expr, partial(rewritten, truth=is_call(expr, "not", "and", "or")))
            if expr.name in self.as_of:
                return expr.with_args((*expr.args, Var(TIME)))
            keys = tuple(map(Var, (*keys_of(expr), TIME)))
            name = f"{owner}Rows{len(self.lines)}"
            self._write(name, SUM, Clause(keys, Const(1), tuple(self._visible([expr.atom], clause.variables))))
            return call(">", Read(name, keys), Const(0)) if truth else Read(name, keys)

        dated = [atom for atom in clause.atoms if self._is_dated(atom.name) and atom.name not in self.as_of]
        rest = replace(clause, body=tuple(literal for literal in clause.body if literal not in dated)).map(rewritten)
        return Clause((*rest.head, Var(TIME)), rest.value, (*self._visible(dated, clause.variables), *rest.body))


def _since(name: str) -> str:
    return f"{name}Since"
