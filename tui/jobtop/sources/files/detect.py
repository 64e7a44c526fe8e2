"""Tells from the start of a file what it holds."""

import re
from typing import Literal

from jobtop.protocol.events import EVENT_TYPES
from jobtop.protocol.framing import BOM

FileKind = Literal["events", "ducc log", "ducc processes", "profile"]
HEAD_BYTES = 2**16
PROCESS_FILE_NAME = "job-processes-data.json.gz"

_KIND_BY_NAME: dict[str, FileKind] = {"or.mon": "ducc log", PROCESS_FILE_NAME: "ducc processes"}
_EVENT = rb'"type"\s*:\s*"(?:%s)"' % "|".join(EVENT_TYPES).encode()
_SIGNATURES: dict[FileKind, bytes] = {
    "ducc processes": rb'\A\{\s*"\d+"\s*:\s*\{',
    "events": _EVENT + rb"|\A\[\s*\{",
    "profile": rb'(?s)\A\{.*"(?:phases|taskId)"\s*:',
    "ducc log": rb"(?:^|[\r\n])[ \t]*\d\d? +\S+ +\d{4} +\d\d:\d\d:\d\d[,.]\d{3}\s+[A-Z]{4,5}\s",
}


def detect_kind(head: bytes, name: str = "") -> FileKind | None:
    """The name counts only for a file that has just been begun, and so shows nothing yet."""
    head = head[:HEAD_BYTES].removeprefix(BOM).lstrip()
    found = next((kind for kind, sign in _SIGNATURES.items() if re.search(sign, head, re.IGNORECASE)), None)
    return found or _KIND_BY_NAME.get(name.lower())
