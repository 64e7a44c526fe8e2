import pytest

from jobtop.model.fleet import Baseline
from jobtop.query.parser import parse_field
from jobtop.query.terms import quote
from jobtop.views.base.columns import FLAG, TIME
from jobtop.views.catalog import VIEWS, filtered_views
from jobtop.views.unused_options import unused_option_warnings
from jobtop.views.vocabulary import parse_query
from tests.events import T0, event, exchange, fold, job, node, process, rows, sampled_process, small_cluster, values

KEY_OF = {"nodes": "id", "jobs": "id", "processes": "pid", "phases": "id", "exchanges": "name"}
JOB_42 = {
    "nodes": ["gpu01", "gpu02"],
    "jobs": ["42"],
    "processes": [100, 101, 102],
    "exchanges": ["Submit", "Report"],
}
OF_ANN = {"jobs": ["42"], "processes": [100, 101, 102]}
JOB_43 = {"nodes": [], "jobs": ["43"], "processes": [], "phases": [], "exchanges": ["Store"]}


@pytest.mark.parametrize(
    ("query", "narrowed"),
    [
        ("42", JOB_42),
        ("JOB:42,999", JOB_42),
        ("42,999", JOB_42),
        ("state:fail*", {"jobs": ["43"], "processes": [102]}),
        ("memory>4G", {"nodes": []}),
        ("7", JOB_43),
        ("7_1", JOB_43),
        ("user:ANN", OF_ANN),
        ("user:ann*", {"jobs": ["42", "420"]}),
        ("-user:ann", {"jobs": ["420", "43"], "processes": [200], "phases": []}),
        ("state:failed", {"jobs": ["43"], "processes": [102]}),
        ("state:down", {"nodes": ["n2", "n3"]}),
        ("-state:down,busy", {"nodes": ["n1"]}),
        (
            "node:gpu[02-03],n2",
            {
                "nodes": ["gpu02", "gpu03", "n2"],
                "jobs": ["42", "420"],
                "processes": [102, 200],
                "exchanges": ["Fetch", "Probe", "Report"],
            },
        ),
        ("elapsed>2s", {"exchanges": ["Fetch", "Store", "Probe"]}),
        ("elapsed<=40ms", {"exchanges": ["Submit"]}),
        ("rss>4G", {"jobs": ["42"], "processes": [101], "phases": []}),
        ("is:slow", {"exchanges": ["Fetch", "Probe"]}),
        ("is:trouble -is:open", {"exchanges": ["Fetch", "Store"]}),
        ("is:failed", {"jobs": ["43"], "processes": [102], "exchanges": ["Store"]}),
        ("cause:timeout", {"jobs": ["43"], "processes": []}),
        ("process:2", {"jobs": ["42"], "processes": [102], "phases": [], "exchanges": []}),
        ("is:finished", {"jobs": ["43"], "processes": [200]}),
        ("locked:yes group:gpu", {"nodes": []}),
        ("timeout", {"nodes": ["n2"], "jobs": ["43"], "processes": [], "phases": [], "exchanges": ["Store"]}),
        ('"on DISK"', {"nodes": [], "jobs": [], "processes": [], "phases": [], "exchanges": ["Store"]}),
        ("source:lab", {}),
        ("user==ann", OF_ANN),
        ("user==ANN,ann*", {"jobs": [], "processes": [], "phases": []}),
        ("slow>0", {"jobs": ["420"]}),
        ("cpus-used<1", {"nodes": ["n1"], "jobs": []}),
        ("p95>1s", {}),
    ],
)
def test_a_term_narrows_the_views_where_it_makes_sense_and_no_others(query, narrowed):
    fleet = fold(*small_cluster())
    for view, key in KEY_OF.items():
        assert values(fleet, view, key, query) == narrowed.get(view, values(fleet, view, key)), view
    for view in ("states", "activity"):
        assert rows(fleet, view, query) == rows(fleet, view)


@pytest.mark.parametrize("field", ["partition", "namespace", "queue"])
def test_each_systems_word_for_a_queue_narrows_jobs(field):
    fleet = fold(job("1", queue="gpu"), job("2", queue="cpu"), node("a", "free", groups=["gpu"]), node("b", "free"))
    assert values(fleet, "jobs", "id", f"{field}:gpu") == ["1"]
    assert values(fleet, "nodes", "id", f"{field}:gpu") == (["a"] if field == "partition" else ["a", "b"])


def test_a_state_is_found_by_the_word_on_screen_and_a_sources_word_for_a_node_state_hides_no_job_state():
    fleet = fold(
        event("source", 0, state_names={"busy": "running"}),
        *(node("a", "busy"), node("b", "free")),
        *(job("1", state="running"), job("2", state="running", completing_since=5), job("3", state="failed")),
    )
    assert values(fleet, "nodes", "id", "state:running") == ["a"]
    assert values(fleet, "jobs", "id", "state:running") == ["1", "2"]
    assert values(fleet, "jobs", "id", "state:completing") == ["2"]


@pytest.mark.parametrize("view", filtered_views(), ids=lambda view: view.name)
def test_every_column_is_a_field_of_its_view_by_its_id_and_by_its_heading(view):
    failed_task = job("42_1", parent="42", state="failed")
    events = [*small_cluster(), node("n1", "down", 100), failed_task, sampled_process()]
    fleet = fold(*events, baseline=Baseline(fold(*small_cluster())))
    assert rows(fleet, view.name)
    for column in view.columns:
        if column.id == "state":
            continue
        heading = column.title.replace(" ", "_")
        assert view.column_for(parse_field(heading)) is column
        for field in {column.id, column.short_name, heading}:
            # No row passes these.
            impossible = f"{field}:absent"
            if column.unit.parse:
                impossible = f"{field}>5 {field}<5"
            elif column.unit is TIME:
                impossible = f"{field}>14:05 {field}<14:05"
            elif column.unit is FLAG or column.id == "status":
                impossible = f"{field}:no {field}:yes" if column.unit is FLAG else "status:ok status:lost"
            assert rows(fleet, view.name, impossible) == [], impossible
        if column.unit.is_text:
            for row in rows(fleet, view.name):
                if isinstance(text := row[column.id], str):
                    assert text in values(fleet, view.name, column.id, f"{column.id}=={quote(text)}")


def test_a_list_of_pids_or_of_figures_is_matched_by_any_one():
    fleet = fold(*small_cluster(), process("42", "step", pids=[7, 8]))
    assert values(fleet, "processes", "id", "pids:8") == ["step"]
    assert values(fleet, "findings", "kind", "evidence:open_s") == ["stuck"]


def test_options_that_do_nothing_in_a_view_are_named():
    fleet = fold(*small_cluster(), baseline=Baseline(fold()))
    query = parse_query("state:down user:ann p95>1s is:slow")
    assert list(unused_option_warnings(VIEWS["latency"], fleet, query)) == [
        "the filter state:down does not apply to latency",
        "the filter user:ann does not apply to latency",
    ]
    assert list(unused_option_warnings(VIEWS["states"], fleet, parse_query("source:lab"))) == [
        "--baseline does not apply to states; it compares phases and latency"
    ]


def test_a_parent_in_one_source_does_not_claim_an_id_in_another():
    fleet = fold(job("5", parent="7", source="a"), job("5", source="b"), *(exchange(job="5", source=s) for s in "ab"))
    assert values(fleet, "jobs", "source", "7") == values(fleet, "exchanges", "source", "7") == ["a"]


@pytest.mark.parametrize(
    ("query", "ids"),
    [("started:22:14", "bc"), ("started<22:14", "a"), ("started<=22:14", "abc"), ("started>22:14", "cd")],
)
def test_a_time_is_its_whole_minute_except_that_later_means_after_its_start(query, ids):
    starts = zip("abcd", (39, 40, 99, 100), strict=True)
    fleet = fold(*(job(id, 100, state="running", started=T0 + at_s) for id, at_s in starts))
    assert "".join(sorted(values(fleet, "jobs", "id", query))) == ids
