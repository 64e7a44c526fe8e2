"""Reads a recording into a history with no session, for work in a child process."""

import time
from math import inf
from pathlib import Path

from jobtop.history.history import FleetHistory
from jobtop.history.index.recording_index import RecordingIndex
from jobtop.model.fleet import Fleet
from jobtop.sources.files.rotated import open_recording

_ATTEMPTS = 3


def read_recording(path: Path, until: float = inf) -> FleetHistory:
    """Return the history of all the parts of a recording, at least up to a moment, and extend its index that far."""
    for _ in range(_ATTEMPTS):
        source, fleet = open_recording(path), Fleet()
        stream, history = fleet.add_stream(source.address, is_live=False), FleetHistory(fleet)
        stream.listener = history.append
        index = RecordingIndex(source, history)
        # From here on the index notices a rotation, but one may have come since the files were listed.
        if open_recording(path).files != source.files:
            continue
        for batch in source.batches():
            stream.apply_batch(batch, time.time())
            index.after_batch(is_last=False)
            if history.end > until or index.is_outdated:
                break
        index.after_batch(is_last=True)
        if not (index.is_outdated or index.has_file_been_replaced):
            return history
    raise OSError(f"{path} is rotated faster than it can be read")
