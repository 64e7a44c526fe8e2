"""Clusters as plain events, for tests of the whole dashboard."""

from tests.events import T0, event, exchange, job, node, process, synced, tick


def batch_cluster():
    """A polled cluster with nothing wrong, which lists one user's jobs and opens on its changes."""
    owned = {"user": "ann", "queue": "gpu", "submitted": T0 - 900}
    running = {**owned, "state": "running", "started": T0 - 600, "time_limit_s": 14_400}
    return [
        event("source", 0, name="hpc", opens_on="changes", only_user="ann", words={"queue": "partition"}),
        *synced(
            *(node(f"n{n:02}", "busy", cpus=32, cpus_used=24, gpus=4, gpus_used=4) for n in range(1, 21)),
            *(node(f"n{n:02}", "free", cpus=32, cpus_used=0, gpus=4, gpus_used=0) for n in range(21, 25)),
            job("21", name="train", nodes=["n01", "n02"], gpus=8, **running),
            job("22", name="evaluate", nodes=["n04"], gpus=4, **running),
            job("23", name="finetune", state="pending", reason="Resources", **owned),
            job("24", name="lr-sweep", **running),
            *(job(f"24_{n}", name="lr-sweep", parent="24", nodes=["n05"], **running) for n in range(12)),
            job("25", name="tokenize", nodes=["n06"], **running),
            process("21", "0", node="n01", state="running", rss_bytes=2**33),
            process("25", "0", node="n06", state="running", rss_bytes=2**31),
        ),
        event("source", 96, polled_at=T0 + 96),
        tick(100),
    ]


def batch_cluster_in_trouble():
    """The same cluster, after tasks have failed, a node has gone down under a job, and a process has been killed."""
    failed = {"state": "failed", "exit": "1", "cause": "exit 1", "ended": T0 + 110}
    return [
        *batch_cluster(),
        *(job(f"24_{n}", 110, **failed) for n in range(9)),
        process("25", "0", 120, state="failed", exit="137", cause="out of memory", run_ended=T0 + 120),
        node("n04", "down", 130, reason="ECC errors"),
        job("22", 131, state="pending", reason="requeued", started=None, nodes=[]),
        exchange(140, name="squeue", elapsed_s=14),
        event("source", 146, polled_at=T0 + 146),
        tick(150),
    ]
