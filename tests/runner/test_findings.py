"""Real parallel workloads, through a relay, to what is holding them up."""

import os
import subprocess
import sys
from pathlib import Path

from tests.servers import exported, relay
from tests.terminal import JOBTOP

RANKS = [sys.executable, str(Path(__file__).with_name("ranks.py"))]


def test_a_straggler_is_named_and_a_healthy_job_gets_no_finding():
    with relay("--ingest") as served:
        for job, slow_ranks in (("healthy", []), ("held", ["2"])):
            command = [JOBTOP, "run", "--to", served.url, "--job", job, "--", *RANKS, *slow_ranks]
            runs = [subprocess.Popen(command, env=os.environ | {"RANK": str(rank)}) for rank in range(4)]
            assert [run.wait() for run in runs] == [0] * 4
        processes, findings = (exported(served.url, "--view", view) for view in ("processes", "findings"))
    assert [(row["job"], row["rank"], row["work_done"]) for row in processes] == [
        (job, rank, 6) for job in ("healthy", "held") for rank in range(4)
    ]
    assert [(row["job"], row["kind"], row["process"]) for row in findings] == [("held", "straggler", "2")]
    assert findings[0]["finding"].startswith("rank 2 ")
