"""The packed, bounded log against an unbounded one that never packs."""

from collections import Counter
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from jobtop.model.boundedlog import store
from jobtop.model.fleet import Fleet
from jobtop.timing.steps import run_steps
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.catalog import VIEWS
from jobtop.views.vocabulary import parse_query
from tests.events import exchange, feed, fold, rows, values
from tests.strategies import EXCHANGE, streams

QUERIES = ["", "is:slow", "is:open", "-is:trouble", "job:a,b", "disk", "i訓", "-full elapsed>1", "details:a*", "b"]


@settings(max_examples=200)
@given(streams([EXCHANGE], 40, 90), st.integers(1, 80), st.sampled_from([1, 3, 8]), st.sampled_from(QUERIES))
def test_a_listing_that_catches_up_shows_the_matching_rows_that_are_kept(events, keep, batch_size, query):
    fleet, listing = Fleet(keep), listing_of(VIEWS["exchanges"], parse_query(query), Sort())
    stream = fleet.add_stream("test", is_live=False)
    with patch.object(store, "CHUNK_ROWS", 4):
        for start in range(0, len(events), batch_size):
            feed(stream, *events[start : start + batch_size])
            run_steps(listing.update(fleet))
    whole = fold(*events)
    kept = list(fleet.log.rows)

    assert len(kept) == len(fleet.log.rows) == min(keep, len(whole.log.rows))
    assert kept == [whole.log.rows.get(row.number) for row in kept]
    kept_seqs = {row.seq for row in kept}
    assert [row.seq for row in listing.rows] == [s for s in values(whole, "exchanges", "seq", query) if s in kept_seqs]
    assert fleet.log.slow_by_job == Counter((row.source, row.job) for row in kept if row.slow)


def test_slow_and_failed_rows_are_the_last_to_go():
    events = [exchange(0, elapsed_s=60 if n == 3 else 1, life="error" if n == 5 else "end") for n in range(1, 10_001)]
    fleet = fold(*events, keep=5)
    assert values(fleet, "exchanges", "seq") == [3, 5, 9998, 9999, 10_000]
    assert fleet.log.dropped == 9995


def test_old_failures_never_crowd_out_the_present():
    fleet = fold(*[exchange(0, life="error")] * 50, *[exchange(0)] * 50, keep=20)
    assert values(fleet, "exchanges", "seq") == [*range(33, 51), 99, 100]


def test_full_sized_chunks_give_back_every_value():
    events = [
        exchange(n / 7, id=f"x{n}", job=n % 300, details="é" * (n % 90) or None, elapsed_s=n % 13 or None)
        for n in range(6000)
    ]
    fleet = fold(*events)
    assert [(row["id"], row["job"], row["details"], row["elapsed_s"]) for row in rows(fleet, "exchanges")] == [
        (each["id"], str(each["job"]), each["details"], each["elapsed_s"]) for each in events
    ]
    assert values(fleet, "exchanges", "seq", "job:42") == list(range(43, 6001, 300))
    assert values(fleet, "exchanges", "seq", "X1234") == [1235]
