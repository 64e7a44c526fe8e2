"""Real parallel workloads, through a relay, to what is holding them up."""

import os
import subprocess
import sys
from pathlib import Path

from tests.servers import exported, relay
from tests.terminal import JOBTOP

RANKS = [sys.executable, str(Path(__file__).with_name("ranks.py"))]


def test_a_failing_command_gets_a_finding_with_its_exit_and_its_sleeps_are_no_changes(tmp_path):
    path = str(tmp_path / "run.jsonl")
    assert (
        subprocess.run([JOBTOP, "run", "-o", path, "--", "sh", "-c", "sleep 0.3; exit 3"], check=False).returncode == 3
    )
    findings, changes = (exported(path, "--view", view) for view in ("findings", "changes"))
    assert [(row["kind"], row["finding"]) for row in findings] == [("failed", "failed with exit 3")]
    assert {row["new_state"] for row in changes} - {"exited"} == {"failed"}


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
