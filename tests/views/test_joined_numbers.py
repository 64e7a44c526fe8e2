from hypothesis import given
from hypothesis import strategies as st

from jobtop.views.exchanges.joined_numbers import JoinedNumbers

PARTS = [[1, 4], range(0), range(5, 9), [12]]
PLAIN = [1, 4, 5, 6, 7, 8, 12]
BOUNDS = st.none() | st.integers(-9, 9)


@given(BOUNDS, BOUNDS, st.sampled_from([1, -1]))
def test_it_reads_as_a_list_does(start, stop, step):
    joined, plain = JoinedNumbers(PARTS)[start:stop:step], PLAIN[start:stop:step]
    assert list(joined) == plain
    assert [joined[position] for position in range(-len(joined), len(joined))] == plain * 2


def test_a_number_can_only_be_in_its_own_part():
    assert [number for number in range(15) if number in JoinedNumbers(PARTS).part_for(number)] == PLAIN
