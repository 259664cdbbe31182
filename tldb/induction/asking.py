"""Puts generated programs to the engine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from tldb.analysis.resolve import ANSWER, Resolved
from tldb.data.session import Session
from tldb.errors import Span, Text
from tldb.ir.expr import Atom, Const, Read, Scalar, Var, as_vars, call
from tldb.ir.module import Clause, Definition
from tldb.ir.semiring import OR, SUM
from tldb.run.arrays import from_numpy
from tldb.run.job import Job
from tldb.settings import Settings
from tldb.syntax.parser import parse, parse_query
from tldb.syntax.statements import Elements, TensorLiteral
from tldb.training.parameters import Parameters

_ROWS = "?rows"


def job_for(
    text: str, session: Session, name: str = "<generated>", arrays: Mapping[str, np.ndarray] | None = None
) -> Job:
    """The program may read some arrays as tensors. Without any, it runs in SQL."""
    span = Span(source := Text(name, text), 0, 0)
    literals = (
        TensorLiteral(Read(tensor, (), span=span), SUM, Elements(values, (None,) * values.ndim, span))
        for tensor, values in (arrays or {}).items()
    )
    return Job(Resolved((*parse(source), *literals)), session, Settings("auto" if arrays else "sql"), Parameters({}))


def ask(job: Job, query: str) -> pa.Table:
    return job.rows(job.program.query(parse_query(Text("<query>", query))))


def element(name: str, columns: Sequence[str], *constants: Scalar) -> Read:
    """A tensor's element at a row's values in some columns."""
    return Read(name, (*as_vars(columns), *map(Const, constants)), frozenset(columns))


def elements(job: Job, rows: pa.Table, reads: Sequence[Read]) -> list[pa.ChunkedArray]:
    """For each row in order, the elements of some tensors. NULL where one is absent."""
    job.session.put(_ROWS, numbered(rows, ANSWER))
    head = (Var(ANSWER), *(call("coalesce", read) for read in reads))
    clause = Clause(head, None, (Atom(_ROWS, as_vars([ANSWER, *rows.column_names])),))
    found = job.rows(Definition(ANSWER, OR, (clause,)))
    return found.take(from_numpy(np.argsort(found.column(0).to_numpy()))).columns[1:]


def numbered(rows: pa.Table, name: str) -> pa.Table:
    return rows.add_column(0, name, from_numpy(np.arange(len(rows))))
