"""How much of each window of activity was seen."""

import pytest

from jobtop.query.terms import Query
from jobtop.views.activity import window_rows
from jobtop.views.base.filters import selection_for
from tests.events import event, fold, job, link, node, tick, values


def covered_windows(fleet):
    return [row.window for row in window_rows(selection_for(fleet, Query())) if row.is_covered]


def test_coverage_starts_with_the_first_node_and_an_export_keeps_the_partial_figures():
    fleet = fold(job("1", 0), node("a", "busy", 500), tick(600))
    assert values(fleet, "activity", "covered_s") == [60, 100, 100, 100]
    assert values(fleet, "activity", "active_percent") == [100] * 4
    assert covered_windows(fleet) == ["1m", "all"]


def test_an_outage_uncovers_the_windows_of_which_it_is_over_a_tenth():
    fleet = fold(node("a", "busy", 0), link("down", 970), link("up", 990), tick(1000))
    assert values(fleet, "activity", "covered_s") == [40, 280, 880, 980]
    assert covered_windows(fleet) == ["5m", "15m", "all"]


def test_the_source_that_saw_least_counts_unless_it_has_no_nodes():
    events = [node("a", "busy", 0, source="x"), node("b", "free", 370, source="y"), job("1", 390, source="z")]
    fleet = fold(*events, *(event("source", 400, source=name) for name in "xyz"))
    assert values(fleet, "activity", "covered_s") == [30] * 4
    assert values(fleet, "activity", "covered_s", "source:x") == [60, 300, 400, 400]


@pytest.mark.parametrize(("sent", "covered_s"), [({"activity_covered_s": 5000}, 5000), ({}, 120)])
def test_a_viewer_takes_a_relays_coverage_or_counts_what_an_older_one_sent(sent, covered_s):
    sums = [[4880 + second, 0, 0, 0, 0, 0, 0] for second in range(121)]
    fleet = fold(event("history", 0, epoch="e", activity=sums[-1], activity_by_second=sums, **sent))
    assert values(fleet, "activity", "covered_s")[-1] == covered_s
