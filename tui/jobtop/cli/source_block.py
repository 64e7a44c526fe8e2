"""Writes the `[sources.NAME]` block of `config.toml` that saves a command line's source and options."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from jobtop.net.handshake import Handshake, TextValue
from jobtop.sources.base import Source
from jobtop.sources.mapping.program import bundled_map_names
from jobtop.text.redaction import redact

_IN_PLACE_OF_SECRET = '{ file = "FILE" }'


def source_block(name: str, address: str, source: Source, map_name: str, token_file: Path | None) -> Iterator[str]:
    """Yield the block's lines, without what may be secret. `address` is as it was typed."""
    options, handshake = source.options, source.options.handshake
    yield f"[sources.{name}]"
    if os.path.lexists(address):
        yield f"address = {_path(address)}"
    else:
        note = "" if source.address == address else "  # add the rest, which is left out since it may hold a secret"
        yield f"address = {_text(source.address)}{note}"
    yield f"map = {_text(map_name) if map_name in bundled_map_names() else _path(map_name)}"
    for key, path in (("token_file", token_file or options.token_file), ("ca_file", options.ca_file)):
        if path:
            yield f"{key} = {_path(path)}"
    if handshake.subprotocol:
        yield f"subprotocol = {_text(handshake.subprotocol)}"
    headers = [
        f"{_text(header)} = {_value(value, Handshake(headers={header: value}))}"
        for header, value in handshake.headers.items()
    ]
    messages = [_value(value, Handshake(send=(value,))) for value in handshake.send]
    if headers:
        yield f"headers = {{ {', '.join(headers)} }}"
    if messages:
        yield f"send = [{', '.join(messages)}]"
    if any(item.endswith(_IN_PLACE_OF_SECRET) for item in (*headers, *messages)):
        yield "# put each secret in a file, and its path in place of FILE"


def _value(value: TextValue, alone: Handshake) -> str:
    """Write a header's value or a message. `alone` is a handshake that has nothing else."""
    if value.text is None:
        return f"{{ file = {_path(value.file)} }}" if value.file else f"{{ env = {_text(value.variable or '')} }}"
    may_be_secret = any(alone.read_secrets()) or redact(value.text, len(value.text)) != value.text
    return _IN_PLACE_OF_SECRET if may_be_secret else _text(value.text)


def _path(path: Path | str) -> str:
    # The config's paths start from its own folder.
    return _text(str(Path(path).absolute()))


def _text(text: str) -> str:
    is_literal = '"' in text and "'" not in text and text.isprintable()
    return f"'{text}'" if is_literal else json.dumps(text, ensure_ascii=False)
