"""Names from a source are never read as the filter's syntax."""

from hypothesis import example, given
from hypothesis import strategies as st

from jobtop.query.terms import Query, exactly
from jobtop.text.sanitize import sanitize
from jobtop.timing.steps import run_steps
from jobtop.views.base.grouping import MAX_GROUPS
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.catalog import VIEWS
from jobtop.views.latency.summary import exchange_terms
from jobtop.views.vocabulary import complete_filter, parse_query
from tests.events import ODD_NAMES, exchange, fold, job, node, values

PIECES = [*'aA1*[]",:=<>-! \\\n\x1b', "[1-2]", "::1", "is:slow", "İ", "\u200d", *ODD_NAMES]
NAMES = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)
SEVERAL_NAMES = st.lists(NAMES, min_size=1, max_size=6, unique=True)


def listed(fleet, view_name, query):
    listing = listing_of(VIEWS[view_name], query, Sort())
    run_steps(listing.update(fleet))
    return list(listing.rows)


@given(SEVERAL_NAMES, st.sampled_from(["name", "node", "job", "source"]))
@example(["[::1]:8786", "n[1-2]", "n1", "N*"], "node")
@example(["x" * 4096, "x" * 4095, '"' * 4096, '"' * 1024], "name")
def test_an_exact_term_selects_its_own_rows_and_its_text_can_be_shown_and_read_back(names, field):
    fleet = fold(*(exchange(**{field: name}) for name in names))
    assert len(fleet.log.rows) == len(names)
    for row in fleet.log.rows:
        query = Query.of(exactly(field, name := getattr(row, field)))
        assert listed(fleet, "exchanges", query) == [row]
        assert sanitize(query.text) == query.text
        read_back = listed(fleet, "exchanges", parse_query(query.text))
        assert read_back == [row] if sanitize(name) == name and len(name) <= 1024 else row in read_back


@given(SEVERAL_NAMES)
@example(["GET /a/*", "GET /a/b", "get /a/b", "", None])
@example([*map(str, range(MAX_GROUPS + 5)), None])
def test_a_latency_row_opens_the_exchanges_that_it_counts(names):
    fleet = fold(*(exchange(name=name) for name in names))
    for row in listed(fleet, "latency", Query())[:6] + listed(fleet, "latency", parse_query("count>1")):
        query = Query.of(*exchange_terms(row))
        assert len(listed(fleet, "exchanges", query)) == row.exchanges
        assert len(listed(fleet, "exchanges", parse_query(query.text))) >= row.exchanges


@given(NAMES, st.sampled_from(["node:", "node=", "node==", "job:", ""]))
@example("*", "node:")
@example("1:a", "")
def test_a_suggestion_selects_the_name_that_it_completes_and_no_other(ending, field):
    name, others = f"7{ending}", ["8", "7bb", "72"]
    fleet = fold(*(node(id, "free") for id in [name, *others]), *map(job, [*others, name]))
    if suggestion := complete_filter(f"{field}7", fleet):
        assert values(fleet, "nodes" if "node" in field else "jobs", "id", suggestion) == [suggestion[len(field) :]]
