"""The connection to a real relay that is late or stops answering."""

import signal

from jobtop.report import uplink_backlog
from jobtop.report.find_relay import find_relay
from jobtop.report.uplink import Uplink
from tests.events import exchange, job
from tests.servers import closed_port, eventually, exported, relay


def test_a_relay_that_comes_late_gets_what_waited_and_a_row_for_what_did_not(monkeypatch):
    monkeypatch.setattr(uplink_backlog, "MAX_BYTES", 1000)
    with closed_port() as port:
        uplink = Uplink(find_relay(f"ws://127.0.0.1:{port}", None, None))
        uplink.start({"job": "1"})
        uplink.send([exchange(name="old")] * 100)
        uplink.send([exchange(name="new"), job("1", state="running")])
    with relay("--ingest", listen=f"127.0.0.1:{port}") as served:
        assert uplink.close().startswith("dropped 100 events")
        seen = [(row["name"], row["details"]) for row in exported(served.url, "--view", "exchanges")]
    assert seen == [("new", None), ("jobtop.dropped", "100 events dropped")]


async def test_events_that_were_sent_but_never_confirmed_are_not_called_lost():
    with relay("--ingest") as served:
        uplink = Uplink(find_relay(served.url, None, None))
        uplink.start({"job": "1"})
        uplink.send([exchange(name="first")])
        await eventually(lambda: exported(served.url, "--view", "exchanges"))
        served.send_signal(signal.SIGSTOP)
        uplink.send([exchange(name="second")])
        assert uplink.close().startswith("may have dropped ")
