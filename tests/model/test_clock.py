"""How events and the machine's clock move a cluster's clock."""

import pytest

from jobtop.model.fleet import Fleet
from tests.events import T0, WALL, event, exchange, feed, fold, job, node, process, rows, tick


@pytest.fixture
def live():
    return Fleet().add_stream("live")


def now(stream):
    return stream.clusters[None].clock.now


def test_it_is_the_machines_time_until_the_first_ts_sets_it_outright(live):
    feed(live, node("a", "busy"))
    live.tick(WALL + 2.5)
    assert now(live) == WALL + 2.5
    feed(live, tick(0), wall=WALL + 2.5)
    assert now(live) == T0
    assert live.clusters[None].activity.total.busy == 2.5


def test_a_live_clock_runs_on_by_whole_seconds_and_a_files_does_not(live):
    feed(live, tick(0.25))
    live.tick(WALL + 0.9)
    assert now(live) == T0 + 0.25
    live.tick(WALL + 2.9)
    assert now(live) == T0 + 2.25
    file = fold(tick(0))
    file.tick(WALL + 100)
    assert file.clusters["test"].clock.now == T0


def test_a_late_event_applies_now_and_keeps_its_own_time():
    fleet = fold(tick(100), exchange(10, id="a", life="start"), exchange(13, id="a"))
    assert fleet.clusters["test"].clock.now == T0 + 100
    assert [(row["started"], row["elapsed_s"]) for row in rows(fleet, "exchanges")] == [(T0 + 10, 3)]


@pytest.mark.parametrize(("ts", "moves"), [(WALL + 300, True), (WALL + 301, False), (T0 + 86400, True)])
def test_a_time_far_ahead_of_both_clocks_does_not_move_it(live, ts, moves):
    feed(live, tick(0), event("source", ts=ts))
    assert now(live) == (ts if moves else T0)


def test_at_alone_drives_the_clock_where_present(live):
    feed(live, event("source", 500, at=T0), event("tick", at=T0 + 2))
    live.tick(WALL + 60)
    assert now(live) == T0 + 2


def test_time_in_which_the_program_was_stopped_is_a_gap(live):
    feed(live, node("a", "busy", 0))
    live.tick(WALL + 10)
    live.skip_suspended_time(WALL + 40)
    total = live.clusters[None].activity.total
    assert (total.busy, total.unseen) == (10, 30)


def test_what_came_before_the_first_ts_moves_with_the_clock():
    early = [job("1", state="completed"), process("1", "a", run_started=T0), exchange(id="x", life="start")]
    fleet = fold(*early, tick(100), tick(200))
    assert [row["run_s"] for row in rows(fleet, "processes")] == [100]
    assert [(row["started"], row["slow"]) for row in rows(fleet, "exchanges")] == [(T0 + 100, True)]


def test_no_time_passes_in_a_file_without_times():
    fleet = fold(node("a", "busy"))
    feed(fleet.streams[0], node("a", "free"), wall=WALL + 5)
    assert rows(fleet, "activity")[-1]["active_percent"] is None
