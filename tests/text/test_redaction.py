"""What is left out of an exception's text."""

import pytest

from jobtop.text.redaction import redact


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("OSError('postgres://ann:s3/c@ret@db/x refused')", "OSError('postgres://*@db/x refused')"),
        ("OSError('https://s3cret@git/x')", "OSError('https://*@git/x')"),
        ("HTTPError('403 for /a?sig=s3cret', 3)", "HTTPError('403 for /a?*', 3)"),
        ("HTTPError('https://h/a?to=a@b&sig=s3cret')", "HTTPError('https://*')"),
        ("OSError('jdbc://db;password=s3@c ret')", "OSError('jdbc://*"),
        ("OSError('host=db password = \\'s3 cret\\'')", "OSError('host=db password = *"),
        ("ValueError('{\\'api_key\\': 1}')", "ValueError('{\\'api_key\\': *"),
        ("CalledProcessError(1, ['get', '--api-token', 's3cret'])", "CalledProcessError(1, ['get', '--api-token*"),
        ("OSError('sent Bearer s3cret')", "OSError('sent Bearer *"),
        ("RuntimeError('KeyError: 3. Is basic indexing meant?')", None),
        ("OSError('s3://bucket/day=1 of ann@example.org')", None),
    ],
)
def test_only_what_may_be_secret_is_hidden(text, expected):
    assert redact(text, 300).replace("(not shown)", "*") == (expected or text)


@pytest.mark.parametrize("length", [50, 50_000])
def test_a_password_is_hidden_though_the_text_is_cut_within_it(length):
    assert redact(f"at db://ann:{'s' * length}@db", 20) == "at db://(not shown)"
    assert redact("x" * length, 20) == "x" * 20 + "…"
