"""The reporter's TypedDicts, held to the protocol's structs."""

from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints

import pytest

from jobtop.protocol import events as protocol
from jobtop.report import events

STRUCT_OF = {
    events.JobEvent: protocol.Job,
    events.ProcessEvent: protocol.Process,
    events.PhaseEvent: protocol.Phase,
    events.ExchangeEvent: protocol.Exchange,
}
NOT_IN_THE_PROTOCOL = {
    events.JobEvent: set(),
    events.ProcessEvent: {"pid_namespace", "is_batching"},
    events.PhaseEvent: {"pid", "node", "without_children"},
    events.ExchangeEvent: {"pid"},
}
"""`jobtop run` reads these before validation. A phase's `node` comes with its attribution, and is ignored."""


def allowed_values(hint):
    """Return the types, and the literal values, that a field may hold."""
    if get_origin(hint) in (Union, UnionType):
        return {value for member in get_args(hint) for value in allowed_values(member)}
    return set(get_args(hint)) if get_origin(hint) is Literal else {NoneType if hint is None else hint}


@pytest.mark.parametrize(("typed_dict", "struct"), STRUCT_OF.items())
def test_each_field_is_in_the_protocol_and_holds_only_what_that_allows(typed_dict, struct):
    ours, theirs = get_type_hints(typed_dict, localns=vars(protocol)), get_type_hints(struct)
    assert get_args(ours.pop("type")) == (struct.__struct_config__.tag,)
    assert ours.keys() - theirs.keys() == NOT_IN_THE_PROTOCOL[typed_dict]
    for field in ours.keys() & theirs.keys():
        assert allowed_values(ours[field]) <= allowed_values(theirs[field]), field


def test_every_event_type_of_the_reporter_is_checked():
    assert {value for value in vars(events).values() if "type" in getattr(value, "__annotations__", ())} == {*STRUCT_OF}
