"""The sheets of an xlsx workbook, as text that is then read like CSV."""

from __future__ import annotations

import csv
import io
import re
import zipfile
from pathlib import Path
from typing import TextIO
from xml.etree import ElementTree

from tldb.errors import Error

_START = 2**14  # bytes in which a sheet without rows says so


def sheet_names(path: Path) -> list[str]:
    """Of the visible sheets that are not empty, without reading their cells. Nothing if the file is damaged."""
    try:
        with zipfile.ZipFile(path) as archive:
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            parts = {link.get("Id"): link.attrib["Target"] for link in links if "worksheet" in link.attrib["Type"]}
            found = []
            for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
                part = next((parts.get(value) for key, value in sheet.items() if key.endswith("}id")), None)
                if part and sheet.get("state", "visible") == "visible":
                    with archive.open(part[1:] if part.startswith("/") else f"xl/{part}") as cells:
                        if not re.search(rb"sheetData ?/>|sheetData></", cells.read(_START)):
                            found.append(sheet.attrib["name"])
            return found
    except (OSError, KeyError, zipfile.BadZipFile, ElementTree.ParseError):
        return []


def sheet_text(path: Path, sheet: str | None) -> TextIO:
    """A sheet, or the first one, with commas between its cells."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as workbook:
            found = workbook.get_sheet_by_name(sheet or workbook.sheet_names[0], load_merged_cells=False)
            cells = found.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise Error(f"it is not a readable workbook: {error}") from error
    text = io.StringIO(newline=None)
    csv.writer(text, lineterminator="\n").writerows(zip(*(map(_spelled, column) for column in zip(*cells))))
    text.seek(0)
    return text


def _spelled(cell: object) -> object:
    """A workbook has only floats. With a fourth place, 1.2340 cannot be taken for thousands."""
    if type(cell) is not float:
        return cell
    if cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    text = repr(cell)
    return f"{text}0" if text[-4:-3] == "." else text
