"""Where a ProActive source gets its password and its time zone from."""

from datetime import datetime, timedelta
from pathlib import Path

import click
import pytest

from jobtop.cli.context import CommandContext
from jobtop.config.settings import parse_timezone
from jobtop.net.passwords import read_password

ONE, OTHER = "proactive+https://ann@127.0.0.1:1", "proactive+https://ann@127.0.0.1:2"


def options_of(*sources, **flags):
    unset = dict.fromkeys(("slow_s", "keep", "interval_s", "token_file", "ca_file", "config_file"))
    context = CommandContext(sources=sources, jobs=(), **unset, **flags)
    return [source.options for _, source in context.open_sources()]


def passwords(*sources, **flags):
    return list(map(read_password, options_of(*sources, **flags)))


@pytest.fixture
def configured(config_folder):
    for name in ("one", "other"):
        (config_folder / name).write_text(f"of {name}\n")
    (config_folder / "config.toml").write_text(
        f'timezone = "UTC"\n[sources.one]\naddress = "{ONE}"\npassword_file = "one"\ntimezone = "Asia/Tokyo"\n'
        f'[sources.other]\naddress = "{OTHER}"\npassword_file = "other"\n'
    )


def test_the_flag_wins_over_the_variables_and_they_over_the_config(configured, monkeypatch):
    Path("flag").write_text("of the flag")
    Path("named").write_text("of the named file")
    assert passwords("one") == ["of one"]
    monkeypatch.setenv("JOBTOP_PASSWORD_FILE", "named")
    assert passwords("one") == ["of the named file"]
    monkeypatch.setenv("JOBTOP_PASSWORD", "of the variable")
    assert passwords("one") == ["of the variable"]
    assert passwords("one", password_file=Path("flag")) == ["of the flag"]
    assert passwords("one", "other") == ["of one", "of other"]


def test_one_password_goes_to_none_of_several_accounts(monkeypatch):
    monkeypatch.setenv("JOBTOP_PASSWORD", "secret")
    with pytest.raises(click.UsageError, match="with several accounts"):
        options_of(ONE, OTHER)


@pytest.mark.parametrize(
    ("address", "content", "message"),
    [
        (ONE, None, "needs a password; give --password-file"),
        (ONE, b"\n", "must be one line"),
        (ONE, b"ann\nsecret\n", "must be one line"),
        (ONE, b"secret\xff", "of UTF-8"),
        ("proactive+https://127.0.0.1:1", None, "needs a user"),
        ("proactive+https://ann:secret@127.0.0.1:1", None, "shows in ps"),
        ("proactive+https://ann:secret/x@127.0.0.1:1", None, "expected proactive"),
    ],
)
def test_a_mistake_is_named_and_no_password_repeated(address, content, message):
    Path("file").write_bytes(content or b"")
    with pytest.raises(click.UsageError, match=message) as refusal:
        options_of(address, password_file=content and Path("file"))
    assert "secret" not in refusal.value.message


def test_a_source_may_have_a_time_zone_of_its_own(configured):
    assert [str(options.timezone) for options in options_of("one", "other")] == ["Asia/Tokyo", "UTC"]


@pytest.mark.parametrize(("text", "hours"), [("utc", 0), ("+05:30", 5.5), ("-08", -8), (" asia/tokyo", 9)])
def test_time_zones(text, hours):
    assert datetime(2020, 1, 1, tzinfo=parse_timezone(text)).utcoffset() == timedelta(hours=hours)


@pytest.mark.parametrize("text", ["", "Mars/Olympus", "Europe", "../x", "+25:00", "+5", "a\0"])
def test_what_is_no_time_zone(text):
    with pytest.raises(ValueError, match="such as Europe/Paris"):
        parse_timezone(text)
