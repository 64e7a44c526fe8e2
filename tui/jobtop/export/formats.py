"""The export formats. Each turns rows into pieces of text, and keeps outside text from acting as anything else."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath
from typing import Any

import orjson
from rich.cells import cell_len

from jobtop.export.table import ExportTable
from jobtop.model.jobs.table import end_of
from jobtop.sources.files.detect import PROCESS_FILE_NAME
from jobtop.text.sanitize import sanitize
from jobtop.timing.steps import in_slices
from jobtop.views.base.columns import Column
from jobtop.views.base.view import View

_CONTROLS_LEFT_BY_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MARKDOWN_SYNTAX = re.compile(r"[\\|`*\[\]<>&~$]|(?<![^\W_])_|_(?![^\W_])")
_MAX_PADDED_CELLS = 60


def _safe_json(value: object, option: int = 0) -> str:
    text = orjson.dumps(value, option=option).decode()
    return _CONTROLS_LEFT_BY_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _json_object(table: ExportTable, row: object) -> str:
    return _safe_json({column.id: column.value(row) for column in table.columns})


def _json(table: ExportTable) -> Iterator[str]:
    yield "["
    for index, row in enumerate(table.rows):
        yield (",\n" if index else "\n") + _json_object(table, row)
    yield "\n]\n" if table.rows else "]\n"


def _jsonl(table: ExportTable) -> Iterator[str]:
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


def _csv(table: ExportTable) -> Iterator[str]:
    yield ",".join(column.id for column in table.columns) + "\n"
    for rows in in_slices(table.rows):
        buffer = io.StringIO()
        cells = ([_csv_cell(column.value(row)) for column in table.columns] for row in rows)
        csv.writer(buffer, lineterminator="\n").writerows(cells)
        yield buffer.getvalue()


def format_text(table: ExportTable) -> Iterator[str]:
    def lines() -> Iterator[list[str]]:
        yield [column.title for column in table.columns]
        yield from ([column.text(row) for column in table.columns] for row in table.rows)

    # Two passes, so that a million rows need not be held as text.
    widths = [0] * len(table.columns)
    for cells in lines():
        widths = [min(max(width, cell_len(cell)), _MAX_PADDED_CELLS) for width, cell in zip(widths, cells, strict=True)]
    for cells in lines():
        padded = (
            " " * (width - cell_len(cell)) + cell if column.unit.parse else cell + " " * (width - cell_len(cell))
            for column, width, cell in zip(table.columns, widths, cells, strict=True)
        )
        yield "  ".join(padded).rstrip() + "\n"
    yield from (f"# {note}\n" for note in table.notes)


def _markdown(table: ExportTable) -> Iterator[str]:
    def escape(text: str) -> str:
        return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)

    yield "| " + " | ".join(column.title for column in table.columns) + " |\n"
    yield "|" + "|".join("---:" if column.unit.parse else "---" for column in table.columns) + "|\n"
    for row in table.rows:
        yield "| " + " | ".join(escape(column.text(row)) for column in table.columns) + " |\n"
    yield from (f"\n{escape(note)}\n" for note in table.notes)


def _ducc(table: ExportTable) -> Iterator[bytes]:
    from jobtop.sources.ducc.process_files.codec import write_processes

    cluster, job_id = table.rows[0].cluster, table.rows[0].record.job
    written_at = end_of(cluster.jobs.by_id[job_id]) or cluster.clock.now
    yield write_processes([row.record for row in table.rows], written_at)


def _dcworms(table: ExportTable) -> Iterator[str]:
    from jobtop.sources.files.dcworms import build_profile

    job = table.rows[0].cluster.jobs.by_id[table.rows[0].record.job]
    yield _safe_json(build_profile(job, [row.record for row in table.rows]), orjson.OPT_INDENT_2) + "\n"


FORMATS: dict[str, Callable[[ExportTable], Iterator[str | bytes]]] = {
    "text": format_text,
    "csv": _csv,
    "json": _json,
    "jsonl": _jsonl,
    "md": _markdown,
    "ducc": _ducc,
    "dcworms": _dcworms,
}
FORMATS_OF_ONE_JOB = {"ducc": "processes", "dcworms": "phases"}
"""Other systems' files, and the only view that each can hold."""
BINARY_FORMATS = ("ducc",)
FORMATS_FOR_PEOPLE = ("text", "md")
_EXTENSIONS = {"txt": "text", "ndjson": "jsonl", "markdown": "md", **{name: name for name in FORMATS}}


def format_of(path: PurePath) -> str:
    if path.name.lower().endswith(PROCESS_FILE_NAME):
        return "ducc"
    return _EXTENSIONS.get(PurePath(path.name.lower().removesuffix(".gz")).suffix.removeprefix("."), "text")


def check_format(view: View[Any], format_name: str, columns: Sequence[Column[Any]] = ()) -> None:
    """Raise ValueError if the format cannot hold this view."""
    if (suited := FORMATS_OF_ONE_JOB.get(format_name)) is None:
        return
    if view.name != suited:
        raise ValueError(f"the {format_name} format holds {suited}, not {view.name}; export {suited}, or use json")
    if columns:
        raise ValueError(f"the {format_name} format has fields of its own; leave out --columns")
