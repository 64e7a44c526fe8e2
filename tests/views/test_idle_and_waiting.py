"""Ranks and GPUs that do no work, and where a process's time goes."""

import pytest

from jobtop.model.exchanges.slow_thresholds import NEVER_SLOW_S
from jobtop.sources.demo.simulation import Simulation
from tests.events import T0, event, exchange, fold, job, node, process, rows, synced, tick, values


def running(**fields):
    return job("42", 0, **{"state": "running", "started": T0, **fields})


def rank(number, idle_s, step="42.0", **fields):
    fields = {"role": "worker", "rank": number, "node": f"n0{number + 1}", "parent": step, **fields}
    return process("42", f"{step}:{number}", idle_s=idle_s, **fields)


def gpu(index, busy_percent=0, **fields):
    return {"id": f"GPU-{index}", "index": index, "busy_percent": busy_percent, **fields}


def holder(*gpus, id="p", **fields):
    return process("42", id, **{"node": "g01", "gpu_devices": gpus, **fields})


def sentences(*events):
    fleet = fold(*events)
    assert not fleet.streams[0].rejected
    return values(fleet, "findings", "finding")


@pytest.mark.parametrize(
    ("ranks", "sentence"),
    [
        ([rank(0, 0), rank(1, 5), rank(2, 240)], "rank 2 on n03 has used no CPU for 4m, while the others work"),
        (
            [rank(0, 0), rank(1, 120), rank(2, 240)],
            "rank 2 on n03 has used no CPU for 4m (and 1 more), while a few others work",
        ),
        ([rank(0, 0), rank(1, 55)], None),
        ([rank(0, 240), rank(1, 240)], None),
        ([rank(0, 50), rank(1, 65)], None),
        ([rank(0, 0), rank(1, 0), rank(0, 240, step="42.1")], None),
        ([rank(0, 0), rank(1, 240, run_ended=T0)], None),
        (
            [process("42", "42.0", role="step", cpu_percent=200), rank(2, 240)],
            "rank 2 on n03 has used no CPU for 4m, while the others work",
        ),
        ([process("42", "42.0", role="step", cpu_percent=1), rank(2, 240)], None),
    ],
)
def test_idle_rank(ranks, sentence):
    assert sentences(running(), *ranks) == ([sentence] if sentence else [])


@pytest.mark.parametrize(
    ("held", "gpus", "sentence"),
    [
        (4, [gpu(0, 90), *(gpu(n, idle_s=720 + n) for n in (1, 2, 3))], "3 of its 4 GPUs have been idle for 12m"),
        (None, [gpu(0, 90), gpu(1, idle_s=120)], "1 of its 2 GPUs has been idle for 2m"),
        (8, [gpu(0, idle_s=120)], "1 of its 8 GPUs has been idle for 2m"),
        (2, [gpu(0, idle_s=120), gpu(1, idle_s=600)], "all 2 of its GPUs have been idle for 2m"),
        (1, [gpu(0, idle_s=120)], "its GPU has been idle for 2m"),
        (1, [gpu(0, idle_s=119)], None),
        (1, [{"id": "MIG-1", "memory_used_bytes": 0}], None),
    ],
)
def test_idle_gpus(held, gpus, sentence):
    assert sentences(running(gpus=held), holder(*gpus)) == ([sentence] if sentence else [])


def test_only_the_present_figures_of_a_running_job_give_a_gpu_finding():
    bad = gpu(0, idle_s=600, warning="Xid error 79")
    assert sentences(running(), holder(bad)) == ["GPU 0 on g01: Xid error 79", "its GPU has been idle for 10m"]
    assert sentences(running(state="completed"), holder(bad)) == []
    assert sentences(running(), holder(bad, run_ended=T0)) == []
    assert values(fold(running(), holder(bad, stale=True)), "findings", "kind") == ["stale"]


def test_a_scheduler_s_own_figures_give_the_job_s_use_and_idleness():
    def step(id, **fields):
        return process("42", id, role="step", **{"rss_bytes": 100, **fields})

    idle = [step("batch", gpu_percent=0, gpu_idle_s=900), step("0", gpu_percent=0, gpu_idle_s=300)]
    assert sentences(running(gpus=2), *idle, step("extern", rss_bytes=0)) == ["all 2 of its GPUs have been idle for 5m"]
    assert sentences(running(gpus=2), *idle, step("1")) == []
    assert sentences(running(gpus=2), *idle, step("1", run_ended=T0 + 900), tick(960)) == []
    busy = fold(running(gpus=2), idle[0], step("0", gpu_percent=150))
    assert (values(busy, "jobs", "gpu_percent"), rows(busy, "findings")) == ([75], [])


def test_a_gpu_that_several_ranks_report_counts_once_and_a_free_one_has_no_job():
    fleet = fold(
        node("g01", "busy", gpu_devices=[gpu(2, 7)]),
        running(gpus=2),
        holder(gpu(0, 10), id="old", run_ended=T0),
        holder(gpu(0, 80), gpu(1, idle_s=300), id="a", gpu_memory_bytes=3),
        holder(gpu(0, 80), gpu(1, idle_s=300), id="b", gpu_memory_bytes=4),
    )
    assert [(row["job"], row["id"], row["busy_percent"]) for row in rows(fleet, "gpus")] == [
        ("42", "GPU-0", 80),
        ("42", "GPU-1", 0),
        (None, "GPU-2", 7),
    ]
    assert values(fleet, "gpus", "id", "job:42 idle>1m") == ["GPU-1"]
    [row] = rows(fleet, "jobs")
    assert (row["gpu_percent"], row["gpu_memory_bytes"], row["note"]) == (40, 7, "1 GPU idle")


def workers(count, **fields):
    return [process("42", f"p{n}", 0, **{"name": "w", "run_started": T0, **fields}) for n in range(count)]


def calls(worker, name, *spans, **fields):
    fields = {"job": "42", "process": f"p{worker}", "name": name, **fields}
    return [exchange(end, elapsed_s=end - start, **fields) for start, end in spans]


def test_shares_by_phase_and_exchange_name_count_overlaps_once():
    phases = [("load", 0, 10), ("solve", 10, 20), ("solve", 50, 50)]
    fleet = fold(
        running(),
        *workers(2),
        *(
            event("phase", job="42", process="p0", id=start, name=name, started=T0 + start, duration_s=duration_s)
            for name, start, duration_s in phases
        ),
        *calls(0, "get", (0, 5), (3, 8), (20, 22)),
        exchange(75, id="x", life="start", job="42", process="p0", name="put"),
        tick(100),
    )
    [row] = rows(fleet, "time")
    assert (row["process"], row["phases"], row["exchanges"]) == (
        "p0",
        {"solve": 70, "load": 10},
        {"put": 25, "get": 10},
    )


@pytest.mark.parametrize("has_sync", [True, False])
def test_exchange_shares_cover_only_the_time_that_was_watched(has_sync):
    listing = synced(running(), *workers(1), ts=T0 + 900) if has_sync else [running(), *workers(1)]
    fleet = fold(tick(900), *listing, *calls(0, "get", (920, 970)), tick(1000))
    assert values(fleet, "time", "exchanges") == [{"get": pytest.approx(50, abs=0.5)}]


def waits(name, *workers, **fields):
    spans = [(second, second + 0.9) for second in range(20)]
    events = [each for worker in workers for each in calls(worker, name, *spans, **fields)]
    return [*sorted(events, key=lambda each: each["ts"]), tick(20)]


@pytest.mark.parametrize(
    ("events", "sentence"),
    [
        ([*workers(4, cpu_percent=8), *waits("db", 0, 1, 2, 3)], "all 4 workers wait on db, for 90% of their time"),
        ([*workers(4, cpu_percent=8), *waits("db", 0, 1, 2)], "3 of 4 workers wait on db, for 90% of their time"),
        ([*workers(4, cpu_percent=8), *waits("db", 0, 1)], None),
        ([*workers(4, cpu_percent=95), *waits("compute", 0, 1, 2, 3)], None),
        ([*workers(4), *waits("task", 0, 1, 2, 3)], None),
        ([*workers(4, cpu_percent=0), *waits("w", 0, 1, 2, 3, slow_after_s=NEVER_SLOW_S)], None),
        ([*workers(1, cpu_percent=8), *waits("db", 0)], None),
    ],
)
def test_workers_that_all_wait_on_one_service(events, sentence):
    assert sentences(running(), *events) == ([sentence] if sentence else [])


def test_the_tasks_of_a_jobs_phase_are_no_wait_and_hide_none():
    tasks = [running(), *workers(2, cpu_percent=3), event("phase", job="42", id="a", name="load")]
    assert sentences(*tasks, *waits("load", 0, 1)) == []
    whole = [each for worker in (0, 1) for each in calls(worker, "load", (0, 20), slow_after_s=60)]
    assert sentences(*tasks, *waits("db", 0, 1), *whole) == ["all 2 workers wait on db, for 90% of their time"]
    own_phase = event("phase", job="42", id="b", process="p0", name="db")
    assert len(sentences(*tasks, own_phase, *waits("db", 0, 1))) == 1


def test_workers_that_all_wait_on_one_lock():
    waiting = workers(3, time_spent={"lock": "/data/db", "lock_percent": 70})
    others = [process("42", name, name=name, run_started=T0) for name in ("srun", "bash", "tee")]
    assert sentences(running(), *waiting, *others, tick(20)) == [
        "all 3 workers wait for a lock on /data/db, for 70% of their time"
    ]
    assert sentences(running(), *waiting, tick(2)) == []


@pytest.mark.parametrize("nodes", [16, 192])
def test_the_demo_has_a_job_that_wastes_its_gpus(nodes):
    fleet = fold(*Simulation(T0, nodes, rate=4, seed=1).history())
    [finding] = rows(fleet, "findings", "kind:idle_gpus")
    assert finding["finding"].startswith("3 of its 4 GPUs have been idle for ")
    assert [bool(each) for each in values(fleet, "gpus", "busy_percent", finding["job"])] == [True, False, False, False]
