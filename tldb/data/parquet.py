"""Parquet files, and folders that hold the parts of one table."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from tldb.data.duck import Connection
from tldb.data.paths import file_literal
from tldb.errors import Error
from tldb.sql.trees import identifier, literal, render

_PART = re.compile(r"part[-.]\d.*\.parquet")
_NULL, _FILE = "__HIVE_DEFAULT_PARTITION__", "tldb_file"


def is_partitioned(folder: Path) -> bool:
    """Whether a folder is one table, and not a collection of them."""
    try:
        entries = [entry for entry in folder.iterdir() if _is_visible(entry.name)]
    except OSError:
        return False
    if entries and all(_PART.fullmatch(entry.name) for entry in entries):
        return True
    keyed = any("=" in entry.name and entry.is_dir() for entry in entries)
    alone = all("=" in entry.name or entry.suffix in (".md", ".txt", ".json") for entry in entries)
    return ((keyed and alone) or folder.suffix == ".parquet") and any(folder.rglob("*.parquet"))


def parts(folder: Path) -> list[Path]:
    found = []
    for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        if "_delta_log" in folders or ".hoodie" in folders:
            raise Error("it is a Delta or Hudi table, whose files include deleted rows", hint="export it as Parquet")
        folders[:] = filter(_is_visible, folders)
        found += [Path(parent, name) for name in files if _is_visible(name) and name.lower().endswith(".parquet")]
    if not found:
        raise Error("it holds no .parquet file")
    return sorted(found)


def parquet_query(connection: Connection, path: Path) -> str:
    """DuckDB's own partitioning would also make columns of the folders above the table's."""
    if not path.is_dir():
        return f"FROM READ_PARQUET({file_literal(path)}, hive_partitioning = FALSE)"
    files = parts(path)
    options = f"union_by_name = TRUE, hive_partitioning = FALSE, filename = '{_FILE}'"
    source = f"READ_PARQUET([{', '.join(map(file_literal, files))}], {options})"
    stored = {name.casefold() for name in connection.sql(f"FROM {source}").columns}
    values = [f"* EXCLUDE ({_FILE})"]
    for key, found in _partitions(path, files).items():
        if key.casefold() not in stored:
            pattern = render(literal(rf".*[/\\]{re.escape(key)}=([^/\\]+)[/\\]"))
            text = f"NULLIF(NULLIF(URL_DECODE(REGEXP_EXTRACT({_FILE}, {pattern}, 1)), ''), '{_NULL}')"
            values.append(f"CAST({text} AS {_type(found)}) AS {render(identifier(key))}")
    return f"SELECT {', '.join(values)} FROM {source}"


def _partitions(folder: Path, files: Sequence[Path]) -> dict[str, set[str]]:
    found = defaultdict(set)
    for name in (name for file in files for name in file.parent.relative_to(folder).parts if "=" in name):
        key, _, value = name.partition("=")
        found[key].add(value)
    return found


def _type(values: Collection[str]) -> str:
    from tldb.data.spelling import PLAIN_BOOLEAN, PLAIN_DATE, PLAIN_INTEGER, compiled

    for spelling in (PLAIN_INTEGER, PLAIN_DATE, PLAIN_BOOLEAN):
        if all(value in (_NULL, "") or compiled(spelling.pattern).fullmatch(value) for value in values):
            return spelling.type.sql
    return "VARCHAR"


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "_")) or "=" in name


def _raise(error: OSError) -> None:
    raise error
