"""`jobtop schema`: prints the JSON Schema of an event."""

from typing import Any

import click
import orjson
from msgspec.json import schema

from jobtop.protocol.events import MAX_EPOCH_S, MAX_LABEL_NAME_CHARS, MAX_LABEL_VALUE_CHARS, PROTOCOL_VERSION, Event


@click.command()
def command() -> None:
    """Print the JSON Schema of one event.

    \b
    jobtop schema > jobtop-event.schema.json
    """
    heading = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"A jobtop event, protocol {PROTOCOL_VERSION}",
        "description": "jobtop also reads enums in any letter case, and cuts text that is too long.",
    }
    click.echo(orjson.dumps(heading | _with_other_spellings(schema(Event)), option=orjson.OPT_INDENT_2))


def _with_other_spellings(node: Any) -> Any:
    """Widen the stored types: an id or a text may be an integer, a time RFC 3339, and an event may have more fields."""
    match node:
        case {"type": "string", "maxLength": _}:
            return node | {"type": ["string", "integer"]}
        case {"type": "number", "maximum": limit} if limit == MAX_EPOCH_S:
            return node | {"type": ["number", "string"], "format": "date-time"}
        case {"propertyNames": {"maxLength": limit}} if limit == MAX_LABEL_NAME_CHARS:
            value = {"maxLength": MAX_LABEL_VALUE_CHARS}
            return node | {"additionalProperties": value, "description": "Labels. Any value is kept as text."}
        case {"additionalProperties": False}:
            return _with_other_spellings({key: value for key, value in node.items() if key != "additionalProperties"})
        case dict():
            return {key: _with_other_spellings(value) for key, value in node.items()}
        case list():
            return list(map(_with_other_spellings, node))
    return node
