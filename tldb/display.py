"""Rows as aligned text, and as HTML."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from tldb.data.duck import Connection, scratch
from tldb.errors import counted

# Control characters would let a value break the layout, or steer the terminal.
_CELL = r"COALESCE(REGEXP_REPLACE({}, '[\x00-\x1f\x7f-\x9f]', '�', 'g'), 'NULL')"


def text_table(rows: pa.Table, most_rows: int | None = None) -> str:
    """A header, the rows, and their number. Floats have nine significant digits."""
    shown, numeric = rows.slice(0, most_rows), [_is_number(field.type) for field in rows.schema]
    with _as_text(shown) as (connection, cells):
        longest = connection.execute(f"SELECT {', '.join(f'MAX(LENGTH({c}))' for c in cells)} FROM shown").fetchall()[0]
        widths = [max(length or 0, len(name)) for length, name in zip(longest, rows.column_names)]
        padded = (f"{'L' if right else 'R'}PAD({c}, {width}, ' ')" for c, width, right in zip(cells, widths, numeric))
        lines = connection.sql(f"SELECT RTRIM(CONCAT_WS('  ', {', '.join(padded)})) FROM shown").fetchnumpy()
    header = (
        name.rjust(width) if right else name.ljust(width)
        for name, width, right in zip(rows.column_names, widths, numeric)
    )
    rule = "  ".join("-" * width for width in widths)
    return "\n".join(["  ".join(header).rstrip(), rule, *next(iter(lines.values())), f"({_total(rows, shown)})"])


def html_table(rows: pa.Table, most_rows: int) -> str:
    """The same for a notebook. The class keeps it from taking dollar signs for mathematics."""
    from html import escape

    with _as_text(shown := rows.slice(0, most_rows)) as (connection, cells):
        found = connection.execute(f"SELECT {', '.join(cells)} FROM shown").fetchall()
    header = "".join(f"<th>{escape(name)}</th>" for name in rows.column_names)
    body = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in found)
    table = (
        f'<table class="mathjax_ignore tex2jax_ignore"><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>'
    )
    return f"{table}<p>{_total(rows, shown)}</p>"


@contextmanager
def _as_text(rows: pa.Table) -> Iterator[tuple[Connection, list[str]]]:
    """A connection that has the rows as `shown`, and the SQL for each column's text."""
    texts = (
        "PRINTF('%.9g', c{})" if pa.types.is_floating(field.type) else "CAST(c{} AS VARCHAR)" for field in rows.schema
    )
    with scratch() as connection:
        connection.register("shown", rows.rename_columns([f"c{k}" for k in range(rows.num_columns)]))
        yield connection, [_CELL.format(text.format(k)) for k, text in enumerate(texts)]


def _total(rows: pa.Table, shown: pa.Table) -> str:
    return counted(len(rows), "row") + (f", the first {len(shown)} shown" if len(shown) < len(rows) else "")


def _is_number(type_: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type_) or pa.types.is_floating(type_) or pa.types.is_decimal(type_))
