import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import convert

from jobtop.model.fleet import Fleet
from jobtop.sources.proactive.client.messages import NodesPage
from jobtop.sources.proactive.translation.nodes import NodeMirror
from tests.events import feed, rows, states, synced, tick
from tests.sources.proactive.server import Monitoring, url_of

STATES = ["FREE", "BUSY", "DOWN", "TO_BE_REMOVED", "DEPLOYING", "LOST", "CONFIGURING"]


class Client:
    """A mirror and a model, polled by hand."""

    def __init__(self, page_size=100):
        self.rm, self.mirror, self.fleet = Monitoring(page_size), NodeMirror(), Fleet()
        self.stream = self.fleet.add_stream("test", is_live=False)
        self.pages = 0

    def change(self, name, state):
        """Give a node a state on the server, or with None, remove it."""
        if state:
            self.rm.node(name, state)
        else:
            self.rm.remove(name)

    def poll(self, at_s=0, between_pages=lambda: None):
        while self.mirror.apply_page(convert(self.rm.page(self.mirror.counter), NodesPage)):
            self.pages += 1
            assert self.pages < 1000
            between_pages()
        feed(self.stream, tick(at_s), *synced(*self.mirror.to_events(), scope=["nodes"]))
        assert not self.stream.rejections

    @property
    def counts(self):
        return {state: pair for state, pair in states(self.fleet).items() if pair != (0, 0)}

    @property
    def nodes(self):
        return {row["id"]: row["detail"] for row in rows(self.fleet, "nodes")}


def test_the_test_vector_holds_for_the_fake_server_and_leaves_the_mirror_right():
    client = Client(page_size=3)
    rm = client.rm

    def asked(counter):
        page = rm.page(counter)
        return " ".join(f"{each['hostName']}@{each['counter']}" for each in page["nodesEvents"]), page["latestCounter"]

    for name in "abcd":
        rm.node(name)
    assert [asked(-1), asked(3), asked(4)] == [("a@1 b@2 c@3", 3), ("d@4", 4), ("", 4)]
    client.poll()
    assert (list(client.nodes), client.mirror.counter) == (list(map(url_of, "abcd")), 4)
    rm.node("a", "DOWN")
    rm.node("a", "BUSY")
    rm.node("e")
    rm.remove("e")
    rm.remove("b")
    assert [asked(4), asked(7), asked(9), asked(50)] == [("a@6 b@9", 9), ("e@8 b@9", 9), ("", 9), ("c@3 d@4 a@6", 6)]
    for counter in (4, 7, 9, 50):
        client.mirror.counter = counter
        client.poll()
        assert client.nodes == {url_of("a"): "BUSY", url_of("c"): "FREE", url_of("d"): "FREE"}
        assert client.mirror.counter == 9


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        pytest.param(
            [(state, state) for state in STATES],
            {state.lower(): (1, 1) for state in STATES} | {"total": (7, 7)},
            id="one in each state",
        ),
        pytest.param(
            [("a", "FREE"), ("a", "BUSY")],
            {"free": (0, 1), "busy": (1, 1), "total": (1, 1)},
            id="free to busy, with no previous state given",
        ),
        pytest.param([("a", "DOWN"), ("a", None)], {"down": (0, 1), "total": (0, 1)}, id="added down, then removed"),
        pytest.param([("a", None)], {}, id="removed unseen"),
        pytest.param(
            [("a", "BUSY"), ("b", "BUSY"), ("a", "TO_BE_REMOVED")],
            {"busy": (1, 2), "to_be_removed": (1, 1), "total": (2, 2)},
            id="to be removed has a peak of its own",
        ),
    ],
)
def test_counts_and_peaks(changes, expected):
    client = Client()
    for name, state in changes:
        client.change(name, state)
        client.poll()
    assert client.counts == expected


@pytest.mark.parametrize(
    "periods",
    [
        pytest.param([(10, "BUSY FREE FREE FREE DOWN DOWN")], id="down counts on neither side"),
        pytest.param([(30, "FREE"), (10, "BUSY")], id="weighed by time"),
    ],
)
def test_activity_is_a_quarter(periods):
    client, now_s = Client(), 0
    for length_s, node_states in periods:
        for number, state in enumerate(node_states.split()):
            client.rm.node(f"n{number}", state)
        client.poll(now_s)
        now_s += length_s
    client.poll(now_s)
    overall = rows(client.fleet, "activity")[-1]
    assert (overall["active_percent"], overall["inactive_percent"]) == (25, 75)


def test_the_total_follows_removals_among_other_changes():
    """RMStatistics' own test, at a five-hundredth of its size."""
    client = Client()
    for number in range(2000):
        client.rm.node(f"n{number}")
    for removed in range(1, 201):
        client.rm.node(f"n{200 + removed}", "BUSY")
        client.rm.node(f"n{199 + removed}")
        client.rm.remove(f"n{removed - 1}")
        if removed % 20 == 0:
            client.poll()
            assert client.counts["total"][0] == 2000 - removed
    assert (client.counts["total"][0], client.counts["busy"]) == (1800, (1, 1))


def test_paging_goes_on_past_a_page_that_a_tenant_filter_emptied_and_past_sources():
    client = Client(page_size=2)
    client.rm.source("Local")
    for name in "abcde":
        client.rm.node(name, eventType=None)
    client.rm.hidden = {url_of("b"), url_of("c")}
    client.poll()
    assert list(client.nodes) == list(map(url_of, "ade"))


def test_paging_ends_on_a_server_that_never_stops_changing():
    client = Client(page_size=10)
    for number in range(50):
        client.rm.node(f"n{number}")
    client.poll(between_pages=lambda: client.rm.node("n0", "BUSY"))
    assert client.counts["total"] == (50, 50)


@given(
    st.integers(1, 5),
    st.lists(
        st.lists(st.tuples(st.sampled_from("abcdefg"), st.sampled_from([*STATES, None])), max_size=12), max_size=6
    ),
)
def test_any_changes_in_any_pages_leave_the_servers_table(page_size, polls):
    client, truth = Client(page_size), {}
    for changes in polls:
        for name, state in changes:
            client.change(name, state)
            truth[url_of(name)] = state
        client.poll()
        assert client.nodes == {url: state for url, state in truth.items() if state}


def test_a_node_says_since_when_it_has_had_its_state():
    client = Client()
    client.rm.node("a", timeStamp=1746520000500)
    client.rm.node("b", timeStamp=0)
    client.poll()
    assert [row["since"] for row in rows(client.fleet, "nodes")] == [1746520000.5, None]


def test_a_locked_node_is_marked_and_a_busy_one_is_tied_to_its_job():
    client = Client()
    usage = {"JOB_ID": "42", "JOB_NAME": "etl", "TASK_ID": "3", "TASK_NAME": "load"}
    client.rm.node("a", locked=True, nodeLocker="admin", usageInfo={})
    client.rm.node("b", "BUSY", usageInfo=usage)
    client.poll()
    [locked], [busy] = rows(client.fleet, "nodes", "is:locked"), rows(client.fleet, "nodes", "job:42")
    assert (locked["state"], locked["reason"]) == ("free", "locked by admin")
    assert (busy["id"], busy["reason"], busy["groups"]) == (url_of("b"), "job 42 (etl), task load", ("Local",))
    client.rm.node("b", "FREE", usageInfo=usage)
    client.poll()
    assert rows(client.fleet, "nodes", "job:42") == []
