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
    document = schema(Event)
    # Programs take every definition for a type of event, so the objects inside events are written in place.
    parts = {name: part for name, part in document["$defs"].items() if "type" not in part["properties"]}
    document["$defs"] = {name: _inlined(each, parts) for name, each in document["$defs"].items() if name not in parts}
    click.echo(orjson.dumps(heading | _with_other_spellings(document), option=orjson.OPT_INDENT_2))


def _inlined(node: Any, definitions: dict[str, Any]) -> Any:
    """Replace each reference with its definition."""
    match node:
        case {"$ref": reference}:
            return definitions[reference.removeprefix("#/$defs/")]
        case dict():
            return {key: _inlined(value, definitions) for key, value in node.items()}
        case list():
            return [_inlined(value, definitions) for value in node]
    return node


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
