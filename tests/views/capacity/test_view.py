import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.protocol.events import NODE_STATES
from jobtop.query.terms import Query
from jobtop.timing.steps import run_steps
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.capacity.view import CAPACITY
from jobtop.views.jobs import JOBS
from jobtop.views.vocabulary import parse_query
from tests.events import event, feed, fold, job, link, node, synced, tick, values


def gpu_node(name, state="busy", used=1, **fields):
    return node(
        name,
        state,
        **{"groups": ["gpu"], "cpus": 8, "cpus_used": 2, "gpu_type": "a100", **fields},
        gpus=4,
        gpus_used=used,
    )


MIXED = [{"gpu_type": "a100", "gpus": 2, "gpus_used": 2}, {"gpu_type": "l4", "gpus": 2, "gpus_used": 0}]
SITE = synced(
    gpu_node("g1", groups=["gpu", "all"]),
    gpu_node("g2", used=2, gpu_type=None, gpus_by_type=MIXED),
    node("n1", "free", groups=["cpu", "all"], cpus=16, cpus_used=0, memory_bytes=100, memory_used_bytes=0),
    job("1", state="running", queue="gpu", gpus=1, nodes=["g1"]),
    job("2", state="running", queue="gpu", nodes=["g1"]),
    job("3", state="pending", queue="gpu", gpus=4, gpu_type="a100"),
    job("4", state="pending", queue="gpu", gpus=1),
    job("5", state="pending", queue="cpu,all", unlisted_tasks={"count": 10}),
)


def listed(fleet, query="", view=CAPACITY):
    listing = listing_of(view, query if isinstance(query, Query) else parse_query(query), Sort())
    run_steps(listing.update(fleet))
    return listing


def figures(fleet, *names, query=""):
    return {(row.queue, row.gpu_type): tuple(getattr(row, name) for name in names) for row in listed(fleet, query).rows}


def test_there_is_a_row_for_each_queue_and_type_with_the_pending_jobs_that_could_use_it():
    assert figures(fold(*SITE), "nodes", "cpus_free", "gpus", "gpus_free", "gpus_free_max", "pending") == {
        ("all", "a100"): (1, 6, 4, 3, 3, 0),
        ("gpu", "a100"): (2, 12, 6, 3, 3, 2),
        ("gpu", "l4"): (1, 6, 2, 2, 2, 1),
        ("all", None): (1, 16, 0, 0, 0, 10),
        ("cpu", None): (1, 16, 0, 0, 0, 10),
    }


def test_the_total_counts_each_node_and_each_pending_job_once():
    total = listed(fold(*SITE)).total
    assert (total.nodes, total.cpus, total.cpus_free, total.gpus, total.gpus_free, total.pending) == (
        3,
        32,
        28,
        8,
        5,
        12,
    )
    of_a100 = listed(fold(*SITE), "a100").total
    assert (of_a100.nodes, of_a100.gpus, of_a100.gpus_free) == (2, 6, 3)


@pytest.mark.parametrize(
    "fields",
    [
        *({"state": state} for state in NODE_STATES if state not in ("free", "busy")),
        {"locked": True},
        {"schedulable": False},
        {"closed_groups": ["gpu"]},
        {"cpus_used": 8},
        {"memory_bytes": 10, "memory_used_bytes": 10},
    ],
    ids=str,
)
def test_what_could_not_be_given_out_is_not_free(fields):
    found = figures(fold(gpu_node("g", **fields)), "cpus", "gpus", "cpus_free", "gpus_free", "gpus_free_max")
    assert found == {("gpu", "a100"): (8, 4, 0, 0, 0)}


def test_a_node_is_still_free_through_a_queue_that_is_open():
    fleet = fold(gpu_node("g", groups=["gpu", "old"], closed_groups=["old"]))
    assert figures(fleet, "gpus_free") == {("gpu", "a100"): (3,), ("old", "a100"): (0,)}
    assert (listed(fleet).total.gpus_free, listed(fleet, "queue:old").total.gpus_free) == (3, 0)


def test_what_is_not_known_is_a_dash_and_a_part_says_so():
    fleet = fold(gpu_node("g1", used=None, cpus_used=None), gpu_node("g2", "down"), link("forbidden", scope=["jobs"]))
    assert figures(fleet, "gpus", "cpus_free", "gpus_free", "pending") == {("gpu", "a100"): (8, None, None, None)}
    feed(fleet.streams[0], gpu_node("g3"))
    assert figures(fleet, "gpus_free") == {("gpu", "a100"): (3,)}
    assert listed(fleet).notes == ["free leaves out nodes whose use is unknown"]


def test_a_job_whose_queue_is_no_group_of_nodes_may_run_anywhere():
    fleet = fold(gpu_node("g"), node("n", "free", cpus=1), job("ml/a", state="pending", queue="ml", gpus=1))
    assert figures(fleet, "pending") == {("gpu", "a100"): (1,), (None, None): (0,)}


def test_stale_pending_jobs_say_since_when():
    fleet = fold(tick(0), *SITE, link("down", scope=["jobs"]), tick(60))
    assert (listed(fleet).total.pending, listed(fleet).notes) == (12, ["pending is stale for test, since 22:13:20"])


def test_it_says_when_the_pending_jobs_are_only_the_users():
    assert listed(fold(event("source", only_user="ann"), *SITE)).notes == ["pending counts only ann's own jobs"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("l4", {("gpu", "l4"): (2,)}),
        ("partition:gpu gpus_free>=3", {("gpu", "a100"): (3,)}),
        ("node:g2", {("gpu", "a100"): (0,), ("gpu", "l4"): (2,)}),
        ("nodes>1", {("gpu", "a100"): (3,)}),
        ("gpus>4 user:nobody", {("gpu", "a100"): (3,)}),
    ],
)
def test_a_term_on_a_column_selects_rows_and_any_other_selects_nodes(query, expected):
    assert figures(fold(*SITE), "gpus_free", query=query) == expected


@pytest.mark.parametrize("query", ["a100", "gpu_type:A100"])
def test_a_type_finds_its_nodes_and_the_jobs_that_hold_it_or_ask_for_it(query):
    fleet = fold(*SITE)
    assert (values(fleet, "nodes", "id", query), values(fleet, "jobs", "id", query)) == (["g1", "g2"], ["1", "3"])


def test_a_listing_of_jobs_by_type_notices_that_a_node_has_been_given_one():
    fleet = fold(gpu_node("g", gpu_type=None), job("1", state="running", gpus=1, nodes=["g"]))
    listing = listed(fleet, "h100", JOBS)
    feed(fleet.streams[0], node("g", cpus_used=3))
    assert listing.is_current(fleet)
    feed(fleet.streams[0], node("g", gpu_type="h100"))
    assert not listing.is_current(fleet)


_NODE_EVENTS = st.lists(
    st.fixed_dictionaries(
        {
            "id": st.sampled_from("abcdef"),
            "state": st.sampled_from(["free", "busy", "busy", "down", "to_be_removed"]),
            "cpus": st.just(8),
            "cpus_used": st.integers(0, 9),
            "gpus": st.sampled_from([None, 4]),
            "gpus_used": st.integers(0, 4),
        },
        optional={
            "groups": st.lists(st.sampled_from("pq"), max_size=3),
            "closed_groups": st.lists(st.sampled_from("pq"), max_size=1),
            "gpu_type": st.sampled_from([None, "a100", "l4"]),
            "locked": st.booleans(),
            "removed": st.sampled_from([False, False, False, True]),
        },
    ),
    max_size=20,
)


@given(_NODE_EVENTS)
def test_every_row_and_the_total_equal_a_recount_and_a_row_leads_to_its_nodes(changes):
    fleet = fold(*(event("node", **each) for each in changes))
    nodes = [each for cluster in fleet.clusters.values() for each in cluster.nodes.by_id.values()]

    def recount(own, queue):
        def is_usable(each):
            queues = [queue] if queue else each.groups or [None]
            is_open = any(name not in (each.closed_groups or ()) for name in queues)
            return is_open and each.state in ("free", "busy") and not each.locked and each.cpus_used < 8

        free_gpus = [each.gpus - each.gpus_used for each in own if each.gpus and is_usable(each)]
        free_cpus = sum(8 - each.cpus_used for each in own if is_usable(each))
        return (
            len(own),
            8 * len(own),
            free_cpus,
            sum(each.gpus or 0 for each in own),
            sum(free_gpus),
            max([0, *free_gpus]),
        )

    def shown(row):
        return row.nodes, row.cpus, row.cpus_free, row.gpus, row.gpus_free, row.gpus_free_max

    places = {}
    for each in nodes:
        for queue in set(each.groups or [None]):
            places.setdefault((queue, each.gpus and each.gpu_type), []).append(each)
    listing = listed(fleet)
    assert {(row.queue, row.gpu_type): shown(row) for row in listing.rows} == {
        place: recount(own, place[0]) for place, own in places.items()
    }
    if nodes:
        assert shown(listing.total) == recount(nodes, None)
    for row in listing.rows:
        opened = CAPACITY.drill_down(row)
        members = listed(fleet, Query(tuple(opened.terms)), opened.view).rows
        assert {each.record.id for each in members} == {each.id for each in places[row.queue, row.gpu_type]}
