import pytest

from jobtop.alerts.tracker import AlertTracker
from jobtop.live.listing import LiveListing
from jobtop.model.fleet import Fleet
from jobtop.model.serialize import to_events
from jobtop.protocol.events import replace
from jobtop.timing.steps import run_steps
from jobtop.views.catalog import VIEWS
from jobtop.views.vocabulary import parse_query
from tests.events import T0, event, exchange, feed, fold, job, link, node, synced, tick


class Alert:
    """One rule on a live stream. Each call checks it once, and returns the rows that fire by one of their columns."""

    def __init__(self, view, query, for_s=0, column="id", is_live=True):
        self.fleet = Fleet()
        self.stream = self.fleet.add_stream("test", is_live=is_live)
        self._tracker = AlertTracker(LiveListing(self.fleet, VIEWS[view], parse_query(query)), for_s)
        self._column = VIEWS[view].column(column)

    def __call__(self, *events, now=0):
        if events:
            feed(self.stream, *events, wall=T0 + 7200)
        return [self._column.value(row) for row in run_steps(self._tracker.check(now))]


def test_it_fires_once_for_a_row_and_again_only_after_that_has_cleared():
    alert = Alert("nodes", "state:down,lost")
    assert alert(node("a", "down"), node("b", "free")) == ["a"]
    assert alert() == alert(node("a", "lost", reason="worse")) == []
    assert alert(node("b", "down")) == ["b"]
    assert alert(node("a", "free")) == []
    assert alert(node("a", "down")) == ["a"]


def test_a_row_must_match_without_a_break_for_as_long_as_the_rule_says():
    alert = Alert("nodes", "state:down", for_s=60)
    assert alert(node("a", "down"), node("b", "down"), now=0) == []
    assert alert(node("b", "free"), now=30) == alert(node("b", "down"), now=40) == alert(now=59) == []
    assert (alert(now=60), alert(now=99), alert(now=100)) == (["a"], [], ["b"])


def test_nothing_fires_on_stale_data_and_an_outage_does_not_count_as_time_matched():
    alert = Alert("nodes", "state:down", for_s=60)
    alert(*synced(node("a", "down")), now=0)
    assert alert(link("down"), now=50) == alert(now=500) == []
    assert alert(link("up"), event("sync", stage="begin"), now=510) == alert(now=600) == []
    assert alert(node("a", "down"), event("sync", stage="end"), now=610) == alert(now=669) == []
    assert alert(now=670) == ["a"]


def test_an_outage_between_two_checks_counts_too():
    alert = Alert("nodes", "state:down", for_s=3)
    alert(*synced(node("a", "down"), node("b", "down")), now=0)
    assert alert(link("down"), link("up"), event("sync", stage="begin"), node("b", "down"), now=5) == []
    assert alert(node("a", "free"), event("sync", stage="end"), now=6) == []
    assert alert(link("down"), link("up"), now=8) == alert(now=10) == []
    assert alert(now=11) == ["b"]


def test_an_outage_of_the_jobs_does_not_clear_what_is_pending():
    alert = Alert("capacity", "pending>0", column="pending")
    assert alert(*synced(node("a", "busy"), job("1", state="pending"))) == [1]
    assert alert(link("down", scope=["jobs"])) == alert(link("up", scope=["jobs"])) == []


def test_findings_wait_for_stale_jobs_but_not_for_jobs_that_cannot_be_read_at_all():
    for earlier, expected in (([], ["stuck"]), ([job("1", state="running")], [])):
        alert = Alert("findings", "", column="kind")
        stuck = [exchange(0, id="1", life="start"), tick(100)]
        assert alert(*earlier, link("forbidden", scope=["jobs"]), *stuck) == expected


def test_a_row_that_comes_to_match_by_the_clock_alone_waits_for_fresh_data():
    alert = Alert("jobs", "time>1h")
    alert(job("1", 0, state="running", started=T0))
    assert alert(link("down", scope=["jobs"]), tick(7200)) == []
    assert alert(link("up", scope=["jobs"])) == ["1"]


def test_one_stale_source_does_not_hold_up_another():
    alert = Alert("nodes", "state:down")
    assert alert(node("a", "down", source="x"), link("down", source="x"), node("b", "down", source="y")) == ["b"]


@pytest.mark.parametrize(
    ("view", "query", "column"),
    [
        ("nodes", "state:down", "id"),
        ("jobs", "state:failed", "id"),
        ("changes", "is:failed", "id"),
        ("exchanges", "is:slow", "name"),
        ("findings", "kind:failed", "job"),
        ("usage", "failed>0", "group"),
    ],
)
def test_a_relay_that_sends_everything_again_fires_nothing_anew_wherever_its_frames_are_cut(view, query, column):
    relay = fold(
        *synced(node("a", "free", 0), job("1", user="ann", state="running")),
        node("a", "down", 1),
        job("1", 2, state="failed"),
        exchange(3, name="Fetch", elapsed_s=20),
    )
    relay.clusters["test"].is_from_file = False
    resent = [replace(each, at=T0 + 3) for _, each in to_events(relay, "epoch")]
    alert = Alert(view, query, column=column)
    assert alert(*resent)
    for has_noticed in (True, False):
        alert.stream.set_link("down", "cut", T0)
        fired = alert() if has_noticed else []
        for each in resent:
            fired += alert(each)
        assert fired == []


def test_a_correction_of_the_clock_fires_no_change_anew():
    alert = Alert("changes", "is:failed")
    assert alert(node("a", "free", 0), node("a", "down", 1)) == ["a"]
    assert alert(event("tick", 61, step_s=60)) == []
    assert alert.fleet.clusters["test"].changes.notable[0].time == T0 + 61


def test_an_exchange_fires_once_whether_it_turns_slow_while_open_or_ends_during_an_outage():
    alert = Alert("exchanges", "is:slow", column="name")
    assert alert(exchange(0, id="1", name="stuck", life="start")) == []
    assert alert(tick(11)) == ["stuck"]
    assert alert(tick(12)) == alert(exchange(13, id="1")) == []
    assert alert(exchange(14, name="late", elapsed_s=20), link("down")) == alert(exchange(15, name="quick")) == []
    assert (alert(link("up")), alert(exchange(16, name="quick"))) == (["late"], [])


def test_what_had_ended_long_before_the_start_is_history():
    alert = Alert("jobs", "state:failed")
    failed = [job(name, 0, state="failed", ended=T0 - ago_s) for name, ago_s in (("yesterday", 86400), ("just now", 5))]
    assert alert(*failed) == ["just now"]


def test_a_recording_fires_nothing():
    assert Alert("nodes", "state:down", is_live=False)(node("a", "down")) == []


def test_a_label_that_only_other_views_have_matches_no_row_until_one_has_it():
    alert = Alert("nodes", "label.team:ml")
    assert alert(node("a", "down"), job("1", labels={"team": "ml"})) == []
    assert alert(node("b", "free", labels={"team": "ml"})) == ["b"]
