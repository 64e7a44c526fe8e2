"""The JSON Schema of an event."""

import gzip

import orjson
import pytest
from jsonschema import Draft202012Validator

from jobtop.protocol.events import EVENT_TYPES
from jobtop.protocol.schema import event_schema
from jobtop.protocol.validation import validate_events
from tests.events import DATA, node

SCHEMA = event_schema()
UNITS = {"_bytes_per_s": "bytes a second", "_bytes": "bytes", "_s": "seconds", "_percent": "percent", "_w": "watts"}


def fields_in(schema):
    """Yield the name and schema of every field, at any depth."""
    if isinstance(schema, dict):
        yield from schema.get("properties", {}).items()
        schema = list(schema.values())
    if isinstance(schema, list):
        for child in schema:
            yield from fields_in(child)


def test_the_schema_admits_a_recording_and_refuses_what_jobtop_does():
    Draft202012Validator.check_schema(SCHEMA)
    is_valid = Draft202012Validator(SCHEMA).is_valid
    recorded = gzip.decompress((DATA / "recording-1.jsonl.gz").read_bytes()).splitlines()[:300]
    assert all(is_valid(orjson.loads(line)) for line in recorded)
    assert is_valid({"type": "job", "id": 42, "ts": "2026-03-01T14:05:00Z", "novel": 1})
    wrong = [{"type": "job"}, node("n", "idle"), {"type": "exchange", "elapsed_s": -1}, {"type": "tick", "at": 2e12}]
    assert not any(map(is_valid, wrong))


@pytest.mark.parametrize(
    "event",
    [
        {"type": "node", "id": 1, "gpu_devices": [{"id": 0}]},
        {"type": "job", "id": 1, "earlier_runs": [{"started": "2026-03-01T14:05:00Z", "ended": 2e9}]},
    ],
)
def test_like_jobtop_it_takes_no_other_spelling_inside_an_object(event):
    ignored = []
    validate_events([event], lambda _, field: ignored.append(field))
    assert ignored and not Draft202012Validator(SCHEMA).is_valid(event)


def test_every_event_and_every_field_has_a_description():
    assert [name for name, each in SCHEMA["$defs"].items() if each["description"]] == [
        kind.__name__ for kind in EVENT_TYPES.values()
    ]
    fields = list(fields_in(SCHEMA))
    assert {"ts", "rss_bytes", "busy_percent", "never_starts"} <= dict(fields).keys()
    assert [name for name, field in fields if not field.get("description")] == []


def test_a_description_gives_the_unit():
    for name, field in fields_in(SCHEMA):
        unit = next((unit for suffix, unit in UNITS.items() if name.endswith(suffix)), "")
        assert unit in field["description"], name
    assert "epoch seconds" in SCHEMA["$defs"]["Job"]["properties"]["started"]["description"]
