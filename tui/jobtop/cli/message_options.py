"""The options for a stream that is not jobtop's own, and which sources they apply to."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from jobtop.cli.completers import complete_map
from jobtop.cli.parameters import ParsedType, option, option_group
from jobtop.net.handshake import Handshake, TextValue, parse_header_name, parse_subprotocol
from jobtop.sources.base import Source

_CREDENTIAL_HEADERS = ("authorization", "proxy-authorization", "cookie")


def _parse_value(text: str) -> TextValue:
    if text.startswith("@"):
        return TextValue(file=Path(os.path.expanduser(text[1:])))  # noqa: PTH111 (Path's raises on a bad ~user)
    if text.startswith("env:"):
        return TextValue(variable=text.removeprefix("env:"))
    return TextValue(text=text)


def _parse_header(text: str) -> tuple[str, TextValue]:
    name, colon, value_text = text.partition(":")
    if not colon:
        raise ValueError("expected 'NAME: VALUE', 'NAME: @FILE' or 'NAME: env:VARIABLE'")
    name, value = parse_header_name(name.strip()), _parse_value(value_text.strip())
    if name.lower() in _CREDENTIAL_HEADERS and not value.is_secret:
        raise ValueError(
            f"a secret in an argument shows in ps; use '{name}: @FILE' or '{name}: env:VARIABLE' for the whole value"
        )
    return name, value


message_options = option_group(
    option(
        "--map",
        "map_name",
        metavar="FILE.jq|NAME",
        shell_complete=complete_map,
        heading="Any JSON stream",
        help="Turn messages into events with this jq program, or with a bundled one: prefect.",
    ),
    option(
        "--header",
        "headers",
        multiple=True,
        type=ParsedType("'name: value'", _parse_header),
        heading="Any JSON stream",
        help="Send this header to a websocket. Give a secret VALUE as @FILE or env:VARIABLE. May be repeated.",
    ),
    option(
        "--subprotocol",
        type=ParsedType("name", parse_subprotocol),
        heading="Any JSON stream",
        help="Ask a websocket for this subprotocol.",
    ),
    option(
        "--send",
        multiple=True,
        type=ParsedType("text", _parse_value),
        heading="Any JSON stream",
        help="Send this text, @FILE or env:VARIABLE to a websocket on connecting. May be repeated.",
    ),
)
"""Their values are fields of `CommandContext`."""


def assign_handshake(sources: Sequence[Source], handshake: Handshake) -> None:
    """Put the options' handshake over each websocket's own, and check that its secrets can be read.

    A secret in an option names no host, so it is refused with several.
    """
    websockets = [source for source in sources if source.has_handshake]
    if handshake != Handshake() and not websockets:
        raise click.UsageError("--header, --subprotocol and --send are for websockets, and no source is one")
    if handshake.has_secret and len({source.endpoint for source in websockets}) > 1:
        raise click.UsageError("a secret would go to several hosts; set headers and send for each in the config")
    for source in websockets:
        source.options = replace(source.options, handshake=source.options.handshake.overridden_by(handshake))
        try:
            source.options.handshake.read_headers()
            source.options.handshake.read_messages()
        except ValueError as error:
            raise click.UsageError(f"{source.address}: {error}") from None
