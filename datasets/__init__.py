"""Small public data, and seeded generators."""

from pathlib import Path

NYCFLIGHTS13 = Path(__file__).parent / "nycflights13"
