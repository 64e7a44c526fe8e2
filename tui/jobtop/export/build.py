"""Builds the table to export from the model, and chooses its columns if the user has named none."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jobtop.export.catalog import FORMATS, check_format
from jobtop.export.table import ExportTable, Format
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_iso_time
from jobtop.timing.steps import run_steps
from jobtop.views.base.columns import DETAIL, TEXT, TIME, Column
from jobtop.views.base.filters import selection_for
from jobtop.views.base.listing import Listing
from jobtop.views.base.notes import truncation_notes
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.base.view import View
from jobtop.views.health import source_problems
from jobtop.views.vocabulary import own_headings


def build_table(
    fleet: Fleet, view: View[Any], query: Query, sort: Sort, format_name: str, columns: Sequence[Column[Any]] = ()
) -> ExportTable:
    """Return a view's matching rows, with its notes and the given or default columns.

    Raise ValueError, saying what to do instead, if the format cannot hold these rows.
    """
    check_format(view, format_name, columns)
    chosen = FORMATS[format_name]
    # The order of a profile's phases is part of what it says.
    query = query.for_one_view()
    listing = listing_of(view, query, Sort() if chosen.holds_one_job else sort)
    run_steps(listing.update(fleet))
    rows = listing.rows_for_export(fleet)
    notes = notes_on(fleet, view, listing)
    if chosen.holds_one_job:
        rows = [row for row in rows if chosen.holds_row(row)]
        _check_one_job(rows, view, format_name)
        return ExportTable((), rows, notes)
    table = ExportTable(columns or default_columns(view, rows, chosen, fleet), rows, notes)
    if not chosen.is_for_people:
        return table
    headings = own_headings(view, fleet, selection_for(fleet, query).clusters)
    return replace(table, headings=headings, why_empty=None if rows else _why_empty(view, fleet, query))


def _why_empty(view: View[Any], fleet: Fleet, query: Query) -> str | None:
    """Return a view's own reason for having no rows, without any advice that names a key of the dashboard."""
    selection = selection_for(fleet, query)
    is_filtered = any(term.field != "job" for term in query.terms)
    if view.why_empty is None or is_filtered or (selection.job_ids and not any(selection.job_ids.values())):
        return None
    summary, detail, advice = view.why_empty(selection)
    return " ".join(filter(None, (summary, detail, "" if "{" in advice else advice)))


def notes_on(fleet: Fleet, view: View[Any], listing: Listing[Any]) -> list[str]:
    """Return what a reader of a listing's rows must know, such as that they are simulated or that some are missing."""
    clusters = selection_for(fleet, listing.query).clusters
    return [
        *(sanitize(f"{cluster.name} is simulated") for cluster in clusters if cluster.is_simulated),
        *map(str, source_problems(fleet, clusters, view.scope)),
        *listing.notes,
        *truncation_notes(view, fleet),
    ]


def _check_one_job(rows: Sequence[Any], view: View[Any], format_name: str) -> None:
    jobs = {(row.cluster.name, row.record.job) for row in rows}
    if not jobs:
        raise ValueError(f"there are no {view.name} to write as {format_name}; check the job's id and the filter")
    if len(jobs) > 1:
        option = "--job ID or the filter job:ID" if len({job for _, job in jobs}) > 1 else "the filter source:NAME"
        raise ValueError(f"the {format_name} format holds one job, and these are {len(jobs):,}; choose with {option}")


def default_columns(view: View[Any], rows: Sequence[Any], chosen: Format, fleet: Fleet) -> list[Column[Any]]:
    """Return every column for a program, filled or not, and for people the main ones that hold something."""
    if not chosen.is_for_people:
        return [column for column in view.columns if not column.is_derived or (column.is_comparison and fleet.baseline)]
    columns = [column for column in view.columns if column.priority < DETAIL]
    if len(fleet.clusters) < 2:
        columns = [column for column in columns if column.id != "source"]
    filled = filled_columns([column for column in columns if column.priority > 1], rows)
    return [column for column in columns if column.priority == 1 or column in filled]


def with_iso_times(columns: Sequence[Column[Any]]) -> list[Column[Any]]:
    """Return the columns with each time as ISO 8601 text, in place of epoch seconds."""

    def as_text(column: Column[Any]) -> Column[Any]:
        def value(row: Any) -> str | None:
            return None if (moment := column.value(row)) is None else format_iso_time(moment)

        return replace(column, unit=TEXT, value=value, describe=None)

    return [as_text(column) if column.unit is TIME else column for column in columns]


def filled_columns(columns: Sequence[Column[Any]], rows: Sequence[Any]) -> list[Column[Any]]:
    """Return the columns in which some row has a value."""
    empty = list(columns)
    for row in rows:
        empty = [column for column in empty if column.value(row) is None]
        if not empty:
            break
    return [column for column in columns if column not in empty]
