import gzip
import json
import zlib
from pathlib import Path

import pytest

from jobtop.model.fleet import Fleet
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.files import resumable
from jobtop.sources.files.lines import split_lines
from jobtop.sources.registry import open_source
from jobtop.views.health import cut_recording_warnings
from tests.events import as_lines, every_view, fold, node, small_cluster, states

EVENTS = small_cluster()
LINES = as_lines(EVENTS)
BOM = b"\xef\xbb\xbf"


async def read(content):
    Path("events").write_bytes(content)
    session = Session(Fleet(), [(None, open_source("events", SourceOptions()))])
    async with session.running():
        assert await session.until(lambda: session.readers[0].stream.has_ended, 30)
    return session.fleet


def causes(fleet):
    return list(map(str, fleet.streams[0].rejections.values()))


@pytest.mark.parametrize("block_bytes", [7, 2**18])
@pytest.mark.parametrize(
    "content",
    [
        pytest.param(LINES.rstrip(), id="no last newline"),
        pytest.param(BOM + LINES.replace(b"\n", b"\r\n \r\n"), id="BOM, CRLF, blank lines"),
        pytest.param(LINES.replace(b"\n", b"\r"), id="CR"),
        pytest.param(json.dumps(EVENTS).encode(), id="array"),
        pytest.param(
            BOM + b"\r\n" + json.dumps(EVENTS, indent=2).encode().replace(b"\n", b"\r\n"), id="indented array"
        ),
        pytest.param(as_lines([EVENTS[:5], EVENTS[5:]]), id="an array on each line"),
        pytest.param(gzip.compress(BOM + LINES), id="gzip"),
        pytest.param(gzip.compress(json.dumps(EVENTS, indent=1).encode()), id="gzipped array"),
    ],
)
async def test_every_form_of_a_file_reads_the_same(content, block_bytes, monkeypatch):
    monkeypatch.setattr(resumable, "BLOCK_BYTES", block_bytes)
    fleet = await read(content)
    assert causes(fleet) == []
    assert every_view(fleet) == every_view(fold(*EVENTS))


async def test_a_bad_line_is_named_by_its_number_and_loses_nothing_else():
    fleet = await read(b"[INFO] starting\n\n" + as_lines([node("a", "hot"), node("a", "busy")]))
    assert [cause.split(":")[0] for cause in causes(fleet)] == ["line 1", "line 3"]
    assert states(fleet)["busy"] == (1, 1)


def test_a_line_end_that_is_split_between_two_reads_counts_once():
    found = [line for lines in split_lines([b"a\r", b"\n\xc3", b"\x85\r"]) for line in lines]
    assert found == [b"a", "Å".encode()]


async def test_a_bad_event_in_an_array_is_named_by_its_position():
    fleet = await read(json.dumps([node("a", "busy"), node("b", "hot")], indent=2).encode())
    assert causes(fleet)[0].startswith("event 2: node.state")


async def test_an_array_that_was_cut_short_keeps_its_whole_events():
    fleet = await read(b"[\n" + as_lines([node(n, "busy") for n in range(3)]).replace(b"\n", b",\n") + b'{"ty')
    assert (states(fleet)["busy"], len(causes(fleet))) == ((3, 3), 1)


async def test_a_gzip_file_that_was_cut_short_keeps_what_it_has_and_says_so():
    fleet = await read(gzip.compress(LINES)[:-4])
    assert fleet.streams[0].accepted == len(EVENTS)
    assert "cut short" in causes(fleet)[0]


def mark(stage):
    return as_lines([{"type": "recording", "stage": stage}])


def unfinished_gzip(content):
    compressor = zlib.compressobj(wbits=31)
    return compressor.compress(content) + compressor.flush(zlib.Z_SYNC_FLUSH)


@pytest.mark.parametrize("pack", [bytes, unfinished_gzip])
@pytest.mark.parametrize("half_line", [b"", b'{"type":"no'])
async def test_a_cut_recording_gets_its_warning_and_no_rejection(pack, half_line):
    fleet = await read(pack(mark("begin") + LINES + half_line))
    assert (causes(fleet), len(list(cut_recording_warnings(fleet))), fleet.streams[0].accepted) == (
        [],
        1,
        len(EVENTS) + 1,
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(LINES + b'{"type":"no', "expected JSON", id="not a recording"),
        pytest.param(unfinished_gzip(mark("begin") + LINES + mark("end")), "cut short", id="cut after its end"),
        pytest.param(mark("begin") + b'{"type":"no\n', "expected JSON", id="a whole bad line"),
        pytest.param(mark("begin") + b'{"type":"no\n' + LINES, "expected JSON", id="a bad line in the middle"),
        pytest.param(unfinished_gzip(mark("begin") + LINES) + b"\xff" * 99, "damaged", id="damaged"),
        pytest.param(gzip.compress(mark("begin") + LINES)[:-8] + bytes(8), "data check", id="a wrong checksum"),
    ],
)
async def test_any_other_break_is_a_rejection(content, cause, monkeypatch):
    monkeypatch.setattr(resumable, "BLOCK_BYTES", 7)
    [found] = causes(await read(content))
    assert cause in found


async def test_a_line_over_the_limit_is_rejected_alone(monkeypatch):
    for module in ("lines", "events"):
        monkeypatch.setattr(f"jobtop.sources.files.{module}.MAX_FRAME_BYTES", 2**18)
    fleet = await read(b"x" * 2**20 + b"\n" + as_lines([node("a", "busy")]))
    assert causes(fleet) == ["line 1: longer than the limit of 64 MiB"]
    assert states(fleet)["busy"] == (1, 1)
