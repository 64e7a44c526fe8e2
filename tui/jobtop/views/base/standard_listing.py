"""The listings of the exchange log, which hold row numbers and catch up instead of starting again."""

from collections.abc import Callable
from typing import Any, TypeVar

from jobtop.query.terms import Query
from jobtop.views.base.listing import Listing
from jobtop.views.base.sorting import Sort
from jobtop.views.base.view import View
from jobtop.views.exchanges.listing import ExchangeListing, LogOrderListing, SortedLogListing
from jobtop.views.findings.evaluate import FindingsListing
from jobtop.views.latency.summary import LatencyListing

R = TypeVar("R")


def _exchange_listing(query: Query, sort: Sort) -> ExchangeListing:
    return LogOrderListing(query, sort) if sort.column is None else SortedLogListing(query, sort)


_OWN_LISTINGS: dict[str, Callable[[Query, Sort], Listing[Any]]] = {
    "exchanges": _exchange_listing,
    "findings": FindingsListing,
    "latency": LatencyListing,
}


def listing_of(view: View[R], query: Query, sort: Sort) -> Listing[R]:
    return _OWN_LISTINGS[view.name](query, sort) if view.rows is None else Listing(view, query, sort)
