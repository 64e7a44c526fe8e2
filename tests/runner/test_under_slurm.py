"""`srun jobtop run` on a real cluster of several nodes, seen through a relay that also polls it."""

import shlex
import sys
from pathlib import Path

from tests.servers import exported, relay
from tests.sources.slurm.cluster import SlurmCluster
from tests.terminal import JOBTOP

RANKS = shlex.join([sys.executable, str(Path(__file__).with_name("ranks.py"))])
TOKEN = {"JOBTOP_INGEST_TOKEN": "write"}
# In the first task, rank 2 is slow. The second is healthy, and as the last it has the array's own id.
SCRIPT = f"""
until [ -s url ]; do sleep 0.1; done
[ $SLURM_ARRAY_TASK_ID = 1 ] && slow=2
JOBTOP_INGEST_TOKEN=write srun {shlex.quote(JOBTOP)} run --to $(cat url) -- {RANKS} $slow
echo $? > done.$SLURM_ARRAY_TASK_ID
sleep 300
"""


def test_every_rank_and_phase_shows_under_slurms_job_and_the_top_finding_names_the_slow_rank():
    with SlurmCluster() as slurm:
        array = slurm.submit(SCRIPT, "--array=1-2", "--nodes=4", "--ntasks=4", "--mem=500", "--job-name=solver")
        held, healthy = f"{array}_1", f"{array}_2"
        for task in (held, healthy):
            slurm.wait_for(task, "RUNNING")
        with relay("slurm", "--ingest", env=slurm.env | TOKEN) as served:
            (slurm.work / "url").write_text(served.url)
            slurm.wait_until(lambda: [path.read_text() for path in slurm.work.glob("done.*")] == ["0\n"] * 2)
            assert [path.read_text() for path in slurm.work.glob("*.out")] == [""] * 2
            views = ("jobs", "processes", "phases", "exchanges", "findings")
            jobs, processes, phases, exchanges, findings = (exported(served.url, "--view", view) for view in views)
            by_job = exported(served.url, "--view", "exchanges", "--job", held, "--filter", "store.get")

    assert [(job["id"], job["name"], job["state"]) for job in jobs] == [
        (job_id, "solver", "running") for job_id in (array, held, healthy)
    ]
    ranks = [(task, rank) for task in (held, healthy) for rank in range(4)]
    assert [(row["job"], row["id"], row["rank"], row["node"], row["work_done"], row["exit"]) for row in processes] == [
        (task, f"0:{rank}", rank, f"n0{rank + 1}", 6, "0") for task, rank in ranks
    ]
    assert sorted((row["job"], row["process"], row["name"]) for row in phases if row["rss_bytes"]) == [
        (task, f"0:{rank}", name) for task, rank in ranks for name in ("load", "solve")
    ]
    assert (sum(row["name"] == "store.get" for row in exchanges), len(by_job)) == (8, 4)
    [top] = findings
    assert (top["job"], top["kind"], top["process"]) == (held, "straggler", "0:2")
    assert top["finding"].startswith("rank 2 on n03 ")
