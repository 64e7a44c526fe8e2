"""A recording opens from its index exactly as it does without one, whatever has happened to either."""

import gzip
import os
import pickle
import shutil
import time
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobtop.errors import DamagedIndex
from jobtop.history import event_store
from jobtop.history.history import FleetHistory
from jobtop.history.index import folder, model_codec, recording_index, spacing
from jobtop.history.index.model_codec import decode_model, encode_model
from jobtop.history.index.recording_index import RecordingIndex
from jobtop.model.fleet import Fleet
from jobtop.sources.base import SourceOptions
from jobtop.sources.files import resumable
from jobtop.sources.files.events import EventFileSource
from jobtop.sources.files.rotated import open_recording
from jobtop.timing.steps import run_steps
from tests.events import T0, WALL, as_lines, comparable, event, every_view, exchange, feed, fold, job, node, values
from tests.model.test_snapshot import full_fleet
from tests.recordings import write_parts
from tests.strategies import streams

EVENTS = [
    event("source", 0, name="lab"),
    *(
        each
        for second in range(100)
        for each in (node(f"n{second % 7}", ("busy", "free", "down")[second % 3], second), exchange(second, id=second))
    ),
]
MOMENTS = [T0 + second for second in (0, 9, 33, 50, 71, 99)]


@pytest.fixture(autouse=True)
def tiny_segments():
    """Make a few dozen events cross blocks, segments and volumes."""
    with (
        patch.object(event_store, "BLOCK_EVENTS", 3),
        patch.object(spacing, "SEGMENT_EVENTS", 12),
        patch.object(recording_index, "VOLUME_BYTES", 12_000),
        patch.object(resumable, "BLOCK_BYTES", 400),
        patch.object(model_codec, "_PAGE_ITEMS", 4),
    ):
        yield


class Opened:
    """A recording that has been read to its end, and how many events that took."""

    def __init__(self, path, *, uses_index=True, settings="", source=None):
        source, fleet = source or open_recording(Path(path)), Fleet()
        self.stream, self.history = fleet.add_stream(source.address, is_live=False), FleetHistory(fleet)
        self.stream.listener = self.history.append
        index = RecordingIndex(source, self.history, settings) if uses_index else None
        self.events_read = 0
        for batch in source.batches():
            self.events_read += len(batch.items)
            self.stream.apply_batch(batch, WALL)
            if index:
                index.after_batch(is_last=False)
        if index:
            index.after_batch(is_last=True)

    @property
    def was_indexed(self):
        """Whether no more was read than an end too short for a segment."""
        return self.events_read < event_store.BLOCK_EVENTS

    def at(self, moment):
        return run_steps(self.history.seek(moment)).fleet


def open_and_compare(path, moments=MOMENTS, **options):
    """Open a recording, and check it against a reading with no index."""
    opened, whole = Opened(path, **options), Opened(path, uses_index=False)
    assert (opened.history.start, opened.history.end) == (whole.history.start, whole.history.end)
    assert (opened.stream.accepted, opened.stream.rejections) == (whole.stream.accepted, whole.stream.rejections)
    assert every_view(opened.history.live) == comparable(whole.history.live)
    for moment in moments:
        assert every_view(opened.at(moment)) == comparable(whole.at(moment))
    return opened


def flushed_gzip(data, piece_bytes=700):
    """Compress as a recorder does, with a flush after each few lines."""
    compressor, output = zlib.compressobj(wbits=31), b""
    while data:
        rest = data[piece_bytes:].partition(b"\n")[2]
        output += compressor.compress(data[: len(data) - len(rest)]) + compressor.flush(zlib.Z_SYNC_FLUSH)
        data = rest
    return output + compressor.flush()


FORMS = {
    "plain": bytes,
    "BOM and CRLF": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "gzipped by a recorder": flushed_gzip,
    "gzipped afterwards": gzip.compress,
    "in two gzip members": lambda data: flushed_gzip(data[:1001]) + gzip.compress(data[1001:]),
}


def volumes():
    return sorted(Path().glob("*.idx/0*"))


@given(events=streams(min_size=40), form=st.sampled_from(list(FORMS)), order=st.randoms())
@settings(max_examples=15)
def test_every_moment_is_as_without_an_index(events, form, order):
    moments = order.sample([each["ts"] for each in events], 4)
    with TemporaryDirectory() as place:
        (path := Path(place, "night")).write_bytes(FORMS[form](as_lines(events)))
        assert open_and_compare(path, moments).events_read == len(events)
        assert open_and_compare(path, moments).events_read < len(events)


@pytest.mark.parametrize("form", FORMS)
def test_a_file_that_is_cut_anywhere_and_then_grows_is_read_only_once(form):
    data, events_read = FORMS[form](as_lines([*EVENTS[:150], {"type": "node"}, *EVENTS[150:]])), 0
    with Path("night").open("wb", buffering=0) as file:
        for end in (len(data) // 3, len(data) // 2 + 1, len(data) - 5, len(data)):
            file.write(data[file.tell() : end])
            events_read += open_and_compare("night", MOMENTS[1::3]).events_read
    assert events_read < 1.3 * len(EVENTS)
    assert Opened("night").was_indexed


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        lambda: shutil.rmtree("night.idx"),
        lambda: volumes()[0].unlink(),
        lambda: volumes()[1].unlink(),
        lambda: flip_a_byte(volumes()[1]),
        lambda: volumes()[-2].write_bytes(volumes()[-2].read_bytes()[:-9]),
        lambda: volumes()[0].write_bytes(os.urandom(5000)),
        lambda: Path("night").write_bytes(as_lines(EVENTS).replace(b'"id":50', b'"id":-5')),
        lambda: Path("night").write_bytes(as_lines(EVENTS[:120])),
    ],
    ids=["gone", "no start", "no middle", "a bit", "cut", "noise", "file edited", "file shorter"],
)
def test_an_index_that_is_missing_damaged_or_stale_is_rebuilt(damage, monkeypatch):
    monkeypatch.setattr("jobtop.history.index.fingerprints._SAMPLE_BYTES", 100)
    Path("night").write_bytes(as_lines(EVENTS))
    os.utime("night", (T0, T0))
    Opened("night")
    assert len(volumes()) > 2
    damage()
    assert not open_and_compare("night", MOMENTS[2:4]).was_indexed
    assert open_and_compare("night", MOMENTS[2:4]).was_indexed


def test_damage_that_keeps_the_files_time_is_found_when_it_is_read():
    Path("night").write_bytes(as_lines(EVENTS))
    Opened("night")
    status = (first := volumes()[0]).stat()
    with first.open("r+b") as file:
        file.seek(60)
        file.write(bytes(20))
    os.utime(first, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(DamagedIndex, match="open the file again"):
        Opened("night").at(T0 + 7)
    open_and_compare("night", MOMENTS[:2])


def test_a_copy_of_a_recording_with_its_index_needs_no_reading():
    Path("a").mkdir()
    Path("a/night").write_bytes(as_lines(EVENTS))
    Opened("a/night")
    shutil.copytree("a", "b", copy_function=shutil.copy)
    assert open_and_compare("b/night", MOMENTS[2:3]).was_indexed


def test_an_index_is_private_and_other_settings_get_their_own_in_the_cache():
    Path("night").write_bytes(as_lines(EVENTS))
    assert [Opened("night", settings=each).was_indexed for each in ("", "slow", "", "slow")] == [
        False,
        False,
        True,
        True,
    ]
    [cached] = Path("xdg_cache_home/jobtop/indexes").iterdir()
    assert {path.stat().st_mode & 0o777 for path in (cached, Path("night.idx"))} == {0o700}
    os.utime(cached / "lock", (time.time() - 15 * 86400,) * 2)
    Opened("night", settings="keep")
    assert not cached.exists()


def test_a_nearly_full_disk_gets_no_index(monkeypatch):
    monkeypatch.setattr(folder, "SPARE_BYTES", 2**62)
    Path("night").write_bytes(as_lines(EVENTS))
    open_and_compare("night", MOMENTS[2:3])
    assert list(Path().iterdir()) == [Path("night")]


def test_a_second_reader_leaves_the_writing_to_the_first():
    Path("night").write_bytes(as_lines(EVENTS))
    (first := folder.IndexFolder(Path("night.idx"))).lock()
    open_and_compare("night", MOMENTS[2:3])
    first.unlock()
    assert volumes() == []


def test_rotation_keeps_the_index_and_deleting_the_oldest_parts_shrinks_it():
    parts = write_parts("night.jsonl.gz", EVENTS, part_events=30)
    held = [part.rename(f"held{index}") for index, part in enumerate(parts[3:])]
    parts[2].rename("night.jsonl.gz")
    Opened("night.jsonl.gz")
    Path("night.jsonl.gz").rename(parts[2])
    for file, part in zip(held, parts[3:], strict=True):
        file.rename(part)
    later = open_and_compare("night.jsonl.gz", MOMENTS[1::2])
    assert 0 < later.events_read < Opened("night.jsonl.gz", uses_index=False).events_read - 90

    before = volumes()
    for part in parts[:4]:
        part.unlink()
    opened, whole = Opened("night.jsonl.gz"), Opened("night.jsonl.gz", uses_index=False)
    assert (opened.was_indexed, opened.history.start) == (True, whole.history.start)
    assert set(volumes()) < set(before)
    for moment in (whole.history.start, T0 + 80):
        assert values(opened.at(moment), "nodes", "state") == values(whole.at(moment), "nodes", "state")


def test_a_missing_part_is_a_gap_that_says_so():
    parts = write_parts("night.jsonl", EVENTS, part_events=60)
    Opened("night.jsonl")
    parts[1].unlink()
    opened = open_and_compare("night.jsonl", MOMENTS[2::2])
    assert [opened.at(T0 + second).clusters["lab"].links["nodes"].reason for second in (20, 45, 70)] == [
        *(None, "not recorded", None)
    ]
    assert opened.history.live.clusters["lab"].activity.total.unseen == 30
    assert list(opened.stream.rejections) == ["the part after this one is missing; the next goes on after a gap"]
    assert Opened("night.jsonl").was_indexed


def test_one_part_alone_does_not_disturb_the_index_of_all():
    write_parts("night.jsonl", EVENTS, part_events=60)
    Opened("night.jsonl")
    alone = Opened("", source=EventFileSource("night.jsonl", SourceOptions()))
    assert (alone.history.start > T0 + 80, Opened("night.jsonl").was_indexed) == (True, True)


def test_a_full_model_is_saved_exactly_and_shares_its_pages_with_the_next():
    fleet, disk = full_fleet(), []
    feed(fleet.streams[0], *(job(number, state="running", nodes=["n1"]) for number in range(100, 140)))

    def write(page):
        disk.append(page)
        return len(disk) - 1

    _, pages = encode_model(fleet, None, {}, write)
    first_count = len(disk)
    feed(fleet.streams[0], job(139, state="failed"))
    data, _ = encode_model(fleet, "extra", pages, write)
    assert len(disk) - first_count < first_count / 4
    restored, extra, _ = decode_model(data, fleet, {}, disk.__getitem__)
    for each in (fleet, restored):
        feed(each.streams[0], event("sync", stage="end"), exchange(300, id="p"), job(120, nodes=["n1"]))
    assert (every_view(restored), restored.version, extra) == (every_view(fleet), fleet.version, "extra")


@pytest.mark.parametrize("function", [os.mkdir, Path.mkdir, model_codec.encode_model])
def test_a_forged_keyframe_can_call_nothing(function):
    class Forged:
        def __reduce__(self):
            return function, ("made",)

    with pytest.raises(pickle.UnpicklingError, match="no part of the model"):
        decode_model(pickle.dumps(Forged()), fold(), {}, bytes)
    assert not Path("made").exists()


def test_a_rotation_does_not_stop_the_indexing_of_earlier_parts():
    write_parts("night.jsonl", EVENTS, part_events=20)
    source = open_recording(Path("night.jsonl"))
    read_batches = source.batches

    def rotate_and_read():
        write_parts("night.jsonl", [event("source", 200, name="lab")], part_events=20, may_continue=True)
        return read_batches()

    source.batches = rotate_and_read
    Opened("night.jsonl", source=source)
    assert open_and_compare("night.jsonl").events_read < Opened("night.jsonl", uses_index=False).events_read / 4
