import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.timing.steps import run_steps
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.usage.view import USAGE
from jobtop.views.variants import UnknownField, grouped_by
from jobtop.views.vocabulary import parse_query
from tests.events import T0, event, fold, job, node, tick

HOUR = 3600
SITE = [
    tick(0),
    job("1", user="ann", queue="gpu", state="running", cpus=8, gpus=2, started=T0 - 2 * HOUR, labels={"team": "ml"}),
    job("2", user="ann", queue="cpu", state="running", cpus=4, started=T0 - HOUR, labels={"team": "ml"}),
    job("3", user="bo", queue="gpu", state="pending", cpus=16, gpus=4),
    job("4", user="bo", queue="cpu", state="failed", cpus=2, started=T0 - 5 * HOUR, ended=T0 - 4 * HOUR),
    job("5", user="cat", queue="cpu", state="completed", cpus=10, started=T0 - 4 * HOUR, ended=T0 - 2 * HOUR),
]


def listed(fleet, by="user", query=""):
    view = grouped_by(USAGE, by, fleet)
    listing = listing_of(view, parse_query(query, fleet), Sort())
    run_steps(listing.update(fleet))
    return listing


def figures(fleet, *names, by="user", query=""):
    return {row.group: tuple(getattr(row, name) for name in names) for row in listed(fleet, by, query).rows}


def test_each_user_has_counts_and_what_is_held_and_awaited_with_the_largest_first():
    listing = listed(fold(*SITE))
    assert [row[1:11] for row in listing.rows] == [
        ("ann", 2, 0, 0, 12, 2, 0, 0, None, None),
        ("bo", 0, 1, 1, 0, 0, 16, 4, None, None),
    ]
    assert listing.total[2:11] == (2, 1, 1, 12, 2, 16, 4, None, None)


def test_hours_are_those_within_the_window_and_so_are_failures():
    fleet = fold(*SITE, since=T0 - 3 * HOUR)
    assert figures(fleet, "cpu_hours", "gpu_hours", "failed") == {"ann": (20, 4, 0), "cat": (10, 0, 0), "bo": (0, 0, 0)}


def test_hours_have_the_runs_before_a_requeue_and_not_a_suspension():
    runs = [{"started": T0 - 10 * HOUR, "ended": T0 - 7 * HOUR, "cpus": 3, "gpus": 1}]
    fleet = fold(
        tick(0),
        job("1", user="requeued", state="pending", cpus=3, earlier_runs=runs),
        job("2", user="paused", state="completed", cpus=1, started=T0 - 4 * HOUR, ended=T0, used={"elapsed_s": HOUR}),
        since=T0 - 8 * HOUR,
    )
    assert figures(fleet, "cpu_hours", "gpu_hours") == {"requeued": (3, 1), "paused": (1, 0)}


def test_an_array_counts_once_for_each_task_whether_listed_or_not():
    fleet = fold(
        job("7", user="ann", state="running", cpus=4, cpus_pending=200, unlisted_tasks={"count": 100, "cpus": 2}),
        *(job(f"7_{n}", parent="7", user="ann", state="running", cpus=2) for n in (1, 2)),
        job("7_0", parent="7", user="ann", state="failed", cpus=2),
        job("8", user="bo", state="pending", unlisted_tasks={"count": 5, "cpus": 1, "gpus": 2}),
    )
    names = ("running", "pending", "failed", "cpus", "cpus_pending", "gpus_pending")
    assert figures(fleet, *names) == {"ann": (2, 100, 1, 4, 200, 0), "bo": (0, 5, 0, 0, 5, 10)}
    assert figures(fleet, "running", "pending", query="state:pending") == {"ann": (0, 100), "bo": (0, 5)}
    assert figures(fleet, "running", "pending", query="7_1") == {"ann": (1, 0)}


def test_a_job_that_is_starting_on_its_nodes_holds_what_it_has_and_waits_for_the_rest():
    fleet = fold(job("1", user="ann", state="pending", nodes=["n1"], cpus=2, gpus=1, cpus_pending=6, gpus_pending=3))
    assert figures(fleet, "pending", "cpus", "gpus", "cpus_pending", "gpus_pending") == {"ann": (1, 2, 1, 6, 3)}


def test_amounts_that_no_job_gives_are_unknown_and_the_hours_say_what_they_lack():
    fleet = fold(tick(0), job("1", user="ann", state="running", started=T0 - HOUR), since=T0 - HOUR)
    assert figures(fleet, "running", "cpus", "gpus", "cpu_hours") == {"ann": (1, None, None, None)}
    assert listed(fleet).notes == ["the hours leave out 1 run with unknown CPUs or start"]


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        *((name, {"gpu": (8,), "cpu": (4,)}) for name in ("queue", "Partition", "namespace", "pool")),
        *((name, {"ml": (12,), None: (0,)}) for name in ("label.team", "LABEL.Team", "team")),
        ("gpus", {"2": (8,), "4": (0,), None: (4,)}),
    ],
)
def test_groups_are_by_any_column_or_label_under_any_of_its_names(by, expected):
    assert figures(fold(event("source", words={"queue": "pool"}), *SITE), "cpus", by=by) == expected


def test_an_unknown_field_suggests_one():
    with pytest.raises(UnknownField, match="did you mean account"):
        grouped_by(USAGE, "acount", fold())


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("queue:gpu", {"ann": (8,), "bo": (0,)}),
        ("cpus>10", {"ann": (12,)}),
        ("group:bo", {"bo": (0,)}),
        ("bo", {"bo": (0,)}),
    ],
)
def test_a_term_on_a_figure_selects_groups_and_any_other_selects_jobs(query, expected):
    assert figures(fold(*SITE), "cpus", query=query) == expected


def test_gpus_are_grouped_by_the_type_of_a_jobs_nodes_unless_those_have_several():
    mixed = [{"gpu_type": "a100", "gpus": 2}, {"gpu_type": "l4", "gpus": 2}]
    fleet = fold(
        node("a", "busy", gpus=4, gpu_type="a100"),
        node("b", "busy", gpus=4, gpus_by_type=mixed),
        job("1", state="running", cpus=1, gpus=3, nodes=["a"]),
        job("2", state="running", cpus=1, gpus=1, nodes=["b"]),
        job("3", state="running", cpus=1, gpus=2, nodes=["b"], gpu_type="l4"),
    )
    assert figures(fleet, "gpus", by="gpu_type") == {"a100": (3,), "l4": (2,), None: (1,)}


@pytest.mark.parametrize(
    ("fields", "note"),
    [
        ({"only_user": "ann"}, "only ann's own jobs are known"),
        ({"only_queue": "ml", "words": {"queue": "namespace"}}, "only the jobs in the namespace ml are known"),
    ],
)
def test_it_says_when_only_some_jobs_are_known(fields, note):
    assert listed(fold(event("source", **fields), *SITE)).notes == [note]


_JOB_EVENTS = st.lists(
    st.fixed_dictionaries(
        {"id": st.sampled_from("abcdefgh"), "state": st.sampled_from(["pending", "running", "completed", "failed"])},
        optional={
            "user": st.sampled_from(["ann", "bo", None]),
            "parent": st.sampled_from(["a", "z", None]),
            "cpus": st.sampled_from([0.1, 1, 64]),
            "gpus": st.sampled_from([None, 0.5, 8]),
            "started": st.integers(T0 - 100, T0 - 50),
            "ended": st.integers(T0 - 50, T0),
            "removed": st.sampled_from([False, False, False, True]),
        },
    ),
    max_size=25,
)


@given(_JOB_EVENTS, st.integers(T0 - 110, T0))
def test_every_figure_equals_a_recount_second_by_second(changes, since):
    fleet = fold(tick(0), *(event("job", **each) for each in changes), since=since)
    jobs = list(fleet.clusters["test"].jobs.by_id.values())
    leaves = [each for each in jobs if each.parent == each.id or all(other.parent != each.id for other in jobs)]
    rows = {row.group: row for row in listed(fleet).rows}

    def seconds_run(each):
        if each.started is None or each.state == "pending":
            return 0
        end = T0 if each.state == "running" or each.ended is None else each.ended
        return sum(each.started <= second < end for second in range(since, T0))

    for user in ("ann", "bo", None):
        own = [each for each in leaves if each.user == user]
        running, pending = ([each for each in own if each.state == state] for state in ("running", "pending"))
        recount = {
            "running": len(running),
            "pending": len(pending),
            "failed": sum(each.state == "failed" and (each.ended or T0) >= since for each in own),
            "cpus": sum(each.cpus or 0 for each in running),
            "gpus": sum(each.gpus or 0 for each in running),
            "cpus_pending": sum(each.cpus or 0 for each in pending),
            "gpus_pending": sum(each.gpus or 0 for each in pending),
            "cpu_hours": sum((each.cpus or 0) * seconds_run(each) for each in own) / HOUR,
            "gpu_hours": sum((each.gpus or 0) * seconds_run(each) for each in own) / HOUR,
        }
        assert {name: getattr(rows.get(user), name, 0) or 0 for name in recount} == pytest.approx(recount, abs=1e-6)
