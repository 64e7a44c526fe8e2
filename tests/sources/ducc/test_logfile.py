"""DUCC's or.mon: its lines, pairing them into exchanges, and following the file."""

import gzip
import subprocess
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.protocol.framing import BOM
from jobtop.sources.base import SourceOptions
from jobtop.sources.ducc.logfile import tail
from jobtop.sources.ducc.logfile.translator import LogTranslator
from jobtop.sources.files import blocks
from jobtop.sources.files.events import EventFileSource
from jobtop.sources.registry import open_source
from tests.events import as_lines, every_view, fold, rows, small_cluster
from tests.servers import exported, jobtop
from tests.sources.harness import read_to_end, running_source
from tests.terminal import JOBTOP, Terminal

SAMPLE = Path(__file__).with_name("or.mon")
LINES = SAMPLE.read_bytes()
FIRST_START = 1394010902.118
ROWS = [
    ("41", "RmStateDuccEvent", "receive", "ok", 12.413, True),
    ("42", "JdStateDuccEvent", "receive", "ok", 0.041, False),
    ("43", "SubmitJobDuccEvent", "reply", "ok", 0.238, False),
    ("44", "NodeInventoryUpdateDuccEvent", "receive", "ok", 0.002, False),
    ("45", "NodeInventoryUpdateDuccEvent", "receive", "error", 0.5, False),
    (None, "Xmon", None, "error", None, False),
    (None, None, None, "ok", None, False),
    ("46", "CancelJobDuccEvent", "receive", "lost", None, False),
    ("0", "SmStateDuccEvent", "receive", "ok", 0.004, False),
    ("1", "JdStateDuccEvent", "receive", "open", 20.002, True),
    ("2", "JdStateDuccEvent", "receive", "ok", 0.002, False),
]
COLUMNS = "id name direction status elapsed_s slow"


def line(at_s, seq, life, event="RmStateDuccEvent", day="05 Mar 2014"):
    minutes, seconds = divmod(at_s, 60)
    clock = f"{int(minutes // 60):02}:{int(minutes % 60):02}:{seconds:06.3f}".replace(".", ",")
    return f"{day} {clock}  INFO XM.Xmon - log     N/A seq:{seq:06} life:{life} event:{event}\n".encode()


def start_and_end(at_s, seq):
    return line(at_s, seq, "Start") + line(at_s + 1, seq, "Ended")


def fold_lines(*lines, zone=None):
    translator = LogTranslator(zone)
    for each in lines:
        translator.add_line(each)
    return fold(*translator.release(is_final=True).items)


def outcomes(*lines, zone=None):
    return [(row["id"], row["status"], row["elapsed_s"]) for row in rows(fold_lines(*lines, zone=zone), "exchanges")]


async def read(content, name="anything"):
    Path(name).write_bytes(content)
    return await read_to_end(name)


async def test_every_line_form_gives_one_row_for_each_exchange():
    harness = await read(LINES)
    assert (harness.table("exchanges", COLUMNS), harness.causes) == (ROWS, [])
    assert harness.table("exchanges", "started")[0] == FIRST_START
    assert harness.table("exchanges", "details", "job:42") == [
        "id:42 state:Running threads:8 wi.fetched:230 wi.completed:212 wi.error:1"
    ]
    assert harness.table("exchanges", "id", "node:n3") == ["45"]
    warnings = list(filter(None, harness.table("exchanges", "warning")))
    assert warnings == ["empty map?", "id:43 state:null", "dsr:null"]
    jobs = harness.table("jobs", "id state detail work_done work_error")
    assert jobs == [("42", "running", "Running", 212, 1), ("43", None, None, None, None)]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(BOM + LINES.replace(b"\n", b" \r\n\r\n"), id="BOM, CRLF, blank lines"),
        pytest.param(b"\n  " + LINES.replace(b"\n", b"\n\t").rstrip(), id="indented, no last newline"),
        pytest.param(b"\tat org.example.A.b(A.java:1)\n" + LINES, id="begins inside a stack trace"),
        pytest.param(b"\tat org.example.A.b(A.java:1)\r" + LINES.replace(b"\n", b"\r"), id="CR"),
        pytest.param(LINES.replace(b"Mar", "mär.".encode()), id="German"),
        pytest.param(gzip.compress(LINES), id="gzip"),
    ],
)
async def test_ordinary_variants_read_the_same(content, monkeypatch):
    expected = every_view((await read(LINES)).fleet)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 50)
    harness = await read(content)
    assert (every_view(harness.fleet), harness.causes) == (expected, [])


@pytest.mark.parametrize("recased", [LINES.upper(), LINES.lower()], ids=["upper", "lower"])
async def test_letter_case_changes_only_the_names(recased):
    harness = await read(recased)
    assert harness.table("exchanges", "direction status elapsed_s slow") == [row[2:] for row in ROWS]
    assert harness.table("jobs", "state work_done")[0] == ("running", 212)


def test_a_warning_wins_over_the_timestamps_whatever_its_life_says():
    for life in ("Timer", "Ended"):
        lines = line(0, 1, "Start"), line(2, 1, "Ended"), line(2, 1, life, "RmStateDuccEvent elapsed:10001")
        assert outcomes(*lines) == [("1", "ok", 10.001)]


def test_timer_without_elapsed_is_a_closing_line():
    assert outcomes(line(0, 1, "Start"), line(2, 1, "Timer")) == [("1", "ok", 2)]


def test_a_failed_exchange_that_was_slow_stays_failed():
    lines = line(0, 1, "Start"), line(11, 1, "Error"), line(11, 1, "Timer", "X elapsed:11002")
    assert outcomes(*lines) == [("1", "error", 11.002)]


def test_an_exchange_whose_start_is_in_an_older_file_is_still_one_row():
    warning = "X elapsed:15000"
    lines = line(20, 7, "Timer", warning), line(21, 8, "Ended"), line(21, 8, "Timer", warning), line(22, 9, "Ended")
    assert outcomes(*lines) == [("7", "ok", 15), ("8", "ok", 15), ("9", "ok", None)]


def test_numbers_logged_out_of_order_are_no_restart():
    lines = line(0, 6, "Start"), line(0.001, 5, "Start"), line(1, 6, "Ended"), line(1.001, 5, "Ended")
    assert outcomes(*lines) == [("6", "ok", 1), ("5", "ok", 1)]


def test_a_number_that_is_used_again_after_a_restart_is_a_new_exchange():
    lines = line(0, 0, "Start"), line(1, 1, "Start"), line(60, 0, "Start"), line(62, 0, "Ended")
    assert outcomes(*lines) == [("0", "lost", None), ("1", "lost", None), ("0", "ok", 2)]


def test_a_request_that_never_closes_is_lost_after_an_hour_but_a_message_stays_open():
    lines = line(0, 1, "Start", "SubmitJobDuccEvent"), line(0, 2, "Start"), line(3601, 3, "Start")
    assert [row[1] for row in outcomes(*lines)] == ["lost", "open", "open"]


def test_an_exchange_across_the_end_of_summer_time_keeps_its_length():
    day = "26 Oct 2014"
    lines = line(3 * 3600 - 1, 1, "Start", day=day), line(2 * 3600 + 2, 1, "Ended", day=day)
    assert outcomes(*lines, zone=ZoneInfo("Europe/Paris")) == [("1", "ok", 3)]


@given(st.lists(st.lists(st.integers(0, 30_000), min_size=1, max_size=15), min_size=1, max_size=3))
def test_any_interleaving_over_any_restarts_gives_each_exchange_its_duration(runs):
    timed, expected = [], []
    for run, durations_ms in enumerate(runs):
        for seq, ms in enumerate(durations_ms):
            start = run * 100 + seq
            timed += [(start, line(start, seq, "Start")), (start + ms / 1000, line(start + ms / 1000, seq, "Ended"))]
            if ms > 10_000:
                timed.append((start + ms / 1000 + 0.5, line(start + ms / 1000, seq, "Timer", f"X elapsed:{ms + 1}")))
            expected.append((str(seq), "ok", (ms + (ms > 10_000)) / 1000))
    assert outcomes(*(text for _, text in sorted(timed, key=lambda pair: pair[0]))) == expected


async def test_a_bad_line_is_named_and_loses_nothing_else():
    bad = [b"half a li\xff\n", line(5, 2, "Dozing"), line(5, 2, "Start", day="05 Xyz 2014")]
    harness = await read(
        b"".join([line(0, 1, "Start"), *bad, line(5, 2, "Start", day="31 Feb 2014"), line(9, 1, "Ended")])
    )
    assert harness.table("exchanges", "elapsed_s") == [9]
    assert [cause[:22] for cause in harness.causes] == [
        "line 2: expected a lin",
        "line 3: expected seq:N",
        "line 4: unknown month ",
        "line 5: no such date o",
    ]


async def test_an_archive_that_was_cut_short_keeps_its_rows_and_says_so():
    harness = await read(gzip.compress(LINES)[:-4])
    assert (harness.table("exchanges", COLUMNS), "cut short" in harness.causes[0]) == (ROWS, True)


def test_an_ordinary_log_is_refused_with_the_name_of_the_right_one():
    Path("or.log").write_text("05 Mar 2014 09:15:02,118  INFO OR.StateManager - reconcile      42 done\n")
    done = jobtop("export", "or.log", "--view", "exchanges")
    assert (done.returncode, "or.mon, not or.log" in done.stderr) == (1, True)


def test_a_log_that_has_just_been_rotated_points_to_the_older_one():
    Path("or.mon").touch()
    done = jobtop("export", "or.mon", "--view", "exchanges")
    assert (done.returncode, "empty; after a rotation, the older lines are in or.mon.1" in done.stderr) == (1, True)


def test_events_are_events_whatever_the_name_and_whatever_they_quote():
    Path("or.mon").write_bytes(line(0, 1, "Start") + as_lines([{"taskId": 1, "phases": [], **small_cluster()[1]}]))
    assert type(open_source("or.mon", SourceOptions())) is EventFileSource


def test_export_reads_it_to_its_end_from_a_file_or_a_gzipped_pipe_in_any_zone():
    assert exported(SAMPLE, "--view", "exchanges", env={"TZ": "Asia/Tokyo"})[0]["started"] == FIRST_START - 9 * 3600
    arguments = "export - --view exchanges --format csv --columns started,elapsed_s --timezone america/new_york"
    piped = subprocess.check_output([JOBTOP, *arguments.split()], input=gzip.compress(LINES), timeout=90).split()
    assert (len(piped), piped[1]) == (len(ROWS) + 1, f"{FIRST_START + 5 * 3600},12.413".encode())


def append(content, name="or.mon"):
    with Path(name).open("ab") as out:
        out.write(content)


@pytest.fixture
def quick_follow(monkeypatch):
    monkeypatch.setattr(tail, "FOLLOW_EVERY_S", 0.01)
    monkeypatch.setattr(tail, "GONE_AFTER_S", 0.05)


async def test_it_is_followed_from_empty_through_half_lines_and_rotations(quick_follow):
    append(b"")
    async with running_source("or.mon", follows_files=True) as harness:
        append(line(0, 1, "Start") + line(1, 2, "Start")[:50])
        await harness.wait_for_rows("exchanges", "id status", [("1", "open")])
        append(line(1, 2, "Start")[50:])
        await harness.wait_for_rows("exchanges", "id", ["1", "2"])
        append(line(2, 2, "Ended"))
        Path("or.mon").rename("or.mon.2")
        assert "No such file" in await harness.wait_for_link("jobs", "down")
        append(line(12, 1, "Ended"), "or.mon.1")
        append(line(12, 1, "Timer", "X elapsed:12001") + start_and_end(13, 3))
        await harness.wait_for_rows(
            "exchanges", "id status elapsed_s", [("1", "ok", 12.001), ("2", "ok", 1), ("3", "ok", 1)]
        )
        await harness.wait_for_link("jobs", "up")
        assert harness.causes == []


async def test_a_log_that_is_emptied_in_place_is_read_from_its_start(quick_follow):
    append(start_and_end(0, 1))
    async with running_source("or.mon", follows_files=True) as harness:
        await harness.wait_for_rows("exchanges", "status", ["ok"])
        Path("or.mon").write_bytes(start_and_end(5, 2) + start_and_end(7, 3))
        await harness.wait_for_rows("exchanges", "id status", [("1", "ok"), ("2", "ok"), ("3", "ok")])


def test_a_log_that_is_emptied_just_before_a_read_gives_no_line_twice(quick_follow, monkeypatch):
    old, new = start_and_end(0, 1), start_and_end(5, 2) + start_and_end(7, 3)
    append(old)
    followed = tail.LogTail(Path("or.mon")).blocks()
    assert list(iter(followed.__next__, b"")) == [old]

    def rewrite_and_then_read(file):
        monkeypatch.setattr(tail, "read_blocks", blocks.read_blocks)
        Path("or.mon").write_bytes(new)
        return blocks.read_blocks(file)

    monkeypatch.setattr(tail, "read_blocks", rewrite_and_then_read)
    assert list(iter(followed.__next__, b"")) == [b"\n", new]


def test_the_dashboard_follows_it():
    append(LINES)
    with Terminal(JOBTOP, "or.mon") as terminal:
        terminal.wait_for("live", "SmStateDuccEvent", "SLOW")
        append(line(9 * 3600 + 18 * 60, 3, "Start", "SubmitServiceDuccEvent"))
        terminal.wait_for("SubmitServiceDuccEvent")
