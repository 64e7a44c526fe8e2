"""What the shared options make: sources, a model and a query."""

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from pathlib import Path

import click

from jobtop.cli.output import print_message
from jobtop.config.settings import Config, SourceConfig, load_config
from jobtop.config.toml import ConfigError
from jobtop.errors import BadAddress, SourceError
from jobtop.history.history import FleetHistory
from jobtop.model.exchanges.log import DEFAULT_KEEP
from jobtop.model.exchanges.slow_thresholds import SlowRules
from jobtop.model.fleet import Baseline, Fleet
from jobtop.net.passwords import read_password
from jobtop.net.tokens import TokenError, load_token
from jobtop.query.terms import Query, QueryError, add_job_term
from jobtop.sources.base import Source, SourceOptions
from jobtop.sources.registry import open_source, split_name
from jobtop.text.sanitize import sanitize
from jobtop.views.vocabulary import parse_query

NamedSources = list[tuple[str | None, Source]]


def read_user_token(path: Path | None, variable: str) -> str | None:
    try:
        return load_token(path, variable)
    except TokenError as error:
        raise click.UsageError(str(error)) from None


def default_source() -> str:
    return "slurm" if shutil.which("squeue") else "local"


def _ask_password(account: str, is_only_account: bool) -> str:
    if sys.stdin is not None and sys.stdin.isatty():
        from getpass import getpass

        with suppress(EOFError, UnicodeError):
            if password := getpass(f"Password for {sanitize(account)}: "):
                return password
    if is_only_account:
        raise click.UsageError(f"{account} needs a password; give --password-file or JOBTOP_PASSWORD")
    raise click.UsageError(f"{account} needs a password; with several accounts, set each password_file in the config")


@dataclass(frozen=True)
class CommandContext:
    """The values of `source_options`: flags, else variables. The config fills in the rest."""

    sources: Sequence[str]
    jobs: Sequence[str]
    slow_s: float | None
    keep: int | None
    interval_s: float | None
    token_file: Path | None
    ca_file: Path | None
    config_file: Path | None
    password_file: Path | None = None
    timezone: tzinfo | None = None
    baseline_file: Path | None = None
    history_bytes: int | None = None

    @cached_property
    def config(self) -> Config:
        return load_config(self.config_file)

    @cached_property
    def token(self) -> str | None:
        return read_user_token(self.token_file, "JOBTOP_TOKEN")

    def _read_baseline(self, keep: int, slow_rules: SlowRules) -> Baseline | None:
        if self.baseline_file is None:
            return None
        from jobtop.sources.files.baseline import read_baseline

        try:
            baseline, rejections = read_baseline(self.baseline_file, keep, slow_rules)
        except SourceError as error:
            raise click.UsageError(f"--baseline {self.baseline_file}: {error}") from None
        for rejection in rejections:
            print_message(f"{self.baseline_file}: rejected {rejection}")
        return baseline

    def build_query(self, filter_text: str) -> Query:
        try:
            return parse_query(add_job_term(filter_text, self.jobs))
        except QueryError as error:
            raise click.UsageError(f"bad filter: {error}") from None

    def build_fleet(self) -> Fleet:
        slow_s = self.config.slow_s if self.slow_s is None else self.slow_s
        keep = self.keep or self.config.keep or DEFAULT_KEEP
        slow_rules = SlowRules(slow_s, self.config.slow_rules)
        return Fleet(keep, slow_rules, self._read_baseline(keep, slow_rules))

    def build_history(self, fleet: Fleet) -> FleetHistory:
        return FleetHistory(fleet, self.config.history_bytes if self.history_bytes is None else self.history_bytes)

    def open_sources(
        self, *, reads_stdin: bool = False, prefers_own_tokens: bool = False, follows_files: bool | None = None
    ) -> NamedSources:
        """By default, a command that reads standard input to its end does the same with files."""
        follows_files = not reads_stdin if follows_files is None else follows_files
        arguments = self.sources or self.config.default_sources or [default_source()]
        opened = [self._open(argument, follows_files) for argument in arguments]
        if len(opened) > 1:
            from jobtop.sources.files.rotated import join_parts

            opened = join_parts(opened)
        names = [name for name, _ in opened if name]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise click.UsageError(f"two sources are named {repeated}; give each its own NAME=")
        if sum(source.address == "stdin" for _, source in opened) > reads_stdin:
            raise click.UsageError("only export reads standard input, and only once; save the events to a file")
        has_one_host = len({source.endpoint for _, source in opened if source.endpoint}) == 1
        for _, source in opened:
            if source.endpoint and self.token and not (prefers_own_tokens and source.options.token_file):
                token = self.token if has_one_host else None
                source.options = replace(source.options, token=token, is_token_withheld=not has_one_host)
        self._assign_passwords([source for _, source in opened if source.account])
        return opened

    def _assign_passwords(self, sources: Sequence[Source]) -> None:
        """A password from a flag or a variable names no account, so with several it goes to none."""
        text = None if self.password_file else os.environ.get("JOBTOP_PASSWORD")
        path = self.password_file or (None if text else os.environ.get("JOBTOP_PASSWORD_FILE"))
        has_one_account = len({source.account for source in sources}) == 1
        typed: dict[str, str] = {}
        for source in sources:
            if has_one_account and (text or path):
                source.options = replace(source.options, password=text, password_file=Path(path) if path else None)
            elif source.options.password_file is None:
                typed[source.account] = typed.get(source.account) or _ask_password(source.account, has_one_account)
                source.options = replace(source.options, password=typed[source.account])
            try:
                read_password(source.options)
            except SourceError as error:
                raise click.UsageError(str(error)) from None

    def _open(self, argument: str, follows_files: bool) -> tuple[str | None, Source]:
        name, address = split_name(argument)
        named = self.config.sources.get(address)
        if named is not None:
            name = name or address
        else:
            same_address = (each for each in self.config.sources.values() if each.address == address)
            named = next(same_address, SourceConfig(address))
        options = SourceOptions(
            self.interval_s or named.interval_s or self.config.interval_s,
            token_file=named.token_file,
            ca_file=self.ca_file or named.ca_file or self.config.ca_file,
            password_file=named.password_file,
            timezone=self.timezone or named.timezone or self.config.timezone,
            follows_files=follows_files,
        )
        try:
            return name, open_source(named.address, options)
        except (BadAddress, UnicodeEncodeError) as error:
            if address in self.config.sources:
                raise ConfigError(self.config.path, f"sources.{address}.address", error) from None
            if not self.sources:
                raise ConfigError(self.config.path, "default_sources", error) from None
            raise click.UsageError(str(error)) from None
