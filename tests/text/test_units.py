from datetime import datetime

import pytest

from jobtop.text import units
from tests.events import T0


@pytest.mark.parametrize(
    ("format", "value", "text"),
    [
        (units.format_duration, 0.041, "41 ms"),
        (units.format_duration, 0.9996, "1.0 s"),
        (units.format_duration, 59.97, "1m00s"),
        (units.format_duration, 4360, "1h12m"),
        (units.format_age, 273_906, "3d04h"),
        (units.format_size, 2**31, "2.0G"),
        (units.format_size, 1023 * 1024, "1.0M"),
        (units.format_number, 6512, "6,512"),
        (units.format_number, 0.0004, "0.0004"),
        (units.format_time, -1e18, "-1e+18"),
    ],
)
def test_quantities_read_well_at_their_edges(format, value, text):
    assert format(value) == text


@pytest.mark.parametrize(
    ("moment", "now", "text"),
    [
        ("03-01 17:14:40", "03-02 04:00", "Mar 01 17:14"),
        ("03-02 04:15:11", "03-01 22:00", "Mar 02 04:15"),
        ("03-01 23:59:40", "03-02 00:10", "23:59:40"),
        ("03-01 06:14:40", "03-01 17:00", "06:14:40"),
    ],
)
def test_a_time_on_another_day_has_its_date_unless_it_is_within_the_hour(moment, now, text):
    assert units.format_time(*(datetime.fromisoformat(f"2026-{each}").timestamp() for each in (moment, now))) == text


@pytest.mark.parametrize(("text", "seconds"), [("250ms", 0.25), ("10S", 10), ("5m", 300), (" 1.5 ", 1.5)])
def test_durations(text, seconds):
    assert units.parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "-1", "nan", "inf", "1e9", "5 parsecs"])
def test_what_is_not_a_duration(text):
    with pytest.raises(ValueError, match="expected a duration"):
        units.parse_duration(text)


@pytest.mark.parametrize("seconds", [90, 5400, 90_000])
def test_a_duration_reads_back_as_the_screen_shows_it(seconds):
    assert units.parse_duration(units.format_duration(seconds)) == seconds


@pytest.mark.parametrize(
    ("text", "start_s", "length_s"),
    [("22:13", -20, 60), ("22:13:25", 5, 1), ("0:00", 6400, 60), ("2023-11-14", -80_000, 86_400)],
)
def test_a_time_without_a_date_is_the_nearest_one(text, start_s, length_s):
    assert units.parse_period(text, T0) == (T0 + start_s, T0 + start_s + length_s)


@pytest.mark.parametrize("text", ["", "25:00", "2023-13-01", "noon", "14"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(ValueError, match="expected a time such as 14:05"):
        units.parse_period(text, T0)
