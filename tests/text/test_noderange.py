import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.text.noderange import expand_range, fold_names


@pytest.mark.parametrize(
    ("names", "folded"),
    [
        ([f"gpu{n:03}" for n in range(1, 65)], "gpu[001-064]"),
        (["n10", "n8", "n9", "n12", "login"], "login,n[8-10,12]"),
        (["n09", "n10", "n1"], "n[1,09-10]"),
        (["r1n1-ib", "r1n2-ib", "a!b"], "a!b,r1n[1-2]-ib"),
    ],
)
def test_names_fold_into_ranges(names, folded):
    assert fold_names(names) == folded


@given(st.sets(st.tuples(st.integers(0, 120), st.integers(1, 3)), min_size=1))
def test_clustershell_reads_a_folded_range_back(numbers):
    names = {f"n{number:0{width}}" for number, width in numbers}
    assert expand_range(fold_names(names)) == names
