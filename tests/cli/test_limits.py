"""Input past each limit, with the command's memory capped far below what accepting it would take."""

import gzip
import resource
import zlib
from pathlib import Path

import pytest

from jobtop.protocol.framing import MAX_FRAME_BYTES
from tests.events import as_lines, event, exchange, job, node, process, synced
from tests.servers import Deflated, jobtop

CAP_BYTES = 700 * 2**20
BEGIN_SYNC = event("sync", stage="begin")
"""Without it, an export gives a huge frame only 3 s to arrive and be read."""


def capped_export(*arguments):
    return jobtop("export", *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES,) * 2))


def test_an_oversized_frame_is_refused(server):
    server.greeting = [BEGIN_SYNC, b" " * (MAX_FRAME_BYTES + 1)]
    done = capped_export(server.url, "--view", "nodes")
    assert (done.returncode, "over the limit of 64 MiB" in done.stderr) == (1, True), done.stderr


def test_a_frame_that_inflates_past_the_limit_is_refused(server):
    deflater = zlib.compressobj(wbits=-12)
    mebibyte = deflater.compress(b" " * 2**20) + deflater.flush(zlib.Z_FULL_FLUSH)
    server.greeting = [BEGIN_SYNC, Deflated(mebibyte * 1024)]
    # 127.0.0.1 is spared compression. Spelt this way it is not, and the frame travels as a megabyte.
    done = capped_export(f"ws://127.1:{server.port}", "--view", "nodes")
    assert "deflate" in server.requests[0].headers["Sec-WebSocket-Extensions"]
    assert (done.returncode, "over the limit of 64 MiB" in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(
    ("piece", "times", "cause"),
    [(b"[", 10**6, "expected JSON"), (b"[{}],", 10**7, "limit of 8,000,000 values"), (b"0\n", 10**7, "limit of")],
    ids=["deep nesting", "endless tiny values", "endless tiny lines"],
)
def test_a_degenerate_frame_is_rejected_alone(server, piece, times, cause):
    server.greeting = [BEGIN_SYNC, b"[" + piece * times, synced(node("survivor", "busy"))]
    done = capped_export(server.url, "--view", "nodes")
    assert (done.returncode, "survivor" in done.stdout, cause in done.stderr) == (0, True, True), done.stderr


def test_a_gzipped_line_of_a_gigabyte_is_rejected_alone():
    Path("bomb.gz").write_bytes(
        gzip.compress(b"x" * 2**24) * 64 + gzip.compress(b"\n" + as_lines([node("ok", "busy")]))
    )
    done = capped_export("bomb.gz", "--view", "states")
    assert (done.returncode, "line 1: longer than the limit" in done.stderr) == (0, True), done.stderr


@pytest.mark.parametrize(
    ("view", "make", "count", "message"),
    [
        ("nodes", lambda n: node(n, "busy"), 110_000, "10,000 nodes evicted"),
        ("jobs", job, 132_000, "12,000 jobs evicted"),
        ("processes", lambda n: process("1", n), 210_000, "10,000 processes evicted"),
        ("exchanges", lambda n: exchange(0, id=n, life="start"), 60_000, "10,000 open exchanges evicted"),
    ],
    ids=["nodes", "jobs", "processes", "never-closed exchanges"],
)
def test_endless_new_ids_end_in_counted_eviction(view, make, count, message):
    Path("endless").write_bytes(as_lines(map(make, range(count))))
    done = capped_export("endless", "--view", view, "--job", "none")
    assert (done.returncode, message in done.stderr) == (0, True), done.stderr


def test_a_huge_node_range_is_refused():
    done = capped_export("unread", "--view", "nodes", "--filter", "node:n[0-99999999999999]")
    assert (done.returncode, "20,000 nodes at most" in done.stderr) == (2, True)
