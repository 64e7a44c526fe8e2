from hypothesis import given
from hypothesis import strategies as st

from jobtop.alerts.burst_limit import MAX_FIRINGS, PERIOD_S, BurstLimit


def test_what_is_held_back_is_reported_with_the_burst_and_then_once_in_a_period():
    limit = BurstLimit()
    assert (limit.admit(500, now=0), limit.pop_held_back(0, is_firing=True)) == (10, 490)
    assert (limit.admit(3, now=1), limit.pop_held_back(1, is_firing=False)) == (0, 0)
    assert (limit.pop_held_back(60, is_firing=False), limit.admit(1, now=60)) == (3, 1)


@given(st.lists(st.tuples(st.integers(0, 70), st.integers(0, 30))))
def test_no_period_has_more_than_the_limit_and_every_row_is_counted(bursts):
    limit, now, fired_at, reported = BurstLimit(), 0, [], 0
    for wait_s, count in bursts:
        now += wait_s
        admitted = limit.admit(count, now)
        fired_at += [now] * admitted
        reported += limit.pop_held_back(now, is_firing=bool(admitted))
    reported += limit.pop_held_back(now + PERIOD_S, is_firing=False)
    assert all(sum(start <= at < start + PERIOD_S for at in fired_at) <= MAX_FIRINGS for start in fired_at)
    assert len(fired_at) + reported == sum(count for _, count in bursts)
