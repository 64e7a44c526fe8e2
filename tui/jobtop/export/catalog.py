"""Every export format, by name, and which of them suit a file or a view."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from jobtop.export.job_formats import DCWORMS, DUCC
from jobtop.export.table import Format
from jobtop.export.text_formats import format_csv, format_json, format_json_lines, format_markdown, format_text
from jobtop.views.base.columns import Column
from jobtop.views.base.view import View

FORMATS = {
    "text": Format(format_text, extensions=["txt"], is_for_people=True),
    "csv": Format(format_csv),
    "json": Format(format_json),
    "jsonl": Format(format_json_lines, extensions=["ndjson"]),
    "md": Format(format_markdown, extensions=["markdown"], is_for_people=True),
    "ducc": DUCC,
    "dcworms": DCWORMS,
}


def format_of(path: PurePath) -> str:
    """Return the name of the format that a file's name means, or `text`."""
    file_name = path.name.lower()
    for name, each in FORMATS.items():
        if each.file_name and file_name.endswith(each.file_name):
            return name
    extension = PurePath(file_name.removesuffix(".gz")).suffix.removeprefix(".")
    return next((name for name, each in FORMATS.items() if extension in (name, *each.extensions)), "text")


def own_formats(view: View[Any]) -> list[str]:
    """Return the names of the formats that can hold only this view."""
    return [name for name, each in FORMATS.items() if each.view is view]


def check_format(view: View[Any], format_name: str, columns: Sequence[Column[Any]] = ()) -> None:
    """Raise ValueError if the format cannot hold this view, or these columns of it."""
    held = FORMATS[format_name].view
    if held is None:
        return
    if view is not held:
        raise ValueError(
            f"the {format_name} format holds {held.name}, not {view.name}; export {held.name}, or use json"
        )
    if columns:
        raise ValueError(f"the {format_name} format has fields of its own; leave out --columns")
