"""Builds what a command works with from its options and the config: sources, a model, a query and preferences."""

import os
import shutil
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec import Struct, structs

from jobtop.cli.credentials import assign_passwords, assign_token, read_user_token
from jobtop.cli.job_words import means_jobs, split_job_lists
from jobtop.cli.message_options import assign_handshake
from jobtop.cli.output import print_message
from jobtop.config.settings import Config, SourceConfig, load_config
from jobtop.config.toml import ConfigError
from jobtop.errors import BadAddress, BadSetting, SourceError
from jobtop.history.history import FleetHistory
from jobtop.model.exchanges.log import DEFAULT_KEEP
from jobtop.model.exchanges.slow_thresholds import SlowRules
from jobtop.model.fleet import Baseline, Fleet
from jobtop.net.handshake import Handshake, TextValue
from jobtop.query.terms import Query, QueryError, add_job_term
from jobtop.session import Session
from jobtop.sources.base import Source, SourceOptions
from jobtop.sources.registry import open_source, split_name
from jobtop.views.vocabulary import parse_early_query, parse_query

if TYPE_CHECKING:
    from jobtop.sources.mapping.program import MapProgram
    from jobtop.ui.context import Preferences

MIN_INDEXED_BYTES = 2**17
"""Smaller files are read in less time than it takes to load the code of an index."""

NamedSources = list[tuple[str | None, Source]]
"""Each source, after the name that the user gave it, if any."""


def default_source() -> str:
    """Return the address to read when neither the arguments nor the config name a source."""
    return "slurm" if shutil.which("squeue") else "local"


def check_source(source: Source) -> None:
    """End the command if the source has a fault that no retry will mend."""
    try:
        source.check()
    except SourceError as error:
        raise click.ClickException(f"{source.address}: {error}") from None


def preferences_from(config: Config, theme_name: str | None, *, is_ascii: bool) -> "Preferences":
    """Return the dashboard's theme, keys and columns, from the screen options and a config. Imports Textual."""
    from jobtop.ui.bindings import resolve_keys
    from jobtop.ui.context import Preferences
    from jobtop.ui.terminal.ascii import needs_ascii
    from jobtop.ui.theme.loader import UnknownTheme, configured_theme, load_theme

    try:
        theme = load_theme(theme_name) if theme_name else configured_theme(config)
    except UnknownTheme as error:
        raise click.UsageError(str(error)) from None
    return Preferences(theme, resolve_keys(config), config.columns, is_ascii or config.ascii or needs_ascii())


def _size_of(files: Sequence[str]) -> int:
    """Return the bytes of some files, or 0 if one cannot be found."""
    try:
        return sum(Path(file).stat().st_size for file in files)
    except OSError:
        return 0


def _may_be_no_source(address: str, source: Source) -> bool:
    """Whether an address is a folder, or was taken for a path and is no file."""
    is_path = source.is_read_once and address != "-"
    return os.path.isdir(address) or (is_path and not os.path.lexists(address))  # noqa: PTH112 (Path's may raise)


def _log_in(sources: Sequence[Source]) -> None:
    """Let the sources prompt, one at a time. Among several, one that fails says so when it is read."""
    for source in sources:
        if source.connects_in_check:
            with suppress(click.ClickException) if len(sources) > 1 else nullcontext():
                check_source(source)


class CommandContext(Struct, frozen=True, dict=True):
    """The values of a command's shared options, and what is built from them.

    A field holds its flag's value, else its variable's. The methods fall back on the config, and then on a default.
    """

    sources: Sequence[str]
    jobs: Sequence[str] = ()
    slow_s: float | None = None
    keep: int | None = None
    interval_s: float | None = None
    token_file: Path | None = None
    ca_file: Path | None = None
    config_file: Path | None = None
    since: float | None = None
    attaches: bool = False
    password_file: Path | None = None
    timezone: tzinfo | None = None
    baseline_file: Path | None = None
    history_bytes: int | None = None
    map_name: str | None = None
    headers: Sequence[tuple[str, TextValue]] = ()
    subprotocol: str | None = None
    send: tuple[TextValue, ...] = ()

    @cached_property
    def config(self) -> Config:
        """The user's and the site's config files, read on first use."""
        config = load_config(self.config_file)
        if config.site_problem:
            print_message(f"ignoring the site's config: {config.site_problem}")
        return config

    @cached_property
    def token(self) -> str | None:
        """The token from `--token-file` or its variables."""
        return read_user_token(self.token_file, "JOBTOP_TOKEN")

    @cached_property
    def map(self) -> "MapProgram | None":
        """The program that `--map` names."""
        if self.map_name is None:
            return None
        from jobtop.sources.mapping.program import load_map

        try:
            return load_map(self.map_name)
        except ValueError as error:
            raise click.UsageError(f"--map: {error}") from None

    @property
    def job_ids(self) -> Sequence[str]:
        """The ids that `--job` names, with a list such as `17,18` split."""
        return split_job_lists(self.jobs)

    @property
    def jobs_to_attach(self) -> Sequence[str]:
        """The jobs that `--attach` is for."""
        if self.attaches and not self.jobs:
            raise click.UsageError("--attach needs --job, to say which job")
        return self.job_ids if self.attaches else ()

    @property
    def handshake(self) -> Handshake:
        """What `--header`, `--subprotocol` and `--send` say."""
        return Handshake(headers=dict(self.headers), subprotocol=self.subprotocol, send=self.send)

    @property
    def _slow_s(self) -> float | None:
        return self.config.slow_s if self.slow_s is None else self.slow_s

    def with_bare_job_ids(self) -> "CommandContext":
        """Return a context in which the job ids among the sources, as in `jobtop 4182`, count as `--job`."""
        ids = list(filter(means_jobs, self.sources))
        return self.with_jobs(ids, sources=[word for word in self.sources if word not in ids])

    def with_jobs(self, words: Sequence[str], sources: Sequence[str]) -> "CommandContext":
        """Return a context with more jobs, and with other sources."""
        context = structs.replace(self, sources=sources, jobs=(*self.jobs, *split_job_lists(words)))
        # What has been read is kept, since the config may be a pipe.
        vars(context).update(vars(self))
        return context

    def _read_baseline(self, keep: int, slow_rules: SlowRules) -> Baseline | None:
        if self.baseline_file is None:
            return None
        from jobtop.sources.baseline import read_baseline

        try:
            baseline, rejections = read_baseline(self.baseline_file, keep, slow_rules)
        except SourceError as error:
            raise click.UsageError(f"--baseline {self.baseline_file}: {error}") from None
        for rejection in rejections:
            print_message(f"{self.baseline_file}: rejected {rejection}")
        return baseline

    def build_query(self, filter_text: str, fleet: Fleet | None = None) -> Query:
        """Parse `--filter`, with a term added for `--job`. Only with a fleet is an unknown field known to be wrong."""
        # A list is kept whole too, since a source may have a job with just that id.
        text = add_job_term(filter_text, list(dict.fromkeys((*self.job_ids, *self.jobs))))
        try:
            return parse_query(text, fleet) if fleet else parse_early_query(text)
        except QueryError as error:
            raise click.UsageError(f"bad filter: {error}") from None

    def build_fleet(self) -> Fleet:
        """Return an empty model with the user's limits and slow thresholds, and read its baseline."""
        keep = self.keep or self.config.keep or DEFAULT_KEEP
        slow_rules = SlowRules(self._slow_s, self.config.slow_rules)
        return Fleet(keep, slow_rules, self._read_baseline(keep, slow_rules), self.since)

    def build_history(self, fleet: Fleet) -> FleetHistory:
        """Return an empty history of the fleet, with the user's memory budget."""
        return FleetHistory(fleet, self.config.history_bytes if self.history_bytes is None else self.history_bytes)

    def use_index(self, session: Session, history: FleetHistory) -> bool:
        """If the one source is a long file of events, go on from its index, and extend that. Return whether it is.

        The history must then be given every event.
        """
        reader, *others = session.readers
        source = reader.source
        if others or not source.is_finite or source.options.map or _size_of(source.files) < MIN_INDEXED_BYTES:
            return False
        from jobtop.history.index.recording_index import RecordingIndex
        from jobtop.sources.files.events import ResumableSource

        if not isinstance(source, ResumableSource):
            return False
        settings = (session.fleet.log.keep, self._slow_s, dict(self.config.slow_rules), reader.stream.given_name)
        is_default = settings == (DEFAULT_KEEP, None, {}, None)
        reader.progress_listener = RecordingIndex(source, history, "" if is_default else repr(settings))
        return True

    def build_preferences(self, theme_name: str | None, *, is_ascii: bool) -> "Preferences":
        """Return the dashboard's preferences. A mistake in the site's theme or keys is only a warning."""
        try:
            return preferences_from(self.config, theme_name, is_ascii=is_ascii)
        except ConfigError as error:
            if error.path != self.config.site_path:
                raise
            print_message(f"ignoring the site's theme and keys: {error}")
            return preferences_from(self.config.without_site_theme_and_keys(), theme_name, is_ascii=is_ascii)

    def open_sources(
        self,
        *,
        reads_stdin: bool = False,
        prefers_own_tokens: bool = False,
        follows_files: bool | None = None,
        reopens_after_close: bool = True,
        default_map: "MapProgram | None" = None,
    ) -> NamedSources:
        """Create the sources, each with its options and credentials. Only one that may prompt connects yet.

        `reads_stdin` allows `-`. By default such a command also reads files to their end, and any other follows them.
        With `prefers_own_tokens`, a source's `token_file` in the config wins over the user's token. With a
        `default_map`, every file is read as messages, whatever it seems to hold.
        """
        follows_files = not reads_stdin if follows_files is None else follows_files
        defaults = SourceOptions(follows_files=follows_files, reopens_after_close=reopens_after_close, map=default_map)
        arguments = self.sources or self.config.default_sources or [default_source()]
        opened = [self._open(argument, defaults, is_alone=len(arguments) == 1) for argument in arguments]
        if len(opened) > 1:
            from jobtop.sources.files.rotated import join_parts

            opened = join_parts(opened)
        names = [name for name, _ in opened if name]
        for name in names:
            if names.count(name) > 1:
                raise click.UsageError(f"two sources are named {name}; give each its own NAME=")
        sources = [source for _, source in opened]
        if [source.address for source in sources].count("stdin") > (1 if reads_stdin else 0):
            raise click.UsageError(
                "standard input can be read only once"
                if reads_stdin
                else "this command does not read standard input; use exec:COMMAND"
            )
        if self.map and not any(source.accepts_map and source.options.map is self.map for source in sources):
            raise click.UsageError(
                "--map needs a websocket, exec:COMMAND, a pipe or a file with no map in the config; "
                "over ssh://, name a source whose map is in the host's config"
            )
        assign_handshake(sources, self.handshake)
        remote = [source for source in sources if source.endpoint]
        if remote and self.token:
            assign_token(remote, self.token, prefers_own_tokens=prefers_own_tokens)
        assign_passwords([source for source in sources if source.account], self.password_file)
        if default_map is None:
            _log_in(sources)
        return opened

    def _open(self, argument: str, defaults: SourceOptions, *, is_alone: bool) -> tuple[str | None, Source]:
        """Open `[NAME=]SOURCE`, where SOURCE is an address or a name from the config."""
        config = self.config
        name, address = split_name(argument)
        is_configured_name = address in config.sources
        if is_configured_name:
            name = name or address
        entry_name = address if is_configured_name else config.name_of_address(address)
        entry = config.sources[entry_name] if entry_name else SourceConfig(address)
        # Among several sources, --map is meant for those that lack one.
        own_map = config.load_map(entry_name) if entry_name and not (self.map_name and is_alone) else None
        options = replace(
            defaults,
            interval_s=self.interval_s or entry.interval_s or config.interval_s,
            token_file=entry.token_file,
            ca_file=self.ca_file or entry.ca_file or config.ca_file,
            password_file=entry.password_file,
            timezone=self.timezone or entry.timezone or config.timezone,
            settings=entry.settings,
            map=own_map or self.map or defaults.map,
            handshake=entry.handshake,
        )
        try:
            source = open_source(entry.address, options)
        except (BadAddress, UnicodeEncodeError) as error:
            if entry_name and (is_configured_name or isinstance(error, BadSetting)):
                raise config.source_error(entry_name, error) from None
            if not self.sources:
                raise config.error("default_sources", error) from None
            raise click.UsageError(str(error)) from None
        if entry_name:
            config.check_keys_apply(entry_name, source)
        elif _may_be_no_source(address, source):
            from jobtop.cli.source_hints import explain_word

            if explanation := explain_word(address, source, config.sources):
                if is_alone:
                    raise click.ClickException(explanation)
                print_message(explanation)
        return name, source
