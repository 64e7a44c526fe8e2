"""The `exchanges` view."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, get_args

from jobtop.model.exchanges.rows import ExchangeRow, ExchangeStatus
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import snapshot_of
from jobtop.query.matchers import match_among, match_field
from jobtop.query.terms import Query, label_name
from jobtop.text.plurals import pluralize
from jobtop.text.units import format_age, format_duration
from jobtop.views.base.columns import DURATION, FLAG, SERIAL, TEXT, TIME, attribute_column
from jobtop.views.base.fields import FilterField, condition_field, is_known_state, only_job_names
from jobtop.views.base.filters import compile_filter
from jobtop.views.base.labels import label_reader, labels_column
from jobtop.views.base.notes import eviction_notes
from jobtop.views.base.sorting import Sort
from jobtop.views.base.view import EmptyReason, FieldSlices, Selection, View
from jobtop.views.exchanges.listing import FAILED_STATUSES, ExchangeListing, LogOrderListing, match_trouble


def log_version(fleet: Fleet) -> Hashable:
    """Return a value that changes when the exchange log gains, drops or amends a row."""
    return fleet.log.rows.next_number, fleet.log.dropped, fleet.log.amendments


def aging_clocks(fleet: Fleet) -> list[float]:
    """Return the time in each cluster that has open exchanges, whose ages grow with it."""
    return [cluster.clock.now for cluster in fleet.clusters.values() if cluster.exchanges.open]


def lost_row_notes(fleet: Fleet) -> Iterator[str]:
    """Say how many rows the exchange log has dropped, and how many it never received."""
    if fleet.log.dropped:
        yield f"{pluralize(fleet.log.dropped, 'older row')} dropped (--keep {fleet.log.keep})"
    missed = sum(cluster.exchanges.missed for cluster in fleet.clusters.values())
    if missed:
        yield f"{pluralize(missed, 'row')} missed (the relay or recording lacks them)"


def no_exchanges(selection: Selection) -> EmptyReason:
    """Return the `why_empty` of a view that is made of exchanges."""
    detail = "They are the calls, tasks and waits that a source times."
    return EmptyReason("No exchanges reported.", detail, "A program adds its own with `jobtop.report.exchange`.")


def _limit_notes(fleet: Fleet) -> Iterator[str]:
    yield from lost_row_notes(fleet)
    yield from eviction_notes("open exchanges")(fleet)


def _listing(view: View[ExchangeRow], query: Query, sort: Sort) -> ExchangeListing:
    if sort.column is None:
        return LogOrderListing(view, query, sort)
    from jobtop.views.exchanges.sorted_listing import SortedLogListing

    return SortedLogListing(view, query, sort)


def _read_fields(view: View[ExchangeRow], fleet: Fleet, query: Query, fields: Sequence[str]) -> FieldSlices:
    # Of older exchanges the log keeps only the slow and failed, which would distort every figure.
    recent = snapshot_of(fleet.log.rows.recent)
    match = compile_filter(view, fleet, query)
    readers = [None if (name := label_name(field)) is None else label_reader(name) for field in fields]
    packed = ["labels" if read else field for field, read in zip(fields, readers, strict=True)]
    slices = recent.read_newest_first(packed, match, fleet.with_age, 0, only_job_names(fleet, query))
    if not any(readers):
        return slices

    def with_labels_read(values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple([read(value) if read else value for read, value in zip(readers, values, strict=True)])

    return (list(map(with_labels_read, some)) for some in slices)


def _describe_elapsed(row: ExchangeRow) -> str:
    elapsed_s = row.elapsed_s or 0
    return format_age(elapsed_s) if row.status == "open" else format_duration(elapsed_s)


def _describe_slow(row: ExchangeRow) -> str:
    return "SLOW" if row.slow else ""


def _check_status(word: str) -> None:
    if is_known_state(word) and word.lower() not in get_args(ExchangeStatus):
        raise ValueError(f"only an exchange has a status; for a job, process or node, write state:{word}")


EXCHANGES: View[ExchangeRow] = View(
    "exchanges",
    [
        attribute_column("source", "SOURCE", TEXT, 2),
        attribute_column("seq", "SEQ", SERIAL, 7),
        attribute_column("id", "ID"),
        attribute_column("started", "STARTED", TIME, 1),
        attribute_column("name", "NAME", TEXT, 1),
        attribute_column("direction", "DIR", TEXT, 6),
        attribute_column("status", "STATUS", TEXT, 1),
        replace(
            attribute_column("elapsed_s", "ELAPSED", DURATION, 1, describe=_describe_elapsed), grows_with_time=True
        ),
        attribute_column("slow", "SLOW", FLAG, 1, describe=_describe_slow),
        attribute_column("job", "JOB", TEXT, 2),
        attribute_column("process", "PROCESS", TEXT, 6),
        attribute_column("node", "NODE", TEXT, 3),
        attribute_column("warning", "WARNING", TEXT, 5),
        attribute_column("details", "DETAILS", TEXT, 4),
        labels_column(attrgetter("labels")),
    ],
    key=attrgetter("number"),
    ended_at=lambda row: None if row.status == "open" else row.started + (row.elapsed_s or 0),
    listing=_listing,
    read_fields=_read_fields,
    depends_on=lambda fleet: (log_version(fleet), *aging_clocks(fleet)),
    is_complete_after_sync=False,
    filter_fields=[
        FilterField("status", choices=get_args(ExchangeStatus), check=_check_status),
        condition_field(
            {
                "slow": match_field("slow", bool),
                "failed": match_among("status", FAILED_STATUSES),
                "open": match_among("status", ("open",)),
                "trouble": match_trouble,
            }
        ),
    ],
    field_aliases={"exchange": "name"},
    labels_from="exchange",
    summary="The log of calls, tasks and waits, with the time each took",
    keywords="request rpc slow error",
    why_empty=no_exchanges,
    row_title="Exchange",
    noun=("exchange", "exchanges"),
    limit_notes=_limit_notes,
)
