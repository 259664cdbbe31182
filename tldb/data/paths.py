"""Files in DuckDB's SQL."""

from __future__ import annotations

import glob
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from tldb.sql.trees import literal, render


def file_literal(path: Path) -> str:
    """DuckDB's readers take a pattern."""
    return render(literal(glob.escape(str(path))))


@contextmanager
def plain_copy(start: str, rest: TextIO) -> Iterator[str]:
    """The literal of a file in UTF-8 with one kind of line end. With several kinds, DuckDB fails or misses rows."""
    with tempfile.TemporaryDirectory(prefix="tldb-") as folder:
        with open(path := Path(folder, "text"), "w", encoding="utf-8", newline="") as file:
            file.write(start)
            shutil.copyfileobj(rest, file, 2**20)
        yield file_literal(path)
