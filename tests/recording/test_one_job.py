"""An incident file for one job has all of that job, and nothing of any other."""

from unittest.mock import patch

import orjson
import pytest

from jobtop.protocol.events import Recording
from jobtop.recording.incident import encode_incident
from jobtop.recording.one_job import NoSuchJob
from tests.events import T0, event, exchange, job, link, node, process, rows, synced, tick, values
from tests.history.test_history import Watched, opened


def life_of(id, user, on, at_s):
    """Return a job's events, in which every text has its user's name."""
    return [
        job(id, at_s, name=f"{user}-train", user=user, state="pending", aliases=[f"{user}-alias"]),
        job(id, at_s + 1, state="running", nodes=[on]),
        job(f"{id}_1", parent=id, name=f"{user}-task", state="running"),
        process(f"{user}-alias", "0", name=f"{user}-python", node=on, cpu_percent=50, labels={"team": user}),
        event("phase", job=id, id="load", name=f"{user}-load", started=T0 + at_s),
        exchange(at_s + 2, id=f"{user}-call", life="start", name=f"{user}-Fetch", job=id),
        exchange(at_s + 3, name=f"{user}-Store", job=f"{id}_1", elapsed_s=20),
        process(id, "0", at_s + 4, cpu_percent=70),
        node(on, "down", at_s + 5, reason=f"kill of {user}'s job failed"),
        exchange(at_s + 6, id=f"{user}-call", details=f"{user}-done"),
        job(id, at_s + 7, state="failed", reason=f"{user}-error"),
    ]


@pytest.fixture
def watched():
    watched = Watched()
    watched.apply(event("source", 0, name="lab"), *synced(*(node(name, "busy") for name in ("a", "b", "c"))))
    mine, others = life_of("42", "ann", "a", 10), life_of("777777", "other", "b", 10)
    for pair in zip(mine, others, strict=True):
        watched.apply(*pair)
    watched.apply(event("source", 20, attached=["42", "777777"], system="slurm", note="other's samples are late"))
    watched.apply(node("a", reason="kill of JobId=777777 failed"), link("down", reason="job 777777: no answer"))
    watched.apply(link("up"), node("c", gpu_devices=[{"id": "0", "warning": "a fault under other-train"}]))
    watched.apply(job("42_1", state="pending", wait={"explanation": "it waits for 777777"}))
    watched.apply(job("42_1", state="running", wait=None), node("a", reason="kill of ann's job failed"))
    watched.apply(exchange(21, name="other-Ping"), tick(30))
    return watched


@pytest.mark.parametrize("start_s", [0, 13, 25])
@pytest.mark.parametrize("name", ["42", "ann-alias"])
def test_wherever_it_starts_it_has_the_job_and_no_other(watched, start_s, name):
    bookmark = Recording(stage="end", filter="user:other", job="777777", view="processes")
    with patch("secrets.token_hex", return_value="epoch"):
        data = b"".join(encode_incident(watched.history, T0 + start_s, T0 + 30, bookmark, job=name))
    assert (b"other" in data, b"777777" in data) == (False, False)
    fleet = opened(data).fleet
    for view in ("jobs", "processes", "phases"):
        assert rows(fleet, view) == rows(watched.fleet, view, "job:42")
    assert values(fleet, "exchanges", "details") == ["ann-done", None]
    assert values(fleet, "nodes", "reason") == ["kill of ann's job failed", None, None]
    assert values(fleet, "changes", "id") == [
        each for each in values(watched.fleet, "changes", "id") if "7" not in each
    ]
    cluster = fleet.clusters["lab"]
    assert (cluster.exchanges.missed, cluster.notes) == (0, {"jobs": f"only job {name} is in this file"})
    assert orjson.loads(data.splitlines()[-1])["at"] == T0 + 30


def test_a_job_that_is_not_in_the_span_is_an_error(watched):
    with pytest.raises(NoSuchJob, match="no job 42 in that time"):
        encode_incident(watched.history, T0, T0 + 5, job="42")


def test_what_comes_before_it_is_known_to_be_the_jobs_is_kept():
    watched = Watched()
    watched.apply(
        tick(0), process("train", "early", 1), process("42_1", "task"), exchange(id="x", life="start", name="Get")
    )
    watched.apply(job("42", 2, aliases=["train"]), job("42_1", parent="42"), exchange(5, id="x", job="42"))
    fleet = opened(b"".join(encode_incident(watched.history, T0, T0 + 5, job="42"))).fleet
    assert sorted(values(fleet, "processes", "id")) == ["early", "task"]
    assert [(row["name"], row["elapsed_s"]) for row in rows(fleet, "exchanges")] == [("Get", 4)]


def test_an_id_that_two_sources_have_needs_its_source():
    watched = Watched("a", "b")
    for stream, user in enumerate(("ann", "bo")):
        watched.apply(job("42", 0, user=user), stream=stream)
    with pytest.raises(NoSuchJob, match="name one of a/42, b/42"):
        encode_incident(watched.history, T0, T0, job="42")
    assert values(opened(b"".join(encode_incident(watched.history, T0, T0, job="b/42"))).fleet, "jobs", "user") == [
        "bo"
    ]
