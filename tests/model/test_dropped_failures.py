import pytest

from jobtop.model import changes
from tests.events import T0, fold, job, node, synced
from tests.model.jobs.test_reports import initial_events

MINUTE = T0 + 40


@pytest.fixture
def overflowed(monkeypatch):
    """A fleet in which a node went down and a job failed in each of 12 minutes, and whose log holds 10 changes."""
    monkeypatch.setattr(changes, "MAX_CHANGES", 10)
    events = synced(*(node(f"n{n}", "busy", 0) for n in range(12)))
    for n in range(12):
        events += [node(f"n{n}", "down", 45 + 60 * n), job(str(n), state="failed")]
    return fold(*events)


def test_failures_that_the_log_drops_are_still_counted_once(overflowed):
    log = overflowed.clusters["test"].changes
    assert log.dropped_failures == [(MINUTE + 60 * n, 1, 1) for n in range(7)]
    assert log.failures_by_minute() == [(MINUTE + 60 * n, 1, 1) for n in range(12)]


def test_a_relays_viewer_gets_the_same_counts_however_often_it_connects(overflowed):
    events = initial_events(overflowed, "epoch")
    for viewer in (fold(*events), fold(*events, *events)):
        [cluster] = viewer.clusters.values()
        assert cluster.changes.failures_by_minute() == overflowed.clusters["test"].changes.failures_by_minute()


def test_a_node_that_was_already_down_or_comes_back_is_no_failure():
    fleet = fold(*synced(node("n1", "down", 0)), node("n1", "lost", 10), node("n1", "free", 20))
    assert fleet.clusters["test"].changes.failures_by_minute() == []
