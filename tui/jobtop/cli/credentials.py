"""Which source gets the token or the password that the user gave."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from jobtop.errors import SourceError
from jobtop.net.passwords import read_password
from jobtop.net.tokens import TokenError, load_token
from jobtop.sources.base import Source
from jobtop.text.sanitize import sanitize


def read_user_token(path: Path | None, variable: str) -> str | None:
    """Return the token from a file or else from an environment variable. A bad one is a usage error."""
    try:
        return load_token(path, variable)
    except TokenError as error:
        raise click.UsageError(str(error)) from None


def assign_token(sources: Sequence[Source], token: str, *, prefers_own_tokens: bool) -> None:
    """Put the user's token in the options of sources that accept one.

    It names no host, so with several hosts it goes to none. With `prefers_own_tokens`, a source that has a
    `token_file` in the config keeps that.
    """
    has_one_host = len({source.endpoint for source in sources}) == 1
    for source in sources:
        if prefers_own_tokens and source.options.token_file:
            continue
        own_token = token if has_one_host else None
        source.options = replace(source.options, token=own_token, is_token_withheld=not has_one_host)


def assign_passwords(sources: Sequence[Source], password_file: Path | None) -> None:
    """Put a password in the options of sources that need one, asking at the terminal as a last resort.

    A password from a flag or a variable names no account, so with several accounts it goes to none.
    """
    text = None if password_file else os.environ.get("JOBTOP_PASSWORD")
    path = password_file or (None if text else os.environ.get("JOBTOP_PASSWORD_FILE"))
    has_one_account = len({source.account for source in sources}) == 1
    typed: dict[str, str] = {}
    for source in sources:
        if has_one_account and (text or path):
            source.options = replace(source.options, password=text, password_file=Path(path) if path else None)
        elif source.options.password_file is None:
            if source.account not in typed:
                typed[source.account] = _ask_password(source.account, is_only_account=has_one_account)
            source.options = replace(source.options, password=typed[source.account])
        try:
            read_password(source.options)
        except SourceError as error:
            raise click.UsageError(str(error)) from None


def _ask_password(account: str, *, is_only_account: bool) -> str:
    if sys.stdin is not None and sys.stdin.isatty():
        from getpass import getpass

        with suppress(EOFError, UnicodeError):
            if password := getpass(f"Password for {sanitize(account)}: "):
                return password
    if is_only_account:
        raise click.UsageError(f"{account} needs a password; give --password-file or JOBTOP_PASSWORD")
    raise click.UsageError(f"{account} needs a password; with several accounts, set each password_file in the config")
