"""`jobtop schema`."""

import gzip

import orjson
from jsonschema import Draft202012Validator

from tests.events import DATA, node
from tests.servers import jobtop


def test_the_schema_admits_a_recording_and_refuses_what_jobtop_does():
    schema = orjson.loads(jobtop("schema").stdout)
    Draft202012Validator.check_schema(schema)
    is_valid = Draft202012Validator(schema).is_valid
    recorded = gzip.decompress((DATA / "recording-1.jsonl.gz").read_bytes()).splitlines()[:300]
    assert all(is_valid(orjson.loads(line)) for line in recorded)
    assert is_valid({"type": "job", "id": 42, "ts": "2026-03-01T14:05:00Z", "novel": 1})
    wrong = [{"type": "job"}, node("n", "idle"), {"type": "exchange", "elapsed_s": -1}, {"type": "tick", "at": 2e12}]
    assert not any(map(is_valid, wrong))
