import pytest

from tests.events import feed, fold, job, process, values


@pytest.mark.parametrize(
    ("events", "note"),
    [
        ([process("1", "a", state="running")], None),
        ([job("1", state="pending", reason="Resources")], "Resources"),
        ([job("1", state="failed", cause="TIMEOUT", reason="TIMEOUT after 1h")], "TIMEOUT after 1h"),
        ([job("1", state="failed", cause="exit 2", reason="NonZeroExitCode")], "exit 2; NonZeroExitCode"),
        ([*(process("1", id, failed=True, cause="OOMKilled") for id in "ab"), process("1", "c")], "2 OOMKilled"),
        ([process("1", id, restarting=True, cause="exit 1") for id in "ab"], "2 restarting: exit 1"),
    ],
)
def test_a_note_gives_the_trouble_and_then_the_reason(events, note):
    assert values(fold(job("1", 0, state="running"), *events), "jobs", "note") == [note]


def test_a_note_follows_the_processes():
    fleet = fold(job("1", 0, state="running"), process("1", "a", restarting=True, cause="exit 1"))
    assert values(fleet, "jobs", "note") == ["restarting: exit 1"]
    feed(fleet.streams[0], process("1", "a", 5, restarting=False, state="running"))
    assert values(fleet, "jobs", "note") == [None]
