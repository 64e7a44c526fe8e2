"""The export formats. Each turns rows into pieces of text, and keeps outside text from acting as anything else."""

from collections.abc import Sequence
from typing import Any

from jobtop.export.formats import FORMATS_FOR_PEOPLE
from jobtop.views.base.columns import DETAIL, Column
from jobtop.views.base.view import View
from jobtop.views.phases import BASELINE_COLUMNS


def default_columns(
    view: View[Any], rows: Sequence[Any], format_name: str, source_count: int, has_baseline: bool = False
) -> list[Column[Any]]:
    """Programs get every column, filled or not. People get the main ones that hold something."""
    if format_name not in FORMATS_FOR_PEOPLE:
        requested = BASELINE_COLUMNS if has_baseline else ()
        return [column for column in view.columns if not column.is_derived or column in requested]
    columns = [column for column in view.columns if column.priority < DETAIL]
    if source_count < 2:
        columns = [column for column in columns if column.id != "source"]
    filled = filled_columns([column for column in columns if column.priority > 1], rows)
    return [column for column in columns if column.priority == 1 or column in filled]


def filled_columns(columns: Sequence[Column[Any]], rows: Sequence[Any]) -> list[Column[Any]]:
    """Return the columns in which some row has a value."""
    empty = list(columns)
    for row in rows:
        if not (empty := [column for column in empty if column.value(row) is None]):
            break
    return [column for column in columns if column not in empty]
