"""From the model to a table that is ready to write."""

from collections.abc import Sequence
from heapq import merge
from typing import Any

from jobtop.export.formats import Table, default_columns
from jobtop.model.fleet import Fleet
from jobtop.views.columns import Column
from jobtop.views.filters import focus_of
from jobtop.views.health import omissions, troubles
from jobtop.views.listing import Sort, finish
from jobtop.views.loglisting import LogRows, listing_of
from jobtop.views.query import Query
from jobtop.views.text import visible
from jobtop.views.view import View


def build_table(
    fleet: Fleet, view: View[Any], query: Query, sort: Sort, format_name: str, columns: Sequence[Column[Any]] = ()
) -> Table:
    listing = listing_of(view, query, sort)
    finish(listing.update(fleet))
    if isinstance(listing.rows, LogRows) and sort == Sort() and len(fleet.clusters) > 1:
        _interleave_by_age(listing.rows)
    clusters = focus_of(fleet, query).clusters
    notes = [
        *(visible(f"{cluster.name} is simulated") for cluster in clusters if cluster.is_simulated),
        *map(str, troubles(fleet, clusters, view.scope)),
        *omissions(view, fleet),
    ]
    return Table(columns or default_columns(view, listing.rows, format_name, len(fleet.clusters)), listing.rows, notes)


def _interleave_by_age(rows: LogRows) -> None:
    """Keep each source's own order. Between sources, the order of arrival says nothing about which row is older."""
    by_source: dict[str, list[tuple[float, int]]] = {}
    for row in rows:
        by_source.setdefault(row.source, []).append((row.started, row.number))
    rows.numbers = [number for _, number in merge(*by_source.values())]
