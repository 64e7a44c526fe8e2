"""Running a command, with scripts in Slurm's place."""

import asyncio
import os
from pathlib import Path

import pytest

from jobtop.errors import SourceError
from jobtop.sampling.procfs import has_ended
from jobtop.sources.slurm import client, commands
from tests.servers import eventually, jobtop


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def write(name, text):
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)

    return write


async def test_a_wrapper_that_never_answers_is_ended_with_its_child(script, monkeypatch):
    script("squeue", "sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; wait")
    start = asyncio.create_subprocess_exec

    async def start_with_child(*argv, **options):
        """The timeout counts from this return."""
        process = await start(*argv, **options)
        await eventually(Path("pid").exists)
        return process

    monkeypatch.setattr(asyncio, "create_subprocess_exec", start_with_child)
    monkeypatch.setattr(client, "TIMEOUT_S", 0.1)
    with pytest.raises(SourceError, match=r"squeue: no answer in 0\.1 s"):
        await client.execute(commands.OWN_JOBS)
    await eventually(lambda: has_ended(int(Path("pid").read_text())))


async def test_endless_output_is_refused(script, monkeypatch):
    script("squeue", "exec yes")
    monkeypatch.setattr(client, "MAX_OUTPUT_BYTES", 2**20)
    with pytest.raises(SourceError, match="limit of 1 MiB"):
        await client.execute(commands.OWN_JOBS)


def test_an_error_printed_with_exit_0_fails_an_export_of_that_view_alone(script):
    script("sinfo", "true")
    script("squeue", "echo 'squeue: error: Invalid user: ann' >&2")
    done = jobtop("export", "--view", "jobs")
    assert (done.returncode, done.stdout) == (1, "")
    assert "squeue: error: Invalid user: ann" in done.stderr
    assert jobtop("export", "--view", "states").returncode == 0


def test_without_slurm_or_with_a_wrong_address_the_way_out_is_named(tmp_path):
    done = jobtop("export", "slurm", "--view", "jobs", env={"PATH": str(tmp_path)})
    assert (done.returncode, "is Slurm on the PATH" in done.stderr) == (1, True)
    done = jobtop("slurm:everyone")
    assert (done.returncode, "slurm:all" in done.stderr) == (2, True)
