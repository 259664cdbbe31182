"""The comments at the top of a model: its task, the shape of its data, and what was left out."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tldb.analysis.tables import matching
from tldb.discovery.model import Schema
from tldb.errors import counted
from tldb.induction.task import Task
from tldb.induction.wording import one_line
from tldb.training.models import HEADER_LINE
from tldb.version import __version__

_OWN_LINE = re.compile(r"^# (version|examples): .*?(?=\r?$)", re.M)


def with_header(content: str, task: Task, schema: Schema | None, examples: pa.Table, notes: Sequence[str]) -> str:
    """A new model's text; or, without a schema, that of an old one whose examples have changed."""
    facts = {"version": f"tldb {__version__}", "examples": f"{len(examples):,}"}
    for time in matching(task.time or "", examples.column_names):
        facts["examples"] += ", from {min} to {max}".format(**pc.min_max(examples[time]).as_py())
    if schema is None:
        return _OWN_LINE.sub(lambda line: f"# {line[1]}: {facts[line[1]]}", content)
    shapes = (
        f"{name} ({counted(table.rows, 'row')}, {counted(len(table.roles), 'column')})"
        for name, table in schema.items()
    )
    lines = [*(f"{name}: {fact}" for name, fact in facts.items()), f"data: {', '.join(shapes)}", *notes]
    return "\n".join([HEADER_LINE, *(f"# {one_line(line)}" for line in lines), task.header_line(), "", content])


def header_facts(content: str) -> list[tuple[str, str]]:
    """The header's lines for people, each as a label and a text."""
    return re.findall(r"^# ([^:\n]+): (.*?)\r?$", content.partition("\n# task: ")[0], re.M)
