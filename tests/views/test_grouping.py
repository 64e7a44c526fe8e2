"""Filter, then group, with groupings other than latency's."""

from collections import Counter

import pytest

from jobtop.query.terms import Query
from jobtop.timing.steps import run_steps
from jobtop.views.base.columns import NUMBER
from jobtop.views.base.filters import required_scopes
from jobtop.views.base.grouping import MAX_GROUPS, OTHER_NAMES, Figure, grouped_view
from jobtop.views.base.notes import truncation_notes
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.exchanges.view import EXCHANGES
from jobtop.views.nodes import NODES
from jobtop.views.unused_options import unused_option_warnings
from jobtop.views.vocabulary import parse_query
from tests.events import exchange, feed, fold, job, node, rows, values
from tests.views.trial import OWNERS, add_to_catalog

COUNT = Figure("count", "COUNT", NUMBER, lambda group: len(group.members))
QUEUES = grouped_view("queues", NODES, by=["groups"], figures=[COUNT])
TRAFFIC = grouped_view("traffic", EXCHANGES, by=["node"], figures=[COUNT])
JOBS = [
    job("1", user="ann", state="running", cpus=4, name="train"),
    job("2", user="ann", state="pending", cpus=8),
    job("3", user="bo", state="running", cpus=2, name="train"),
    job("4", state="failed"),
]


@pytest.fixture(autouse=True)
def catalog(monkeypatch):
    add_to_catalog(monkeypatch, OWNERS, QUEUES, TRAFFIC)


def updated(view, fleet, query):
    listing = listing_of(view, query, Sort())
    run_steps(listing.update(fleet))
    return listing


def test_each_group_has_its_figures():
    assert rows(fold(*JOBS), "owners") == [
        {"source": "test", "user": None, "count": 1, "running": 0, "cpus": 0},
        {"source": "test", "user": "ann", "count": 2, "running": 1, "cpus": 12},
        {"source": "test", "user": "bo", "count": 1, "running": 1, "cpus": 2},
    ]


@pytest.mark.parametrize(
    ("query", "counts"),
    [
        ("state:running", {"ann": 1, "bo": 1}),
        ("train -user:bo", {"ann": 1}),
        ("job:2,4", {"ann": 1, None: 1}),
        ("cpus>4", {"ann": 1}),
        ("count>1", {"ann": 2}),
        ("-running>0", {None: 1}),
        ("state:running count>1", {}),
        ("source:elsewhere", {}),
        ("elapsed>1s", {None: 1, "ann": 2, "bo": 1}),
    ],
)
def test_a_term_selects_the_members_if_it_applies_to_them_and_otherwise_the_groups(query, counts):
    assert {row["user"]: row["count"] for row in rows(fold(*JOBS), "owners", query)} == counts


def test_only_a_term_for_neither_members_nor_groups_is_called_unused():
    warnings = unused_option_warnings(OWNERS, fold(*JOBS), parse_query("state:running count>1 p95>1s"))
    assert list(warnings) == ["the filter p95>1s does not apply to owners"]


def test_grouping_by_a_quantity_is_refused_because_no_term_could_select_a_group():
    with pytest.raises(TypeError, match="cpus is not"):
        grouped_view("sizes", NODES, by=["cpus"], figures=[COUNT])


def test_it_sorts_by_a_figure():
    assert [row["cpus"] for row in rows(fold(*JOBS), "owners", sort=Sort(OWNERS.column("cpus"), is_reversed=True))] == [
        12,
        2,
        0,
    ]


def test_it_notices_a_change_in_a_member():
    fleet = fold(*JOBS)
    listing = updated(OWNERS, fleet, Query())
    assert listing.is_current(fleet)
    feed(fleet.streams[0], job("2", state="running"))
    assert not listing.is_current(fleet)


def test_a_member_with_a_list_is_in_the_group_of_each_item():
    fleet = fold(node("a", "free", groups=["cpu", "gpu"]), node("b", "busy", groups=["gpu"]), node("c", "free"))
    assert {row["groups"]: row["count"] for row in rows(fleet, "queues")} == {None: 1, "cpu": 1, "gpu": 2}
    assert values(fleet, "queues", "groups", "state:busy") == ["gpu"]


def test_the_packed_log_is_grouped_like_any_table():
    fleet = fold(*(exchange(node=f"n{n % 7}", elapsed_s=n % 20) for n in range(3000)))
    counts = {row["node"]: row["count"] for row in rows(fleet, "traffic", "is:slow")}
    assert counts == Counter(values(fleet, "exchanges", "node", "is:slow")) != {}


def test_it_needs_what_its_members_need_and_repeats_their_limits():
    assert required_scopes(QUEUES, parse_query("job:1")) == ["nodes", "jobs"]
    assert (QUEUES.is_complete_after_sync, TRAFFIC.is_complete_after_sync) == (True, False)
    fleet = fold(*(exchange() for _ in range(12)), keep=10)
    assert list(truncation_notes(TRAFFIC, fleet)) == ["2 older rows dropped (--keep 10)"]


@pytest.mark.parametrize(
    ("view", "events"),
    [
        (OWNERS, [*JOBS, job("5", user="a*"), job("6", user="ANN"), job("1", user="ann", source="other")]),
        (QUEUES, [node("a", "free", groups=["cpu", "gpu"]), node("b", "free", groups=[]), node("c", "free")]),
        (OWNERS, [job("none"), *(job(str(n), user=f"u{n}") for n in range(MAX_GROUPS + 5))]),
    ],
    ids=["odd names", "lists", "past the limit"],
)
def test_a_row_opens_the_members_that_it_counts(view, events):
    fleet = fold(*events)
    for row in updated(view, fleet, Query()).rows[:6]:
        members, terms, _ = view.drill_down(row)
        assert len(updated(members, fleet, Query.of(*terms)).rows) == view.column("count").value(row)


def test_groups_beyond_the_bound_are_counted_together_and_each_member_once():
    names = [f"q{n}" for n in range(MAX_GROUPS)]
    fleet = fold(*(node(name, "free", groups=[name]) for name in names), node("last", "free", groups=["x", "y"]))
    counts = {row["groups"]: row["count"] for row in rows(fleet, "queues")}
    assert counts == dict.fromkeys([*names, OTHER_NAMES], 1)
