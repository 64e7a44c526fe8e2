import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.model.fleet import Baseline
from jobtop.query.terms import QueryError, add_job_term, quote
from jobtop.views.base.columns import FLAG, TIME
from jobtop.views.base.sorting import Sort
from jobtop.views.catalog import VIEWS, filtered_views
from jobtop.views.unused_options import unused_option_warnings
from jobtop.views.vocabulary import ViewVocabulary, complete_filter, parse_query
from tests.events import event, exchange, fold, job, node, process, rows, small_cluster, values

KEY_OF = {"nodes": "id", "jobs": "id", "processes": "pid", "phases": "id", "exchanges": "name"}
JOB_42 = {
    "nodes": ["gpu01", "gpu02"],
    "jobs": ["42"],
    "processes": [100, 101, 102],
    "exchanges": ["Submit", "Report"],
}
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
        ("user:ANN", {"jobs": ["42"]}),
        ("user:ann*", {"jobs": ["42", "420"]}),
        ("-user:ann", {"jobs": ["420", "43"]}),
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
        ("rss>4G", {"processes": [101], "phases": []}),
        ("is:slow", {"exchanges": ["Fetch", "Probe"]}),
        ("is:trouble -is:open", {"exchanges": ["Fetch", "Store"]}),
        ("is:finished", {"jobs": ["43"], "processes": [200]}),
        ("locked:yes group:gpu", {"nodes": []}),
        ("timeout", {"nodes": ["n2"], "jobs": ["43"], "processes": [], "phases": [], "exchanges": ["Store"]}),
        ('"on DISK"', {"nodes": [], "jobs": [], "processes": [], "phases": [], "exchanges": ["Store"]}),
        ("source:lab", {}),
        ("user==ann", {"jobs": ["42"]}),
        ("user==ANN,ann*", {"jobs": []}),
        ("slow>0", {"jobs": ["420"]}),
        ("cpus-used<1", {"nodes": ["n1"]}),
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


@pytest.mark.parametrize("text", ["gpu01:8786", "a->b", "x-y=1"])
def test_text_that_only_resembles_a_term_is_searched_for(text):
    assert values(fold(job("1", name=f"on {text}"), job("2")), "jobs", "id", text) == ["1"]


@pytest.mark.parametrize("view", filtered_views(), ids=lambda view: view.name)
def test_every_column_but_a_time_of_day_is_a_field_of_its_view(view):
    fleet = fold(*small_cluster(), baseline=Baseline(fold(*small_cluster())))
    assert rows(fleet, view.name)
    for column in view.columns:
        if column.unit is TIME or column.id == "state":
            continue
        for field in {column.id, column.short_name}:
            # No row passes these.
            impossible = f"{field}:absent"
            if column.unit.parse:
                impossible = f"{field}>5 {field}<5"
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
    ("query", "message"),
    [
        ("usr:ann", "did you mean user"),
        ("state:faild", "did you mean failed"),
        ("status:eror", "did you mean error"),
        ("is:slwo", "did you mean slow"),
        ("elapsed>soon", "expected a duration"),
        ("user>3", "not a quantity"),
        ("p90>1s", "did you mean p"),
        ("user!=ann", "write -user:ann"),
        ("elapsed > 2s", "without spaces"),
        ("started>10", "use a duration"),
        ("slow:maybe", "slow: expected"),
        ("node:[::1]:8786", "node==NAME"),
        ("job:", "needs a value"),
        ("node:n[1-", "expected a node range"),
        ("node:n[9-1]", "bad node range"),
        ("node:n[1-999999999999]", "20,000 nodes at most"),
        ("node:a[1-9999]b[1-9999]", "20,000 nodes at most"),
        ("x" * 5000, "4,096 characters"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_gets_a_message_with_the_way_out(query, message):
    with pytest.raises(QueryError, match=message):
        parse_query(query)


@given(st.text(min_size=1))
def test_any_job_id_survives_the_trip_through_the_filters_text(job_id):
    [term] = parse_query(add_job_term("", [job_id, "7"])).terms
    assert term.values == (job_id, "7")


@given(
    st.lists(
        st.sampled_from([*ViewVocabulary(filtered_views()).field_names(), *':<>=-,"[]* 1', "2s", "4G", "yes", "%"]),
        max_size=6,
    ).map("".join)
)
def test_whatever_is_typed_either_filters_or_is_explained(text):
    fleet = fold(*small_cluster())
    try:
        counts = [len(rows(fleet, view, text)) <= len(rows(fleet, view)) for view in VIEWS]
    except QueryError as error:
        counts = [":" in str(error)]
    assert all(counts)


@pytest.mark.parametrize(
    ("typed", "suggestion"),
    [
        ("us", "user:"),
        ("is:slow user:b", "is:slow user:bo"),
        ("-state:fai", "-state:failed"),
        ("4", "43"),
        ("42", None),
    ],
)
def test_suggestions(typed, suggestion):
    assert complete_filter(typed, fold(*small_cluster())) == suggestion


@pytest.mark.parametrize(("is_reversed", "pids"), [(False, [100, 101, 102, 200]), (True, [101, 100, 102, 200])])
def test_unknown_values_sort_last_either_way(is_reversed, pids):
    sort = Sort(VIEWS["processes"].column("rss_bytes"), is_reversed)
    assert [row["pid"] for row in rows(fold(*small_cluster()), "processes", sort=sort)] == pids


def test_every_column_of_every_view_sorts_and_shows():
    fleet = fold(*small_cluster())
    for name, view in VIEWS.items():
        for column in view.columns:
            assert sorted(map(repr, rows(fleet, name, sort=Sort(column, True)))) == sorted(map(repr, rows(fleet, name)))


def test_a_table_longer_than_one_step_sorts_naturally():
    fleet = fold(*(job(f"j{n * 7919 % 3000}") for n in range(3000)))
    assert values(fleet, "jobs", "id") == [f"j{n}" for n in range(3000)]
