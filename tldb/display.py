"""Rows as aligned text."""

from __future__ import annotations

import pyarrow as pa

from tldb.data.duck import scratch
from tldb.errors import counted
from tldb.sql import trees

# Control characters would let a value break the layout, or steer the terminal.
_CELL = r"COALESCE(REGEXP_REPLACE({}, '[\x00-\x1f\x7f-\x9f]', '�', 'g'), 'NULL')"


def text_table(rows: pa.Table, most_rows: int | None = None) -> str:
    """A header, the rows, and their number. Floats have nine significant digits."""
    shown = rows.slice(0, most_rows).rename_columns([f"c{k}" for k in range(rows.num_columns)])
    cells, padded = [], []
    with scratch() as connection:
        connection.register("shown", shown)
        for field in shown.schema:
            text = "PRINTF('%.9g', c)" if pa.types.is_floating(field.type) else "CAST(c AS VARCHAR)"
            cells.append(trees.template(_CELL.format(text), c=trees.column(field.name)))
        lengths = trees.select([trees.template("MAX(LENGTH(c))", c=cell) for cell in cells], trees.table("shown"))
        longest = connection.execute(trees.render(lengths)).fetchall()[0]
        widths = [max(length or 0, len(name)) for length, name in zip(longest, rows.column_names)]
        numeric = [_is_number(field.type) for field in shown.schema]
        for cell, width, right in zip(cells, widths, numeric):
            padded.append(trees.render(trees.template(f"{'LPAD' if right else 'RPAD'}(c, {width}, ' ')", c=cell)))
        lines = connection.sql(f"SELECT RTRIM(CONCAT_WS('  ', {', '.join(padded)})) FROM shown").fetchnumpy()
    header = (
        name.rjust(width) if right else name.ljust(width)
        for name, width, right in zip(rows.column_names, widths, numeric)
    )
    total = counted(len(rows), "row") + (f", the first {len(shown)} shown" if len(shown) < len(rows) else "")
    rule = "  ".join("-" * width for width in widths)
    return "\n".join(["  ".join(header).rstrip(), rule, *next(iter(lines.values())), f"({total})"])


def _is_number(type_: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type_) or pa.types.is_floating(type_) or pa.types.is_decimal(type_))
