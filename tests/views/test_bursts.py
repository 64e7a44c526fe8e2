from hypothesis import given
from hypothesis import strategies as st

from jobtop.timing.steps import run_steps
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.changes.bursts import BURSTS, Burst, members_of
from jobtop.views.changes.view import CHANGES
from jobtop.views.vocabulary import parse_query
from tests.events import feed, fold, job, node, synced
from tests.strategies import streams


def listed(view, fleet, query=""):
    listing = listing_of(view, parse_query(query), Sort())
    run_steps(listing.update(fleet))
    return listing


def sizes(fleet, query=""):
    return [len(row.group.changes) if isinstance(row, Burst) else 1 for row in listed(BURSTS, fleet, query).rows]


def tasks(array, numbers, state, at_s):
    return [job(f"{array}_{n}", at_s, parent=array, state=state) for n in numbers]


def test_like_changes_that_come_together_are_one_row_which_is_placed_by_its_last():
    fleet = fold(
        *(*tasks("7", range(600), "running", 0), *tasks("8", range(9), "running", 0), node("n1", "busy")),
        *(*tasks("7", range(250), "completed", 10), node("n1", "down", 15), *tasks("8", range(9), "completed", 16)),
        *(*tasks("7", range(250, 500), "completed", 20), *tasks("7", range(500, 503), "failed", 21)),
        *tasks("7", range(503, 510), "completed", 60),
    )
    assert sizes(fleet) == [1, 9, 500, 1, 1, 1, 7]
    assert sizes(fleet, "job:7_1,7_2") == [1, 1]


@given(events=streams(), cut=st.integers(0, 60), query=st.sampled_from(["", "kind:node", "job:a"]))
def test_the_bursts_hold_every_change_once_however_the_updates_fall(events, cut, query):
    events = [{**each, "ts": events[0]["ts"] + 5 * n} for n, each in enumerate(events * 4)]
    fleet = fold(*events[:cut])
    listing = listed(BURSTS, fleet, query)
    feed(fleet.streams[0], *events[cut:])
    run_steps(listing.update(fleet))
    every = [row.record for row in listed(CHANGES, fleet, query).rows]
    assert [row.record for row in listing.rows_for_export(fleet)] == every
    opened = [
        listed(members_of(row).view, fleet, query).rows if isinstance(row, Burst) else [row] for row in listing.rows
    ]
    assert sorted(row.record.seq for rows in opened for row in rows) == sorted(change.seq for change in every)


def test_old_states_do_not_divide_a_burst_but_a_requeue_is_no_submission():
    rack = [node(f"n{n}", "busy" if n % 2 else "free", 0) for n in range(6)]
    assert sizes(fold(*rack, *(node(f"n{n}", "down", 10) for n in range(6)))) == [6]
    listing = synced(*(job(f"old{n}", 0, state="running") for n in range(4)))
    requeued = [job(f"old{n}", 10, state="pending") for n in range(4)]
    assert sizes(fold(*listing, *requeued, *(job(f"new{n}", 11, state="pending") for n in range(5)))) == [4, 5]
