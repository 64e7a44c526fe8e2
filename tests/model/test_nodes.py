"""Nodes: syncs, peaks, activity and bounds."""

from jobtop.model import nodes
from tests.events import T0, event, fold, link, node, rows, states, synced, tick, values


def test_the_order_of_rows_in_a_poll_makes_no_false_peak():
    fleet = fold(*synced(node("a", "busy"), node("b", "free")), *synced(node("b", "busy"), node("a", "free")))
    assert states(fleet)["busy"] == (1, 1)


def test_a_sync_removes_nodes_that_it_did_not_list():
    fleet = fold(node("a", "busy"), node("b", "down"), *synced(node("a")))
    assert values(fleet, "nodes", "id") == ["a"]
    assert states(fleet)["down"] == (0, 1)


def test_a_sync_of_jobs_or_one_cut_short_removes_no_nodes():
    cut_short = [event("sync", stage="begin"), link("down"), link("up"), event("sync", stage="end")]
    fleet = fold(node("a", "busy"), *synced(scope=["jobs"]), *cut_short, event("sync", stage="begin"))
    assert values(fleet, "nodes", "id") == ["a"]


def test_absent_keeps_and_null_clears():
    [row] = rows(fold(node("a", "down", reason="disk", cpus=8), node("a", reason=None)), "nodes")
    assert (row["state"], row["reason"], row["cpus"]) == ("down", None, 8)


def test_activity_is_unknown_without_busy_or_free_seconds():
    assert values(fold(node("a", "down", 0), tick(60)), "activity", "active_percent") == [None] * 4


def test_time_without_the_nodes_link_counts_for_nothing():
    outage = [link("down", 10, scope=["nodes"]), link("up", 100), link("down", scope=["jobs"])]
    fleet = fold(node("a", "busy", 0), *outage, node("a", "free"), tick(130))
    assert values(fleet, "activity", "active_percent") == [0, 25, 25, 25]


def test_slots_count_only_where_use_is_known_and_leave_no_residue():
    fractions = [node("c", "busy", cpus=0.3, cpus_used=0.1), node("d", "busy", cpus=0.7, cpus_used=0.2)]
    removals = [node("c", removed=True), node("d", removed=True)]
    fleet = fold(node("a", "busy", 0, cpus=8), node("b", "down", cpus=8, cpus_used=8), *fractions, *removals, tick(9))
    assert values(fleet, "activity", "cpu_percent") == [None] * 4


def test_endless_new_nodes_are_evicted_and_counted(monkeypatch):
    monkeypatch.setattr(nodes, "MAX_NODES", 10)
    fleet = fold(*(node(f"n{n}", "busy") for n in range(25)))
    assert states(fleet)["total"] == (10, 10)
    assert fleet.clusters["test"].evicted == {"nodes": 15}


def test_time_in_a_state_is_what_the_source_sent_or_else_what_was_seen_or_else_unknown():
    fleet = fold(
        *(node(name, "busy", 0, since=T0 - 5000) for name in ("long", "seen")),
        node("found", "down", 0),
        node("sent", "down", 0, since=T0 - 100),
        node("seen", "down", 50),
        node("seen", "down", 80, reason="fan"),
        tick(100),
    )
    ages = dict(zip(values(fleet, "nodes", "id"), values(fleet, "nodes", "for_s"), strict=True))
    assert ages == {"found": None, "long": 5100, "seen": 50, "sent": 200}
    assert values(fleet, "nodes", "id", "state:down for<10m") == ["seen", "sent"]
