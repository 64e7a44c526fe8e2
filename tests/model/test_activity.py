from jobtop.model.activity import HISTORY_HOURS, UNSEEN, Activity, Utilization
from jobtop.protocol.events import History

HOUR, DAY = 3600, 86400
START = 500_000 * HOUR
BUSY, FREE = Utilization(busy=1), Utilization(free=1)


def activity_of(*stretches):
    """Return the activity after each length of time has been spent at its level."""
    activity = Activity(START)
    for seconds, level in stretches:
        activity.advance(activity.now + seconds, level)
    return activity


def steps(activity, step_s):
    return [(start - START, seen_s, sums.active_percent) for start, seen_s, sums in activity.steps(step_s)]


def test_the_total_is_kept_for_each_whole_hour_of_35_days():
    activity = activity_of((1.5 * HOUR, BUSY), (HOUR, FREE))
    assert list(activity.by_hour) == [Utilization(), Utilization(HOUR), Utilization(1.5 * HOUR, 0.5 * HOUR)]
    activity = activity_of((40 * DAY, BUSY))
    assert (len(activity.by_hour), activity.kept_since) == (HISTORY_HOURS + 1, START + 5 * DAY)


def test_steps_of_whole_hours_go_back_further_than_the_minutes_do():
    activity = activity_of((18 * HOUR, BUSY), (6 * HOUR, FREE), (6 * HOUR, UNSEEN), (90 * HOUR, FREE))
    assert steps(activity, DAY)[0][0] <= 0
    assert steps(activity, 2 * HOUR)[:1] == [(0, 2 * HOUR, 100)]
    assert steps(activity, 2 * HOUR)[12] == (DAY, 0, None)
    assert steps(activity, HOUR // 2)[0] == (3 * DAY, HOUR // 2, 0)


def test_the_sums_between_two_times_leave_out_what_is_not_kept():
    activity = activity_of((HOUR, BUSY), (HOUR + 30, FREE))
    assert activity.during(START - DAY, START + HOUR + 60, 60) == Utilization(HOUR, 60)
    assert activity.during(START + 2 * HOUR, START + DAY, HOUR) == Utilization(0, 30)
    assert activity.during(START, START + HOUR, 1) == Utilization()


def test_an_older_relays_hours_are_worked_out_from_its_minutes():
    relay, viewer = activity_of((1.5 * HOUR, BUSY), (HOUR + 90, FREE)), Activity(START + 2.5 * HOUR + 90)
    sums = {"activity_by_second": tuple(relay.by_second), "activity_by_minute": tuple(relay.by_minute)}
    viewer.restore(History(epoch="e", activity=relay.total, activity_covered_s=relay.seen_s, **sums))
    assert viewer.by_hour == relay.by_hour
    assert steps(viewer, HOUR) == steps(relay, HOUR)


def test_the_oldest_relays_minutes_are_worked_out_from_its_seconds():
    relay, viewer = activity_of((2 * HOUR, BUSY), (330, FREE)), Activity(START + 2 * HOUR + 330)
    viewer.restore(History(epoch="e", activity=relay.total, activity_by_second=tuple(relay.by_second)))
    assert list(viewer.by_minute) == list(relay.by_minute)[-15:]
    assert list(viewer.by_hour) == [relay.by_hour[-1]]
