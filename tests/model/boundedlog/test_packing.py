from hypothesis import given
from hypothesis import strategies as st

from jobtop.model.boundedlog.masks import apply_mask
from jobtop.model.boundedlog.packing import TextColumn
from jobtop.text.matching import fold_case

PLAIN, ANY = st.text("aB,[]É", max_size=5), st.text('aB,]"\\\2nul', max_size=5)


@given(st.lists(PLAIN, min_size=1) | st.lists(ANY | st.none(), min_size=1), (PLAIN | ANY).filter(bool).map(fold_case))
def test_a_search_of_packed_text_finds_what_a_plain_one_does(texts, needle):
    texts *= 50
    found = apply_mask(range(len(texts)), TextColumn(texts).containing(needle))
    assert list(found) == [index for index, text in enumerate(texts) if text and needle in fold_case(text)]


@given(st.lists(st.text() | st.none(), min_size=1, max_size=10))
def test_packed_text_reads_back_whole_singly_and_in_part(texts):
    texts *= 50
    column = TextColumn(texts)
    assert list(column) == [column[index] for index in range(len(texts))] == texts
    assert column.take(range(3, len(texts), 37)) == texts[3::37]
