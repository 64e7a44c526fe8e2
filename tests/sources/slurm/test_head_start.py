"""The listing of the jobs that starts before the source is read."""

import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from jobtop.model.fleet import Fleet
from jobtop.sampling.procfs import has_ended
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.slurm import client
from jobtop.sources.slurm.records import END, SEPARATOR, JobRecord, NodeRecord, field_names
from jobtop.sources.slurm.source import SlurmSource
from jobtop.views.health import cluster_problem
from tests.servers import eventually
from tests.sources.slurm.replay import job_row, node_row


@pytest.fixture(autouse=True)
def slow_sinfo(monkeypatch):
    """Commands of which sinfo answers only once the file `go` exists."""
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.defpath}")
    install("squeue", f"echo >> calls; echo '{line(JobRecord, job_row(7))}'")
    install("sinfo", f"until [ -e go ]; do sleep 0.02; done; echo '{line(NodeRecord, node_row('n01'))}'")


def line(kind, row):
    return SEPARATOR.join(str(row.get(name, "")) for name in field_names(kind)) + END


def install(name, script):
    Path(name).write_text(f"#!/bin/sh\n{script}\n")
    Path(name).chmod(0o755)


@asynccontextmanager
async def reading():
    source = SlurmSource("slurm", SourceOptions(interval_s=600))
    with source.head_start():
        await eventually(Path("calls").exists)
        session = Session(Fleet(), [(None, source)])
        async with session.running():
            await eventually(lambda: session.fleet.clusters)
            yield next(iter(session.fleet.clusters.values()))


async def test_the_jobs_show_as_loading_until_the_nodes_come_and_are_listed_once(monkeypatch):
    monkeypatch.setattr(client, "EARLY_OUTPUT_LASTS_S", 600)
    async with reading() as cluster:
        await eventually(lambda: "7" in cluster.jobs.by_id)
        assert cluster_problem(cluster, "jobs").kind == "loading"
        Path("go").touch()
        await eventually(lambda: cluster_problem(cluster, "jobs") is None)
        assert (list(cluster.jobs.by_id), len(cluster.changes), Path("calls").read_text()) == (["7"], 0, "\n")


async def test_an_outdated_listing_is_made_again(monkeypatch):
    async with reading() as cluster:
        await eventually(lambda: "7" in cluster.jobs.by_id)
        monkeypatch.setattr(client, "EARLY_OUTPUT_LASTS_S", 0)
        Path("go").touch()
        await eventually(lambda: "jobs" in cluster.synced)
        assert Path("calls").read_text() == "\n\n"


async def test_its_failure_is_that_of_the_jobs():
    install("squeue", "echo >> calls; echo 'squeue: error: no controller' >&2; exit 1")
    Path("go").touch()
    async with reading() as cluster:
        await eventually(lambda: "no controller" in (cluster.links["jobs"].reason or ""))


async def test_a_command_that_hangs_is_killed_if_the_source_is_never_read():
    install("squeue", "echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 600")
    with SlurmSource("slurm", SourceOptions()).head_start():
        await eventually(Path("pid").exists)
    await eventually(lambda: has_ended(int(Path("pid").read_text())))
