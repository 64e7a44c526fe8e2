"""For how long a rank counts as idle."""

from jobtop.sampling.idleness import IdleTimer


def test_idle_time_grows_in_steps_and_starts_again_after_work_on_a_cpu_or_gpu():
    timer, readings = IdleTimer(), [(300, 1), (310, 1.1), (320, 3), (337, 3)]
    assert [timer.update(age_s, cpu_s) for age_s, cpu_s in readings] == [300, 310, 0, 15]
    assert timer.update(340, 3, uses_gpu=True) == 0


def test_a_rank_that_worked_before_it_was_first_seen_is_not_taken_to_be_idle():
    assert IdleTimer().update(300, 100) == 0
