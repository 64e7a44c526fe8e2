import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from jobtop.text.sanitize import sanitize


@given(st.text())
def test_sanitized_text_has_nothing_that_a_terminal_obeys(text):
    assert not {unicodedata.category(char) for char in sanitize(text)} & {"Cc", "Cf", "Zl", "Zp"}


def test_control_codes_get_placeholders_and_other_text_is_left_alone():
    assert sanitize("a\x1b[31m\n訓練 é") == "a␛[31m␊訓練 é"
