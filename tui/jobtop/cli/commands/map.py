"""`jobtop map`: shows a source's messages, to help with writing a map for them."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing
from typing import Any

import click

from jobtop.cli.completers import complete_source
from jobtop.cli.context import CommandContext, check_source
from jobtop.cli.help import Command
from jobtop.cli.message_options import message_options
from jobtop.cli.options import config_option, for_option, token_file_option
from jobtop.cli.output import print_message
from jobtop.cli.parameters import ca_file_option, log_file_option, option
from jobtop.cli.signals import stop_on_signals
from jobtop.cli.source_block import source_block
from jobtop.errors import SourceError
from jobtop.map_tools.program import describe_shapes, starting_program
from jobtop.map_tools.shapes import Survey
from jobtop.map_tools.trial import Trial
from jobtop.protocol.framing import Batch
from jobtop.sources.mapping.mapper import Mapper
from jobtop.sources.mapping.program import MapProgram
from jobtop.sources.messages import MessageSource
from jobtop.sources.registry import split_name
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_age

FIRST_MESSAGE_WAIT_S = 60
DEFAULT_LISTEN_S = 10
"""From the first message, on any source but a file."""
DEFAULT_COUNT = 10_000
_SLICE_MESSAGES = 50
"""How many messages are handled between two chances to stop."""
_DRAFT_FILE = "my.jq"
_NO_MAP = MapProgram("", ".")


@click.command(cls=Command)
@click.argument("address", metavar="SOURCE", shell_complete=complete_source)
@for_option(f"{DEFAULT_LISTEN_S}s from the first message")
@option("--count", type=click.IntRange(1), metavar="N", default_text=str(DEFAULT_COUNT), help="Stop after N messages.")
@option("--shapes", "shows_shapes", is_flag=True, help="Show the shapes, even if the source has a map.")
@option("--full", "shows_all", is_flag=True, help="Do not shorten long messages.")
@message_options
@token_file_option
@ca_file_option
@config_option
@log_file_option
def command(
    address: str, for_s: float | None, count: int | None, shows_shapes: bool, shows_all: bool, **options: Any
) -> int:
    """Write a map: a jq program that turns any JSON stream into events.

    \b
    Examples:
      # What does my stream send? Save a map to start from
      jobtop map ws://host:8080/events > my.jq
      # Which events does my map make? Ask after each edit
      jobtop map ws://host:8080/events --map my.jq
      # Open the dashboard with it
      jobtop ws://host:8080/events --map my.jq

    With no map, it prints the messages grouped by shape, and a starting program. All of that output is a map, ready to
    save. With a map, it prints each message beside its events, and why any is rejected.

    SOURCE is a websocket, exec:COMMAND, - for standard input, a file, or a name from the config. Ctrl-C stops
    listening, and prints the result.
    """
    context = CommandContext([address], **options)
    [(name, source)] = context.open_sources(reads_stdin=True, default_map=_NO_MAP)
    if not isinstance(source, MessageSource) or not source.accepts_map:
        raise click.UsageError(f"{source.address} takes no map; give a websocket, exec:COMMAND, - or a file")
    check_source(source)
    listener = _Listener(source, for_s, count)
    program = source.options.map
    map_name = _DRAFT_FILE if program is None or program is _NO_MAP else program.name
    if program is None or program is _NO_MAP or shows_shapes:
        problem = _draft_map(listener, Survey(keeps_full_examples=shows_all))
    else:
        trial = Trial(source.address, is_live=source.is_live, shows_all=shows_all)
        problem = _try_map(listener, trial, program)
    if problem := listener.failure or problem:
        raise click.ClickException(f"{source.address}: {problem}")
    address = split_name(address)[1]
    if address not in ("-", *context.config.sources):
        name = name or "mine"
        print_message(f"to open this as jobtop {name}, add to {context.config.path}:")
        for line in source_block(name, address, source, map_name, context.token_file):
            click.echo(sanitize(line), err=True)
    return 0


class _Listener:
    """Reads one connection's messages until it ends, a limit is reached or a signal comes."""

    def __init__(self, source: MessageSource, for_s: float | None, count: int | None) -> None:
        self.source = source
        self.failure: str | None = None
        """Why the source broke off, or why no message came."""
        self._has_default_limits = for_s is None and count is None
        self._has_default_time = self._has_default_limits and not source.is_finite
        self._time_limit_s = FIRST_MESSAGE_WAIT_S if self._has_default_time else for_s
        self._count_limit = DEFAULT_COUNT if self._has_default_limits else count
        self._count = 0
        self._is_connected = False

    async def run(self, handle: Callable[[Batch], Awaitable[None]]) -> None:
        """Pass the messages to `handle`, a few at a time."""
        reading = asyncio.create_task(self._read(handle))
        stop_on_signals(reading)
        await asyncio.wait([reading])
        try:
            reading.result()
        except SourceError as error:
            self.failure = str(error)
        except TimeoutError:
            if self._has_default_time and self._count:
                print_message(f"stopped {DEFAULT_LISTEN_S}s after the first message; for more, try --for 1m")
        except asyncio.CancelledError:
            pass
        if not self._count and not self.failure:
            self.failure = self._why_nothing_came()

    async def _read(self, handle: Callable[[Batch], Awaitable[None]]) -> None:
        async with asyncio.timeout(self._time_limit_s) as timeout, aclosing(self.source.read_messages()) as batches:
            async for batch in batches:
                if not self._is_connected and not self.source.is_finite:
                    print_message(f"{self.source.address}: {self._plan()}; Ctrl-C stops sooner")
                self._is_connected = True
                if batch.items and not self._count and self._has_default_time:
                    timeout.reschedule(asyncio.get_running_loop().time() + DEFAULT_LISTEN_S)
                items = batch.items if self._count_limit is None else batch.items[: self._count_limit - self._count]
                positions = batch.each_position()[: len(items)]
                for start in range(0, len(items), _SLICE_MESSAGES):
                    span = slice(start, start + _SLICE_MESSAGES)
                    self._count += len(items[span])
                    await handle(Batch(items[span], batch.unit, positions[span]))
                    await asyncio.sleep(0)
                if self._count == self._count_limit:
                    if self._has_default_limits:
                        print_message(f"stopped after {DEFAULT_COUNT:,} messages; a larger --count reads more")
                    return

    def _plan(self) -> str:
        if self._has_default_time:
            wait = format_age(FIRST_MESSAGE_WAIT_S)
            return f"waiting up to {wait} for a message, then listening for {DEFAULT_LISTEN_S}s"
        if self._count_limit is None:
            return f"listening for {self._time_limit_s:g}s"
        plan = f"listening for {pluralize(self._count_limit, 'message')}"
        return plan if self._time_limit_s is None else f"{plan}, for up to {self._time_limit_s:g}s"

    def _why_nothing_came(self) -> str:
        if not self._is_connected:
            return "no answer in the time given"
        if self.source.has_handshake:
            return "no message came; make something happen there meanwhile, or subscribe with --send"
        return "no message came"


def _draft_map(listener: _Listener, survey: Survey) -> str | None:
    """Print the shapes and a starting program. Return why there is no program, if so."""

    async def add(messages: Batch) -> None:
        for message in messages.items:
            survey.add(message)

    asyncio.run(listener.run(add))
    if not survey.shapes:
        return f"no message is usable as JSON; the first is {survey.first_unreadable or 'an empty list'}"
    _print_lines([*describe_shapes(survey), "", *starting_program(survey).split("\n")])
    if sys.stdout.isatty():
        print_message(
            f"to save this map, run the command again with > {_DRAFT_FILE}; to check it, with --map {_DRAFT_FILE}"
        )
    else:
        print_message(f"wrote a starting map from {pluralize(survey.message_count, 'message')}; check it with --map")
    return None


def _try_map(listener: _Listener, trial: Trial, program: MapProgram) -> str | None:
    """Print each message beside its events, and a summary. Return why the map is of no use, if so."""

    async def run() -> None:
        async with Mapper(program) as mapper:

            async def show(messages: Batch) -> None:
                waiting = zip(messages.items, messages.each_position(), strict=True)
                async with aclosing(mapper.map(messages.items)) as parts:
                    async for part in parts:
                        for events, (message, position) in zip(part, waiting, strict=False):
                            _print_lines(trial.add(message, events, messages.unit, position))

            await listener.run(show)

    asyncio.run(run())
    if trial.message_count:
        _print_lines(["", *trial.summary()])
    return None if trial.has_accepted else "the map gave no valid event"


def _print_lines(lines: Iterable[str]) -> None:
    # As UTF-8 whatever the locale, since that is how a saved map is read.
    sys.stdout.buffer.writelines(f"{sanitize(line)}\n".encode() for line in lines)
    sys.stdout.buffer.flush()
