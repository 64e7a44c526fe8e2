import pytest

from jobtop.views.vocabulary import complete_filter
from tests.events import fold, small_cluster


@pytest.mark.parametrize(
    ("typed", "suggestion"),
    [
        ("us", "user:"),
        ("is:slow user:b", "is:slow user:bo"),
        ("-state:fai", "-state:failed"),
        ("4", "43"),
        ("42", None),
    ],
)
def test_suggestions(typed, suggestion):
    assert complete_filter(typed, fold(*small_cluster())) == suggestion
