"""From samples to phases, with plain data."""

from hypothesis import given
from hypothesis import strategies as st

from jobtop.report.identity import JobIdentity
from jobtop.report.resources import ResourceSample
from jobtop.runner.phases import PhaseProfiler
from jobtop.runner.samples import MAX_SAMPLES, SampleSeries
from tests.events import fold, rows


def samples(*loads):
    """Each load is its seconds, and the cores, disk bytes and memory growth in each of them."""
    sample = ResourceSample(0, 0, 0, 1, 1)
    for seconds, cores, disk, growth in loads:
        for _ in range(int(2 * seconds)):
            ts, cpu_s, disk_bytes, rss_bytes, *_ = sample
            sample = ResourceSample(ts + 0.5, cpu_s + cores / 2, disk_bytes + disk // 2, rss_bytes + growth // 2, 1)
            yield sample


def detected(*loads):
    phases, events = PhaseProfiler(JobIdentity("1", "n", 5), ResourceSample(0, 0, 0)), []
    for sample in samples(*loads):
        events += [*phases.add_sample(5, sample), *phases.progress_events(sample.ts)]
    return [(row["name"], row["duration_s"], row["cpu_percent"]) for row in rows(fold(*events), "phases")]


def test_clear_changes_become_phases_labelled_as_detected():
    loads = [(3, 0.5, 0, 10**8), (10, 1, 0, 0), (5, 8, 0, 0), (4, 0.2, 10**8, 0), (2, 0, 0, 0)]
    assert detected(*loads) == [
        ("memory growth (detected)", 3, 50),
        ("compute (detected)", 10, 100),
        ("compute (detected)", 5, 800),
        ("disk I/O (detected)", 4, 20),
        ("waiting (detected)", 2, 0),
    ]


def test_a_field_says_which_phases_were_detected_and_a_mark_removes_them():
    phases = PhaseProfiler(JobIdentity("1", "n", 5), ResourceSample(0, 0, 0))
    for sample in samples((3, 1, 0, 0)):
        assert not list(phases.add_sample(5, sample))
    [found] = phases.progress_events(3)
    mark = {"type": "phase", "ts": 3, "job": "1", "id": "a", "name": "load", "duration_s": 1}
    removal, marked = phases.apply_mark(mark, 5, is_without_children=False)
    assert (found["detected"], removal["id"], removal["removed"]) == (True, found["id"], True)
    assert ("detected" in marked, marked["started"], marked["cpu_percent"]) == (False, 2, 100)


@given(st.lists(st.floats(0.4, 1), min_size=4, max_size=40))
def test_wavering_and_a_blip_make_no_phase(cores):
    wavering = [(0.5, each, 0, 0) for each in cores]
    assert [name for name, *_ in detected(*wavering, (0.5, 0, 10**8, 0), *wavering)] == ["compute (detected)"]


def test_a_phase_that_the_samples_do_not_cover_has_unknown_figures():
    series = SampleSeries()
    for sample in samples((2, 1, 0, 0)):
        series.add(sample)
    assert series.figures_between(0.6, 0.9) == {}
    assert series.figures_between(0.9, 1.1) == {"rss_bytes": 1, "threads": 1}
    assert "cpu_percent" not in series.figures_between(0, 60)


def test_a_long_run_keeps_few_samples_and_its_peak():
    series = SampleSeries()
    for sample in samples((100, 1, 0, 0), (0.5, 1, 0, 2000), (0.5, 1, 0, -2000), (5000, 1, 0, 0), (5000, 3, 0, 0)):
        series.add(sample)
    assert len(series.samples) <= MAX_SAMPLES
    assert series.figures_between(0, 5000) == {
        "rss_bytes": 1001,
        "threads": 1,
        "cpu_percent": 100,
        "disk_bytes_per_s": 0,
    }
    assert series.figures_between(5200, 9000)["cpu_percent"] == 300
