"""How a training is to go, and how it went."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from typing import Any

from tldb.settings import check_count, check_positive

_BATCHES_PER_VALIDATION = 20


@dataclass(frozen=True)
class Schedule:
    steps: int
    lr: Any
    optimizer: Any
    batch: int | None
    patience: int
    progress: bool | None

    def __post_init__(self) -> None:
        check_count("steps", self.steps, least=0)
        check_count("patience", self.patience)
        if not callable(self.lr):
            check_positive("lr", self.lr)
        if self.batch is not None:
            check_count("batch", self.batch)

    @property
    def validation_interval(self) -> int:
        """The validation loss is computed whole, so it would cost more than many batches."""
        return _BATCHES_PER_VALIDATION if self.batch else 1

    @property
    def shows_progress(self) -> bool:
        return sys.stderr.isatty() if self.progress is None else self.progress


@dataclass(frozen=True)
class History:
    loss: tuple[float, ...] = field(repr=False)  # before each step
    validation: dict[int, float] = field(repr=False)  # after so many steps
    steps: int  # that led to the parameters which were kept
