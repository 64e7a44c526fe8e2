"""Cutting a stream into JSON messages, wherever its reads happen to end."""

import json

from hypothesis import given
from hypothesis import strategies as st

from jobtop.sources.files.blocks import TOO_LONG
from jobtop.sources.files.json_lines import MessageJoiner
from jobtop.sources.files.lines import split_lines

VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


def messages_of(*blocks):
    joiner = MessageJoiner()
    batches = [*map(joiner.feed, split_lines(blocks)), joiner.finish()]
    return [pair for batch in batches for pair in zip(batch.each_position(), batch.items, strict=True)]


@given(
    st.lists(st.tuples(VALUES, st.sampled_from([None, 2, "\t"]))),
    st.sampled_from(["\n", "\r\n", " \t\n"]),
    st.integers(1, 9),
)
def test_compact_and_indented_messages_come_whole(values, line_end, size):
    data = "\n".join(json.dumps(value, indent=indent) for value, indent in values).replace("\n", line_end).encode()
    found = messages_of(*(data[start : start + size] for start in range(0, len(data), size)))
    assert [json.loads(text) for _, text in found] == [value for value, _ in values]


def test_a_message_that_is_cut_does_not_take_the_next_with_it():
    assert messages_of(b'\n{\n  "a":\n{"b": 1}\n{') == [(2, b'{\n  "a":'), (4, b'{"b": 1}'), (5, b"{")]


def test_an_array_with_an_element_on_each_line_is_one_message():
    assert messages_of(b'[\n{"a": 1},\n{"a": 2}\n]\n') == [(1, b'[\n{"a": 1},\n{"a": 2}\n]')]


def test_an_indented_message_over_the_limit_is_rejected_alone(monkeypatch):
    monkeypatch.setattr("jobtop.sources.files.json_lines.MAX_FRAME_BYTES", 20)
    assert messages_of(b"[\n" + b"  1,\n" * 9 + b"  1\n]\n{}\n") == [(1, TOO_LONG), (13, b"{}")]
