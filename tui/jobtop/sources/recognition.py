"""Tells from the start of a file what it holds."""

import re
from typing import Literal

from jobtop.model.events import EVENT_TYPES
from jobtop.model.framing import BOM

Kind = Literal["events", "ducc log", "ducc processes", "profile"]
HEAD_BYTES = 2**16
PROCESS_FILE_NAME = "job-processes-data.json.gz"

_KIND_BY_NAME: dict[str, Kind] = {"or.mon": "ducc log", PROCESS_FILE_NAME: "ducc processes"}
_EVENT = rb'"type"\s*:\s*"(?:%s)"' % "|".join(EVENT_TYPES).encode()
_SIGNS: dict[Kind, bytes] = {
    "ducc processes": rb'\A\{\s*"\d+"\s*:\s*\{',
    "events": _EVENT + rb"|\A\[\s*\{",
    "profile": rb'(?s)\A\{.*"(?:phases|taskId)"\s*:',
    "ducc log": rb"(?:^|[\r\n])[ \t]*\d\d? +\S+ +\d{4} +\d\d:\d\d:\d\d[,.]\d{3}\s+[A-Z]{4,5}\s",
}


def kind_of(head: bytes, name: str = "") -> Kind | None:
    """The name counts only for a file that has just been begun, and so shows nothing yet."""
    head = head[:HEAD_BYTES].removeprefix(BOM).lstrip()
    found = next((kind for kind, sign in _SIGNS.items() if re.search(sign, head, re.IGNORECASE)), None)
    return found or _KIND_BY_NAME.get(name.lower())
