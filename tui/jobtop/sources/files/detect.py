"""Detects what a file holds from its first bytes. A file of no known kind is read as events."""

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
    # A DUCC job's processes by number: {"17": {...
    "ducc processes": rb'\A\{\s*"\d+"\s*:\s*\{',
    # Protocol events: "type": "node" anywhere, or an array of objects.
    "events": _EVENT + rb"|\A\[\s*\{",
    # A DCWoRMS profile of a job's phases: {"taskId": "solve", "phases": [... It is one object, and not JSON Lines.
    "profile": rb'(?s)\A\{(?![^\r\n]*\}[ \t]*[\r\n]\s*\{).*"(?:phases|taskId)"\s*:',
    # A line of DUCC's or.mon: 19 Dec 2013 10:15:02,123  INFO ...
    "ducc log": rb"(?:^|[\r\n])[ \t]*\d\d? +\S+ +\d{4} +\d\d:\d\d:\d\d[,.]\d{3}\s+[A-Z]{4,5}\s",
}
"""The first that matches decides, since the text in one kind of file may look like a later kind."""


def detect_kind(head: bytes, name: str = "") -> FileKind | None:
    """Return the kind of a file that starts with `head`, or None if nothing shows it.

    The name counts only when the content does not decide, as in a file that has just been created.
    """
    head = head[:HEAD_BYTES].removeprefix(BOM).lstrip()
    for kind, signature in _SIGNATURES.items():
        if re.search(signature, head, re.IGNORECASE):
            return kind
    return _KIND_BY_NAME.get(name.lower())
