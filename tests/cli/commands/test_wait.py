from pathlib import Path

import orjson
import pytest
from click.testing import CliRunner

from jobtop.cli import read_failures, wait_for_jobs
from jobtop.cli.commands.wait import command
from tests.events import as_lines, event, exchange, job, link, node, synced
from tests.servers import closed_port, eventually, jobtop, relay, started

ENDED = [job("1", state="completed"), job("2", state="failed", exit="3"), job("3", state="unknown")]
JOBS = [*ENDED, job("4", state="running", name="a\x1b[31m"), node("n1", "free")]


@pytest.fixture
def wait(monkeypatch, server):
    """Run the command in this process, with little patience, and return its status and all that it printed."""
    monkeypatch.setattr(read_failures, "GIVE_UP_AFTER_S", 0.2)
    monkeypatch.setattr(wait_for_jobs, "OUTCOME_WAIT_S", 0.2)
    server.greeting = [synced(*JOBS)]

    def run(*arguments, source=server.url):
        done = CliRunner().invoke(command, [source, *arguments], standalone_mode=False)
        return (
            (2, done.exception.format_message()) if done.exception else (done.return_value, done.stdout + done.stderr)
        )

    return run


@pytest.mark.parametrize(
    ("arguments", "status", "printed"),
    [
        ("--job 1", 0, "1 completed\n"),
        ("--job 1 --job 2", 3, "2 failed: exit 3\n"),
        ("--job 2 --job 3", 3, "3 has ended, and its source does not say how"),
        ("--job 1 --job 3", 1, "does not say how"),
        ("--job 4 --job 99", 1, "no job 99 is known to ws://"),
        ("--job 1 --job 4 --timeout 2", 124, "job 4 is still running"),
        ("--view nodes --filter state:down --timeout 0.5", 124, "no row matched"),
        ("--view nodes --filter state:free --columns id,state --format csv", 0, "id,state\nn1,free\n"),
        ("--view jobs --job 4 --filter state:running", 0, "a␛[31m"),
        ("--view usage --by state --filter group:failed --format jsonl", 0, '"failed":1'),
        ("--view nodes --filter state:running", 2, "state:running does not apply to nodes"),
        ("--view nodes --filter -user:ann", 2, "-user:ann does not apply to nodes"),
        ("--view usage --filter gpu_hours>1", 2, "needs --since"),
        ("--view free --columns nodes --format csv", 0, "nodes\n1\n"),
        ("--view states --filter state:down", 2, "does not apply to states"),
        ("--view findings --filter label.team:ml", 2, "does not apply to findings"),
        ("--view nodes --filter source:typo", 1, "the filter leaves no source"),
        ("--view jobs --filter usr:ann", 2, "did you mean user?"),
        ("--job 4 --filter state:running", 2, "need --view"),
        ("--timeout 1", 2, "say what to wait for"),
    ],
)
def test_statuses(wait, arguments, status, printed):
    found, output = wait(*arguments.split())
    assert (found, printed in output) == (status, True), output


@pytest.mark.parametrize("arguments", [["--job", "4"], ["--view", "nodes", "--filter", "state:down"]])
def test_it_cannot_know_if_the_source_is_never_reached_or_ends_first(wait, server, arguments):
    with closed_port() as port:
        status, output = wait(*arguments, source=f"ws://127.0.0.1:{port}")
    assert (status, "refused" in output) == (1, True)
    Path("events.jsonl").write_bytes(as_lines(JOBS))
    server.close_code = 1000
    for source in ("events.jsonl", server.url):
        status, output = wait(*arguments, source=source)
        assert (status, "no more will come" in output) == (1, True)


def test_it_cannot_know_of_jobs_that_it_may_not_read(wait, server):
    server.greeting = [[link("forbidden", scope=["jobs"], reason="not you"), *synced(scope=["nodes", "processes"])]]
    status, output = wait("--job", "4")
    assert (status, "not you" in output) == (1, True)


def test_it_cannot_know_from_a_stream_that_needs_a_map(wait, server):
    server.greeting = [{"job": 4, "status": "done"}]
    status, output = wait("--view", "jobs")
    assert (status, "need a map" in output) == (1, True)


def test_an_early_exchange_is_found_in_a_file_that_is_longer_than_the_log(wait):
    Path("long.jsonl").write_bytes(as_lines([exchange(name="needle"), *(exchange(name="hay") for _ in range(9000))]))
    assert wait("--view", "exchanges", "--filter", "needle", "--keep", "2000", source="long.jsonl")[0] == 0


def test_a_stale_row_does_not_match(wait, server):
    server.greeting = [[*synced(node("n1", "down")), link("down")]]
    assert wait("--view", "nodes", "--filter", "state:down", "--timeout", "0.5")[0] == 124


def test_a_sources_own_words_work_and_a_label_of_other_views_matches_nothing(wait, server):
    words = event("source", words={"queue": "pool"})
    server.greeting = [[words, *synced(node("n1", "free"), job("1", queue="big", labels={"team": "ml"}))]]
    assert wait("--view", "jobs", "--filter", "pool:big")[0] == 0
    assert wait("--view", "nodes", "--filter", "label.team:ml", "--timeout", "0.5")[0] == 124


def test_a_file_is_judged_by_its_end():
    Path("events.jsonl").write_bytes(as_lines([job("1", state="failed"), job("1", state="completed"), link("down")]))
    assert jobtop("wait", "events.jsonl", "--job", "1").returncode == 0


async def test_it_waits_for_every_task_of_an_array_and_across_an_outage(server):
    server.greeting = [synced(job("7_0", parent="7", state="running"), job("7_1", parent="7", state="pending"), *ENDED)]
    with started("wait", server.url, "--job", "7", "--job", "1") as process:
        assert process.stdout.readline() == "1 completed\n"
        server.send(job("7_0", state="failed", exit="1"))
        server.greeting = [synced(job("7_0", parent="7", state="failed"), job("7_1", parent="7", state="completed"))]
        server.drop_clients()
        assert (process.wait(), process.stdout.read()) == (3, "7 failed: exit 1; 1 of 2 tasks completed\n")


async def test_it_outlasts_a_relays_restart(server):
    server.greeting = [synced(*JOBS)]
    address = "unix:relay.sock"
    with relay(server.url, listen=address) as first, started("wait", first.url, "--job", "1", "--job", "4") as process:
        assert process.stdout.readline() == "1 completed\n"
        first.terminate()
        first.wait()
        server.greeting = [synced(job("4", state="completed"))]
        with relay(server.url, listen=address):
            assert (process.wait(), process.stdout.read()) == (0, "4 completed\n")


async def test_a_row_that_comes_later_is_printed(server):
    server.greeting = [[exchange(name="quick", elapsed_s=1)]]
    with started("wait", server.url, "--view", "exchanges", "--filter", "is:slow", "--format", "json") as process:
        await eventually(lambda: server.clients)
        server.send(exchange(name="late", elapsed_s=20))
        assert (process.wait(), [row["name"] for row in orjson.loads(process.stdout.read())]) == (0, ["late"])
