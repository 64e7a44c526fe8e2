"""`--map prefect` against a real Prefect server that runs real flows."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest

from jobtop.sources.mapping.program import load_map
from tests.events import DATA
from tests.servers import eventually, exported, jobtop
from tests.sources.harness import running_source
from tests.sources.mapping.real_servers import PrefectServer
from tests.terminal import JOBTOP, Terminal

FINISHED_TASKS = [
    ("extract", "ok", None, "Completed"),
    ("extract", "ok", None, "Cached"),
    ("flaky", "ok", None, "Completed on try 2"),
    ("extract", "ok", None, "Completed"),
    *[("write", "ok", None, "Completed"), ("check", "error", "ValueError: bad row 7", "Failed")] * 2,
    ("skip", "error", "not needed", "Cancelled"),
    ("die", "error", "Execution was aborted by Python system exit call.", "Crashed"),
]


@pytest.fixture(scope="module")
def prefect():
    with PrefectServer() as server:
        yield server


def flows(harness, query=""):
    """Return the state of each flow's run, and Prefect's name for it where that differs."""
    found = harness.table("jobs", "name state detail", query)
    return {name.partition("/")[0]: (state, detail) for name, state, detail in found if name}


# This quick test is first because the server's start counts towards the first test's time limit.
@pytest.mark.parametrize(("token", "refusal"), [(None, "no token provided"), ("admin:guess", "Invalid token")])
def test_a_refusal_gives_prefects_reason_and_what_to_try(prefect, token, refusal):
    done = jobtop("export", prefect.url, "--map", "prefect", "--view", "jobs", env=token and {"JOBTOP_TOKEN": token})
    assert done.returncode == 1
    assert refusal in done.stderr
    assert "--token-file" in done.stderr
    assert "guess" not in done.stderr


async def test_flows_are_followed_to_their_ends_and_a_reconnection_repeats_nothing(prefect):
    columns = "name status warning details"
    async with running_source(prefect.url, map=load_map("prefect"), token=prefect.token) as harness:
        await eventually(lambda: harness.stream.accepted)
        with prefect.running_script(DATA / "streams" / "prefect_flows.py") as script:
            for name in ("etl", "broken", "slow"):
                await eventually(lambda name=name: name in flows(harness), lambda: flows(harness))
            await harness.wait_for_rows("exchanges", columns, [*FINISHED_TASKS, ("wait", "open", None, None)])
            await eventually(lambda: flows(harness)["slow"] == ("running", None))

            accepted = harness.stream.accepted
            prefect.drop_our_connections()
            await eventually(lambda: harness.stream.accepted > accepted)
            await harness.wait_for_link("jobs", "up")
            script.stdin.close()
            await harness.wait_for_rows("exchanges", columns, [*FINISHED_TASKS, ("wait", "ok", None, "Completed")])
            await eventually(lambda: flows(harness)["slow"] == ("completed", None))

    assert flows(harness, "-old-tortoise") == {
        "etl": ("completed", None),
        "report": ("completed", None),
        "broken": ("failed", None),
        "needless": ("cancelled", None),
        "crash": ("failed", "Crashed"),
        "slow": ("completed", None),
    }
    assert harness.table("jobs", "reason errors", "label.tries:2") == [("ValueError: bad row 7", 2)]
    assert list(flows(harness, "label.subflow:true")) == ["report"]
    assert harness.table("processes", "state work_retry", "flaky") == [("Completed", 1)]
    assert harness.table("processes", "state", "write") == ["RolledBack"] * 2
    assert (harness.causes, harness.stream.ignored) == ([], {})


def test_a_run_from_the_backfill_has_its_true_age(prefect):
    event = {
        "id": str(uuid.uuid4()),
        "event": "prefect.flow-run.Running",
        "occurred": (datetime.now(UTC) - timedelta(minutes=10)).isoformat(),
        "resource": {
            "prefect.resource.id": f"prefect.flow-run.{uuid.uuid4()}",
            "prefect.resource.name": "old-tortoise",
            "prefect.state-type": "RUNNING",
            "prefect.run-count": "1",
        },
    }
    prefect.store_event(event)
    [row] = exported(
        prefect.url,
        "--map",
        "prefect",
        "--token-file",
        prefect.token_file,
        "--view",
        "jobs",
        "--job",
        "old-tortoise",
        "--columns",
        "time_s",
    )
    assert 600 <= row["time_s"] < 700
    with Terminal(JOBTOP, prefect.url, "--map", "prefect", "--token-file", prefect.token_file) as terminal:
        terminal.wait_for("prefect ●", "old-tortoise", "running")
