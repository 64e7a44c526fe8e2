"""The main screens, against the text in `snapshots/`. After a change that is meant, run `make snapshots`."""

import os
from contextlib import suppress
from pathlib import Path

from tests.events import as_lines, small_cluster
from tests.servers import eventually
from tests.ui.scenes import batch_cluster, batch_cluster_in_trouble

FOLDER = Path(__file__).parent / "snapshots"


async def check(user, name, *texts):
    """Wait for the screen to equal its snapshot. To write that anew, wait for the texts that show it to be ready."""

    def shown():
        return "".join(line.rstrip() + "\n" for line in user.lines)

    path = FOLDER / f"{name}.txt"
    await user.sees(*texts)
    if os.environ.get("UPDATE_SNAPSHOTS"):
        user.app.screen.update_from_model()
        await user.pilot.pause()
        path.write_text(shown(), encoding="utf-8")
    expected = path.read_text(encoding="utf-8")
    with suppress(AssertionError):
        await eventually(lambda: shown() == expected)
    assert shown() == expected, "If the change is meant, run `make snapshots`"


async def test_a_cluster_in_trouble(dashboard):
    async with dashboard(batch_cluster_in_trouble(), size=(80, 24)) as user:
        await check(user, "trouble-80x24", "f findings", "ECC errors", "tokenize")
        await user.press("f", "enter")
        await check(user, "trouble-80x24-node", "changes on n04", "ECC errors")
        await user.press("escape", "G", "enter")
        await check(user, "trouble-80x24-tasks", "tasks of 24", "24_8")


async def test_a_large_terminal(dashboard):
    async with dashboard(batch_cluster_in_trouble(), size=(160, 45)) as user:
        await check(user, "trouble-160x45", "f findings", "ECC errors", "tokenize")


async def test_a_healthy_cluster(dashboard):
    async with dashboard(batch_cluster(), size=(80, 24)) as user:
        await check(user, "healthy-80x24", "4s ago", "tokenize")
        await user.press("1", "z")
        await check(user, "healthy-80x24-nodes", "asleep")


async def test_a_stream_of_exchanges(dashboard):
    # From a file, because the header gives a live stream's rate by this machine's clock.
    Path("events").write_bytes(as_lines(small_cluster()))
    async with dashboard(address="events", size=(100, 30)) as user:
        await check(user, "stream-100x30", "Report", "f findings", "22:15:00")
        await user.press("enter")
        await check(user, "stream-100x30-job", "job 42", "solve")
