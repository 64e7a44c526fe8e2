import pytest

from jobtop.history.timespec import parse_since, parse_time_spec
from tests.events import T0

# T0 is 2023-11-14 22:13:20 UTC, so this history crosses midnight.
START, END = T0, T0 + 4 * 3600


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("1700000001.5", T0 + 1.5),
        (" -10M ", END - 600),
        ("-90", END - 90),
        ("23:00", T0 + 2800),
        ("1:00:05", T0 + 10005),
        ("22:00", T0 - 800),
        ("2:20", T0 + 14800),
        ("2023-11-14t22:13:21z", T0 + 1),
        ("2023-11-14 23:13:20+01:00", T0),
        ("2023-11-14T22:14", T0 + 40),
    ],
)
def test_each_way_of_writing_a_time(text, moment):
    assert parse_time_spec(text)(START, END) == moment


@pytest.mark.parametrize("text", ["", "25:00", "-soon", "yesterday", "0000-01-01", "1700000000000"])
def test_anything_else_says_what_is_expected(text):
    with pytest.raises(ValueError, match="expected"):
        parse_time_spec(text)


@pytest.mark.parametrize(
    ("text", "ago_s"),
    [
        ("24h", 86400),
        (" 7D ", 7 * 86400),
        ("-10m", 600),
        ("0s", 0),
        ("22:00", 800),
        ("23:00", 83600),
        ("1699999999", 1),
    ],
)
def test_since_is_a_duration_back_or_a_past_time(text, ago_s):
    assert parse_since(text, T0) == T0 - ago_s


@pytest.mark.parametrize(("text", "why"), [("24", "needs a unit"), ("2099-01-01", "future"), ("lately", "24h, 7d")])
def test_a_bad_since_says_why(text, why):
    with pytest.raises(ValueError, match=why):
        parse_since(text, T0)
