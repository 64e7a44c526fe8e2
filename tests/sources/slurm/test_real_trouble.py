"""Trouble on a real Slurm, as a user sees it at 80x24: named with no key pressed, and its evidence three keys away."""

import pytest

from tests.sources.slurm.cluster import SlurmCluster
from tests.terminal import ESCAPE, JOBTOP, Terminal

SWEEP = 'case $SLURM_ARRAY_TASK_ID in 1|3) echo "CUDA out of memory" >&2; exit 1;; 4) kill -SEGV $$;; esac'


@pytest.fixture(scope="module")
def slurm():
    with SlurmCluster() as cluster:
        cluster.solver = cluster.submit("sleep 900", "-J", "solver", "-w", "n[03-04]")
        cluster.submit("true", "-J", "queued", "-w", "n03", "--exclusive")
        cluster.wait_for(cluster.solver, "RUNNING")
        yield cluster


@pytest.fixture
def terminal(slurm, home):
    with Terminal(JOBTOP, "slurm", "--interval", "300ms", size=(80, 24), env=slurm.env) as terminal:
        terminal.wait_for("╭ 1 Nodes", "5 nodes", "solver", "queued")
        yield terminal


def headlines(terminal):
    """Return the lines between the header and the first pane, without their marks."""
    lines = terminal.text.partition("╭")[0].splitlines()[1:]
    return [" ".join(line.removesuffix("+1 more ").split()[1:]) for line in lines]


def test_an_array_with_failing_tasks(slurm, terminal):
    assert headlines(terminal) == []
    array = slurm.submit(SWEEP, "-J", "sweep", "-a", "0-5", "-w", "n01")
    headline = f'{array} sweep 2 of 6 tasks failed with exit 1, "CUDA out of memory"; 1 signal 11'
    terminal.wait_until(lambda: headlines(terminal) == [headline])
    terminal.type("f\r")
    terminal.wait_for(f"{array}_1 ", f"{array}_3 ", "--array=1,3", "--array=4")
    terminal.type("l")
    terminal.wait_for(f"slurm-{array}_1.out", "CUDA out of memory")
    # Once the Log pane has opened, the last task is below the edge.
    terminal.type(ESCAPE + "G")
    terminal.wait_for(f"✕ {array}_4 ")


def test_a_node_set_down_under_a_job(slurm, terminal):
    typo = slurm.submit("exit 2", "-J", "typo", "-w", "n04")
    slurm.wait_for(typo, "FAILED")
    fragile = slurm.submit("sleep 900", "-J", "fragile", "-w", "n04", "--no-requeue")
    terminal.wait_until(lambda: any("fragile" in line and "running" in line for line in terminal.text.splitlines()))
    slurm.run("scontrol", "update", "nodename=n04", "state=down", "reason=ECC errors")
    expected = {
        f"2 jobs n04 is down: ECC errors; it was running {slurm.solver}, {fragile}",
        f"{typo} typo failed with exit 2 (NonZeroExitCode)",
    }
    terminal.wait_until(lambda: set(headlines(terminal)) >= expected)
    terminal.type("f\r")
    terminal.wait_for("changes on n04", "busy → down", "requeued from n[03-04]", "NODE_FAIL")
