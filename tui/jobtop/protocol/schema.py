"""Builds the JSON Schema of an event from the types in `events`, and from their docstrings."""

import ast
import inspect
from itertools import pairwise
from typing import Any

import msgspec

from jobtop.protocol import events

_TYPE_DESCRIPTION = "Which kind of event this is."


def event_schema() -> dict[str, Any]:
    """Return the schema, which has a definition for each type of event."""
    document = msgspec.json.schema(events.Event)
    definitions = document["$defs"]
    docstrings = _field_docstrings()
    for name, definition in definitions.items():
        _describe_fields(definition, getattr(events, name), docstrings)
    # Programs take every definition for a type of event, so the objects inside events are written in place.
    nested = {name: each for name, each in definitions.items() if "type" not in each["properties"]}
    document["$defs"] = {
        name: _inlined(_with_other_spellings(each), nested) for name, each in definitions.items() if name not in nested
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"A jobtop event, protocol {events.PROTOCOL_VERSION}",
        "description": (
            "In a node, job, process or phase, an absent field keeps its value, and null clears it. "
            "jobtop also reads enums in any letter case, and cuts text that is too long."
        ),
        **document,
    }


def _field_docstrings() -> dict[str, dict[str, str]]:
    """Return the docstrings in `events`, by class and field. Python discards them, so they are read from the source."""
    classes = [node for node in ast.parse(inspect.getsource(events)).body if isinstance(node, ast.ClassDef)]
    docstrings: dict[str, dict[str, str]] = {each.name: {} for each in classes}
    for each in classes:
        for statements in pairwise(each.body):
            match statements:
                case ast.AnnAssign(target=ast.Name(id=field)), ast.Expr(value=ast.Constant(value=str(text))):
                    docstrings[each.name][field] = " ".join(text.split())
    return docstrings


def _describe_fields(definition: dict[str, Any], kind: type, docstrings: dict[str, dict[str, str]]) -> None:
    """Give each property of a class's definition the docstring of its field, which may be inherited."""
    descriptions = {"type": _TYPE_DESCRIPTION}
    for ancestor in reversed(kind.__mro__):
        descriptions |= docstrings.get(ancestor.__name__, {})
    properties = definition["properties"]
    for field, schema in properties.items():
        unit = " In epoch seconds." if any(map(_is_time, schema.get("anyOf", [schema]))) else ""
        properties[field] = {"description": descriptions[field] + unit, **schema}


def _is_time(schema: dict[str, Any]) -> bool:
    return (schema.get("minimum"), schema.get("maximum")) == (0, events.MAX_EPOCH_S)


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
        case {"type": "number"} if _is_time(node):
            return node | {"type": ["number", "string"], "format": "date-time"}
        case {"propertyNames": {"maxLength": events.MAX_LABEL_NAME_CHARS}}:
            value = {"maxLength": events.MAX_LABEL_VALUE_CHARS}
            return node | {"additionalProperties": value, "description": "Labels. Any value is kept as text."}
        case {"additionalProperties": False}:
            return _with_other_spellings({key: value for key, value in node.items() if key != "additionalProperties"})
        case dict():
            return {key: _with_other_spellings(value) for key, value in node.items()}
        case list():
            return [_with_other_spellings(value) for value in node]
    return node
