"""The events that `pin` has a release record: a small cluster over seven minutes, with an outage."""

START = 1_750_000_000
GIB = 2**30


def event(event_type, after_s, **fields):
    return {"type": event_type, "ts": START + after_s, **fields}


def exchange(after_s, name, **fields):
    return event("exchange", after_s, name=name, **fields)


def synced(after_s, *events):
    return [event("sync", after_s, stage="begin"), *events, event("sync", after_s, stage="end")]


def _nodes(after_s):
    def node(name, state, **fields):
        return event("node", after_s, id=name, state=state, **fields)

    gpu = {"groups": ["gpu", "all"], "cpus": 16, "gpus": 4, "memory_bytes": 64 * GIB}
    return [
        node("gpu01", "busy", cpus_used=12, gpus_used=3, memory_used_bytes=9 * GIB, detail="mixed", **gpu),
        node("gpu02", "busy", cpus_used=4, gpus_used=1, since=START - 7200, **gpu),
        node("gpu05", "free", cpus_used=0, gpus_used=0, locked=True, **gpu),
        node("n1", "busy", groups=["all"], cpus=8, cpus_used=2.5),
        *(node(f"n{number}", state) for number, state in enumerate(("deploying", "configuring", "asleep"), 2)),
        node("n5", "to_be_removed", reason="fan, “loud”"),
        node("n6", "lost", reason="two words of timeout", since=START - 3600),
    ]


def _jobs(after_s):
    def job(job_id, name, state, **fields):
        return event("job", after_s, id=job_id, name=name, state=state, **fields)

    return [
        job("42", "train", "running", user="ann", queue="gpu", kind="job", detail="RUNNING", aliases=["etl"])
        | {"nodes": ["gpu01", "gpu02"], "cpus": 16, "gpus": 4, "memory_limit_bytes": 8 * GIB, "time_limit_s": 7800}
        | {"submitted": START - 7300, "started": START - 7200, "log_files": ["/scratch/42.out"]}
        | {"work_total": 100, "work_done": 10 + after_s // 10, "work_error": 1},
        job("43", "=café", "failed", user="bob", exit="3", started=START - 90, ended=START - 30, nodes=["n1"]),
        job("44", "report", "pending", user="bob", reason="Resources", expected_start=START + 9000),
        job("45", "index", "running", kind="service", nodes=["n1"], started=START - 60),
        job("46", "maintenance", "paused", kind="reservation"),
        job("47", "sweep", "running", user="ann"),
        job("47_3", "sweep", "completed", user="ann", parent="47"),
        job("48", "draft", "cancelled", reason="timeout"),
    ]


def _processes(after_s):
    def process(process_id, **fields):
        return event("process", after_s, id=process_id, **{"job": "42"} | fields)

    return [
        process("p0", name="python", role="driver", rank=0, node="gpu01", pid=4100, state="running", stale=False)
        | {"reason": "started", "scheduler_state": "Allocated", "scheduler_reason": "fits"}
        | {"init_started": START - 7200, "init_ended": START - 7190, "run_started": START - 7190}
        | {"gc_s": 12.5, "cpu_percent": 380.5, "threads": 9, "page_ins": 3, "rss_bytes": 5 * GIB}
        | {"rss_max_bytes": 6 * GIB, "swap_bytes": 1024, "swap_max_bytes": 4096, "read_bytes": 7, "written_bytes": 8}
        | {"work_done": 5 + after_s // 10, "work_error": 1, "work_retry": 2, "work_preempt": 3}
        | {"work_avg_s": 1.5, "work_min_s": 0.5, "work_max_s": 4, "log_dir": "/scratch"}
        | {"log_files": ["/scratch/p0.log"], "debug_url": "http://gpu01.example:5678"},
        process("p1", role="worker", rank=1, node="gpu02", state="sleeping", cpu_percent=2, rss_bytes=2.5 * GIB),
        process("batch", job="43", role="step", node="n1", pids=[71, 72], state="failed", exit="3")
        | {"run_started": START - 90, "run_ended": START - 30},
    ]


def _phases(after_s):
    return [
        event("phase", after_s, job="42", process="p0", id="1", name="load", started=START - 7190, duration_s=60)
        | {"cpu_percent": 45, "rss_bytes": 5 * GIB, "memory_percent": 7.5, "threads": 4, "power_w": 310}
        | {"disk_bytes_per_s": 1e6, "download_bytes_per_s": 2e6, "upload_bytes_per_s": 3e6}
        | {"ref_node": "xeon", "ref_cores": 16, "ref_mhz": 2400, "metrics": {"loss": 0.25}},
        event("phase", after_s, job="42", id="2", name="solve", started=START - 7130, cpu_percent=390),
    ]


def state(after_s):
    return synced(after_s, *_nodes(after_s), *_jobs(after_s), *_processes(after_s), *_phases(after_s))


def queries(from_s):
    return [exchange(from_s + n, "db.query", job="42", node="gpu01", elapsed_s=(n + 1) / 8) for n in range(4)]


def samples(after_s):
    """Enough changes of one figure to fill a part of a rotated recording."""
    return [event("node", after_s, id="gpu02", memory_used_bytes=pow(after_s, n, 64 * GIB - 1)) for n in range(400)]


GREETING = [
    {"type": "source", "protocol": 1, "name": "prod", "status": "started", "accepts": ["watch", "refresh"]}
    | {"simulated": False, "state_names": {"to_be_removed": "draining"}, "leads_with": "allocation"},
    {"type": "node", "id": "n1", "state": "free"},
]
"""These have no `ts`, so that a recording starts on the machine's time."""
FIRST = [
    *state(0),
    exchange(1, "Pull", id="a", life="start", direction="receive", job="42", process="p1", node="gpu02"),
    exchange(2, "Checkpoint", id="b", life="start", direction="send", job="etl", slow_after_s=900),
    *queries(3),
    exchange(30, "Inventory", direction="reply", node="n1", elapsed_s=12.5, warning="retried", details="a,b\n\x1b[1m"),
    event("source", 31, link="forbidden", scope=["processes"], reason="not yours"),
]
SECOND = [
    event("source", 39, link="up", scope=["processes"]),
    exchange(2, "Checkpoint", id="b", life="start", amends=True, details="half written"),
    exchange(40, "Fetch", id="c", life="start", job="43"),
    exchange(41, "Fetch", id="d", life="start", job="45"),
    exchange(42.5, "Fetch", id="c", life="error", details="timeout after two words"),
    exchange(50, "Fetch", id="d", life="end"),
    *queries(60),
    *samples(65),
    event("node", 70, id="n7", state="free"),
    event("node", 80, id="n7", removed=True),
    *(event("job", 80, id=job_id, state="running") for job_id in ("49", "50")),
    *(event(event_type, 80, job="50", id="x") for event_type in ("process", "phase")),
    *(event(event_type, 85, job="50", id="x", removed=True) for event_type in ("process", "phase")),
    event("job", 85, id="50", removed=True),
    event("history", 100, source="edge", epoch="upstream", evicted={"phases": 2}),
    event("node", 100, source="edge", id="e1", state="busy"),
    event("job", 100, source="edge", id="7", name="probe", state="running"),
]
AFTER_THE_OUTAGE = [
    *state(200),
    event("node", 200, source="edge", id="e1", state="free"),
    *queries(210),
    *samples(215),
    event("node", 300, id="n1", state="down", reason="no heartbeat"),
    event("node", 330, id="gpu05", state="busy", cpus_used=16),
]
PUSHED = [
    event("job", 340, id="60", name="pushed", state="running"),
    event("node", 340, id="laptop", state="busy"),
    event("process", 340, job="60", id="main", state="running"),
    event("phase", 340, job="60", process="main", id="1", name="upload", duration_s=2),
    exchange(340, "Upload", id="u", life="start", job="60"),
]
"""From a producer that then vanishes."""
LAST = [*queries(400), exchange(420, "Ping", id="z", life="start", job="45")]
