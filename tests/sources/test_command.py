"""Running a child command with a timeout and a bound on its output."""

import asyncio
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from jobtop.sampling.procfs import has_ended
from jobtop.sources.command import OutputTooLarge, run_command
from tests.servers import eventually

both_modes = pytest.mark.parametrize("detached", [False, True])
WRAPPER = "sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; wait"


def run(script, timeout_s=90, max_output_bytes=2**20, detached=False):
    env = {"PATH": os.environ["PATH"], "WORD": "hello"}
    argv = ["sh", "-c", script]
    return run_command(argv, env=env, timeout_s=timeout_s, max_output_bytes=max_output_bytes, detached=detached)


async def start_wrapper(**options):
    """Return the task that runs the wrapper, once that has a child. Its timeout has not begun."""
    others = set(psutil.Process().children())
    task = asyncio.create_task(run(WRAPPER, **options))
    while set(psutil.Process().children()) <= others:
        await asyncio.sleep(0)
    while not Path("pid").exists():
        time.sleep(0.01)  # It must block, so that asyncio gets no further.
    return task


def child_pid():
    return int(Path("pid").read_text())


@both_modes
async def test_it_gives_the_status_and_both_outputs_and_has_no_input(detached):
    assert await run("cat; echo $WORD; echo oops >&2; exit 3", detached=detached) == (3, b"hello\n", b"oops\n")


@both_modes
async def test_a_missing_program_is_an_os_error(detached):
    with pytest.raises(FileNotFoundError):
        await run_command(["./missing"], env={}, timeout_s=90, max_output_bytes=1, detached=detached)


@both_modes
async def test_a_timeout_kills_a_wrapper_s_child(detached):
    task = await start_wrapper(timeout_s=0.1, detached=detached)
    with pytest.raises(TimeoutError):
        await task
    await eventually(lambda: has_ended(child_pid()))


@both_modes
async def test_a_cancellation_kills_a_wrapper_s_child(detached):
    task = asyncio.create_task(run(WRAPPER, detached=detached))
    await eventually(Path("pid").exists)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await eventually(lambda: has_ended(child_pid()))


@both_modes
async def test_so_does_a_cancellation_while_asyncio_is_still_starting_it(detached):
    task = await start_wrapper(detached=detached)
    task.cancel()
    await asyncio.wait([task])
    await eventually(lambda: has_ended(child_pid()))


@both_modes
@pytest.mark.parametrize("script", ["exec yes", "printf 12345", "printf 12345 >&2"])
async def test_output_past_the_bound_is_refused(script, detached):
    with pytest.raises(OutputTooLarge):
        await run(script, max_output_bytes=4, detached=detached)


@both_modes
async def test_output_up_to_the_bound_is_kept(detached):
    assert await run("printf 1234; printf 5678 >&2", max_output_bytes=4, detached=detached) == (0, b"1234", b"5678")


async def test_a_detached_command_may_leave_a_program_running():
    output = await run("sleep 600 > /dev/null & echo $! > pid; echo done", detached=True)
    try:
        assert (output.stdout, has_ended(child_pid())) == (b"done\n", False)
        assert os.getsid(child_pid()) != os.getsid(0)
    finally:
        os.kill(child_pid(), signal.SIGKILL)
