from hypothesis import given
from hypothesis import strategies as st

from jobtop.views.nodemap import NodeMap
from jobtop.views.vocabulary import parse_query
from tests.events import fold, job, node


@given(st.integers(0, 1999), st.integers(1, 400), st.sampled_from(["down", "lost", "to_be_removed"]))
def test_the_map_never_hides_a_bad_node(bad, capacity, state):
    fleet = fold(*(node(f"n{n}", state if n == bad else "busy") for n in range(2000)))
    cells, size, _ = NodeMap().cells(fleet, parse_query(""), capacity)
    assert len(cells) <= capacity
    assert [index for index, cell in enumerate(cells) if cell.state == state] == [bad // size]


def test_a_jobs_nodes_are_marked_on_the_map():
    fleet = fold(*(node(f"n{n}", "busy") for n in (10, 2, 1)), job("42", nodes=["n2"]))
    assert [cell.is_matched for cell in NodeMap().cells(fleet, parse_query("42"), 9).cells] == [False, True, False]
