"""The reporter's TypedDicts, held to the protocol's structs."""

from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import pytest

from jobtop.protocol import events as protocol
from jobtop.report import events

STRUCT_OF = {
    events.JobFields: protocol.Job,
    events.ProcessKey: protocol.Process,
    events.ProcessFields: protocol.Process,
    events.PhaseFigures: protocol.Phase,
    events.PhaseFields: protocol.Phase,
    events.Attribution: protocol.Exchange,
    events.ExchangeFields: protocol.Exchange,
    events.DropFields: protocol.Exchange,
}
ONLY_FOR_THE_RUNNER = {events.PidAttribution, events.RunnerFields}
"""`jobtop run` reads these before validation."""


def allowed_values(hint):
    """Return the types, and the literal values, that a field may hold."""
    if get_origin(hint) in (Union, UnionType):
        return {value for member in get_args(hint) for value in allowed_values(member)}
    return set(get_args(hint)) if get_origin(hint) is Literal else {NoneType if hint is None else hint}


@pytest.mark.parametrize(("typed_dict", "struct"), STRUCT_OF.items())
def test_each_field_is_in_the_protocol_and_holds_only_what_that_allows(typed_dict, struct):
    ours, theirs = get_type_hints(typed_dict, localns=vars(protocol)), get_type_hints(struct)
    assert ours.keys() <= theirs.keys()
    for field in ours:
        assert allowed_values(ours[field]) <= allowed_values(theirs[field]), field


def test_every_typed_dict_of_the_reporter_is_checked():
    assert set(filter(is_typeddict, vars(events).values())) == {*STRUCT_OF, *ONLY_FOR_THE_RUNNER}
