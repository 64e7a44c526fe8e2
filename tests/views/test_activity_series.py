import pytest

from jobtop.model.fleet import Fleet
from jobtop.model.serialize import to_events
from jobtop.query.terms import Query
from jobtop.timing.steps import run_steps
from jobtop.views.activity import ACTIVITY
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.variants import in_steps
from tests.events import T0, WALL, feed, fold, link, node, tick

HOUR = 3600
START = T0 + 2800
"""A whole hour."""


def at(seconds):
    return START - T0 + seconds


def listed(fleet, step_s):
    listing = listing_of(in_steps(ACTIVITY, step_s), Query(), Sort())
    run_steps(listing.update(fleet))
    return listing


def series(fleet, step_s):
    return [(row.time - START, row.usage.active_percent, row.covered_s) for row in listed(fleet, step_s).rows]


def test_a_step_is_weighted_by_time_and_says_how_much_of_it_was_seen():
    fleet = fold(
        node("a", "busy", at(5)), node("a", "free", at(14)), link("down", at(25)), link("up", at(40)), tick(at(43))
    )
    assert series(fleet, 10) == [(0, 100, 5), (10, 40, 10), (20, 0, 5), (30, None, 0), (40, 0, 3)]


def test_steps_of_whole_minutes_go_back_through_a_night():
    fleet = fold(node("a", "busy", at(0)), node("a", "free", at(5.5 * HOUR)), tick(at(8 * HOUR)))
    assert [percent for _, percent, _ in series(fleet, HOUR)] == [100] * 5 + [50, 0, 0]
    assert listed(fleet, HOUR).notes == []
    assert listed(fleet, 10).notes == ["only the last 15m are kept; a step of whole minutes goes further back"]


def test_a_live_source_gives_only_steps_that_are_over_and_a_relays_viewer_gets_the_same():
    relay = Fleet()
    stream = relay.add_stream("test")
    feed(stream, node("a", "busy", WALL - T0))
    feed(stream, node("a", "free", WALL - T0 + HOUR + 30), wall=WALL + HOUR + 30)
    feed(stream, tick(WALL - T0 + HOUR + 90), wall=WALL + HOUR + 90)
    viewer = fold(tick(WALL - T0 + HOUR + 90), *(event for _, event in to_events(relay, "epoch")))
    assert [percent for _, percent, _ in series(relay, 60)] == [100] * 60 + [50]
    assert series(viewer, 60)[:61] == series(relay, 60)


@pytest.mark.parametrize("step_s", [0, 0.5, 1.5])
def test_a_step_is_whole_seconds(step_s):
    with pytest.raises(ValueError, match="whole number"):
        in_steps(ACTIVITY, step_s)


def test_steps_of_whole_hours_go_back_through_weeks():
    fleet = fold(node("a", "busy", at(0)), tick(at(20 * 24 * HOUR)))
    assert (len(series(fleet, HOUR)), listed(fleet, HOUR).notes) == (20 * 24, [])
    assert listed(fleet, 600).notes == ["only the last 2d00h are kept; a step of whole hours goes further back"]
