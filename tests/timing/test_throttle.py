from jobtop.timing.throttle import BurstAllowance, Throttle


def test_the_rest_is_in_proportion_to_the_work_within_its_bounds():
    throttle = Throttle(4, shortest_s=1, longest_s=10)
    assert [throttle.rest_s(work_s) for work_s in (0, 0.5, 2, 3600)] == [1, 2, 8, 10]


def test_a_chosen_interval_wins_over_the_cap():
    assert Throttle(4, shortest_s=300, longest_s=120).rest_s(1000) == 300


def test_a_burst_is_allowed_and_then_must_be_rested_off():
    allowance = BurstAllowance(Throttle(10, longest_s=100), burst_s=2)
    for _ in range(2):
        allowance.spend(1, now=0)
        assert not allowance.is_exhausted(now=0)
    allowance.spend(1, now=0)
    assert [allowance.is_exhausted(now) for now in (0, 9, 10)] == [True, True, False]
    assert [allowance.is_full(now) for now in (29, 30)] == [False, True]


def test_idle_time_does_not_make_a_burst_longer():
    allowance = BurstAllowance(Throttle(10, longest_s=100), burst_s=2)
    allowance.spend(1, now=0)
    allowance.spend(3, now=1000)
    assert allowance.is_exhausted(now=1000)


def test_stalls_never_owe_more_than_the_cap():
    allowance = BurstAllowance(Throttle(10, longest_s=100), burst_s=2)
    for _ in range(3):
        allowance.spend(3600, now=0)
    assert allowance.is_full(now=100)
