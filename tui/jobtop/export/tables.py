"""From the model to a table that is ready to write."""

from collections.abc import Sequence
from typing import Any

from jobtop.export.formats import Table, default_columns
from jobtop.model.fleet import Fleet
from jobtop.views.columns import Column
from jobtop.views.exchanges import EXCHANGES
from jobtop.views.filters import focus_of
from jobtop.views.health import omissions, troubles
from jobtop.views.listing import Sort, finish
from jobtop.views.loglisting import listing_of
from jobtop.views.query import Query
from jobtop.views.text import visible
from jobtop.views.view import View


def build_table(
    fleet: Fleet, view: View[Any], query: Query, sort: Sort, format_name: str, columns: Sequence[Column[Any]] = ()
) -> Table:
    if view is EXCHANGES and sort.column is None and len(fleet.clusters) > 1:
        # The log is in order of arrival, which between sources says nothing about which row is older.
        sort = Sort(view.column("started"), sort.is_reversed)
    listing = listing_of(view, query, sort)
    finish(listing.update(fleet))
    clusters = focus_of(fleet, query).clusters
    notes = [
        *(visible(f"{cluster.name} is simulated") for cluster in clusters if cluster.is_simulated),
        *map(str, troubles(fleet, clusters, view.scope)),
        *omissions(view, fleet),
    ]
    return Table(columns or default_columns(view, listing.rows, format_name, len(fleet.clusters)), listing.rows, notes)
