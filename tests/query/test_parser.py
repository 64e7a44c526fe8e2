import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.query.terms import QueryError, add_job_term
from jobtop.views.catalog import VIEWS, filtered_views
from jobtop.views.vocabulary import ViewVocabulary, parse_query
from tests.events import fold, job, rows, small_cluster, values


@pytest.mark.parametrize("text", ["gpu01:8786", "a->b", "x-y=1"])
def test_text_that_only_resembles_a_term_is_searched_for(text):
    assert values(fold(job("1", name=f"on {text}"), job("2")), "jobs", "id", text) == ["1"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("usr:ann", "did you mean user"),
        ("state:faild", "did you mean failed"),
        ("state:faild", "did you mean failed"),
        ("status:failed", "write state:failed"),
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
def test_a_mistake_gets_a_message_that_says_what_to_write(query, message):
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
