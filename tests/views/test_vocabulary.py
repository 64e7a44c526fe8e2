import pytest

from jobtop.query.terms import QueryError
from jobtop.views.catalog import VIEWS
from jobtop.views.vocabulary import complete_filter, own_headings, parse_early_query, parse_query
from tests.events import event, fold


def speaking(**words):
    return fold(event("source", 0, words=words))


def headings(fleet, view):
    return own_headings(VIEWS[view], fleet, list(fleet.clusters.values()))


def test_a_sources_own_word_is_a_heading_and_a_field():
    fleet = speaking(node="Machine", process="pod")
    assert headings(fleet, "processes") == {"id": "POD", "node": "MACHINE"}
    assert headings(fleet, "jobs") == {"nodes": "MACHINES"}
    assert [term.field for term in parse_query("machine:a machines:b pod:c", fleet).terms] == [
        "node",
        "node",
        "process",
    ]
    assert complete_filter("machi", fleet).startswith("machine")


def test_a_word_that_is_another_field_already_is_no_heading():
    assert headings(speaking(node="role"), "processes") == {}


def test_an_unknown_field_is_accepted_only_until_the_sources_have_spoken():
    assert parse_early_query("machine:a").text == "machine:a"
    with pytest.raises(QueryError, match="no such field"):
        parse_query("machine:a", speaking())
