from jobtop.views.phases import PhaseAxis
from tests.events import event, fold


def test_phases_without_a_start_follow_one_another():
    fleet = fold(*(event("phase", job="1", id=n, duration_s=n) for n in (10, 30)))
    phases = fleet.clusters["test"].jobs.phases.of("1")
    assert list(map(PhaseAxis(phases).share, phases)) == [(0, 0.25), (0.25, 1)]
