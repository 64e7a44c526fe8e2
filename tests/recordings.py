"""Makes recordings in the test's own process, with the recorder's encoder and files."""

from pathlib import Path

from jobtop.model.fleet import Fleet
from jobtop.recording.encoder import RecordingEncoder, encode_lines
from jobtop.recording.rotation import RotatingFile
from jobtop.sources.files.rotated import open_recording
from tests.events import feed


def write_parts(path, events, part_events, *, may_continue=False):
    """Record events with a new part after each so many, and return all of the recording's files."""
    files = RotatingFile(Path(path), None, False, lambda: False, may_continue=may_continue)
    fleet = Fleet()
    stream, encoder = fleet.add_stream("test", is_live=False), RecordingEncoder(fleet, files.continues)

    def write(recorded):
        files.write(b"".join(encode_lines(recorded)))

    stream.listener = lambda *applied: write(encoder.events_for(*applied))
    for start in range(0, len(events), part_events):
        if start:
            files.rotate()
            write(encoder.opening_events(fleet))
        feed(stream, *events[start : start + part_events])
        write(encoder.closing_events())
    files.close()
    return [Path(file) for file in open_recording(Path(path)).files]
