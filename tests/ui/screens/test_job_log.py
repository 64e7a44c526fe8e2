"""Following and searching a job's log files, on this machine and through relays on loopback."""

import asyncio
import os
import threading
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import pytest

from jobtop.joblogs import handler, pages, tail
from jobtop.ui.widgets import job_log_display as log_view
from tests.events import job, process
from tests.relays import relay_of
from tests.servers import EventServer, eventually, relay, started


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(handler, "POLL_INTERVAL_S", 0.05)
    monkeypatch.setattr(tail, "RETRY_S", 0.05)
    monkeypatch.setattr(pages, "SEARCH_SLICE_S", 0)


@pytest.fixture
def origin():
    """The server behind the relays."""
    with EventServer() as server:
        server.greeting = [[job("7", state="running", log_files=["out"])]]
        yield server


@pytest.fixture(params=["local", "served"])
def logs(request, dashboard, origin):
    """Open the log screen of a job with these files."""

    @asynccontextmanager
    async def start(*paths):
        origin.greeting = [[job("[/7]", state="running", log_files=paths)]]
        async with AsyncExitStack() as stack:
            address = origin.url
            if request.param == "served":
                address = await stack.enter_async_context(relay_of(address, serves_logs=True))
            user = await stack.enter_async_context(dashboard(address=address, size=(80, 24)))
            await open_logs(user)
            yield user

    return start


async def open_logs(user):
    await user.sees("running")
    await eventually(lambda: user.app.screen.pane.current_row())
    await user.press("l")


def append(path, text):
    with Path(path).open("a") as log:
        log.write(text)


def numbered(first, last):
    return "".join(f"line {number:04}\n" for number in range(first, last + 1))


async def test_it_follows_until_the_user_scrolls_and_again_on_request(logs):
    append("out", numbered(1, 100))
    async with logs("out") as user:
        await user.sees("job [/7]", "line 0100", "following", but_not=["line 0080"])
        append("out", "epoch  5%\repoch 60%")
        await user.sees("epoch 60%", but_not=["5%"])
        await user.press("up")
        await user.sees("line 0100", but_not=["following", "epoch"])
        append("out", "\n" + numbered(101, 200))
        await user.sees("2.0K", "line 0100", but_not=["line 0101"])
        await user.press("g")
        await user.sees("line 0001")
        await user.press("G")
        await user.sees("line 0200", "following")
        Path("out").write_text("restarted\n")
        await user.sees("restarted", but_not=["line"])
        await user.press("escape")
        await user.sees("Exchanges")
        await eventually(lambda: not [task for task in asyncio.all_tasks() if "JobLogTail" in repr(task.get_coro())])


async def test_search_starts_from_the_newest_match_and_goes_round(logs):
    hidden = "x" * 9000 + " Error far along\n" + numbered(100, 200) + "ERROR overwritten\rfine\n"
    append("out", "error first\n" + numbered(1, 99) + hidden + numbered(201, 300))
    async with logs("out") as user:
        await user.press("/", *"error", "enter")
        await user.sees("ERROR overwritten", "/error", but_not=["following"])
        await user.press("N")
        await user.sees("Error far along")
        await user.press("N")
        await user.sees("error first")
        await user.press("N")
        await user.sees("ERROR overwritten", "continued from the end")
        await user.press("n")
        await user.sees("error first", "continued from the start")
        await user.press("/", *"quit", "enter")
        await user.sees("no match")
        await user.press("escape")
        await user.sees("error first", but_not=["/quit"])


@pytest.mark.parametrize(
    ("logs", "old_bytes"), [("local", 300), ("local", 50_000), ("served", 3 * 2**20 + 7)], indirect=["logs"]
)
async def test_a_log_that_is_truncated_and_written_at_its_old_offset_shows_its_first_new_line(logs, old_bytes):
    with Path("out").open("wb", buffering=0) as writer:
        writer.write(b"old\n".rjust(old_bytes, b"\n"))
        async with logs("out") as user:
            await user.sees("old")
            os.truncate("out", 0)
            writer.write(b"first new line\nsecond new line\n")
            await user.sees(f"[{old_bytes % 2**20:,} NUL bytes] first new line", "second new line")
            await user.press("/", *"first", "enter")
            await user.sees("/first", f"[{old_bytes % 2**20:,} NUL bytes] first new line", but_not=["following"])


@pytest.mark.parametrize(("logs", "how"), [("local", "renamed"), ("served", "rewritten and longer")], indirect=["logs"])
async def test_after_a_rotation_it_forgets_its_place_and_follows_the_new_log(logs, how):
    append("out", numbered(1, 100))
    async with logs("out") as user:
        await user.press("/", *"0030", "enter")
        await user.sees("line 0030", but_not=["following"])
        new = "".join(f"restarted {number}\n" for number in range(500))
        if how == "renamed":
            Path("out").rename("out.1")
            append("out", new)
        else:
            # In one step, as when the log outgrows its old size between two looks.
            with Path("out").open("r+") as log:
                log.write(new)
        await user.sees("restarted 499", "following")


@pytest.mark.parametrize("logs", ["served"], indirect=True)
async def test_a_huge_file_opens_at_its_end_and_a_key_stops_a_search_of_it(logs):
    append("out", "the start\n")
    os.truncate("out", 2**40)
    append("out", "\n" + numbered(1, 30) + "the end\n")
    async with logs("out") as user:
        await user.sees("the end", "1.0T")
        await user.press("/", "z", "enter")
        await user.sees("searching 0%")
        await user.press("g")
        await user.sees("the start", but_not=["searching"])


async def test_each_file_says_why_it_cannot_be_shown_and_one_that_appears_is_shown(logs):
    os.mkfifo("pipe")
    async with logs("later", "pipe") as user:
        await user.sees("1/2 later", "No such file yet")
        append("later", "[/b] \x1bc\x07\n")
        await user.sees("[/b] ␛c␇")
        await user.press("tab")
        await user.sees("2/2 pipe", "Not a regular file")


async def test_a_hung_file_system_holds_up_neither_keys_nor_other_files(logs, monkeypatch):
    is_back, stuck, open_log = threading.Event(), [], pages.open_job_log

    def open_or_hang(path, owner):
        if path == "hung":
            stuck.append(threading.current_thread())
            is_back.wait()
        return open_log(path, owner)

    monkeypatch.setattr(pages, "open_job_log", open_or_hang)
    monkeypatch.setattr(log_view, "HUNG_AFTER_S", 0.2)
    append("err", "fine\n")
    async with logs("hung", "err") as user:
        await user.sees("▲ no answer")
        await user.press("up", "tab")
        await user.sees("fine")
        await user.press("tab")
        await user.sees("▲ no answer")
    is_back.set()
    # The interpreter's exit waits for any thread that is not a daemon.
    assert [thread.daemon for thread in stuck] == [True]


async def test_the_key_opens_the_files_of_a_process_or_else_of_its_job(dashboard, tmp_path):
    append("job.out", "said by the job")
    append("own.log", "said by the process")
    events = [
        job("1", state="running", log_files=[str(tmp_path / "job.out")]),
        process("1", "a"),
        process("1", "b", log_dir=str(tmp_path), log_files=["own.log"]),
        job("2", state="pending"),
    ]
    async with dashboard(events) as user:
        await user.press("l")
        await user.sees("logs of job 1", "said by the job")
        await user.press("escape", "enter", "l")
        await user.sees("said by the job")
        await user.press("l", "j", "l")
        await user.sees("logs of process b", "said by the process")
        await user.press("escape", "escape", "j", "l")
        await user.sees("No log files")


@pytest.mark.parametrize("logs", ["served"], indirect=True)
async def test_a_long_row_scrolls_sideways_to_its_end(logs):
    append("out", "the start " + "x" * 400 + " the end\n")
    async with logs("out") as user:
        await user.sees("the start")
        await user.press(*["right"] * 9)
        await user.sees("the end")


async def test_with_a_relay_that_serves_no_logs_the_files_are_read_here_and_it_says_so(dashboard, origin):
    async with relay_of(origin.url) as url, dashboard(address=url) as user:
        await open_logs(user)
        await user.sees("No such file yet", "The server does not serve logs")
        append("out", "on a shared file system\n")
        await user.sees("on a shared file system", "read on this machine")


async def test_a_served_log_is_the_servers_file_and_not_the_one_of_that_name_here(dashboard, origin):
    append("out", "the laptop's\n")
    Path("far").mkdir()
    append("far/out", "the cluster's\n")
    with relay(origin.url, "--logs", "--no-auth", cwd="far") as server:
        assert "anyone who can reach this address" in server.stderr.readline()
        async with dashboard(address=server.url) as user:
            await open_logs(user)
            await user.sees("the cluster's", but_not=["laptop", "this machine"])


@pytest.mark.parametrize(("serves_logs", "expected"), [(True, "the text"), (False, "--logs")])
async def test_a_second_relay_passes_logs_on_only_if_it_serves_them(dashboard, origin, serves_logs, expected):
    append("out", "the text\n")
    async with (
        relay_of(origin.url, serves_logs=True) as first,
        relay_of(first, serves_logs=serves_logs) as second,
        dashboard(address=second) as user,
    ):
        await open_logs(user)
        await user.sees(expected, but_not=["read on this machine"])


async def test_a_recording_of_a_server_that_serves_logs_opens_no_file_here(dashboard, origin):
    append("out", "the laptop's\n")
    saved = Path("saved.jsonl")
    async with relay_of(origin.url, serves_logs=True) as url:
        with started("record", url, "-o", saved) as recorder:
            await eventually(
                lambda: saved.exists() and all(word in saved.read_text() for word in ("running", "read_log"))
            )
            recorder.terminate()
            assert await asyncio.to_thread(recorder.wait) == 0, recorder.stderr.read()
    async with dashboard(address="saved.jsonl") as user:
        await open_logs(user)
        await user.sees("on another machine", "the source has ended")


async def test_while_the_link_is_down_the_page_stays_and_then_it_goes_on_from_there(dashboard, origin):
    append("out", numbered(1, 100))
    async with AsyncExitStack() as first_run:
        url = await first_run.enter_async_context(relay_of(origin.url, serves_logs=True))
        async with dashboard(address=url, size=(80, 24)) as user:
            await open_logs(user)
            await user.press("g")
            await user.sees("line 0001")
            await first_run.aclose()
            await user.press("down")
            await user.sees("not connected", "trying again", "line 0001", but_not=["this machine"])
            async with relay_of(origin.url, serves_logs=True, port=int(url.rpartition(":")[2])):
                await user.sees("line 0002", but_not=["line 0001", "trying again"])


@pytest.mark.parametrize("logs", ["served"], indirect=True)
async def test_wrapped_rows_lose_no_character_and_are_scrolled_and_searched_by_line(logs):
    wide = "a" + "".join(chr(0x4E00 + number) for number in range(1200))
    append("out", f"{numbered(1, 30)}{'x' * 73}needle\n{numbered(31, 60)}{wide}\nthe end\n")
    async with logs("out") as user:
        await user.sees("the end", but_not=[wide[-1]])
        await user.press("w")
        await user.sees(wide[-1], "the end", "following", but_not=[wide[:2]])
        last_page = [line[2:-2].strip() for line in user.lines[2:-2]]
        await user.press("up")
        await user.sees(wide[-1], but_not=["the end", "following"])
        assert [line[2:-2].strip() for line in user.lines[3:-2]] == last_page[:-1]
        await user.press("pageup")
        await user.sees("line 0060", wide[:38], wide[38:76])
        await user.press("/", *"needle", "enter")
        await user.sees("xnee │", "│ dle ")
        await user.press("/", wide[1100], "enter")
        await user.sees(wide[1100], but_not=["no match"], pane="log")
        assert any(wide[1100] in line for line in user.lines[2:-2])
        await user.press("pagedown", "pagedown")
        await user.sees("the end", "following")


async def test_a_job_with_no_log_of_its_own_shows_that_of_its_most_telling_task_or_process(dashboard):
    for name in ("ran", "rare", "usual.out", "usual.err", "steady", "looping"):
        append(name, f"text of {name}")
    events = [
        job("1", state="running"),
        job("1_1", parent="1", state="running", log_files=["ran"]),
        job("1_2", parent="1", state="failed", exit="9", log_files=["rare"]),
        job("1_3", parent="1", state="failed", exit="1", log_files=["usual.out", "usual.err"]),
        job("1_4", parent="1", state="failed", exit="1", log_files=["other"]),
        job("2", state="running"),
        process("2", "a", log_files=["steady"]),
        process("2", "b", restarting=True, log_files=["looping"]),
    ]
    async with dashboard(events) as user:
        await user.press("l")
        await user.sees("logs of job 1_3", "text of usual.err")
        await user.press("escape", "j", "l")
        await user.sees("logs of process b", "text of looping")
