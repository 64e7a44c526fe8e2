"""A view that is only in the catalog filters, sorts, completes, exports and rewinds."""

import re
from dataclasses import replace
from pathlib import Path

import orjson
import pytest

from jobtop.export.build import build_table
from jobtop.export.catalog import FORMATS
from jobtop.history.history import FleetHistory
from jobtop.model.fleet import Fleet
from jobtop.query.matchers import match_field
from jobtop.query.terms import Query, QueryError
from jobtop.timing.steps import STEP_ROWS, run_steps
from jobtop.views.base.columns import NODE_NAMES, NUMBER, TEXT, Column, Entry, record_column
from jobtop.views.base.fields import FilterField, condition_field
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.base.view import View
from jobtop.views.vocabulary import complete_filter, parse_query
from tests.events import T0, event, exchange, feed, fold, job, link, node, process, rows, tick, values
from tests.views.trial import RESERVATIONS, add_to_catalog

EVENTS = [
    job("1", 0, user="ann", time_limit_s=60, aliases=["7_1"], nodes=["n1"], source="lab"),
    job("2", 0, user="bo", time_limit_s=3600, nodes=["n2", "n3"], source="lab"),
    job("3", 0, user="anna", time_limit_s=600, source="farm"),
    job("4", 0, source="farm"),
]


@pytest.fixture(autouse=True)
def catalog(monkeypatch):
    add_to_catalog(monkeypatch, RESERVATIONS)


def entries_view(table_of, *columns):
    """A view of records, with neither a `source` nor a `job` column."""

    def entries(selection):
        return (Entry(cluster, record) for cluster in selection.clusters for record in table_of(cluster).by_id.values())

    return View("entries", [record_column("id", "ID"), *columns], key=lambda entry: entry.record.id, rows=entries)


@pytest.mark.parametrize(
    ("query", "jobs"),
    [
        ("", ["1", "2", "3"]),
        ("source:farm", ["3"]),
        ("job:1,3", ["1", "3"]),
        ("-2", ["1", "3"]),
        ("7_1", ["1"]),
        ("nn", ["1", "3"]),
        ("owner:ann", ["1"]),
        ("-owner:ann*", ["2"]),
        ("limit>5m", ["2", "3"]),
        ("limit_s<=1m", ["1"]),
        ("state:down is:slow node:n9 elapsed>1s", ["1", "2", "3"]),
    ],
)
def test_it_obeys_the_terms_that_apply_to_it(query, jobs):
    assert values(fold(*EVENTS), "reservations", "job", query) == jobs


@pytest.mark.parametrize(
    ("query", "ids"),
    [("job:2", ["2"]), ("-job:7_1,4", ["2", "3"]), ("source:farm", ["3", "4"]), ("node:n[3-4]", ["2"])],
)
def test_a_view_of_jobs_needs_no_source_or_job_column(monkeypatch, query, ids):
    add_to_catalog(monkeypatch, entries_view(lambda cluster: cluster.jobs, record_column("nodes", "NODES", NODE_NAMES)))
    assert values(fold(*EVENTS), "entries", "id", query) == ids


def test_a_job_narrows_a_view_of_nodes_to_its_own(monkeypatch):
    add_to_catalog(monkeypatch, entries_view(lambda cluster: cluster.nodes))
    fleet = fold(*EVENTS, node("n1", "busy", source="lab"), node("n2", "busy", source="lab"))
    assert values(fleet, "entries", "id", "job:2") == ["n2"]


def test_a_view_that_is_about_no_one_job_is_narrowed_by_its_selection(monkeypatch):
    columns = [Column("nodes", "NODES", NUMBER, lambda count: count)]
    total = View("total", columns, key=bool, rows=lambda s: [sum(len(job.record.nodes or ()) for job in s.jobs())])
    add_to_catalog(monkeypatch, total)
    fleet = fold(*EVENTS)
    found = [values(fleet, "total", "nodes", query) for query in ("", "job:2", "-job:9", "nodes>2", "nodes>3")]
    assert found == [[3], [2], [3], [3], []]
    assert values(fleet, "jobs", "id", "nodes>3") == values(fleet, "jobs", "id")


def test_its_columns_are_checked_and_completed_only_while_it_is_in_the_catalog(monkeypatch):
    assert complete_filter("own", fold()) == "owner:"
    with pytest.raises(QueryError, match="did you mean owner"):
        parse_query("ownr:ann")
    with pytest.raises(QueryError, match="expected a duration"):
        parse_query("limit>soon")
    monkeypatch.undo()
    with pytest.raises(QueryError, match="no such field"):
        parse_query("owner:ann")


def test_it_can_have_terms_of_its_own(monkeypatch):
    def check_owner(name):
        if "@" in name:
            raise ValueError("leave out the domain")

    view = replace(
        RESERVATIONS,
        columns=[*RESERVATIONS.columns, Column("status", "STATUS", TEXT, lambda row: "held")],
        filter_fields=[
            condition_field({"long": match_field("hours", lambda hours: hours >= 1)}),
            FilterField("owner", check=check_owner, completions=lambda fleet: ["ann", "bo"]),
        ],
        hidden_fields={"hours": lambda row: row.limit_s / 3600},
    )
    add_to_catalog(monkeypatch, view)
    fleet = fold(*EVENTS)
    assert values(fleet, "reservations", "job", "is:long status:held") == ["2"]
    assert values(fleet, "jobs", "id", "is:long") == values(fleet, "jobs", "id")
    assert [complete_filter(text, fleet) for text in ("is:lon", "owner:b")] == ["is:long", "owner:bo"]
    for text, message in [("is:lnog", "did you mean long"), ("owner:a@b", "leave out the domain")]:
        with pytest.raises(QueryError, match=message):
            parse_query(text)


def test_a_state_column_of_its_own_leaves_mistyped_states_explained(monkeypatch):
    add_to_catalog(monkeypatch, entries_view(lambda cluster: cluster.jobs, record_column("state", "STATE")))
    with pytest.raises(QueryError, match="did you mean running"):
        parse_query("state:runing")
    assert values(fold(job("1", state="running"), job("2", state="failed")), "entries", "id", "state:failed") == ["2"]


def test_it_sorts():
    sort = Sort(RESERVATIONS.column("limit_s"), is_reversed=True)
    assert [row["job"] for row in rows(fold(*EVENTS), "reservations", sort=sort)] == ["2", "3", "1"]


@pytest.mark.parametrize(
    "change",
    [
        job("9"),
        node("n", "free"),
        process("1", "p"),
        event("phase", job="1", id="a"),
        exchange(),
        link("down"),
        tick(0.5),
    ],
    ids=["job", "node", "process", "phase", "exchange", "link", "clock"],
)
def test_it_notices_any_change_in_the_model(change):
    fleet = fold(job("1", 0))
    listing = listing_of(RESERVATIONS, Query(), Sort())
    run_steps(listing.update(fleet))
    assert listing.is_current(fleet)
    feed(fleet.streams[0], change)
    assert not listing.is_current(fleet)


def test_ingest_between_its_steps_does_not_disturb_its_reading_of_a_live_table():
    fleet = fold(*(job(f"j{n}", time_limit_s=1) for n in range(3 * STEP_ROWS)))
    listing = listing_of(RESERVATIONS, Query(), Sort())
    for step, _ in enumerate(listing.update(fleet)):
        feed(fleet.streams[0], job(f"new{step}"))
    assert len(listing.rows) == 3 * STEP_ROWS


def test_it_rewinds():
    fleet = Fleet()
    stream, history = fleet.add_stream("test", is_live=False), FleetHistory(fleet)
    stream.listener = history.append
    feed(stream, job("1", 0, time_limit_s=60), job("1", 10, time_limit_s=90), job("2", 20, time_limit_s=5), tick(30))
    listing = listing_of(RESERVATIONS, Query(), Sort())
    for at_s, limits in [(25, [90, 5]), (5, [60]), (15, [90])]:
        past = run_steps(history.seek(T0 + at_s)).fleet
        assert not listing.is_current(past)
        run_steps(listing.update(past))
        assert [row.limit_s for row in listing.rows] == limits


def test_it_is_exported_in_every_general_format():
    def export(format_name):
        table = build_table(fold(*EVENTS), RESERVATIONS, parse_query("owner:bo"), Sort(), format_name)
        return "".join(FORMATS[format_name](table))

    assert all("bo" in export(name) and "ann" not in export(name) for name in ("text", "csv", "json", "jsonl", "md"))
    assert orjson.loads(export("json")) == [{"source": "lab", "job": "2", "owner": "bo", "limit_s": 3600}]
    with pytest.raises(ValueError, match="holds processes, not reservations"):
        export("ducc")


def test_a_view_without_rows_is_refused():
    with pytest.raises(TypeError, match="needs rows"):
        View("empty", [], key=id)


def test_the_examples_in_the_docs_work(monkeypatch):
    page = (Path(__file__).parents[2] / "docs/contributing/new-view.md").read_text()
    names = {}
    for module in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(module, names)
    add_to_catalog(monkeypatch, names["WAITING"], names["USERS"])
    fleet = fold(
        job("1", 0, user="ann", state="pending", submitted=T0, cpus=4),
        job("2", 0, user="ann", state="pending", submitted=T0 - 3600, cpus=2),
        job("3", 0, user="bo", state="running", cpus=8),
        tick(60),
    )
    assert rows(fleet, "waiting", "waited>1h") == [
        {"source": "test", "job": "2", "user": "ann", "waited_s": 3660, "reason": None}
    ]
    ann = {"source": "test", "user": "ann", "jobs": 2, "total_cpus": 6}
    assert rows(fleet, "users", "state:pending jobs>1") == rows(fleet, "users", "total_cpus<7") == [ann]
