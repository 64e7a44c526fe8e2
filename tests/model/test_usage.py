from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.model import usage
from jobtop.model.usage import Sample
from tests.events import T0, feed, fold, job, link, process, tick
from tests.model.jobs.test_reports import initial_events


def samples(fleet, job_id="1"):
    """Return a job's samples, with their times counted from `T0`."""
    jobs = fleet.clusters["test"].jobs
    return [each._replace(time=each.time - T0) for each in jobs.usage.samples_of(job_id, jobs.processes.of(job_id))]


def using(at_s, cpu, rss, id="a", **fields):
    return process("1", id, at_s, cpu_percent=cpu, rss_bytes=rss, **fields)


def test_a_sample_is_the_sum_of_one_poll_and_lasts_until_the_figures_change():
    polls = [using(at_s, cpu, 10, id) for at_s, cpu in ((0, 100), (10, 100), (20, 50)) for id in "ab"]
    fleet = fold(job("1", 0, state="running"), *polls)
    assert samples(fleet) == [Sample(0, 200, 20), Sample(20, 100, 20)]
    feed(fleet.streams[0], job("1", 30, state="completed"), using(40, 1, 1))
    assert samples(fleet) == [Sample(0, 200, 20), Sample(20, 100, 20), Sample(30)]


def test_a_job_that_reports_no_figures_has_no_samples():
    assert samples(fold(job("1", 0, state="running"), process("1", "a", state="running"), tick(60))) == []


def test_a_running_process_without_figures_makes_the_sum_partial_and_a_waiting_or_ended_one_does_not():
    fleet = fold(
        *(job("1", 0, state="running"), using(0, 100, 10), process("1", "b", state="pending")),
        process("1", "b", 10, run_started=T0 + 10),
        process("1", "b", 20, run_ended=T0 + 20),
    )
    assert [each.is_partial for each in samples(fleet)] == [False, True, False]


def test_a_step_is_not_added_to_the_processes_in_it():
    events = [job("1", 0, state="running"), using(0, 100, 10, "a"), using(0, 100, 10, "b")]
    assert samples(fold(*events, using(0, 250, 30, "s", role="step"))) == [Sample(0, 250, 30)]


def test_the_time_that_the_source_was_away_is_unknown():
    events = [job("1", 0, state="running"), using(0, 100, 10), link("down", 10), link("up", 50), using(60, 5, 5)]
    assert samples(fold(*events))[:2] == [Sample(0, 100, 10), Sample(10)]
    assert samples(fold(*events))[-1] == Sample(60, 5, 5)


@given(st.lists(st.tuples(st.integers(1, 600), st.integers(0, 800), st.integers(0, 10**6)), min_size=1, max_size=60))
def test_merging_keeps_the_bound_the_mean_cpu_and_the_peak_memory(polls):
    events, now = [job("1", 0, state="running")], 0
    for duration_s, cpu, rss in polls:
        events.append(using(now, cpu, rss))
        now += duration_s
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(usage, "MAX_SAMPLES", 8)
        kept = samples(fold(*events, job("1", now, state="completed")))
    assert len(kept) - 1 <= 8
    cpu_sum = sum(each.cpu_percent * (following.time - each.time) for each, following in pairwise(kept))
    assert cpu_sum == pytest.approx(sum(duration_s * cpu for duration_s, cpu, _ in polls), rel=1e-4)
    assert max(each.rss_bytes for each in kept[:-1]) == max(rss for *_, rss in polls)


def test_only_the_latest_finished_jobs_keep_their_samples(monkeypatch):
    monkeypatch.setattr(usage, "MAX_FINISHED", 2)
    started = [each for id in "123" for each in (job(id, 0, state="running"), process(id, "a", rss_bytes=1))]
    fleet = fold(*started, *(job(id, 10, state="completed") for id in "123"))
    assert [bool(samples(fleet, id)) for id in "123"] == [False, True, True]


@pytest.mark.parametrize("state", ["running", "failed"])
def test_a_viewer_that_joins_a_relay_late_has_the_same_samples(state):
    relay = fold(job("1", 0, state="running"), *(using(10 * n, n, 2 * n) for n in range(5)), job("1", 50, state=state))
    viewer = fold(tick(50), *initial_events(relay, "relay"))
    for each in (relay, viewer):
        feed(each.streams[0], using(70, 9, 9))
    assert len(samples(relay)) == 6
    assert samples(viewer) == samples(relay)
