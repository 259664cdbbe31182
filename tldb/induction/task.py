"""What a model predicts, and from which columns. It is kept as JSON in a comment of the model's header."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from tldb.errors import Error, Text

EXAMPLE, SCORE, PREDICTION = "Example", "Score", "Prediction"
CLASS, POPULATION, LABEL, AT = "Class", "Population", "Label", "At"
KNOWN, OUTCOMES, LAST_OUTCOME = "Known", "Outcomes", "LastOutcome"
MODEL_NAMES = (SCORE, PREDICTION, CLASS, POPULATION, KNOWN, LABEL, OUTCOMES, LAST_OUTCOME)
ROW = "row"
MOST_DEPTH, MOST_RULES = 4, 200
KINDS = ("binary", "classes", "number")

_LINE = re.compile(r"^# task: (.*?)\r?$", re.M)


@dataclass(frozen=True)
class Task:
    target: str
    kind: str
    keys: list[str]  # the columns of `Example` that tell examples apart, and that index `Score`
    time: str | None = None
    whole_days: bool = False  # the time is a date
    columns: list[str] = field(default_factory=list)  # further columns of `Example`; then its one key is a row number
    texts: list[str] = field(default_factory=list)  # the columns that hold text, even if it looks like numbers
    classes: list[Any] = field(default_factory=list)
    base: Any = None  # the share of each outcome, or the mean, among the examples
    table: str | None = None  # that the examples came from,
    table_key: list[str] = field(default_factory=list)  # where rows to predict can be completed by this key
    within: str | None = None  # set, with `every`, where the model builds its own examples
    every: str | None = None
    times: dict[str, str] = field(default_factory=dict)  # the time column of each dated table

    @property
    def numbered(self) -> bool:
        return self.keys == [ROW] and bool(self.columns)

    @property
    def given_columns(self) -> list[str]:
        """What a row to predict must have."""
        return self.columns if self.numbered else self.keys

    def header_line(self) -> str:
        filled = {name: value for name, value in asdict(self).items() if value or name == "base"}
        return f"# task: {json.dumps(filled)}"

    def written_into(self, content: str) -> str:
        return _LINE.sub(lambda _: self.header_line(), content, count=1)


def has_task(text: Text) -> bool:
    return bool(_LINE.search(text.content))


def task_of(text: Text) -> Task:
    line = _LINE.search(text.content)
    if not line:
        raise Error(f"{text.name} is not a model that `learn` wrote: its header has no task", hint="use `tldb run`")
    try:
        task = Task(**json.loads(line[1]))
    except (ValueError, TypeError) as error:
        raise Error(f"the task in the header of {text.name} is damaged: {error}") from error
    if task.kind not in KINDS or not isinstance(task.keys, list) or not isinstance(task.columns, list):
        raise Error(f"the task in the header of {text.name} is damaged")
    return task
