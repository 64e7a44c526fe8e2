from jobtop.model.changes import FailureCount
from jobtop.views.activity_failures import FailureIndex
from jobtop.views.activity_points import Track, points_of
from tests.events import T0, feed, fold, job, node, synced, tick

HOUR = 3600
START = T0 + 2800
"""A whole hour."""


def at(hours):
    return START - T0 + hours * HOUR


def cluster_of(*events):
    return fold(*events).clusters["test"]


def hourly(cluster, earlier, hours):
    failures = FailureIndex()
    failures.update(cluster, earlier)
    starts = range(START, START + hours * HOUR, HOUR)
    points = points_of([Track(cluster, earlier, failures, 0)], starts, 60, is_open_ended=True)
    return [(each.usage.busy, each.unseen_s, each.nodes_down, each.jobs_failed) for each in points]


def test_time_between_a_recording_and_the_live_model_is_a_gap():
    earlier = cluster_of(node("a", "busy", at(0)), tick(at(1.5)))
    live = cluster_of(node("a", "busy", at(3.25)), tick(at(4)))
    assert hourly(live, earlier, 4) == [(HOUR, 0, 0, 0), (1800, 1800, 0, 0), (0, HOUR, 0, 0), (2700, 900, 0, 0)]


def test_what_both_saw_is_counted_once():
    earlier = cluster_of(node("a", "busy", at(0)), tick(at(3)))
    earlier.changes.dropped_failures = [
        FailureCount(START + 600, 2, 0),
        FailureCount(START + 5340, 0, 3),
        FailureCount(START + 9000, 0, 1),
    ]
    found_late = job("1", at(1.5) + 5, state="failed", ended=START + 5390)
    live = cluster_of(*synced(node("a", "busy", at(1.5))), found_late, job("2", at(2.5), state="failed"), tick(at(3)))
    assert hourly(live, earlier, 3) == [(HOUR, 0, 2, 0), (HOUR, 0, 0, 3), (HOUR, 0, 0, 1)]


def test_the_index_follows_new_failures_and_a_step_back():
    first = [*synced(node("a", "busy", 0)), node("a", "down", 50)]
    fleet, index = fold(*first), FailureIndex()

    def times(cluster):
        index.update(cluster, None)
        return [failure.time - T0 for failure in index.between(0, 2 * T0)]

    assert times(fleet.clusters["test"]) == [50]
    feed(fleet.streams[0], job("1", 60, state="failed", ended=T0 + 40), node("a", "free", 70))
    assert times(fleet.clusters["test"]) == [40, 50]
    version = index.version
    assert (times(fleet.clusters["test"]), index.version) == ([40, 50], version)
    assert times(cluster_of(*first)) == [50]
