"""Where a process's time goes, on made-up counters and on real processes."""

import fcntl
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from jobtop.sampling import time_spent
from jobtop.sampling.locks import awaited_lock
from jobtop.sampling.procfs import read_process
from jobtop.sampling.time_spent import TimeTracker
from tests.servers import eventually, exported, jobtop


@pytest.fixture
def track(monkeypatch):
    """A function of readings, each an age, a CPU time, a time waited for a CPU and a state, that gives the tracker."""

    def track(*readings, is_from_start=True, turns=1, threads=1, lock=None):
        tracker = TimeTracker(is_from_start=is_from_start)
        monkeypatch.setattr(time_spent, "list_proc_folder", lambda *_: list(map(str, range(threads))))
        monkeypatch.setattr(time_spent, "awaited_lock", lambda _: lock)
        for age_s, cpu_s, wait_s, state in readings:
            schedstat = b"%d %d %d\n" % (cpu_s * 1e9, wait_s * 1e9 / threads, turns)
            monkeypatch.setattr(time_spent, "read_proc_file", lambda *_, text=schedstat: text)
            tracker.add(read_process()._replace(cpu_s=cpu_s, threads=threads, state=state), state, age_s)
        return tracker

    return track


def shares(on_cpu, cpu_wait, disk_wait, asleep):
    names = ("on_cpu_percent", "cpu_wait_percent", "disk_wait_percent", "asleep_percent")
    return dict(zip(names, (on_cpu, cpu_wait, disk_wait, asleep), strict=True))


def test_the_rest_goes_by_the_state_that_was_last_seen_off_the_cpu(track):
    readings = [(4, 1, 1, "sleeping"), (7, 2, 1, "disk-sleep"), (10, 4, 1, "running")]
    assert track(*readings).overall() == shares(40, 10, 30, 20)


def test_threads_that_outnumber_the_cpus_wait_for_them(track):
    assert track((10, 20, 60, "running"), threads=8).overall() == shares(25, 75, 0, 0)


def test_the_time_before_a_process_was_first_seen_is_not_guessed(track):
    assert track((1000, 900, 50, "running"), is_from_start=False).recent() is None
    tracker = track((1000, 900, 50, "running"), (1002, 900, 50, "sleeping"), is_from_start=False)
    assert tracker.recent() == shares(0, 0, 0, 100)


def test_recent_shares_forget_the_past(track):
    busy, asleep = [(s, s, 0, "running") for s in range(1, 601)], [(s, 600, 0, "sleeping") for s in range(601, 801)]
    tracker = track(*busy, *asleep)
    assert (tracker.recent(), tracker.overall()) == (shares(0, 0, 0, 100), shares(75, 0, 0, 25))


def test_a_kernel_that_counts_no_waits_leaves_them_unknown(track):
    assert track((10, 4, 0, "sleeping"), turns=0).overall() == {"on_cpu_percent": 40, "disk_wait_percent": 0}


def test_a_lock_s_share_is_part_of_the_sleep(track):
    tracker = track((2, 2, 0, "running"), (10, 2.01, 0, "sleeping"), lock="/data/db")
    assert tracker.overall() == shares(20, 0, 0, 80) | {"lock": "/data/db", "lock_percent": 80}


@pytest.mark.parametrize("call", ["flock", "lockf"])
async def test_the_file_whose_lock_a_real_process_waits_for(tmp_path, call):
    path = tmp_path.joinpath("lock é")
    with path.open("w") as file:
        getattr(fcntl, call)(file, fcntl.LOCK_EX)
        program = f"import fcntl; file = open({str(path)!r}, 'w'); fcntl.{call}(file, fcntl.LOCK_EX)"
        with subprocess.Popen([sys.executable, "-c", program]) as waiter:
            try:
                await eventually(lambda: (awaited_lock(waiter.pid) or "").endswith("/lock é"))
                assert awaited_lock(os.getpid()) is None
            finally:
                waiter.kill()


async def test_a_lock_is_found_among_more_than_one_read_of_proc_gives():
    program = "import fcntl, sys; fcntl.flock(open(sys.argv[1]), fcntl.LOCK_EX)"
    with ExitStack() as stack:
        files = [stack.enter_context(Path(f"lock{number}").open("w")) for number in range(200)]
        for file in files:
            fcntl.flock(file, fcntl.LOCK_EX)
        listed = Path("/proc/locks").read_text()
        last = max(files, key=lambda file: listed.rfind(f":{os.fstat(file.fileno()).st_ino} "))
        waiter = stack.enter_context(subprocess.Popen([sys.executable, "-c", program, last.name]))
        stack.callback(waiter.kill)
        await eventually(lambda: (awaited_lock(waiter.pid) or "").endswith(f"/{last.name}"))


def test_a_run_s_shares_agree_with_what_the_program_measured_of_itself():
    program = (
        "import time; began = time.monotonic()\n"
        "while time.process_time() < 0.7: pass\n"
        "time.sleep(2); print(time.process_time(), time.monotonic() - began)"
    )
    cpu_s, _ = map(float, jobtop("run", "-o", "run.jsonl", "--", sys.executable, "-c", program).stdout.split())
    [row], [process] = (exported("run.jsonl", "--view", view) for view in ("time", "processes"))
    assert row["on_cpu_percent"] == pytest.approx(100 * cpu_s / process["run_s"], abs=8)
    rest = row["asleep_percent"] + row["disk_wait_percent"]
    assert rest >= 100 * 2 / process["run_s"] - 8
    assert row["on_cpu_percent"] + row["cpu_wait_percent"] + rest == pytest.approx(100, abs=2)
