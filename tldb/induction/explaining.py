"""`why` for a model, whose examples must be supplied before it can be asked about one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from tldb.errors import Error, Text
from tldb.induction.predicting import predicted
from tldb.induction.rows import example_rows, read_rows
from tldb.induction.task import EXAMPLE, PREDICTION, Task
from tldb.ir.expr import Const, Read
from tldb.run.job import Job
from tldb.syntax.parser import parse_query
from tldb.why import Explanation, why, why_element


def why_prediction(job: Job, task: Task, question: Any, row: int, rows: int) -> Explanation:
    """For an element such as `Prediction[42, date("2024-01-01")]`, a dict of columns, or one of some rows."""
    if isinstance(question, str):
        _supply_example(job, task, question)
        return why(job, question, rows)
    if isinstance(question, Mapping) and not any(isinstance(value, list) for value in question.values()):
        question = {name: [value] for name, value in question.items()}
    given = read_rows(question, job.session)
    if not 1 <= row <= len(given):
        raise Error(f"there is no row {row} among the {len(given):,} rows; the first is 1")
    given = given.slice(row - 1, 1)
    likeliest = [task.classes[int(predicted(job, task, given).argmax())]] if task.classes else []
    (example,) = example_rows(given, task, job.session).select(task.keys).to_pylist()
    return why_element(job, PREDICTION, [*example.values(), *likeliest], rows)


def _supply_example(job: Job, task: Task, question: str) -> None:
    match parse_query(Text("<query>", question)).body:
        case [Read(_, args)] if EXAMPLE not in job.session.names:
            keys = {name: [arg.value] for name, arg in zip(task.keys, args) if isinstance(arg, Const)}
            if task.numbered or len(keys) < len(task.keys):
                raise Error(f"give the example to explain, with its {', '.join(task.given_columns)}", hint="use `rows`")
            example_rows(pa.table(keys), task, job.session)
