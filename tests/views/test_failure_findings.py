"""The findings of failures, and the headlines."""

import pytest

from jobtop.timing.steps import run_steps
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.findings.headlines import HEADLINES
from jobtop.views.vocabulary import parse_query
from tests.events import T0, event, exchange, feed, fold, job, node, process, rows, synced, tick, values


def running(id="42", **fields):
    return job(id, 0, state="running", started=T0, **fields)


def found(*events, query=""):
    return [(row["kind"], row["finding"], row["past"]) for row in rows(fold(*events), "findings", query)]


def victims(*events):
    return values(fold(*events), "findings", "job", "kind:node_down")


def pods(count):
    return [process("42", f"p{n}", 0, state="Running", node="n1", run_started=T0) for n in range(count)]


def ends(id, at_s, **fields):
    return process("42", id, at_s, state="Ended", run_ended=T0 + at_s, **fields)


def test_failed_processes_are_counted_by_cause():
    killed = [ends(name, 5, exit="137", reason="OOMKilled") for name in ("p1", "p4")]
    fleet = fold(running(), *pods(6), *killed, ends("p0", 6, exit="0"), ends("p2", 7, exit="143", failed=False))
    [row] = rows(fleet, "findings")
    assert (row["kind"], row["finding"], row["process"], row["time"]) == (
        "failed",
        "2 of 6 processes OOMKilled",
        "p1",
        T0 + 5,
    )
    assert row["evidence"] == {"count": 2, "causes": 1, "total": 6}


def test_an_array_has_one_finding_for_its_tasks_and_a_task_its_own_when_asked_for_alone():
    causes = ["exit 1"] * 4 + ["TIMEOUT"] * 2 + ["exit 2", "exit 3", "exit 4"]
    tasks = [job(f"42_{n}", 9, parent="42", state="failed", cause=cause) for n, cause in enumerate(causes)]
    events = [running(work_total=200), *tasks, job("42_99", parent="42", state="cancelled")]
    assert found(*events) == [("failed", "4 of 200 tasks failed with exit 1; 2 TIMEOUT; 1 exit 2; 2 otherwise", False)]
    assert found(*events, query="42_4") == [("failed", "failed with TIMEOUT", False)]


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"state": "failed"}, "failed"),
        ({"state": "failed", "exit": "3", "detail": "FAILED", "reason": "bad input"}, "failed with exit 3 (bad input)"),
        ({"state": "failed", "exit": "0", "detail": "TIMEOUT"}, "failed with TIMEOUT"),
        ({"work_error": 3, "work_total": 90, "cause": "KeyError"}, "3 of 90 work items failed with KeyError"),
    ],
)
def test_a_jobs_own_failure_names_its_cause(fields, text):
    assert found(running(), job("42", 5, **fields)) == [("failed", text, False)]


def test_the_schedulers_verdict_outranks_the_exit_of_a_step():
    step = process("42", "batch", role="step", exit="9")
    assert found(running(), step, job("42", state="failed", cause="OUT_OF_MEMORY"))[0][1] == "failed with OUT_OF_MEMORY"


def test_a_failure_becomes_past_with_age_or_once_it_is_put_right():
    failure = [running(), *pods(2), ends("p0", 10, exit="1")]
    current, past = ([("failed", "1 of 2 processes failed with exit 1", is_past)] for is_past in (False, True))
    assert found(*failure, tick(610)) == current
    assert found(*failure, tick(611)) == found(*failure, job("42", 20, state="completed")) == past
    removed = [*failure, process("42", "p0", 20, removed=True)]
    assert found(*removed) == [("failed", "1 process failed with exit 1", True)]
    assert found(*removed, tick(1811)) == []


def test_a_crash_loop_is_current_while_it_goes_on_and_then_past():
    words = event("source", 0, words={"process": "pod"})
    looping = [words, running(), *pods(2), process("42", "p1", restarts=5, restarting=True, cause="OOMKilled")]
    text = "crash loop: OOMKilled; 5 restarts of pod p1 on n1"
    assert found(*looping, tick(5000)) == [("restarting", text, False)]
    steady = [*looping, process("42", "p1", 100, restarting=False, restarted=T0 + 100)]
    assert [found(*steady, tick(at_s)) for at_s in (700, 701, 1901)] == [
        [("restarting", text, False)],
        [("restarting", text, True)],
        [],
    ]


def test_restarts_are_counted_for_a_source_that_gives_no_count():
    def tries(count, report):
        return [each for n in range(count) for each in (report(n, "failed"), report(n, "running"))]

    for report in (lambda n, state: process("42", "p0", n, state=state), lambda n, state: job("42", n, state=state)):
        assert [kind for kind, _, _ in found(running(), *pods(1), *tries(2, report))] == ["failed"]
        assert [kind for kind, _, _ in found(running(), *pods(1), *tries(3, report))] == ["restarting"]


def test_old_restarts_are_no_finding():
    assert found(running(), process("42", "p0", restarts=40)) == []
    assert found(running(), process("42", "p0", restarts=40, restarted=T0 - 86400)) == []


def test_a_lost_node_names_those_that_were_running_on_it_and_no_others():
    on_n1 = {"nodes": ["n1"], "restarts": 0}
    names = ("stays", "killed", "requeued", "moved", "own fault", "own fault late", "done", "told")
    assert victims(
        *synced(node("n1", "busy", 0), *(running(name, **on_n1) for name in names), running("away", nodes=["n2"])),
        # One poll brings all this, before the next brings the node.
        job("own fault", 110, state="failed", ended=T0 + 99),
        job("own fault late", 110, state="failed", ended=T0 + 100, node_failed=False),
        job("done", 110, state="completed", ended=T0 + 99),
        job("told", 110, state="failed", ended=T0 + 40, node_failed=True),
        job("killed", 110, state="failed", ended=T0 + 100),
        job("requeued", 110, state="pending", nodes=None, restarts=1),
        job("moved", 110, nodes=["n2"], started=T0 + 105, restarts=1),
        job("unseen", 110, state="failed", nodes=["n1"], started=T0 + 95, ended=T0 + 100),
        node("n1", "down", 120, since=T0 + 100),
    ) == ["killed", "moved", "requeued", "stays", "told", "unseen"]


def test_the_victims_of_an_outage_from_before_the_first_listing():
    jobs = [job(name, 0, state="failed", nodes=["n1"], ended=T0 - ago_s) for name, ago_s in (("a", 90), ("b", 50))]
    assert victims(node("n1", "down", 0, since=T0 - 60), *jobs) == ["b"]
    assert victims(node("n1", "down", 0), *jobs, running(nodes=["n1"]), job("42", 5, state="pending")) == ["42"]


def test_a_job_with_no_nodes_is_a_victim_by_its_processes():
    begun = [node("n1", "busy", 0), running(), *pods(1)]
    assert victims(*begun, node("n1", "lost", 10), ends("p0", 12, failed=True)) == ["42"]
    assert victims(*begun, ends("p0", 8, failed=True), node("n1", "lost", 10)) == []
    assert victims(*begun, ends("p0", 8, exit="0"), node("n1", "lost", 10)) == []


def test_an_outage_begins_when_the_node_is_lost_and_is_past_once_it_is_back():
    outage = [
        *(node("n1", "busy", 0), running(nodes=["n1"]), node("n1", "lost", 10)),
        *(job("42", 20, state="pending", nodes=None), node("n1", "down", 300, reason="ECC errors")),
    ]
    assert found(*outage) == [("node_down", "n1 is down: ECC errors; the job was requeued", False)]
    back = [
        *outage,
        node("n1", "free", 400, reason=None),
        job("43", 410, state="running", nodes=["n1"], started=T0 + 410),
    ]
    assert found(*back) == [("node_down", "n1 was down: ECC errors; the job was requeued", True)]
    assert found(*back, tick(1821)) == []


def test_a_process_has_findings_by_its_own_limit_and_by_what_it_spills():
    fields = {"rss_bytes": 95 * 2**20, "memory_limit_bytes": 100 * 2**20, "spilled_bytes": 2**30}
    assert [text for _, text, _ in found(running(), *pods(2), process("42", "p1", **fields))] == [
        "process p1 on n1 is near its memory limit: 95.0M of 100M in use (95%)",
        "1.0G is spilled to disk by process p1 on n1",
    ]


def headlines(fleet, query="", listing=None):
    listing = listing or listing_of(HEADLINES, parse_query(query), Sort())
    run_steps(listing.update(fleet))
    return [(finding.job, finding.kind) for finding in listing.rows]


def test_the_headlines_have_each_jobs_most_urgent_finding_and_what_is_past_comes_last():
    fleet = fold(
        *(running("late", time_limit_s=1000), running("array"), node("n1", "busy"), running("fine")),
        *(running(f"array_{n}", parent="array", nodes=["n1"], time_limit_s=1000) for n in range(3)),
        job("ancient", state="failed", ended=T0 - 5000),
        job("earlier", state="failed", ended=T0),
        *(job(name, state="failed", ended=T0 + at_s) for name, at_s in (("older", 900), ("newer", 950))),
        *(job(name, state="pending") for name in ("queued", "blocked")),
        exchange(0, id="a", life="start", job="queued", details="Priority"),
        exchange(0, id="b", life="start", job="blocked", warning="exceeded quota"),
        node("n1", "down", 990),
    )
    assert headlines(fleet) == [
        ("array_0", "node_down"),
        ("newer", "failed"),
        ("older", "failed"),
        ("late", "time_limit"),
        ("blocked", "stuck"),
        ("earlier", "failed"),
    ]
    assert headlines(fleet, "job:older,fine") == [("older", "failed")]


def test_a_failure_reaches_the_headlines_at_once_and_a_job_that_ends_leaves_them():
    fleet = fold(running(time_limit_s=100), running("43"), tick(95))
    listing = listing_of(HEADLINES, parse_query(""), Sort())
    assert headlines(fleet, listing=listing) == [("42", "time_limit")]
    assert listing.is_current(fleet)
    feed(fleet.streams[0], job("42", 96, state="completed"), job("43", 96, state="failed"))
    assert not listing.is_current(fleet)
    assert headlines(fleet, listing=listing) == [("43", "failed")]


def test_in_a_storm_of_failures_the_headlines_rest(monkeypatch):
    monkeypatch.setattr("jobtop.views.findings.headlines._EARLY_SEARCHES_S", 0)
    monkeypatch.setattr("jobtop.views.findings.headlines._FAILURE_THROTTLE.rest_per_work", 1e9)
    fleet = fold(running(), running("43"))
    listing = listing_of(HEADLINES, parse_query(""), Sort())
    assert headlines(fleet, listing=listing) == []
    for name in ("42", "43"):
        feed(fleet.streams[0], job(name, 96, state="failed"))
        assert headlines(fleet, listing=listing) == [("42", "failed")]


def test_a_single_failure_names_its_cause_once_and_children_of_unknown_outcome_are_not_counted():
    died = ends("p0", 5, failed=True, cause="killed at its limit", reason="killed at its limit; 2 tasks requeued")
    assert found(running(), *pods(3), died)[0][1] == "1 of 3 processes killed at its limit; 2 tasks requeued"
    raised = job("42", 5, state="failed", cause="OSError()", reason="1 of its tasks failed: OSError()")
    assert found(raised)[0][1] == "failed with OSError()"
    child = process("42", "p1", 4, state="exited", run_ended=T0 + 4)
    assert found(running(), *pods(2), child, ends("p0", 5, exit="3"))[0][1] == "failed with exit 3"


@pytest.mark.parametrize(("age_s", "expected"), [(60, []), (400, ["run"])])
def test_a_task_that_runs_is_a_headline_only_after_minutes_and_one_that_queues_never(age_s, expected):
    fleet = fold(
        running(),
        *pods(1),
        process("42", "queued", 0, state="Pending"),
        exchange(0, id="w", life="start", name="wait", job="42", process="queued"),
        exchange(1, id="r", life="start", name="run", job="42", process="p0", node="n1"),
        tick(age_s),
    )
    listing = listing_of(HEADLINES, parse_query(""), Sort())
    run_steps(listing.update(fleet))
    assert [each.exchange for each in listing.rows] == expected


def blamed(*events):
    return [text for kind, text, _ in found(*events) if kind == "node_down"]


def died_of_a_node(at_s, nodes):
    return job("42", at_s, state="failed", nodes=nodes, started=T0, ended=T0 + 100, node_failed=True)


@pytest.mark.parametrize("late_s", [20, 96])
@pytest.mark.parametrize("was_watched", [True, False])
def test_a_node_that_goes_down_after_a_job_died_does_not_take_the_blame(late_s, was_watched):
    before = synced(node("n1", "busy", 0), node("n2", "busy"), running(nodes=["n1", "n2"])) if was_watched else []
    events = [
        *before,
        *synced(
            died_of_a_node(110, ["n1", "n2"]), node("n1", "free"), node("n2", "down", since=T0 + 100, reason="PSU")
        ),
        node("n1", "down", 200, since=T0 + 100 + late_s, reason="kernel update"),
    ]
    assert blamed(*events) == ["n2 is down: PSU"]
    assert blamed(*events, node("n2", "free", 210, reason=None)) == ["n2 was down: PSU"]


@pytest.mark.parametrize(
    ("nodes", "since_s", "is_blamed"),
    [
        *((["n1", "n2"], since_s, since_s == 101) for since_s in (101, 120, None)),
        *((["n1"], since_s, since_s != 196) for since_s in (120, 196, None)),
    ],
)
def test_an_outage_that_began_later_is_the_cause_only_if_no_other_node_can_be(nodes, since_s, is_blamed):
    assert bool(blamed(died_of_a_node(200, nodes), node("n1", "down", since=since_s and T0 + since_s))) == is_blamed


def test_a_second_outage_of_the_same_node_does_not_replace_the_first():
    first = [node("n1", "busy", 0), node("n1", "down", 100, reason="PSU"), died_of_a_node(100, ["n1"])]
    again = [node("n1", "free", 110, reason=None), node("n1", "down", 120, reason="kernel update")]
    assert blamed(*first, *again) == ["n1 was down: PSU"]


def test_a_node_whose_return_was_not_seen_is_not_said_to_be_down():
    opening = event("history", epoch="old")
    outage = [*synced(node("n1", "busy", 0)), node("n1", "down", 100), died_of_a_node(100, ["n1"])]
    again = synced(node("n1", "free", 200), died_of_a_node(200, ["n1"]))
    assert blamed(opening, *outage, opening, *again) == ["n1 was down"]


@pytest.mark.parametrize(
    ("fields", "noun"), [({}, "pods"), ({"parent": "0"}, "processes"), ({"role": "step"}, "steps")]
)
def test_a_count_of_failures_says_what_it_counts(fields, noun):
    both = [process("42", "p0", 0, **fields), ends("p1", 5, failed=True, cause="out of memory", **fields)]
    words = event("source", 0, words={"process": "pod"})
    assert found(words, running(), *both) == [("failed", f"1 of 2 {noun} ran out of memory", False)]
