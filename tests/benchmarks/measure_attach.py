"""What attaching costs: the wait for the table, and a sampler's share of its node."""

import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from jobtop.loading.attacher import attach
from jobtop.model.fleet import Fleet
from jobtop.protocol.requests import Detach
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from tests.benchmarks.harness import cpu_s
from tests.benchmarks.measure_run import WAKEFUL_TREE
from tests.nvml_stub import NvmlStub
from tests.sources.slurm.cluster import SlurmCluster

ROUNDS, SECONDS = 5, 30


async def _measure(slurm, job):
    session = Session(Fleet(), [(None, open_source("slurm", SourceOptions()))])
    session.watch("benchmark", [job])
    async with session.running():
        await session.until(lambda: any("processes" in each.synced for each in session.fleet.clusters.values()), None)
        cluster, waits_s, floors_s = session.fleet.clusters["slurm"], [], []
        for _ in range(ROUNDS):
            await session.ask("slurm", Detach(job=job))
            began = time.monotonic()
            slurm.run("srun", f"--jobid={job}", "--overlap", "-N3", "-n3", "--mem=0", "true")
            floors_s.append(time.monotonic() - began)
            began = time.monotonic()
            assert await attach(session, cluster, job) is None
            waits_s.append(time.monotonic() - began)
        sampled = [each for each in cluster.jobs.processes.of(job) if each.rank is not None]
        samplers = [
            each
            for each in psutil.process_iter(["cmdline"])
            if "-ISc" in (each.info["cmdline"] or ()) and each.environ().get("SLURM_CONF") == slurm.env["SLURM_CONF"]
        ]
        before, began = [cpu_s(each) for each in samplers], time.monotonic()
        await asyncio.sleep(SECONDS)
        used_s = max(cpu_s(each) - earlier for each, earlier in zip(samplers, before, strict=True))
        rss_bytes = max(each.memory_info().rss for each in samplers)
        wait_s = median(waits_s)
        return [
            (
                f"attaching to 3 nodes, until {len(sampled)} processes show",
                f"{wait_s:.2f} s, at most {max(waits_s):.2f}; {wait_s / median(floors_s):.1f}x srun true",
            ),
            (
                "the costliest sampler, with 50 processes and 4 GPUs",
                f"{100 * used_s / (time.monotonic() - began):.2f}% of a core, {rss_bytes / 1e6:.1f} MB",
            ),
        ]


def attaching():
    with SlurmCluster() as slurm, tempfile.TemporaryDirectory() as folder:
        nvml = NvmlStub(Path(folder))
        nvml.set(*(f"gpu {index} 50 1000 0" for index in range(4)))
        (slurm.work / "tree.py").write_text(WAKEFUL_TREE)
        script = f"srun sh -c 'export CUDA_VISIBLE_DEVICES=0,1,2,3; sleep 900 | {sys.executable} tree.py'"
        job = slurm.submit(script, "-N3", "-n3", "--mem=2000", "-o", "out")
        slurm.wait_until(lambda: (slurm.work / "out").exists() and (slurm.work / "out").read_text() == "\n" * 3)
        earlier = os.environ.copy()
        os.environ.update(slurm.env | nvml.env)
        try:
            yield from asyncio.run(_measure(slurm, job))
        finally:
            os.environ.clear()
            os.environ.update(earlier)


MEASURES = {"attach": attaching}
