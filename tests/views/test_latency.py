from math import ceil
from random import Random

import pytest

from jobtop.views.base.grouping import MAX_GROUPS
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.catalog import VIEWS
from jobtop.views.vocabulary import parse_query
from tests.events import T0, exchange, feed, fold, rows, small_cluster, tick, values
from tests.servers import exported


def busy_log(count):
    """Exchanges of every status, some of which close long after their chunk was packed."""
    random, late = Random(1), []
    for number in range(count):
        fields = {"name": "big" if number % 5 else f"small{number % 3}", "job": str(number % 4)}
        if number % 97 == 0:
            yield exchange(number / 100, id=str(number), life="start", **fields)
            late += [exchange(id=str(number), life=random.choice(["end", "error", "lost"]))] * (number % 2)
        else:
            life = "error" if number % 41 == 0 else "end"
            yield exchange(number / 100, life=life, elapsed_s=random.expovariate(0.3), **fields)
    yield from late


def test_the_figures_of_one_name():
    hundred = [exchange(n, name="Fetch", elapsed_s=n) for n in range(1, 101)]
    others = [exchange(100, name="Fetch", life="error"), exchange(100, name="Fetch", id="x", life="start")]
    summary = rows(fold(tick(0), *hundred, *others, tick(200)), "latency")
    assert [{column: value for column, value in row.items() if value is not None} for row in summary] == [
        {
            "source": "test",
            "name": "Fetch",
            "count": 102,
            "rate_per_s": 101 / 99,
            "p50_s": 50,
            "p95_s": 95,
            "p99_s": 99,
            "max_s": 100,
            "errors": 1,
            "slow": 91,
            "open": 1,
            "since": T0 + 1,
        }
    ]


def test_what_began_long_ago_does_not_lower_a_rate():
    old = [exchange(-9000, name="run", id=id, life="start") for id in "abc"]
    calls = [exchange(n / 2, name="db", elapsed_s=0.25) for n in range(1, 21)]
    fleet = fold(*old, exchange(0, id="a"), exchange(0, id="b", life="lost"), *calls)
    assert values(fleet, "latency", "rate_per_s") == [2, 0.1]
    assert [(row["rate_per_s"], row["since"]) for row in rows(fold(*old), "latency")] == [(None, None)]


def test_what_was_not_measured_is_unknown():
    [row] = rows(fold(exchange(0)), "latency")
    assert (row["name"], row["count"], row["rate_per_s"], row["p50_s"], row["max_s"]) == (None, 1, None, None, None)


@pytest.mark.parametrize("query", ["", "job:1,2", "elapsed>12", "is:trouble", "-is:open elapsed>2"])
def test_it_equals_a_recount_of_the_exchanges_that_the_filter_leaves(query):
    fleet = fold(*busy_log(12_000))
    listed, summary = rows(fleet, "exchanges", query), rows(fleet, "latency", query)
    assert [row["name"] for row in summary] == ["big", "small0", "small1", "small2"]
    for row in summary:
        own = [each for each in listed if each["name"] == row["name"]]
        times = sorted(each["elapsed_s"] for each in own if each["status"] in ("ok", "error"))
        assert [row[f"p{n}_s"] for n in (50, 95, 99)] == [times[ceil(len(times) * n / 100) - 1] for n in (50, 95, 99)]
        assert (row["count"], row["max_s"], row["slow"]) == (len(own), times[-1], sum(each["slow"] for each in own))
        assert row["errors"] == sum(each["status"] in ("error", "lost") for each in own)
        assert row["open"] == sum(each["status"] == "open" for each in own)


def test_old_rows_that_were_kept_for_being_slow_do_not_distort_it():
    fleet = fold(*(exchange(n, name="a", elapsed_s=20 if n % 100 == 0 else 1) for n in range(20_000)), keep=2000)
    [row] = rows(fleet, "latency")
    assert len(rows(fleet, "exchanges", "is:slow")) == 200
    assert row["p95_s"] == 1
    assert (row["slow"] / row["count"], row["rate_per_s"]) == pytest.approx((0.01, 1), rel=0.05)


def test_names_beyond_the_bound_are_counted_together():
    summary = rows(fold(*(exchange(name=f"n{n}") for n in range(MAX_GROUPS + 50))), "latency")
    assert len(summary) == MAX_GROUPS + 1
    assert (summary[0]["name"], summary[0]["count"]) == ("(other names)", 50)


def test_ingest_between_its_steps_leaves_the_figures_whole():
    fleet = fold(*(exchange(name="a", elapsed_s=1) for _ in range(5000)), keep=5000)
    listing = listing_of(VIEWS["latency"], parse_query(""), Sort())
    for _ in listing.update(fleet):
        feed(fleet.streams[0], *(exchange(name="a", elapsed_s=2) for _ in range(500)))
    assert [(row.exchanges, row.max_s) for row in listing.rows] == [(5000, 1)]
    assert not listing.is_current(fleet)


@pytest.mark.parametrize(
    ("query", "counts"),
    [
        ("p95>1s", {"db": 20}),
        ("-P95_s>1s", {"get": 30}),
        ("count>25", {"get": 30}),
        ("rate>0 errors>0", {"get": 30}),
        ("slow>0", {"db": 20}),
        ("slow:yes", {"db": 2}),
        ("node:a p95>1s", {}),
        ("node:b max>=11", {"db": 2}),
    ],
)
def test_its_own_columns_filter_the_groups_after_other_terms_have_chosen_the_exchanges(query, counts):
    fleet = fold(
        *(exchange(n, name="db", node="b" if n < 2 else "a", elapsed_s=11 if n < 2 else 0.5) for n in range(20)),
        *(exchange(n, name="get", node="a", elapsed_s=0.1, life="end" if n else "error") for n in range(30)),
    )
    assert {row["name"]: row["count"] for row in rows(fleet, "latency", query)} == counts


def test_a_job_is_found_by_its_alias():
    assert values(fold(*small_cluster()), "latency", "name", "43") == ["Store"]


def test_it_is_exported_and_sorted():
    assert exported("demo", "--view", "latency", "--job", "4160", "--sort", "-max_s")[0]["name"] == "WorkItem"
