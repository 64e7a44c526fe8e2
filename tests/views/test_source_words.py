"""A source's own words for states, kinds, columns and views work wherever jobtop's do."""

import pytest

from jobtop.export.build import build_table
from jobtop.export.catalog import FORMATS
from jobtop.sampling.users import own_user_name
from jobtop.timing.steps import run_steps
from jobtop.views.base.filters import missing_since
from jobtop.views.base.notes import explain_empty
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.catalog import VIEWS, view_named
from jobtop.views.job_notes import describe_start
from jobtop.views.unused_options import unused_option_warnings
from jobtop.views.variants import grouped_by_default
from jobtop.views.vocabulary import parse_query
from tests.events import T0, event, feed, fold, job, node, process, synced, values

SLURM = [
    event("source", 0, words={"queue": "partition"}, state_names={"to_be_removed": "draining"}),
    job("1", state="running", detail="RUNNING", user="ann", queue="gpu", started=T0 - 7200),
    job("2", state="pending", detail="PENDING", user="me", queue="gpu"),
    job("3", state="failed", detail="TIMEOUT", user=own_user_name(), queue="cpu"),
    job("4", state="failed", detail="OUT_OF_MEMORY"),
    job("5", state="failed", detail="NODE_FAIL"),
    job("6", state="running", detail="1 RUNNING, 1 TIMEOUT", cause="TIMEOUT"),
    node("a", "free", detail="idle"),
    node("b", "busy", detail="mixed"),
    node("c", "to_be_removed", detail="draining (allocated+drain)"),
    node("d", "down", detail="drained (idle+drain)"),
    node("e", "down", detail="drained*"),
]
KUBERNETES = [
    event("source", 0, words={"queue": "namespace", "process": "pod"}),
    job("api", state="running", detail="Deployment", queue="web") | {"kind": "service"},
    job("fit", state="running", detail="Job", queue="ml", account="lab") | {"kind": "job"},
    job("old", state="failed", detail="Pod", queue="ml", cause="OOMKilled") | {"kind": "job"},
    process("api", "api-1", state="CrashLoopBackOff"),
    process("fit", "fit-0", state="CrashLoopBackOff", run_ended=T0),
    process("fit", "fit-1", state="Running"),
    node("a", "to_be_removed", detail="cordoned"),
    node("b", "down", detail="NotReady"),
]


def table_of(fleet, view, query="", format_name="text"):
    return build_table(fleet, VIEWS[view], parse_query(query), Sort(), format_name)


def exported_ids(fleet, view, query):
    return sorted(row.record.id for row in table_of(fleet, view, query).rows)


def warnings(fleet, view, query):
    return list(unused_option_warnings(VIEWS[view], fleet, parse_query(query)))


@pytest.mark.parametrize(
    ("events", "view", "query", "ids"),
    [
        (SLURM, "jobs", "state:timeout", "3"),
        (SLURM, "jobs", "state:TO,OUT_OF_MEMORY,node-fail", "3 4 5"),
        (SLURM, "jobs", "state:PD", "2"),
        (SLURM, "jobs", "-state:R,failed", "2"),
        (SLURM, "jobs", "state:nonsense", ""),
        (SLURM, "nodes", "state:drain", "c d e"),
        (SLURM, "nodes", "state:drained", "d e"),
        (SLURM, "nodes", "state:drng", "c"),
        (SLURM, "nodes", "state:idle,mix", "a b"),
        (SLURM, "nodes", "state:nonsense", ""),
        (SLURM, "jobs", "user:me", "2 3"),
        (SLURM, "jobs", "user:ME,ann", "1 2 3"),
        (SLURM, "jobs", "user==me", "2"),
        (KUBERNETES, "jobs", "state:CrashLoopBackOff", "api"),
        (KUBERNETES, "jobs", "state:oomkilled", "old"),
        (KUBERNETES, "nodes", "state:cordoned", "a"),
        (KUBERNETES, "nodes", "state:NotReady", "b"),
        (KUBERNETES, "jobs", "kind:Deployment", "api"),
        (KUBERNETES, "jobs", "kind:job", "fit old"),
        (KUBERNETES, "processes", "state:R", "fit-1"),
        (KUBERNETES, "processes", "namespace:web", "api-1"),
        (KUBERNETES, "processes", "-partition:web account:lab", "fit-0 fit-1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_term_selects_the_same_rows_on_a_screen_and_in_an_export(events, view, query, ids):
    fleet = fold(*events)
    assert sorted(values(fleet, view, "id", query)) == exported_ids(fleet, view, query) == ids.split()


@pytest.mark.parametrize(
    ("view", "word"),
    [("jobs", "down"), ("jobs", "drain"), ("nodes", "PD"), ("nodes", "timeout"), ("processes", "lost")],
)
def test_another_views_state_is_skipped_on_a_screen_and_matches_nothing_in_an_export(view, word):
    fleet = fold(*SLURM, process("1", "0", state="running"))
    assert values(fleet, view, "id", f"state:{word}") == values(fleet, view, "id") != []
    assert exported_ids(fleet, view, f"state:{word}") == []
    [warning] = warnings(fleet, view, f"state:{word}")
    assert f"has state:{word}; the states are " in warning


def test_a_value_that_nothing_has_is_answered_with_the_usual_ones():
    fleet = fold(*SLURM)
    [warning] = warnings(fleet, "jobs", "-state:nonsense,TO,paused")
    assert warning.startswith("no job has state:nonsense; the states are pending, running,")
    assert warnings(fleet, "jobs", "kind:x") == ["no job has kind:x; the kinds are job, service, reservation"]
    assert "configuring, draining, down" in explain_empty(VIEWS["nodes"], fleet, parse_query("state:x")).detail
    assert explain_empty(VIEWS["jobs"], fleet, parse_query("state:paused")).detail == ""
    assert warnings(fleet, "jobs", "status:error")[0].endswith("did you mean state:?")


@pytest.mark.parametrize(("query", "is_current"), [("state:running", True), ("state:Evicted", False)])
def test_only_a_sources_own_state_makes_the_jobs_depend_on_their_processes(query, is_current):
    fleet = fold(*KUBERNETES)
    listing = listing_of(VIEWS["jobs"], parse_query(query), Sort())
    run_steps(listing.update(fleet))
    feed(fleet.streams[0], process("fit", "fit-1", state="Evicted"))
    assert listing.is_current(fleet) == is_current


@pytest.mark.parametrize(
    ("view", "name", "column_id"),
    [
        *(("jobs", name, "queue") for name in ("partition", "NAMESPACE", "pool")),
        *(("jobs", name, "time_s") for name in ("time", "elapsed")),
        *(("jobs", name, "cores") for name in ("cores", "CPUS USED")),
        *(("jobs", name, "nodes") for name in ("node", "nodes", "workers")),
        *(("capacity", name, "gpus_free_max") for name in ("max/node", "on_one")),
        ("processes", "pod", "id"),
        ("nodes", "node", "id"),
        ("exchanges", "elapsed", "elapsed_s"),
        ("usage", "namespace", "group"),
    ],
)
def test_an_option_names_a_column_as_a_heading_or_a_filter_does(view, name, column_id):
    assert VIEWS[view].column(name).id == column_id


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_no_other_name_hides_a_columns_id(view):
    assert [view.column(column.id) for column in view.columns] == list(view.columns)


def test_elapsed_is_a_jobs_time_where_the_filter_serves_no_exchanges():
    assert exported_ids(fold(*SLURM), "jobs", "elapsed>1h") == ["1"]


def test_a_view_is_found_by_the_title_of_its_pane():
    assert [view_named(name).name for name in ("Free", "pods", "steps")] == ["capacity", "processes", "processes"]
    with pytest.raises(ValueError, match="did you mean pods"):
        view_named("pod")


@pytest.mark.parametrize(
    ("format_name", "queue", "state"),
    [("text", "PARTITION", "draining"), ("md", "PARTITION", "draining"), ("csv", "queue", "to_be_removed")],
)
def test_only_the_formats_for_people_use_the_sources_words(format_name, queue, state):
    fleet = fold(*SLURM)
    jobs, states, nodes = (
        "".join(FORMATS[format_name](table_of(fleet, view, "", format_name))) for view in ("jobs", "states", "nodes")
    )
    assert queue in jobs
    assert state in states
    assert state in nodes.replace("draining (", "")


@pytest.mark.parametrize(("events", "heading"), [(SLURM, "USER"), (KUBERNETES, "NAMESPACE")])
def test_usage_is_by_namespace_where_jobs_have_no_users(events, heading):
    fleet = fold(*events)
    assert (
        build_table(fleet, grouped_by_default(VIEWS["usage"], fleet), parse_query(""), Sort(), "text").titles[0]
        == heading
    )


def test_asking_for_jobs_that_are_not_watched_says_which_are():
    fleet = fold(*KUBERNETES[:2], event("source", 0, only_queue="web"))
    note = "source lists only the jobs in the namespace web"
    assert explain_empty(VIEWS["processes"], fleet, parse_query("namespace:ml")).detail == f"The {note}."
    assert warnings(fleet, "processes", "namespace:ml") == [f"the {note}"]
    assert warnings(fleet, "jobs", "namespace:w*") == warnings(fleet, "nodes", "partition:ml") == []


def test_hours_need_a_time_to_count_from():
    query = parse_query("gpu_hours>1")
    assert "gpu_hours>1 needs --since" in missing_since(VIEWS["usage"], fold(), query)
    assert missing_since(VIEWS["usage"], fold(since=T0), query) is None


def test_an_empty_table_for_people_says_why_without_naming_keys():
    fleet = fold(*SLURM)
    assert table_of(fleet, "gpus").why_empty.startswith("No GPUs measured. A program")
    assert table_of(fold(*SLURM[:2]), "nodes").why_empty == "No nodes reported. Not every source has them."
    assert table_of(fleet, "gpus", "", "csv").why_empty is table_of(fleet, "jobs", "user:bo").why_empty is None


def test_a_forecast_has_no_seconds():
    assert describe_start(T0 + 67, T0) == "starts about 22:14"


def test_changes_and_processes_take_a_source_s_word_for_a_failure():
    fleet = fold(
        *synced(job("1", state="running"), job("2", state="running"), process("1", "batch", state="running")),
        job("1", 5, state="failed", cause="TIMEOUT"),
        job("2", 5, state="completed"),
        process("1", "batch", 5, state="failed", failed=True, cause="TIMEOUT"),
    )
    for word in ("TIMEOUT", "TO", "F"):
        assert values(fleet, "changes", "id", f"kind:job state:{word}") == ["1"]
        assert values(fleet, "processes", "id", f"state:{word}") == ["batch"]
