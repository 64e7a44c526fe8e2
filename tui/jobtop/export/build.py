"""From the model to a table that is ready to write."""

from collections.abc import Sequence
from heapq import merge
from typing import Any

from jobtop.export.columns import default_columns
from jobtop.export.formats import FORMATS_OF_ONE_JOB, check_format
from jobtop.export.table import ExportTable
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query
from jobtop.text.sanitize import sanitize
from jobtop.timing.steps import run_steps
from jobtop.views.base.columns import Column
from jobtop.views.base.filters import selection_for
from jobtop.views.base.notes import truncation_notes
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.base.view import View
from jobtop.views.exchanges.listing import ExchangeRows
from jobtop.views.health import source_problems
from jobtop.views.phases import is_missing


def build_table(
    fleet: Fleet, view: View[Any], query: Query, sort: Sort, format_name: str, columns: Sequence[Column[Any]] = ()
) -> ExportTable:
    """Raise ValueError, with the way out, if the format cannot hold these rows."""
    check_format(view, format_name, columns)
    is_of_one_job = format_name in FORMATS_OF_ONE_JOB
    # The order of a profile's phases is part of what it says.
    listing = listing_of(view, query, Sort() if is_of_one_job else sort)
    run_steps(listing.update(fleet))
    if isinstance(listing.rows, ExchangeRows) and sort == Sort() and len(fleet.clusters) > 1:
        _interleave_by_age(listing.rows)
    clusters = selection_for(fleet, query).clusters
    notes = [
        *(sanitize(f"{cluster.name} is simulated") for cluster in clusters if cluster.is_simulated),
        *map(str, source_problems(fleet, clusters, view.scope)),
        *listing.notes,
        *truncation_notes(view, fleet),
    ]
    if is_of_one_job:
        return ExportTable((), _of_one_job(listing.rows, view, format_name), notes)
    columns = columns or default_columns(view, listing.rows, format_name, len(fleet.clusters), bool(fleet.baseline))
    return ExportTable(columns, listing.rows, notes)


def _of_one_job(rows: Sequence[Any], view: View[Any], format_name: str) -> list[Any]:
    rows = [row for row in rows if not is_missing(row)]
    jobs = {(row.cluster.name, row.record.job) for row in rows}
    if not jobs:
        raise ValueError(f"there are no {view.name} to write as {format_name}; check the job's id and the filter")
    if len(jobs) > 1:
        way_out = "--job ID or the filter job:ID" if len({job for _, job in jobs}) > 1 else "the filter source:NAME"
        raise ValueError(f"the {format_name} format holds one job, and these are {len(jobs):,}; choose with {way_out}")
    return rows


def _interleave_by_age(rows: ExchangeRows) -> None:
    """Keep each source's own order. Between sources, the order of arrival says nothing about which row is older."""
    by_source: dict[str, list[tuple[float, int]]] = {}
    for row in rows:
        by_source.setdefault(row.source, []).append((row.started, row.number))
    rows.numbers = [number for _, number in merge(*by_source.values())]
