"""jobtop beside two other Slurm dashboards, on one real controller; and its history beside sacct alone."""

import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil

from tests.benchmarks.harness import Pty, describe_latencies, key_latencies_ms
from tests.servers import installed
from tests.sources.slurm.accounting_cluster import AccountingCluster
from tests.sources.slurm.cluster import SlurmCluster
from tests.terminal import JOBTOP

RIVALS = Path(sys.prefix) / "rivals"
STEADY_S = 66
"""Long enough to hold one of jobtop's slowest polls, with their jitter."""
FIRST_JOB = b"probe"
FINISHED_JOBS = 10_000
SMALL, LARGE = (0, 15), (5000, 2000)
"""Clusters, as the nodes and the held jobs that they have beyond five of each."""


def _programs(slurm):
    if not (RIVALS / "bin" / "turm").exists():
        subprocess.run([sys.executable, "-m", "venv", RIVALS], check=True)
        subprocess.run([RIVALS / "bin" / "pip", "install", "--quiet", "turm", "slurm-monitor-top"], check=True)
    # Without ssh, srun and scancel, so that no stray key can reach a node.
    (commands := slurm.folder / "bin").mkdir()
    for name in ("squeue", "sinfo", "sstat", "sdiag", "scontrol", "sprio"):
        (commands / name).symlink_to(installed(name))
    env = ["env", f"PATH={commands}", f"HOME={slurm.folder}", f"SLURM_CONF={slurm.env['SLURM_CONF']}"]
    rivals = {"turm": "turm", "slurm-monitor-top": "slurm-top"}
    return {"jobtop": [*env, JOBTOP, "slurm:all"]} | {name: [*env, RIVALS / "bin" / rivals[name]] for name in rivals}


def _first_frame_s(command, job_name=FIRST_JOB):
    began = time.monotonic()
    with Pty(*command) as pty:
        pty.wait_for(job_name, 120)
        return time.monotonic() - began


def _steady(slurm, command):
    with Pty(*command) as pty:
        pty.wait_for(FIRST_JOB, 120)
        pty.run_for(4)
        process = psutil.Process(pty.process.pid)
        cpu_before_s, requests_before = sum(process.cpu_times()[:4]), slurm.requests_served()
        bytes_per_s = pty.run_for(STEADY_S)[1]
        cpu_s, requests = sum(process.cpu_times()[:4]) - cpu_before_s, slurm.requests_served() - requests_before
        return (
            f"{cpu_s * 60 / STEADY_S:.2f} CPU-s and {requests * 60 / STEADY_S:.0f} requests a minute, "
            f"{pty.rss_mb:.0f} MB, {bytes_per_s:,.0f} B/s"
        )


@contextmanager
def _filled_cluster(fake_nodes, held_jobs):
    with SlurmCluster(fake_nodes=fake_nodes) as cluster:
        for number in range(5 + held_jobs):
            cluster.submit("sleep 3000", "-J", f"probe{number}", *["--hold"] * (number >= 5))
        yield cluster


def slurm():
    for fake_nodes, held_jobs in (SMALL, LARGE):
        with _filled_cluster(fake_nodes, held_jobs) as cluster:
            programs = _programs(cluster)
            rounds = [[_first_frame_s(command) for command in programs.values()] for _ in range(5)]
            for (name, command), times_s in zip(programs.items(), zip(*rounds, strict=True), strict=True):
                what = f"{5 + fake_nodes:,} nodes, {5 + held_jobs:,} jobs: {name}"
                yield what, f"first frame {median(times_s):.2f} s; {_steady(cluster, command)}"
            if fake_nodes:
                nodes_s = median(_first_frame_s(programs["jobtop"], b"5,005") for _ in range(5))
                yield "Until jobtop shows those nodes", f"{nodes_s:.2f} s"
                with Pty(*programs["jobtop"], "--interval", "1s") as pty:
                    pty.wait_for(FIRST_JOB)
                    yield "Keys, while jobtop polls that every second", describe_latencies(key_latencies_ms(pty))


def _wall_s(commands, env):
    began = time.monotonic()
    for command in commands:
        subprocess.run(command, env=env, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def _sacct_calls(cluster, command, env):
    """Return the sacct commands that a run of jobtop makes, by a wrapper that logs them."""
    (folder := cluster.folder / "wrapper").mkdir()
    log = folder / "calls"
    (folder / "sacct").write_text(f'#!/bin/sh\necho "$@" >> {log}\nexec {installed("sacct")} "$@"\n')
    (folder / "sacct").chmod(0o755)
    output = subprocess.run(command, env=env | {"PATH": f"{folder}:{env['PATH']}"}, capture_output=True, check=True)
    assert output.stdout.count(b"\n") > FINISHED_JOBS
    return [["sacct", *shlex.split(line)] for line in log.read_text().splitlines()]


def accounting():
    with AccountingCluster("MinJobAge=2") as cluster:
        finished = cluster.submit("srun sleep 2", "-J", "probe", "-t", "5")
        cluster.submit("sleep 3000", "-p", "gpu", "--gres=gpu:4")
        *_, pending = (cluster.submit("true", "-p", "gpu", "--gres=gpu:1") for _ in range(3))
        cluster.wait_until_recorded(finished)
        cluster.wait_until_forgotten(finished)
        cluster.copy_recorded(finished, FINISHED_JOBS)
        env = os.environ | cluster.env
        export = [JOBTOP, "export", "slurm", "--view", "jobs", "--since", "1d", "--format", "csv"]
        calls = _sacct_calls(cluster, export, env)
        rounds = [(_wall_s([export], env), _wall_s(calls, env)) for _ in range(5)]
        ours_s, theirs_s = map(median, zip(*rounds, strict=True))
        ratio = median(ours / theirs for ours, theirs in rounds)
        yield f"Export of {FINISHED_JOBS:,} finished jobs", f"{ratio:.2f}x sacct: {ours_s:.2f} s and {theirs_s:.2f} s"
        for what, job in (("a finished job", finished), ("a pending job", pending)):
            yield f"why, for {what}", f"{median(_wall_s([[JOBTOP, 'why', job]], env) for _ in range(9)):.2f} s"
        for what, window in (("no history", "0s"), ("that history", "1d")):
            command = ["env", f"SLURM_CONF={cluster.env['SLURM_CONF']}", JOBTOP, "slurm", "--since", window]
            yield f"First frame, with {what}", f"{median(_first_frame_s(command, b'wrap') for _ in range(5)):.2f} s"
        latencies = []
        for _ in range(5):
            with Pty(*command) as pty:
                pty.wait_for(b"wrap")
                # Zoomed, the jobs start on a known line. The first move must not share that redraw.
                pty.type(b"z")
                pty.wait_for(rb"\x1b\[2;\d+H")
                latencies += key_latencies_ms(pty, presses=40, first_line=4)
        yield "Keys, while that history loads", describe_latencies(latencies)


MEASURES = {"slurm": slurm, "accounting": accounting}
