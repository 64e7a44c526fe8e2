"""Pairing exchanges' starts and ends, and deciding which are slow."""

import pytest

from jobtop.model.exchanges import tracker
from jobtop.model.exchanges.slow_thresholds import SlowRules
from tests.events import T0, exchange, fold, job, link, rows, synced, tick, values


def outcomes(fleet):
    return [(row["status"], row["elapsed_s"]) for row in rows(fleet, "exchanges")]


def test_closing_updates_what_it_carries_apart_from_the_name():
    start = exchange(0, id=1, life="start", name="Ask", job="1", node="a")
    [row] = rows(fold(start, exchange(2, id="1", life="error", name="Reply", node="b")), "exchanges")
    assert (row["name"], row["job"], row["node"], row["status"], row["elapsed_s"]) == ("Ask", "1", "b", "error", 2)


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        (exchange(15, id="a", elapsed_s=1), [("ok", 1)]),
        (exchange(5, id="a"), [("ok", 0)]),
        (exchange(15, id="a", life="lost", elapsed_s=5), [("lost", None)]),
        (exchange(10, id="a", life="start"), [("open", 0)]),
        (exchange(12, id="a", life="start"), [("lost", None), ("open", 0)]),
        (exchange(12, id="b"), [("open", 2), ("ok", None)]),
        (exchange(12, id="b", life="lost"), [("open", 2)]),
    ],
)
def test_what_follows_a_start(then, expected):
    assert outcomes(fold(exchange(10, id="a", life="start"), then)) == expected


def test_an_outage_or_a_sync_closes_nothing():
    assert outcomes(fold(exchange(0, id="a", life="start"), link("down", 1), link("up", 2), *synced())) == [("open", 2)]


def test_slow_is_strictly_over_even_where_floats_round():
    events = [exchange(0.1, id="a", life="start"), exchange(0.4, id="a", slow_after_s=0.3)]
    assert values(fold(*events), "exchanges", "slow") == [False]


def test_a_hung_exchange_turns_slow_while_it_hangs():
    start = [job("1"), exchange(0, id="a", life="start", job="1")]
    assert values(fold(*start, tick(10)), "exchanges", "slow") == [False]
    assert values(fold(*start, tick(11)), "exchanges", "slow") == [True]
    assert values(fold(*start, tick(11), exchange(job="1", elapsed_s=60)), "jobs", "slow_exchanges") == [2]


@pytest.mark.parametrize(
    ("rules", "own_s", "threshold_s"),
    [
        (SlowRules(), None, 10),
        (SlowRules(), 7, 7),
        (SlowRules(0), 7, 0),
        (SlowRules(5, {"other": 1}), 7, 5),
        (SlowRules(5, {"db*": 2}), 7, 2),
        (SlowRules(5, {"db*": 2, "DB[1]": 3}), 7, 3),
    ],
)
def test_the_users_rule_then_their_threshold_then_the_events_then_ten_seconds(rules, own_s, threshold_s):
    events = [exchange(0, name="db[1]", slow_after_s=own_s, elapsed_s=threshold_s + over) for over in (0, 0.001)]
    assert values(fold(*events, slow_rules=rules), "exchanges", "slow") == [False, True]


def test_never_closed_exchanges_become_lost_and_are_counted(monkeypatch):
    monkeypatch.setattr(tracker, "MAX_OPEN", 2)
    fleet = fold(*(exchange(0, id=n, life="start") for n in range(5)))
    assert values(fleet, "exchanges", "status") == ["lost"] * 3 + ["open"] * 2
    assert fleet.clusters["test"].evicted == {"open exchanges": 3}


def test_a_relays_numbering_drops_repeats_and_shows_a_loss():
    fleet = fold(*(exchange(0, epoch="e", seq=seq) for seq in (1, 2, 1, 2, 6)), exchange(0, epoch="next", seq=1))
    assert values(fleet, "exchanges", "seq") == [1, 2, 6, 7]
    assert [row.missed_before for row in fleet.log.rows] == [0, 0, 3, 0]


def test_a_whole_exchange_started_its_elapsed_time_before_its_ts():
    assert values(fold(exchange(30, elapsed_s=4), exchange(31)), "exchanges", "started") == [T0 + 26, T0 + 31]


@pytest.mark.parametrize(("end_fields", "elapsed_s"), [({}, 12), ({"elapsed_s": 11}, 11)])
def test_an_end_that_comes_before_its_start_makes_one_closed_row(end_fields, elapsed_s):
    fleet = fold(job("1"), exchange(22, id="a", **end_fields), exchange(10, id="a", life="start", name="Ask", job="1"))
    [row] = rows(fleet, "exchanges")
    assert (row["name"], row["status"], row["started"], row["elapsed_s"]) == ("Ask", "ok", T0 + 10, elapsed_s)
    assert values(fleet, "jobs", "slow_exchanges") == [1]


def test_an_id_may_be_used_again_after_a_whole_exchange():
    assert outcomes(fold(exchange(10, id="a", elapsed_s=1), exchange(10, id="a", life="start"))) == [
        ("ok", 1),
        ("open", 0),
    ]


def test_only_a_start_that_amends_changes_an_open_row():
    first, again = exchange(0, id="a", life="start", warning="new"), exchange(0, id="a", life="start", details="stuck")
    for amends, expected in ((None, ("new", None)), (True, (None, "stuck"))):
        [row] = rows(fold(first, {**again, "amends": amends}), "exchanges")
        assert (row["status"], row["warning"], row["details"]) == ("open", *expected)


def test_a_relay_can_change_an_open_row_without_amends():
    start = exchange(0, id="a", life="start", epoch="e", seq=1)
    [row] = rows(fold(start, {**start, "warning": "stuck"}), "exchanges")
    assert row["warning"] == "stuck"
