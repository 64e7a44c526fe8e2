"""`jobtop export`."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import orjson
import pytest

from tests.events import DATA, ODD_NAMES, as_lines, event, exchange, job, link, node, process, small_cluster, synced
from tests.servers import EventServer, closed_port, exported, jobtop
from tests.terminal import JOBTOP

STREAM = DATA / "stream.jsonl"
EXPECTED = orjson.loads((DATA / "stream.expected.json").read_bytes())


def saved(events, name="events.jsonl"):
    Path(name).write_bytes(as_lines(events))
    return name


def assert_worked_example(view, found):
    for row, expected in zip(found, EXPECTED[view], strict=True):
        digits = 2 if view == "activity" else 6
        shown = {key: round(row[key], digits) if isinstance(row[key], float) else row[key] for key in expected}
        assert shown == expected


@pytest.mark.parametrize("view", ["states", "activity", "exchanges", "processes"])
def test_the_worked_example_from_a_file_a_pipe_and_a_websocket(view, server):
    server.greeting, server.close_code = STREAM.read_text().splitlines(), 1000
    assert_worked_example(view, exported(STREAM, "--view", view))
    assert_worked_example(view, exported("-", "--view", view, input=STREAM.read_text()))
    assert_worked_example(view, exported(server.url, "--view", view))


def test_a_rejected_event_is_reported_and_the_export_succeeds():
    done = jobtop("export", STREAM, "--view", "states")
    [line] = done.stderr.splitlines()
    assert (done.returncode, "line 13: node.state" in line, "melting" in line) == (0, True, True)


@pytest.mark.parametrize("extension", ["txt", "csv", "json", "jsonl", "md"])
def test_each_format_against_its_golden_file(extension):
    names = [job(number, 0, name=name, state="running", cpus=number) for number, name in enumerate(ODD_NAMES, 1)]
    events = saved([*names, job(7, nodes=["n1", "n2"])])
    done = jobtop(
        "export", events, "--view", "jobs", "--columns", "id,name,nodes,cpus", "-o", f"out.{extension.upper()}"
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert Path(f"out.{extension.upper()}").read_text() == (DATA / "golden" / f"jobs.{extension}").read_text()


def test_json_keeps_odd_text_whole_and_csv_has_the_same_columns():
    events = saved(job(number, name=name) for number, name in enumerate(ODD_NAMES))
    found = exported(events, "--view", "jobs")
    table = list(csv.DictReader(io.StringIO(jobtop("export", events, "--view", "jobs", "--format", "csv").stdout)))
    assert [row["name"] for row in found] == ODD_NAMES
    assert [list(row) for row in table] == [list(row) for row in found]


def test_job_filter_sort_and_columns_together():
    options = [
        "--job",
        "42",
        "--job",
        "420",
        "--filter",
        "-is:failed",
        "--sort",
        "-elapsed_s",
        "--columns",
        "Name, slow",
    ]
    assert exported(saved(small_cluster()), "--view", "exchanges", "--slow", "500ms", *options) == [
        {"name": "Fetch", "slow": True},
        {"name": "Report", "slow": True},
        {"name": "Submit", "slow": False},
    ]


def test_exchanges_of_several_sources_come_oldest_first():
    files = [
        saved([exchange(s, name=f"at {s}") for s in times], f"{name}.jsonl")
        for name, times in (("a", (1, 3)), ("b", (2, 4)))
    ]
    assert [row["name"] for row in exported(*files, "--view", "exchanges")] == ["at 1", "at 2", "at 3", "at 4"]


def test_an_export_that_lacks_dropped_rows_says_so():
    done = jobtop("export", saved([exchange(0)] * 10), "--view", "exchanges", "--keep", "4", "--format", "md")
    assert "6 older rows dropped" in done.stderr
    assert "6 older rows dropped" in done.stdout


def test_it_waits_for_the_first_sync_of_every_scope(server):
    server.greeting = [synced(node("a", "busy"), scope=["nodes"]), event("sync", stage="begin", scope=["jobs"])]
    server.greeting.append(link("forbidden", scope=["processes"]))
    command = [JOBTOP, "export", server.url, "--view", "jobs", "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as export:
        with pytest.raises(subprocess.TimeoutExpired):
            export.wait(5)
        server.send(job("1"), event("sync", stage="end", scope=["jobs"]))
        assert [row["id"] for row in orjson.loads(export.communicate(timeout=30)[0])] == ["1"]


@pytest.mark.parametrize("options", [[], ["--for", "2s"]])
def test_it_ends_on_a_stream_that_neither_syncs_nor_closes(server, options):
    server.greeting = [node("a", "busy")]
    assert len(exported(server.url, "--view", "nodes", *options)) == 1


def test_for_ends_a_pipe_that_stays_open():
    command = [JOBTOP, "export", "-", "--view", "nodes", "--for", "1s"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as export:
        export.stdin.write(as_lines([node("first", "busy")]))
        export.stdin.flush()
        assert (export.wait(30), b"first" in export.stdout.read()) == (0, True)


def test_a_forbidden_scope_fails_only_the_views_that_need_it(server):
    server.greeting = [
        [link("forbidden", scope=["nodes"], reason="ask your admin"), *synced(job("1"), scope=["jobs", "processes"])]
    ]
    assert len(exported(server.url, "--view", "jobs")) == 1
    done = jobtop("export", server.url, "--view", "states")
    assert (done.returncode, done.stdout, "no access: ask your admin" in done.stderr) == (1, "", True)


def test_a_broken_connection_gives_what_came_and_fails(server):
    server.greeting, server.close_code = [node("first", "busy")], 1011
    done = jobtop("export", server.url, "--view", "nodes")
    assert (done.returncode, "first" in done.stdout, "1011" in done.stderr) == (1, True, True)


def test_one_dead_source_of_two_fails_but_loses_nothing_of_the_other():
    with closed_port() as port:
        done = jobtop("export", f"dead=ws://127.0.0.1:{port}", STREAM, "--view", "jobs", "--format", "json")
    assert (done.returncode, len(orjson.loads(done.stdout))) == (1, 2)
    assert "dead: connection refused" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing.jsonl", "--view", "jobs"], 1, "no such file"),
        (["empty", "--view", "jobs"], 1, "no message came"),
        ([".", "--view", "jobs"], 1, "Is a directory"),
        (["one", "--view", "jobs", "-o", "no/such/folder.csv"], 1, "cannot write"),
        (["x" * 300, "--view", "jobs"], 1, "name too long"),
        (["one", "--view", "jobs", "--filter", "source:two"], 1, "choose from one"),
        (["one"], 2, "--view"),
        (["one", "--view", "jbos"], 2, "jobs"),
        (["one", "--view", "jobs", "--sort", "nmae"], 2, "did you mean name"),
        (["one", "--view", "jobs", "--filter", "usr:a"], 2, "did you mean user"),
        (["one", "--view", "jobs", "--slow", "soon"], 2, "expected a duration"),
        (["one", "--view", "jobs", "--keep", "0"], 2, "--keep"),
        (["ftp://127.0.0.1", "--view", "jobs"], 2, "no kind of source"),
        (["ws://127.0.0.1:x", "--view", "jobs"], 2, "bad websocket address"),
        (["demo:nodes=1", "--view", "jobs"], 2, "from 16"),
        (["a=one", "a=one", "--view", "jobs"], 2, "two sources"),
    ],
)
def test_a_failure_is_one_line_and_the_right_status(arguments, status, message):
    saved([], "empty")
    saved([job("1")], "one")
    done = jobtop("export", *arguments)
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout, message in line) == (status, "", True), line


def test_a_failed_export_leaves_an_earlier_file_alone():
    Path("out.csv").write_text("precious")
    assert jobtop("export", "missing", "--view", "jobs", "-o", "out.csv").returncode == 1
    assert Path("out.csv").read_text() == "precious"


def test_a_closed_pipe_is_silent():
    command = [JOBTOP, "export", saved([exchange(0)] * 20_000), "--view", "exchanges", "--format", "jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as export:
        export.stdout.readline()
        export.stdout.close()
        assert (export.stderr.read(), export.wait()) == (b"", 0)


def test_one_token_goes_to_one_host_but_to_none_of_several(server):
    with EventServer() as other:
        server.greeting = other.greeting = [synced(node("a", "busy"))]
        exported(server.url, "--view", "nodes", env={"JOBTOP_TOKEN": "secret"})
        exported(server.url, other.url, "--view", "nodes", env={"JOBTOP_TOKEN": "secret"})
    assert [each.headers.get("Authorization") for each in server.requests + other.requests] == [
        "Bearer secret",
        None,
        None,
    ]


def test_it_does_not_load_textual():
    command = [sys.executable, "-X", "importtime", "-m", "jobtop", "export", str(STREAM), "--view", "jobs"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "jobtop.views" in imports
    assert "textual" not in imports


def test_a_jobs_nodes_cannot_be_listed_without_its_jobs():
    events = saved([node("a", "busy"), link("forbidden", scope=["jobs"])])
    done = jobtop("export", events, "--view", "nodes", "--job", "42")
    assert (done.returncode, done.stdout, "no access" in done.stderr) == (1, "", True)


def test_a_source_that_the_filter_leaves_out_may_fail():
    assert len(exported(f"a={STREAM}", "b=missing", "--view", "jobs", "--filter", "source:a")) == 2


def test_a_file_name_that_is_not_utf_8():
    assert exported(saved([job("1")], "caf\udce9"), "--view", "jobs")[0]["source"] == "caf\ufffd"


def test_writing_to_dev_stdout_does_not_replace_the_file_behind_it():
    Path("log").write_text("precious\n")
    with Path("log").open("a") as log:
        subprocess.run([JOBTOP, "export", STREAM, "--view", "jobs", "-o", "/dev/stdout"], stdout=log, check=True)
    assert Path("log").read_text().startswith("precious\nID")


@pytest.mark.parametrize("format_name", ["csv", "text", "md"])
def test_a_list_of_numbers_exports(format_name):
    events = orjson.dumps([process("1", "a", pids=[7, 8])]).decode()
    done = jobtop("export", "-", "--view", "processes", "--columns", "pids", "--format", format_name, input=events)
    assert "7,8" in done.stdout
