from hypothesis import given
from hypothesis import strategies as st

from jobtop.ui.screens.job_heights import share_lines


def test_a_lesser_pane_shows_only_its_title_until_the_first_two_have_enough():
    wanted = {"processes": 30, "log": 30, "phases": 30}
    assert share_lines(wanted, 15) == {"processes": 7, "log": 7, "phases": 1}
    assert share_lines(wanted, 30) == {"processes": 10, "log": 10, "phases": 10}


def test_an_empty_pane_shows_only_its_title_and_a_short_one_takes_what_it_fills():
    assert share_lines({"phases": 1, "processes": 4, "log": 50}, 20) == {"phases": 1, "processes": 4, "log": 15}


@given(st.lists(st.integers(1, 60), min_size=1, max_size=5), st.integers(5, 80))
def test_every_line_is_used_and_every_pane_has_one(wanted, lines):
    heights = share_lines(dict(enumerate(wanted)), lines).values()
    assert (sum(heights), min(heights) >= 1) == (lines, True)
