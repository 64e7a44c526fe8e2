"""The dashboard's notice that a source's messages give no events."""

import pytest

from jobtop.model.fleet import Fleet
from jobtop.protocol.framing import Batch, Unreadable
from jobtop.views.health import map_advice
from tests.events import node


@pytest.mark.parametrize(
    "messages",
    [
        [{"kernel": "[b]seen"}],
        [{"type": "ADDED", "a": "[b]seen"}],
        ["[b]seen"],
        [{"type": "job", "jobId": "[b]seen"}],
        [{"type": "trade", "a": "[b]seen"}, {"type": "tick"}],
    ],
)
async def test_foreign_messages_are_shown_with_the_command_until_an_event_comes(dashboard, server, messages):
    async with dashboard(messages, size=(80, 24), has_result=False) as user:
        await user.sees("need a map", "[b]seen", f"jobtop map {server.url}", "Exchanges")
        server.send(node("n1", "busy"))
        await user.sees("1 node", but_not=["jobtop map"])


@pytest.mark.parametrize(
    ("events", "problem"),
    [
        ([], "the map gave no event for 1 message so far"),
        ([{"type": "what"}], "the map gave only events of an unknown type for 1 message"),
        ([Unreadable("the map failed: boom")], "the map gave no valid event for 1 message: the map failed: boom"),
    ],
)
def test_a_map_that_gives_nothing_is_blamed_in_place_of_the_messages(events, problem):
    stream = Fleet().add_stream("exec:kubectl")
    stream.apply_batch(Batch(), 0)
    assert map_advice(stream) is None
    stream.apply_batch(Batch(events, messages=[b'{"a":\n 1}']), 0)
    assert map_advice(stream) == (problem, '{"a": 1}', "To see why, with the same options: jobtop map 'exec:kubectl …'")


def test_a_message_brings_the_link_back_up_even_if_its_map_gives_nothing():
    stream = Fleet().add_stream("ws://host")
    stream.apply_batch(Batch([node("n1", "busy")]), 0)
    stream.set_link("down", "dropped", 1)
    stream.apply_batch(Batch(messages=[b"{}"]), 2)
    assert stream.link.state == "up"
