"""This machine's processes, from made-up samples and from real ones."""

import psutil

from jobtop.sources.local.sampling import HostSample, ProcessSample, sample_host
from jobtop.sources.local.translator import KEEP_ENDED_S, HostTranslator
from tests.events import T0, fold, rows, values
from tests.servers import exported
from tests.workload import ps_rss_bytes, workload


def running(pid, group=10, started=T0 - 86400 * 90, cpu_s=0.0, rss_bytes=100):
    return ProcessSample(pid, group, f"p{pid}", "ann", "sleeping", started, cpu_s, 1, rss_bytes, None, None)


def fold_polls(*polls):
    """Fold polls, each the seconds since T0 and the processes at that time. The first only primes."""
    first, *rest = (HostSample(T0 + s, T0 + s, "host", 4, s * 3, s * 4, 1000, 400, processes) for s, processes in polls)
    translator = HostTranslator(first)
    fleet = fold(*(event for sample in rest for event in translator.events(sample)))
    assert fleet.streams[0].rejected == 0
    return fleet


def test_the_host_is_a_node_and_a_process_group_a_job():
    processes = [running(11), running(10), running(20, group=20)]
    fleet = fold_polls((0, processes), (2, processes))
    [host] = rows(fleet, "nodes")
    assert (host["state"], host["cpus"], host["cpus_used"], host["memory_used_bytes"]) == ("busy", 4, 3, 400)
    assert [(row["id"], row["name"]) for row in rows(fleet, "jobs")] == [("10", "p10"), ("20", "p20")]


def test_an_old_daemon_is_an_open_exchange_but_not_slow():
    [row] = rows(fold_polls((0, [running(10)]), (2, [running(10)]), (4, [running(10)])), "exchanges")
    assert (row["status"], row["slow"], row["elapsed_s"]) == ("open", False, 86400 * 90 + 4)


def test_cpu_is_measured_over_the_time_since_the_last_poll_or_since_birth():
    fleet = fold_polls(
        (0, [running(10, cpu_s=500)]), (2, [running(10, cpu_s=503), running(11, started=T0 + 1, cpu_s=0.5)])
    )
    assert values(fleet, "processes", "cpu_percent") == [150, 50]


def test_an_ended_process_keeps_its_peak_claims_no_outcome_and_later_goes():
    polls = [(0, []), (2, [running(10, rss_bytes=900)]), (4, [running(10)]), (6, [])]
    fleet = fold_polls(*polls)
    [row] = rows(fleet, "processes")
    assert (row["run_ended"], row["rss_bytes"], row["rss_max_bytes"], row["exit"]) == (T0 + 6, None, 900, None)
    assert values(fleet, "jobs", "state") == ["unknown"]
    assert rows(fold_polls(*polls, (7 + KEEP_ENDED_S, [])), "jobs") == []


def test_sleeping_and_exiting_are_no_trouble_and_only_a_jobs_end_is_a_change():
    awake = running(10)._replace(status="running")
    fleet = fold_polls((0, []), (2, [running(10), running(11)]), (4, [awake]), (6, [running(10)]), (8, []))
    assert [(row["kind"], row["new_state"], row["reason"]) for row in rows(fleet, "changes")] == [
        ("job", "unknown", "exited")
    ]
    assert rows(fleet, "changes", "is:trouble") == rows(fleet, "findings") == []


def test_a_reused_pid_is_a_new_life_however_soon():
    lives = [[running(10, started=T0 + 1.9, cpu_s=9)], [running(10, started=T0 + 2.5, cpu_s=0.75)]]
    fleet = fold_polls((0, []), *zip((2, 4), lives, strict=True))
    assert values(fleet, "exchanges", "status") == ["ok", "open"]
    assert [(row["run_s"], row["cpu_percent"]) for row in rows(fleet, "processes")] == [(1.5, 50)]


def test_setting_the_time_ends_no_process_and_changes_no_cpu_figure():
    def sample(seconds, step_s):
        process = running(10, started=5, cpu_s=seconds)
        return HostSample(T0 + seconds + step_s, 100 + seconds, "host", 4, 0, seconds, 1000, 400, [process])

    translator = HostTranslator(sample(0, 0))
    fleet = fold(*translator.events(sample(2, 0)), *translator.events(sample(4, 60)))
    assert values(fleet, "exchanges", "status") == ["open"]
    assert [(row["run_started"], row["cpu_percent"]) for row in rows(fleet, "processes")] == [(T0 - 95, 100)]


def test_real_processes_have_the_pids_and_memory_that_ps_gives_and_no_arguments():
    with workload() as group:
        found = exported("local", "--view", "processes", "--job", group)
        assert {row["pid"]: row["rss_bytes"] for row in found} == ps_rss_bytes(group)
    assert len(found) == 4
    assert "hunter2" not in str(found)


def test_without_proc_the_same_is_read_through_psutil(monkeypatch):
    def figures():
        return [(p.pid, p.name, p.user, p.threads, p.rss_bytes) for p in sample_host().processes if p.group == group]

    with workload() as group:
        from_proc = figures()
        monkeypatch.setattr(psutil, "LINUX", False)
        assert (figures(), len(from_proc)) == (from_proc, 4)
