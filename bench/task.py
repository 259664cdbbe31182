"""A prediction task as files. Peers read this too, so it uses only the standard library."""

from typing import NamedTuple


class Task(NamedTuple):
    db: str
    folder: str
    target: str
    time: str
    kind: str  # "binary" or "number"

    @property
    def train(self) -> str:
        return f"{self.folder}/train.parquet"

    @property
    def test(self) -> str:
        """The rows to predict, without the target."""
        return f"{self.folder}/test.parquet"

    @property
    def answers(self) -> str:
        """The same rows with it."""
        return f"{self.folder}/answers.parquet"
