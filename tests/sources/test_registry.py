"""Addresses that name no source, or name one wrongly. None of these connects anywhere."""

from pathlib import Path

import pytest

from jobtop.errors import BadAddress, SourceError
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source


@pytest.mark.parametrize(
    "address",
    [
        "wsx://ann:sesame@127.0.0.1",
        "ws://ann:sesame/x@127.0.0.1",
        "ws://ann:sesame#x@127.0.0.1",
        "ws://ann:[sesame]@127.0.0.1",
        "dask+ws://ann:sesame/x@127.0.0.1",
    ],
)
def test_a_refused_address_does_not_give_away_its_password(address):
    with pytest.raises(BadAddress) as refusal:
        open_source(address, SourceOptions())
    assert "sesame" not in str(refusal.value)


@pytest.mark.parametrize(
    ("address", "shown", "hint"),
    [
        ("proactiv+https:/ann:sesame@127.0.0.1", "proactiv+https:…", "did you mean proactive+https?"),
        ("wss//127.0.0.1/?key=sesame", "wss//…", "did you mean wss?"),
        ("exce:client --key sesame", "exce:…", "did you mean exec?"),
        ("k8z:prod/lab", "k8z:prod/lab", "did you mean k8s?"),
        ("night 12:30.jsonl", "night 12:30.jsonl", "jobtop --help lists the sources"),
    ],
)
def test_a_mistyped_address_is_a_missing_file_that_is_named_without_its_secrets(address, shown, hint):
    source = open_source(address, SourceOptions())
    with pytest.raises(SourceError) as failure:
        source.check()
    assert (source.address, str(failure.value)) == (shown, f"no such file; {hint}")


def test_a_file_that_is_named_like_an_address_keeps_its_name():
    Path("run:ann@lab.jsonl").touch()
    assert open_source("run:ann@lab.jsonl", SourceOptions()).address == "run:ann@lab.jsonl"
