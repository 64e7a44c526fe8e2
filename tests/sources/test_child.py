"""A long-running child, with real processes."""

import asyncio
import signal
import sys

import psutil
import pytest

from jobtop.sources.child import MAX_ERROR_LINE_CHARS, Child
from tests.terminal import Terminal, has_ended


async def test_it_reads_and_writes():
    async with Child(["cat"], has_stdin=True) as child:
        child.stdin.write(b"$HOME\n")
        await child.stdin.drain()
        assert await child.stdout.readline() == b"$HOME\n"
        child.stdin.close()
        assert await child.wait() == 0


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ("seq 200000 >&2; printf '\\033[31mno\\tpod\\033[0m\\a\\r\\n\\n' >&2; exit 3", "exited with status 3: no pod␇"),
        ("printf %01000d 0 >&2", "exited with status 0: " + "0" * MAX_ERROR_LINE_CHARS),
        ("sleep 100 & echo gone >&2; exit 1", "exited with status 1: gone"),
        ("kill -9 $$", "was ended by SIGKILL"),
    ],
)
async def test_it_says_how_it_ended(script, ending):
    async with Child(["sh", "-c", script]) as child:
        await child.wait()
        assert child.describe_end() == ending


def test_a_command_that_cannot_start_leaves_nothing():
    before = set(psutil.Process().children())
    with pytest.raises(FileNotFoundError):
        Child(["no-such-command"])
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    "script",
    [
        "trap '' TERM; sleep 100 & echo $!; wait",
        "sleep 100 & echo $!",
        "timeout 100 sh -c 'echo $$; exec sleep 100' &",
        "setsid sh -c 'echo $$; exec sleep 100' & wait",
    ],
    ids=["ignores SIGTERM", "an orphan", "an orphan in another group", "in another session"],
)
async def test_cancelling_ends_the_descendants(script):
    started = asyncio.Future()

    async def run():
        async with Child(["sh", "-c", script]) as child:
            started.set_result(psutil.Process(int(await child.stdout.readline())))
            await asyncio.Future()

    task = asyncio.create_task(run())
    grandchild = await started
    task.cancel()
    await asyncio.wait([task])
    assert has_ended(grandchild)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_stays_when_the_parent_is_killed(number):
    program = """
from jobtop.sources.child import Child
child = Child(["sh", "-c", "trap '' TERM; sleep 100 & echo; wait"])
child.process.stdout.read(1)
input("started")
"""
    with Terminal(sys.executable, "-c", program) as terminal:
        terminal.wait_for("started")
        descendants = psutil.Process(terminal.process.pid).children(recursive=True)
        assert len(descendants) == 3
        terminal.process.send_signal(number)
        terminal.wait_until(lambda: all(map(has_ended, descendants)))


def test_it_cannot_reach_the_terminal():
    program = """
from jobtop.sources.child import Child
print("status", Child(["sh", "-c", "echo Password: > /dev/tty"]).process.wait())
"""
    with Terminal(sys.executable, "-c", program) as terminal:
        terminal.wait_for("status")
        assert "Password" not in terminal.text
