"""The sorted log against a plain sort, and how much of it an update reads."""

from random import Random
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobtop.model.boundedlog import store
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import snapshot_of
from jobtop.timing.steps import run_steps
from jobtop.views.base.sorting import Sort, sort_key
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.exchanges import sorted_listing, sorted_runs
from jobtop.views.exchanges.view import EXCHANGES
from jobtop.views.jobs import JOBS
from jobtop.views.vocabulary import parse_query
from tests.events import T0, exchange, feed, fold, job, tick
from tests.strategies import EXCHANGE, streams

ALIASED = ("job", {"id": "ab"}, {"aliases": [["c"], []]})
QUERIES = ["", "is:slow", "-is:open", "job:a", "disk", "elapsed>1"]


def plainly_sorted(fleet, query, sort):
    in_log_order = listing_of(EXCHANGES, query, Sort())
    run_steps(in_log_order.update(fleet))
    rows = list(in_log_order.rows)
    if sort.column is None:
        return rows[::-1] if sort.is_reversed else rows
    key = sort_key(sort.column)
    known = sorted((row for row in rows if key(row) is not None), key=key, reverse=sort.is_reversed)
    return known + [row for row in rows if key(row) is None]


@settings(max_examples=150)
@given(
    streams([EXCHANGE] * 9 + [ALIASED], 40, 80),
    st.sampled_from([7, 30, 100]),
    st.sampled_from([None, None, EXCHANGES.column("elapsed_s"), *EXCHANGES.columns]),
    st.booleans(),
    st.sampled_from(QUERIES),
)
def test_it_equals_a_plain_sort_as_rows_come_close_and_go(events, keep, column, is_reversed, text):
    fleet, query, sort = Fleet(keep), parse_query(text), Sort(column, is_reversed)
    stream, listing = fleet.add_stream("test", is_live=False), listing_of(EXCHANGES, query, sort)
    with patch.object(store, "CHUNK_ROWS", 4), patch.multiple(sorted_runs, _PAGE_ROWS=3, _DIRECTLY_SORTED=4):
        for start in range(0, len(events), 9):
            feed(stream, *events[start : start + 9])
            run_steps(listing.update(fleet))
            expected = plainly_sorted(fleet, query, sort)
            assert list(listing.rows) == [listing.rows[n] for n in range(len(listing.rows))] == expected
        slow_or_failed = [n for n, row in enumerate(expected) if row.slow or row.status in ("error", "lost")]
        for position, row in enumerate(expected):
            assert listing.position_of(row.number, 0) == position
            assert listing.next_trouble(fleet, position, 1) == min(
                (n for n in slow_or_failed if n > position), default=None
            )
            assert listing.next_trouble(fleet, position, -1) == max(
                (n for n in slow_or_failed if n < position), default=None
            )


@pytest.fixture(scope="module")
def full_log():
    random, fleet = Random(1), fold(keep=30_000)
    for batch in range(32):
        events = [exchange(0, name=f"call{n % 7}", id=f"{batch}.{n}", elapsed_s=random.random()) for n in range(1000)]
        feed(fleet.streams[0], *events, exchange(0, id=f"open{batch}", life="start"))
    return fleet


@pytest.mark.parametrize(
    ("column", "is_reversed", "text"),
    [("elapsed_s", True, ""), ("name", False, "call"), ("id", True, "-is:open"), ("warning", False, "elapsed>0.1")],
)
def test_an_update_sorts_only_the_chunks_that_changed_and_no_step_sorts_more_than_one(
    full_log, column, is_reversed, text
):
    fleet, query, sort = snapshot_of(full_log), parse_query(text), Sort(EXCHANGES.column(column), is_reversed)
    listing = listing_of(EXCHANGES, query, sort)

    def rows_sorted_in_each_step(fleet):
        with patch.object(sorted_listing, "sorted_runs", wraps=sorted_runs.sorted_runs) as sorter:
            totals = [sum(len(call.args[0]) for call in sorter.mock_calls) for _ in listing.update(fleet)]
            totals.append(sum(len(call.args[0]) for call in sorter.mock_calls))
        return [after - before for before, after in zip([0, *totals], totals, strict=False)]

    first = rows_sorted_in_each_step(fleet)
    assert (sum(first), max(first) <= store.CHUNK_ROWS) == (len(listing.rows), True)
    feed(fleet.streams[0], exchange(1, name="call", elapsed_s=99), exchange(1, id="open15"))
    # The oldest chunk has lost a row, one in the middle has a row that closed, and the newest rows are in none.
    assert sum(rows_sorted_in_each_step(fleet)) < 4 * store.CHUNK_ROWS
    assert sum(rows_sorted_in_each_step(snapshot_of(fleet))) < 2 * store.CHUNK_ROWS
    expected = plainly_sorted(fleet, query, sort)
    assert [listing.rows[n] for n in range(0, len(expected), 997)] == expected[::997]


@pytest.mark.parametrize(
    ("column", "text", "depends_on_the_clock"),
    [("name", "user:ann train", False), ("cpus", "elapsed>1", False), ("time_s", "", True), ("name", "time>1m", True)],
)
def test_the_clock_outdates_only_a_table_that_depends_on_it(column, text, depends_on_the_clock):
    fleet = fold(job("1", 0, state="running", started=T0))
    listing = listing_of(JOBS, parse_query(text), Sort(JOBS.column(column)))
    run_steps(listing.update(fleet))
    feed(fleet.streams[0], tick(100))
    assert listing.is_current(fleet) != depends_on_the_clock
