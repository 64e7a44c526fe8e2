"""`label.NAME` as a column and a filter term."""

import csv
import io
from pathlib import Path

import pytest

from jobtop.model.label_names import MAX_LABEL_NAMES
from jobtop.query.terms import Query, QueryError, exactly
from jobtop.timing.steps import run_steps
from jobtop.views.base.columns import NUMBER
from jobtop.views.base.grouping import Figure, grouped_view
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.catalog import VIEWS
from jobtop.views.unused_options import unused_option_warnings
from jobtop.views.vocabulary import complete_filter, parse_query
from tests.events import ODD_NAMES, as_lines, exchange, feed, fold, job, node, process, rows, values
from tests.servers import exported, jobtop

LABELLED_VIEWS = ["nodes", "jobs", "processes", "exchanges"]
LABELS = {
    "a": {"tenant": "acme", "app.kubernetes.io/name": "web", "Tier-2": "Gold", "two words": "x", "tags": "eu,prod"},
    "b": {"tenant": "globex", "tier-2": "tin", "Tier-2": "lead", "empty": "", "uid": "199431b3-6ddb-db50"},
    "c": None,
}


def labelled_events():
    for id, labels in LABELS.items():
        yield from (node(id, "free", labels=labels), job(id, labels=labels), exchange(id=id, labels=labels))
        yield process("a", id, labels=labels)


def listed(view, fleet, query=Query(), sort=Sort()):  # noqa: B008 (immutable)
    listing = listing_of(view, query, sort)
    run_steps(listing.update(fleet))
    return list(listing.rows)


@pytest.mark.parametrize("view", LABELLED_VIEWS)
def test_a_label_is_filtered_like_any_text(view):
    fleet = fold(*labelled_events())
    expected = {
        "label.tenant:acme": "a",
        "LABEL.Tenant=ACME": "a",
        "label.tenant==ACME": "",
        "-label.tenant:acme": "bc",
        "label.tenant:acme,glo*": "ab",
        "-label.tenant:*": "c",
        "label.app.kubernetes.io/name:web": "a",
        "label.tier-2:gold,tin": "ab",
        "label.Tier-2:tin": "",
        'label."two words":x': "a",
        'label.empty==""': "b",
        "label.unheard-of:*": "",
        "labels:empty": "b",
        "GLOBEX": "b",
        "prod": "a",
        "db": "",
        "lobex": "",
    }
    assert {query: "".join(values(fleet, view, "id", query)) for query in expected} == expected


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("label:acme", "label.NAME:VALUE"),
        ("labels.tenant:acme", "label.NAME:VALUE"),
        ("label.n>1", "not a quantity"),
        ("label.n:", "a value"),
    ],
)
def test_a_mistaken_term_says_what_to_write(text, advice):
    with pytest.raises(QueryError, match=advice):
        parse_query(text)


@pytest.mark.parametrize("name", ["a:b", 'say "x"', "a=b,c", "", "訓練", "MiXed-case"])
def test_any_name_can_be_written_in_a_filter(name):
    query = Query.of(exactly(f"label.{name}", "v"))
    assert parse_query(query.text) == query
    assert values(fold(job("1", labels={name: "v"}), job("2")), "jobs", "id", query.text) == ["1"]


@pytest.mark.parametrize("sort_id", [None, "name"])
def test_a_term_leaves_a_view_alone_until_its_rows_have_that_label(sort_id):
    fleet = fold(job("1", labels={"tenant": "acme"}), job("2"), node("n", "free"), *[exchange(name="old")] * 1200)
    assert [len(rows(fleet, view, "label.tenant:acme")) for view in ("jobs", "nodes", "latency")] == [1, 1, 1]
    view = VIEWS["exchanges"]
    listing = listing_of(view, parse_query("label.tenant:acme"), Sort(sort_id and view.column(sort_id)))
    run_steps(listing.update(fleet))
    assert len(listing.rows) == 1200
    feed(fleet.streams[0], exchange(name="new", labels={"tenant": "acme"}))
    run_steps(listing.update(fleet))
    assert [row.name for row in listing.rows] == values(fleet, "latency", "name", "label.tenant:acme") == ["new"]


def test_a_name_past_the_bound_on_names_still_filters():
    jobs = [job(str(number), labels={f"n{number}": "x"}) for number in range(MAX_LABEL_NAMES + 1)]
    fleet = fold(*jobs, node("n", "free", labels={f"n{MAX_LABEL_NAMES}": "x"}))
    assert values(fleet, "jobs", "id", f"label.n{MAX_LABEL_NAMES}:x") == [str(MAX_LABEL_NAMES)]


@pytest.mark.parametrize("distinct", [3, 5000])
def test_the_packed_log_is_filtered_sorted_and_grouped_by_a_label(distinct):
    given = [{"k.n": str(number * 7 % distinct)} if number % 10 else None for number in range(2500)]
    fleet, view = fold(*(exchange(labels=labels) for labels in given)), VIEWS["exchanges"]
    assert values(fleet, "exchanges", "labels") == given
    assert len(rows(fleet, "exchanges", "label.k.n:1*")) == sum(each["k.n"][0] == "1" for each in given if each)
    ordered = [*sorted(filter(None, given), key=lambda labels: int(labels["k.n"])), *[None] * 250]
    assert [row.labels for row in listed(view, fleet, sort=Sort(view.column("label.k.n")))] == ordered
    assert len(listed(view, fleet, sort=Sort(view.column("labels")))) == len(given)


@pytest.mark.parametrize("members", LABELLED_VIEWS)
def test_a_view_can_be_grouped_by_a_label(members):
    count = Figure("count", "COUNT", NUMBER, lambda group: len(group.members))
    view = grouped_view("tenants", VIEWS[members], by=["label.tenant"], fields=["id"], figures=[count])
    fleet = fold(*labelled_events())
    groups = listed(view, fleet)
    assert [(*row.key, row.values["count"]) for row in groups] == [(None, 1), ("acme", 1), ("globex", 1)]
    assert [len(listed(VIEWS[members], fleet, Query.of(*view.drill_down(row).terms))) for row in groups] == [1, 1, 1]


def test_names_and_values_are_completed():
    fleet = fold(*labelled_events(), job("odd", labels={"\x1b[31m": "x"}))
    expected = {
        "lab": "label.tenant:",
        "x -label.ap": "x -label.app.kubernetes.io/name:",
        "label.Tier-2:G": "label.Tier-2:Gold",
        "label.tenant:acme,g": "label.tenant:acme,globex",
        'label."two words":': 'label."two words":x',
        "label.\x1b": None,
    }
    assert {text: complete_filter(text, fleet) for text in expected} == expected


def test_exports_have_all_labels_and_any_one_on_request():
    Path("events.jsonl").write_bytes(as_lines([*labelled_events(), job("d", labels={"only": "jobs"})]))
    whole = exported("events.jsonl", "--view", "processes")
    assert [row["labels"] for row in whole] == list(LABELS.values())
    assert exported(
        "events.jsonl", "--view", "exchanges", "--columns", "id,label.Tier-2", "--sort", "-label.tenant"
    ) == [
        {"id": "b", "label.Tier-2": "lead"},
        {"id": "a", "label.Tier-2": "Gold"},
        {"id": "c", "label.Tier-2": None},
    ]
    unused = jobtop("export", "events.jsonl", "--view", "nodes", "--filter", "label.only:jobs")
    assert "label.only:jobs does not apply to nodes" in unused.stderr


def test_an_export_names_a_label_that_nothing_has():
    query = parse_query("-label.tennant:acme label.TENANT:acme label.zzz:1")
    assert list(unused_option_warnings(VIEWS["jobs"], fold(*labelled_events()), query)) == [
        "nothing has the label tennant; did you mean tenant?",
        "nothing has the label zzz",
    ]


@pytest.mark.parametrize("option", ["--columns", "--sort"])
def test_an_export_warns_of_a_column_for_a_label_that_nothing_has(option):
    Path("in.jsonl").write_bytes(as_lines(labelled_events()))
    done = jobtop("export", "in.jsonl", "--view", "jobs", option, "label.tennant")
    assert (done.returncode, done.stderr) == (0, "jobtop: nothing has the label tennant; did you mean tenant?\n")


@pytest.mark.parametrize(
    ("written", "title", "value"),
    [
        ("label.two words", "TWO WORDS", "x"),
        ('LABEL."two words"', "TWO WORDS", "x"),
        ("label.app.kubernetes.io/name", "NAME", "web"),
        ("label.MB/s", "MB/S", None),
    ],
)
def test_a_column_is_named_as_in_a_filter_and_its_heading_has_no_domain(written, title, value):
    column = VIEWS["jobs"].column(written)
    [row] = listed(VIEWS["jobs"], fold(job("a", labels=LABELS["a"])))
    assert (column.title, column.value(row)) == (title, value)


def test_odd_labels_stay_text_in_an_export():
    Path("events.jsonl").write_bytes(as_lines([job("1", labels={name: name for name in [*ODD_NAMES, 'a"|b']})]))
    for format_name in ("text", "md", "json", "csv"):
        options = ("--view", "jobs", "--format", format_name, "--columns", 'labels,label.a"|b,label.two\nlines')
        text = jobtop("export", "events.jsonl", *options).stdout
        assert "訓練" in text
        assert not {"\x1b", "\x07", "\x9b"} & set(text)
    header, row = csv.reader(io.StringIO(text))
    assert (header[1], row[1], len(header), len(row)) == ('label.a"|b', 'a"|b', 3, 3)
