"""Reading a file that other processes append events to."""

import os

from jobtop.report import append_reader
from jobtop.report.append_reader import AppendedEventReader


def test_the_reader_waits_for_half_a_line_and_counts_what_it_must_skip(tmp_path, monkeypatch):
    monkeypatch.setattr(append_reader, "MAX_UNREAD_BYTES", 2**20)
    reader = AppendedEventReader(os.open(tmp_path / "events", os.O_RDWR | os.O_CREAT))
    with (tmp_path / "events").open("ab", buffering=0) as writer:
        writer.write(b'{"a":')
        assert reader.read().parse().items == []
        writer.write(b"1}\n")
        assert reader.read().parse().items == [{"a": 1}]
        writer.write(b'{"b": "%s"}\n' % (b"x" * 1000) * 3000)
    kept = [item for lines in reader.read_final() for item in lines.parse().items]
    assert (len(kept) + reader.dropped, reader.dropped > 1000) == (3000, True)
    assert all(item == {"b": "x" * 1000} for item in kept)
