"""The events that a real run reports."""

import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path
from textwrap import dedent

import orjson
import pytest
import trustme

from tests.events import fold, rows, values
from tests.servers import eventually, exported, jobtop, relay
from tests.terminal import JOBTOP
from tests.workload import ps_rss_bytes

HELPERS = """
import json, multiprocessing, os, sys, time
def wait_for_output(text):
    while text not in open("out.jsonl").read(): time.sleep(0.02)
def write_event(**event):
    with open(os.environ["JOBTOP_EVENTS"], "a") as events: print(json.dumps(event), file=events)
"""


def events_so_far():
    return fold(*map(orjson.loads, Path("out.jsonl").read_bytes().split(b"\n")[:-1]))


def ran(program, status=0):
    done = jobtop("run", "-o", "out.jsonl", "--", sys.executable, "-c", HELPERS + dedent(program))
    assert (done.returncode, done.stderr) == (status, "")
    fleet = events_so_far()
    assert not fleet.streams[0].rejections
    return fleet


async def test_the_whole_tree_is_sampled_and_agrees_with_ps():
    program = """
import os, sys, threading
for mib in (20, 40, 60):
    if os.fork(): break
held = b"x" * (mib << 20)
threading.Thread(target=sys.stdin.read).start()
os.write(1, b".")
"""
    command = [JOBTOP, "run", "-o", "out.jsonl", "--name", "tree", sys.executable, "-c", program, "--password=hunter2"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as runner:
        assert runner.stdout.read(4) == b"...."

        def agrees():
            seen, truth = rows(events_so_far(), "processes"), ps_rss_bytes(runner.pid)
            is_close = [row["rss_bytes"] == pytest.approx(truth[row["pid"]], rel=0.02) for row in seen]
            return is_close == [True] * 4 and all(row["threads"] == 2 and row["swap_bytes"] is not None for row in seen)

        await eventually(agrees)
        assert values(events_so_far(), "jobs", "state") == ["running"]
    [job] = exported("out.jsonl", "--view", "jobs")
    assert (job["name"], job["state"], job["exit"]) == ("tree", "completed", "0")
    assert "hunter2" not in Path("out.jsonl").read_text()


def test_a_peak_between_samples_is_not_missed():
    _ballast = b"x" * 200_000_000  # The kernel's figure for jobtop itself starts at its parent's size.
    fleet = ran("len(b'x' * 150_000_000); os._exit(3)", status=3)
    [process] = rows(fleet, "processes")
    assert (process["state"], process["exit"], process["rss_bytes"]) == ("failed", "3", None)
    assert 150e6 < process["rss_max_bytes"] < 200e6
    assert values(fleet, "jobs", "state") == ["failed"]


def test_any_language_reports_through_the_file_however_its_lines_are_saved():
    lines = [
        '\ufeff{"type": "Phase", "name": "load"}\r',
        "",
        '{"type": "exchange", "id": 1, "life": "START", "name": "get"}',
        '{"type": "exchange", "id": 2, "life": "start", "name": "never ends"}',
        "not json",
        '{"type": "exchange", "id": 1}',
        '{"type": "exchange", "elapsed_s": -1}',
        '{"type": "sync", "stage": "begin"}',
        '{"type": "exchange", "details": "' + "x" * 70_000 + '"}',
        '{"type": "phase", "id": "s", "name": "solve", "threads": 99}',
        '{"type": "job", "work_total": 9}',
        '{"type": "process", "work_done": 4}',
    ]
    Path("lines").write_text("\n".join(lines))
    done = jobtop("run", "--job", "7", "-o", "out.jsonl", "sh", "-c", 'exec cat lines >> "$JOBTOP_EVENTS"')
    places = [line.split(": ")[2] for line in done.stderr.splitlines()]
    assert (done.returncode, places) == (0, [f"rejected line {number}" for number in (5, 7, 8, 9)])
    fleet = events_so_far()
    [process] = rows(fleet, "processes")
    assert (process["work_done"], values(fleet, "jobs", "work_total")) == (4, [9])
    attribution = ("7", process["id"], process["node"])
    seen = [(r["name"], r["status"], (r["job"], r["process"], r["node"])) for r in rows(fleet, "exchanges")]
    assert seen == [("get", "ok", attribution), ("never ends", "lost", attribution)]
    assert all(
        process["run_started"] <= started <= process["run_ended"] for started in values(fleet, "exchanges", "started")
    )
    assert [(row["name"], row["process"]) for row in rows(fleet, "phases")] == [
        ("load", attribution[1]),
        ("solve", attribution[1]),
    ]
    assert values(fleet, "phases", "threads")[1] == 99


def test_marks_get_their_measured_profile_and_replace_detected_phases():
    fleet = ran("""
        def reported_rss_bytes():
            events = map(json.loads, open("out.jsonl").read().split("\\n")[:-1])
            return [event["rss_bytes"] for event in events if event["type"] == "process" and "rss_bytes" in event][-1]
        wait_for_output("detected")
        write_event(type="phase", name="busy")
        wait_for_output('"busy"')
        began_s, held = time.process_time(), b"x" * 100_000_000
        while time.process_time() < began_s + 0.45: pass
        while reported_rss_bytes() < 100e6: time.sleep(0.05)
        del held
        # A mark that is written during a sample gets that sample's time, and so its memory.
        while reported_rss_bytes() > 100e6: time.sleep(0.05)
        write_event(type="phase", name="idle")
        wait_for_output('"idle"')
        time.sleep(0.8)
    """)
    busy, idle = rows(fleet, "phases")
    assert (busy["name"], idle["name"]) == ("busy", "idle")
    assert busy["started"] + busy["duration_s"] == pytest.approx(idle["started"], abs=1e-3)
    assert busy["cpu_percent"] * busy["duration_s"] / 100 == pytest.approx(0.45, abs=0.2)
    assert (busy["rss_bytes"] > 100e6 > idle["rss_bytes"], idle["cpu_percent"] < 10, idle["threads"]) == (True, True, 1)


def test_a_phase_counts_its_pools_workers_and_each_worker_has_its_own_row():
    fleet = ran("""
        from jobtop import report
        @report.work_item()
        def work(_):
            held = b"x" * 50_000_000
            time.sleep(0.7)
        with report.phase("solve"), multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(work, range(4), chunksize=2)
    """)
    [phase] = rows(fleet, "phases")
    assert phase["rss_bytes"] > 100e6
    # In any order: the rows are sorted by pid, and pids wrap around.
    outcomes = Counter((row["state"], row["work_done"]) for row in rows(fleet, "processes"))
    assert outcomes == {("completed", None): 1, ("exited", 2): 2}


def test_a_flood_arrives_whole_and_leaves_the_file_small():
    fleet = ran("""
        with open(os.environ["JOBTOP_EVENTS"], "a") as events:
            events.write(('{"type": "exchange", "details": "' + "x" * 200 + '"}\\n') * 20_000)
        while os.stat(os.environ["JOBTOP_EVENTS"]).st_blocks * 512 > 2**21: time.sleep(0.02)
    """)
    assert len(fleet.log.rows) == 20_000


def test_with_nowhere_to_send_it_prints_a_profile():
    program = "from jobtop import report\nwith report.phase('\\x1b[31mload'), report.exchange('get'): print('out')"
    done = jobtop("run", sys.executable, "-c", program)
    assert (done.returncode, done.stdout) == (0, "out\n")
    assert all(word in done.stderr for word in ("ended with exit 0", "Processes", "␛[31mload", "get"))


def test_a_relay_over_tls_and_a_gzipped_file_get_the_same():
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("cert.pem")
    with relay("--ingest", "--tls-cert", "cert.pem", env={"JOBTOP_INGEST_TOKEN": "write"}) as served:
        options = ("run", "--to", served.url, "--ca-file", "ca.pem")
        assert "HTTP 401" in jobtop(*options, "true").stderr
        assert jobtop(*options, "-o", "out.gz", "true", env={"JOBTOP_INGEST_TOKEN": "write"}).stderr == ""
        [relayed] = exported(served.url, "--ca-file", "ca.pem", "--view", "processes")
    assert [relayed | {"source": "out.gz"}] == exported("out.gz", "--view", "processes")


async def test_a_restarted_relay_is_sent_everything_again_and_records_it():
    def states():
        return [row["state"] for row in exported("ws+unix://relay.sock", "--view", "jobs")]

    command = [JOBTOP, "run", "--to", "ws+unix://relay.sock", "cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as runner:
        with relay("--ingest", listen="unix:relay.sock"):
            await eventually(lambda: states() == ["running"])
        with relay("--ingest", "--record", "all.jsonl", listen="unix:relay.sock") as served:
            await eventually(lambda: states() == ["running"])
            runner.communicate()
            served.send_signal(signal.SIGTERM)
            served.wait()
    assert [(row["name"], row["state"]) for row in exported("all.jsonl", "--view", "jobs")] == [("cat", "completed")]


def test_with_the_relay_in_a_variable_jobtop_does_not_report_itself_as_a_program():
    with relay("--ingest") as served:
        assert jobtop("run", "true", env={"JOBTOP_TO": served.url, "JOBTOP_JOB": "j"}).stderr == ""
        assert [row["state"] for row in exported(served.url, "--view", "processes")] == ["completed"]
