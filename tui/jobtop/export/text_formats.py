"""Writes any table as text, CSV, JSON, JSON Lines or Markdown, and keeps outside text from acting as anything else."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import orjson
from rich.cells import cell_len

from jobtop.export.table import ExportTable
from jobtop.text.sanitize import sanitize
from jobtop.timing.steps import in_slices
from jobtop.views.base.columns import Column

_CONTROLS_LEFT_BY_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MARKDOWN_SYNTAX = re.compile(r"[\\|`*\[\]<>&~$]|(?<![^\W_])_|_(?![^\W_])")
_MAX_PADDED_CELLS = 60


def safe_json(value: object, option: int = 0) -> str:
    """Encode a value as JSON, also escaping the control codes that JSON allows but a terminal would obey."""
    try:
        text = orjson.dumps(value, option=option).decode()
    except orjson.JSONEncodeError:
        # A sum of amounts may be over 64 bits.
        text = msgspec.json.encode(value).decode()
    return _CONTROLS_LEFT_BY_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def row_values(columns: Iterable[Column[Any]], row: object) -> dict[str, Any]:
    """Return a row as JSON has it: each column's raw value, by its id."""
    return {column.id: column.value(row) for column in columns}


def _json_object(table: ExportTable, row: object) -> str:
    return safe_json(row_values(table.columns, row))


def format_json(table: ExportTable) -> Iterator[str]:
    """Yield one JSON array, with an object for each row on a line of its own."""
    yield "["
    for index, row in enumerate(table.rows):
        yield (",\n" if index else "\n") + _json_object(table, row)
    yield "\n]\n" if table.rows else "]\n"


def format_json_lines(table: ExportTable) -> Iterator[str]:
    """Yield a line for each row, holding one JSON object."""
    return (_json_object(table, row) + "\n" for row in table.rows)


def _csv_cell(value: object) -> object:
    if isinstance(value, bool | dict):
        value = orjson.dumps(value).decode()
    elif isinstance(value, tuple):
        value = ",".join(map(str, value))
    if not isinstance(value, str):
        return value
    text = sanitize(value)
    # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def format_csv(table: ExportTable) -> Iterator[str]:
    """Yield a header of column ids, then the rows' raw values."""
    if table.has_header:
        yield _csv_lines([[sanitize(column.id) for column in table.columns]])
    for rows in in_slices(table.rows):
        yield _csv_lines([_csv_cell(column.value(row)) for column in table.columns] for row in rows)


def _csv_lines(rows: Iterable[Iterable[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def _text_lines(table: ExportTable) -> Iterator[list[str]]:
    if table.has_header:
        yield table.titles
    yield from ([column.text(row) for column in table.columns] for row in table.rows)


def text_widths(table: ExportTable) -> list[int]:
    """Return the width to which each column is padded in aligned text."""
    widths = list(table.least_widths) or [0] * len(table.columns)
    for cells in _text_lines(table):
        widths = [min(max(width, cell_len(cell)), _MAX_PADDED_CELLS) for width, cell in zip(widths, cells, strict=True)]
    return widths


def format_text(table: ExportTable) -> Iterator[str]:
    """Yield aligned columns as the screen shows them, then the notes."""
    # Two passes, so that a million rows need not be held as text.
    widths = text_widths(table)
    for cells in _text_lines(table):
        padded = (
            " " * (width - cell_len(cell)) + cell if column.unit.is_quantity else cell + " " * (width - cell_len(cell))
            for column, width, cell in zip(table.columns, widths, cells, strict=True)
        )
        yield "  ".join(padded).rstrip() + "\n"
    yield from (f"# {note}\n" for note in table.notes)


def escape_markdown(text: str) -> str:
    """Keep a text from acting as Markdown."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)


def format_markdown(table: ExportTable) -> Iterator[str]:
    """Yield a Markdown table, then the notes as paragraphs."""
    if table.has_header:
        yield "| " + " | ".join(map(escape_markdown, table.titles)) + " |\n"
        yield "|" + "|".join("---:" if column.unit.is_quantity else "---" for column in table.columns) + "|\n"
    for row in table.rows:
        yield "| " + " | ".join(escape_markdown(column.text(row)) for column in table.columns) + " |\n"
    yield from (f"\n{escape_markdown(note)}\n" for note in table.notes)
