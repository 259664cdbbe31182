"""Where programs and data are."""

import os
from pathlib import Path

from bench.job import Missing

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "bench"


def example(name: str) -> Path:
    return ROOT / "examples" / f"{name}.tl"


def data(name: str) -> Path:
    """A file or folder of the public benchmark data, which is not part of the repository."""
    path = Path(os.environ.get("TLDB_DATA") or ROOT.parent / "shared" / "data", name)
    if not path.exists():
        raise Missing(f"no {name} in $TLDB_DATA")
    return path.resolve()
