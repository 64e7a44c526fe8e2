"""What a map gives for each message, and what a message costs that it fails on."""

import asyncio

import orjson
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobtop.protocol.framing import Unreadable
from jobtop.sources.mapping.mapper import Mapper
from jobtop.sources.mapping.program import MapProgram
from tests.servers import eventually
from tests.terminal import has_ended


async def map_all(mapper, messages):
    return [events async for part in mapper.map(messages) for events in part]


async def mapped(text, *messages):
    async with Mapper(MapProgram("test", text)) as mapper:
        return await map_all(mapper, [each if isinstance(each, bytes) else orjson.dumps(each) for each in messages])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("empty", []),
        ("{a: .n}", [{"a": 1}]),
        ("{a: .n}, {b: .n}", [{"a": 1}, {"b": 1}]),
        ("[{a: .n}, {b: .n}], [], {c: .n}", [{"a": 1}, {"b": 1}, {"c": 1}]),
        ("def type: 7; .n as $n | {a: type, $n} # a comment \\", [{"a": 7, "n": 1}]),
        ('debug | stderr | {a: "é\\n"}', [{"a": "é\n"}]),
    ],
)
async def test_a_message_gives_any_number_of_events(text, expected):
    assert await mapped(text, {"n": 1}) == [expected]


@settings(max_examples=10)
@given(st.lists(st.integers(-(10**40), 10**40), min_size=20, max_size=20))
def test_an_integer_keeps_every_digit(numbers):
    messages = [b'{"n": %d}' % number for number in numbers]
    results = asyncio.run(mapped('{id: .n, text: "x\\(.n)"}', *messages))
    assert results == [[{"id": number, "text": f"x{number}"}] for number in numbers]


async def test_failures_of_one_kind_share_a_cause_and_spare_the_other_messages():
    first, good, second = await mapped("{n: (.n | tonumber)}", {"n": "x"}, {"n": "2"}, {"n": "y y"})
    assert good == [{"n": 2}]
    assert first[0].cause == second[0].cause == "the map failed: string cannot be parsed as a number"
    assert first[0].example == '{"n":"x"}'


async def test_events_before_a_failure_in_one_message_are_kept():
    [[event, failure]] = await mapped(".[] | {a: .n}", [{"n": 1}, 5])
    assert (event, failure.cause.startswith("the map failed: Cannot index number")) == ({"a": 1}, True)


@pytest.mark.parametrize("message", [b"pong", b'{"a": ', b"\xff\xfe"])
async def test_a_message_that_is_not_json_says_so(message):
    [failure], good = await mapped(".", message, {})
    assert (failure.cause, good) == ("expected JSON in UTF-8", [{}])


@pytest.mark.parametrize("message", [b"1e999", b"[" * 5000 + b"]" * 5000])
async def test_output_that_python_cannot_hold_costs_only_its_message(message):
    [failure], good = await mapped("{a: .}", message, 1)
    assert (type(failure), good) == (Unreadable, [{"a": 1}])


@pytest.mark.parametrize(
    ("text", "cause"),
    [("last(repeat(1))", "limit of 1 s of CPU"), ('"x" * 100000 | repeat(.)', "limit of")],
)
async def test_a_map_that_never_ends_loses_only_that_message(text, cause):
    before, [failure], after = await mapped(f"if .stuck then {text} else . end", {"n": 1}, {"stuck": True}, {"n": 2})
    assert (before, after, cause in failure.cause) == ([{"n": 1}], [{"n": 2}], True)


async def test_a_worker_that_is_killed_is_replaced_and_the_last_one_ends_with_the_mapper():
    def workers():
        return [
            child
            for child in psutil.Process().children()
            if not has_ended(child) and "worker.py" in child.cmdline()[-1]
        ]

    async with Mapper(MapProgram("test", "{n}")) as mapper:
        await map_all(mapper, [b"{}"])
        [first] = workers()
        first.kill()
        await eventually(lambda: has_ended(first))
        assert await map_all(mapper, [b'{"n": 1}']) == [[{"n": 1}]]
        [second] = workers()
    assert has_ended(second)
