"""A field decides where it is present, and otherwise the wording of older producers does."""

import pytest

from jobtop.model.serialize import to_events
from jobtop.protocol.compatibility import is_detected_phase, is_own_run
from jobtop.protocol.framing import to_raw
from tests.events import event, fold, job


def cluster_after(*events):
    [cluster] = fold(*events).clusters.values()
    return cluster


@pytest.mark.parametrize(
    ("reports", "is_ok"),
    [
        ([{}], True),
        ([{"status": "Started"}], True),
        ([{"status": "paused"}], False),
        ([{"status": "healthy", "status_ok": True}], True),
        ([{"status": "started", "status_ok": False}], False),
        ([{"status": "healthy", "status_ok": True}, {"link": "up"}], True),
        ([{"status": "healthy", "status_ok": True}, {"status": "frozen"}], False),
    ],
)
def test_whether_a_status_is_ok_here_and_for_a_relays_viewer(reports, is_ok):
    fleet = fold(*(event("source", **fields) for fields in reports))
    assert fleet.clusters["test"].is_status_ok is is_ok
    assert cluster_after(*(to_raw(each) for _, each in to_events(fleet, "epoch"))).is_status_ok is is_ok


def test_a_relay_sends_no_status_ok_that_its_source_did_not():
    """A 0.1 viewer would report it as an unknown field."""
    events = to_events(fold(event("source", status="started")), "epoch")
    assert not any("status_ok" in to_raw(each) for _, each in events)


@pytest.mark.parametrize(
    ("fields", "is_detected"),
    [
        ({}, False),
        ({"name": "solve"}, False),
        ({"name": "compute (detected)"}, True),
        ({"name": "compute", "detected": True}, True),
        ({"name": "faces (detected)", "detected": False}, False),
    ],
)
def test_whether_a_phase_was_detected(fields, is_detected):
    [phase] = cluster_after(event("phase", job="1", id="p", **fields)).jobs.phases
    assert is_detected_phase(phase) is is_detected


@pytest.mark.parametrize(
    ("fields", "exchange_id", "name", "expected"),
    [
        ({"run_exchange": "x"}, "x", "anything", True),
        ({"run_exchange": "x"}, "7:run:0", "run", False),
        ({}, "7:run:12", "run", True),
        ({}, "8:run:0", "run", False),
        ({}, "7:run:0", "pull", False),
        ({}, None, "run", False),
    ],
)
def test_whether_an_exchange_is_its_jobs_own_run(fields, exchange_id, name, expected):
    assert is_own_run(cluster_after(job("7", **fields)).jobs.by_id["7"], exchange_id, name) is expected
