"""Trained programs as files.

A model is its program's text, with the values of each parameter in place of its starting value. Large parameters go to
one Arrow file beside it, whose name holds a digest of its content, and the text says `stored("that name")`.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from tldb.analysis.resolve import Resolved
from tldb.data.output import FilePath, check_writable, replacing
from tldb.errors import Error, Span, Text
from tldb.ir import types
from tldb.ir.module import Array
from tldb.ir.printer import show_value
from tldb.syntax.statements import StoredValue

FORMAT = 1

HEADER_LINE = f"# tldb model, format {FORMAT}"

_HEADER = re.compile(r"# tldb model, format ([0-9]+)\r?\n")
_MOST_INLINE = 200  # elements
_LINE_WIDTH = 100
_INLINE_KINDS = ("integer", "text", "boolean", "date")
_UNSAVED = "unsaved.tensors"


def is_model(text: Text) -> bool:
    header = _HEADER.match(text.content)
    if header and int(header[1]) > FORMAT:
        raise Error(f"{text.name} is a model of format {header[1]}, which needs a newer tldb than this one")
    return bool(header)


def with_values(text: Text, program: Resolved, arrays: Mapping[str, Array]) -> tuple[str, dict[str, Array]]:
    """The text of a trained program, and the arrays that it does not spell out."""
    stored = {name: array for name, array in arrays.items() if not _fits_inline(array)}
    starts = {}
    for name, array in arrays.items():
        keyed = [isinstance(axis, str) for axis in program.params[name].axes]
        keys = [axis.to_pylist() if wanted and name not in stored else None for axis, wanted in zip(array.keys, keyed)]
        starts[name] = _reference(_UNSAVED) if name in stored else _spelled(np.asarray(array.values), keys, "")
    content = _with_starts(text, program, starts)
    return content if is_model(text) else f"{HEADER_LINE}\n{content}", stored


def save(path: FilePath, text: Text, program: Resolved, stored: Mapping[str, Array]) -> None:
    """The tensors are written first and under a new name, so an earlier model stays whole until the last moment."""
    target, content, name = check_writable(path), text.content, None
    superseded = _own_tensor_files(target)
    if stored:
        data = _serialised(stored)
        name = f"{target.stem}.{_digest(data)}.tensors"
        with replacing(target.with_name(name)) as file:
            file.write_bytes(data)
        content = _with_starts(text, program, dict.fromkeys(stored, _reference(name)))
    with replacing(target) as file:
        file.write_bytes(content.encode())
    for old in superseded - {name}:
        if not any(_may_need(other, old) for other in target.parent.glob("*.tl*")):
            target.with_name(old).unlink(missing_ok=True)


def _may_need(model: Path, tensors: str) -> bool:
    """A copy of a model, such as a backup, shares the original's tensor file."""
    try:
        return model.is_file() and _reference(tensors).encode() in model.read_bytes()
    except OSError:
        return True


def read_stored(program: Resolved, folder: Path | None) -> dict[str, Array]:
    """The arrays that a program's text refers to. Only plain names are followed, and only within its folder."""
    arrays, tables = {}, dict[str, pa.Table]()
    for name, param in program.params.items():
        if isinstance(start := param.declaration.start, StoredValue):
            if folder is None:
                raise Error(f"the values of `{name}` are in a file", start.span, "open the model with `tldb.load`")
            if start.file not in tables:
                tables[start.file] = _read_tensors(folder, start)
            arrays[name] = _array(name, tables[start.file], start.span)
    return arrays


def _fits_inline(array: Array) -> bool:
    plain = all(type_.kind in _INLINE_KINDS and "HUGE" not in types.widened(type_).sql for type_ in array.types)
    return plain and 0 < np.size(array.values) <= _MOST_INLINE  # type: ignore[arg-type]


def _spelled(values: np.ndarray, keys: list[list | None], indent: str) -> str:
    if not keys:
        return str(values[()])  # the shortest digits that give this number again, in its own precision
    items = [_spelled(row, keys[1:], indent + "  ") for row in values]
    opener, closer = "[]" if keys[0] is None else "{}"
    if keys[0] is not None:
        items = [f"{show_value(key)}: {item}" for key, item in zip(keys[0], items)]
    if len(line := ", ".join(items)) <= _LINE_WIDTH or (keys == [None]):
        return f"{opener}{line}{closer}"
    return "".join([f"{opener}\n", *(f"{indent}  {item},\n" for item in items), f"{indent}{closer}"])


def _reference(file: str) -> str:
    return f"stored({show_value(file)})"


def _with_starts(text: Text, program: Resolved, starts: Mapping[str, str]) -> str:
    content = text.content
    spans = {name: program.params[name].declaration.start_span for name in starts}
    for name in sorted(starts, key=lambda name: -spans[name].start):
        content = f"{content[: spans[name].start]} = {starts[name]}{content[spans[name].end :]}"
    return content


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def _own_tensor_files(model: Path) -> set[str]:
    """The files that were saved with the model that is at this path now."""
    pattern = rf'stored\("({re.escape(model.stem)}\.[0-9a-f]{{12}}\.tensors)"\)'
    return set(re.findall(pattern, model.read_text("utf-8", "replace"))) if model.exists() else set()


def _serialised(arrays: Mapping[str, Array]) -> bytes:
    """One row, with a struct for each parameter: a list of its values, and a list of keys for each axis."""

    def as_cell(items: pa.Array, name: str, sql_type: str) -> tuple[pa.Array, pa.Field]:
        cell = pa.LargeListArray.from_arrays([0, len(items)], items)
        return cell, pa.field(name, cell.type, metadata={"type": sql_type})

    columns = {}
    for name, array in sorted(arrays.items()):
        cells = [as_cell(pa.array(np.ravel(array.values)), "values", types.FLOAT.sql)]  # type: ignore[arg-type]
        cells += [as_cell(keys, f"keys{k}", type_.sql) for k, (keys, type_) in enumerate(zip(array.keys, array.types))]
        columns[name] = pa.StructArray.from_arrays([cell for cell, _ in cells], fields=[field for _, field in cells])
    table, sink = pa.table(columns), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def _read_tensors(folder: Path, start: StoredValue) -> pa.Table:
    name = re.fullmatch(r"[^/\\]*\.([0-9a-f]{12})\.tensors", start.file)
    if not name:
        raise Error("this is not the name of a model's tensor file", start.span, "write the model with `save`")
    try:
        data = (folder / start.file).read_bytes()
        if _digest(data) != name[1]:
            raise Error(f"{folder / start.file} is damaged: its content is not what was saved", start.span)
        table = pa.ipc.open_file(data).read_all()
        table.validate(full=True)
    except (OSError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or error
        raise Error(f"cannot read {folder / start.file}: {reason}", start.span, "keep it beside the model") from error
    return table


def _array(name: str, table: pa.Table, span: Span) -> Array:
    try:
        column = table[name].chunk(0)
        values, *keys = (cell.flatten() for cell in column.flatten())
        key_types = tuple(types.from_sql(field.metadata[b"type"].decode()) for field in list(column.type)[1:])
        return Array(name, tuple(keys), key_types, values.to_numpy().reshape([len(axis) for axis in keys]))
    except (KeyError, IndexError, ValueError, TypeError, AttributeError) as error:
        raise Error(f"this file holds no values for `{name}`", span) from error
