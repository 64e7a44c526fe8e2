"""Chooses the columns to export when the user has named none."""

from collections.abc import Sequence
from typing import Any

from jobtop.export.table import Format
from jobtop.model.fleet import Fleet
from jobtop.views.base.columns import DETAIL, Column
from jobtop.views.base.view import View


def default_columns(view: View[Any], rows: Sequence[Any], chosen: Format, fleet: Fleet) -> list[Column[Any]]:
    """Return every column for a program, filled or not, and for people the main ones that hold something."""
    if not chosen.is_for_people:
        return [column for column in view.columns if not column.is_derived or (column.is_comparison and fleet.baseline)]
    columns = [column for column in view.columns if column.priority < DETAIL]
    if len(fleet.clusters) < 2:
        columns = [column for column in columns if column.id != "source"]
    filled = filled_columns([column for column in columns if column.priority > 1], rows)
    return [column for column in columns if column.priority == 1 or column in filled]


def filled_columns(columns: Sequence[Column[Any]], rows: Sequence[Any]) -> list[Column[Any]]:
    """Return the columns in which some row has a value."""
    empty = list(columns)
    for row in rows:
        empty = [column for column in empty if column.value(row) is None]
        if not empty:
            break
    return [column for column in columns if column not in empty]
