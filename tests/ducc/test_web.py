from zoneinfo import ZoneInfo

import pytest

from jobtop.sources.base import BadAddress, SourceOptions
from jobtop.sources.ducc import web
from jobtop.sources.ducc.pages import jobs_of, node_of, process_of
from jobtop.sources.registry import open_source
from tests.ducc.standins import watching
from tests.ducc.webserver import DuccServer, job_row, machine, process_row
from tests.servers import closed_port, exported, jobtop

GIB = 2**30
ACCEPTED = 1394010900


@pytest.fixture
def ducc(monkeypatch):
    monkeypatch.setattr(web, "_FLOOR_S", 0)
    with DuccServer() as server:
        yield server


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (machine("a"), ("free", 50 * GIB, 0, None)),
        (machine("a", free="30", aliens=["x"]), ("busy", 50 * GIB, 18 * GIB, "stray processes: 1")),
        (machine("a", "down", statusReason="No heartbeat"), ("down", 50 * GIB, 0, "No heartbeat")),
        (machine("a", "defined"), ("down", None, None, "configured, but not reporting")),
        (
            {"status": "up", "memory": "48", "swap": "2", "sharesInuse": "1"},
            ("busy", 48 * GIB, None, "2G of swap in use"),
        ),
        ({"status": "up", "memoryTotal": "48", "sharesInuse": "0"}, ("free", 48 * GIB, None, None)),
    ],
)
def test_machines_of_every_release(facts, expected):
    node = node_of(facts)
    assert (node["state"], node["memory_bytes"], node["memory_used_bytes"], node["reason"]) == expected


@pytest.mark.parametrize(
    ("state", "reason", "expected"),
    [
        ("WaitingForResources", "", ("pending", None, None)),
        ("Running", "Undefined", ("running", ACCEPTED, None)),
        ("Completed", "EndOfJob", ("completed", ACCEPTED, ACCEPTED + 93784)),
        ("Completed", '<span title="by ann">CanceledByUser</span>', ("cancelled", ACCEPTED, ACCEPTED + 93784)),
        ("Completed", "DriverProcessFailed", ("failed", ACCEPTED, ACCEPTED + 93784)),
        ("Hibernating", "", (None, ACCEPTED, None)),
    ],
)
def test_a_jobs_state_and_times(state, reason, expected):
    [job] = jobs_of([job_row(1, state, reason, duration="1:02:03:04")], None)
    assert (job["state"], job["started"], job["ended"], job["detail"]) == (*expected, state)


def test_what_a_user_typed_is_kept_and_words_are_not_numbers():
    [job] = jobs_of([job_row(1, description="a<b && <i>c</i> &amp;", total="unknown")], ZoneInfo("Asia/Tokyo"))
    assert (job["name"], job["work_total"], job["submitted"]) == ("a<b && <i>c</i> &amp;", None, ACCEPTED - 9 * 3600)


def test_a_finished_process_has_peaks_and_times_that_hold_still():
    row = process_row(5, agent_state="Stopped", exit="ExitCode=0", swap="1.0")
    first = process_of(row, "42", None, ACCEPTED, {})
    figures = [first[field] for field in ("rss_bytes", "rss_max_bytes", "swap_bytes", "swap_max_bytes", "cpu_percent")]
    assert figures == [None, 2 * GIB, None, GIB, 93]
    assert (first["run_ended"] - first["run_started"], first["init_ended"] - first["init_started"]) == (845, 31)
    assert process_of(row, "42", None, ACCEPTED + 60, first) == first


def test_a_process_that_is_initializing_has_not_begun_to_run():
    found = process_of(process_row(5, agent_state="Initializing", time_run="00"), "42", None, ACCEPTED, {})
    assert (found["init_started"], found["init_ended"], found["run_started"]) == (ACCEPTED - 31, None, None)


async def test_machines_jobs_past_the_sixteenth_and_the_open_jobs_processes(ducc):
    ducc.jobs = [job_row(id) for id in range(60, 20, -1)]
    async with watching(ducc.url) as seen:
        await seen.sees("nodes", "id state", [("n1", "free"), ("n3", "busy")])
        await seen.sees("jobs", "id", list(map(str, range(21, 61))))
        assert seen.table("jobs", "user queue work_total progress errors", "job:42") == [
            ("ann", "normal", 1000, 212, 1)
        ]
        assert ducc.asked("job-processes") == []
        seen.session.watch("screen", ["42", "../proxy-job-status"])
        await seen.sees("processes", "id role", [("1", "driver"), ("17", "worker")])
        columns = "pid init_s gc_s cpu_percent rss_bytes rss_max_bytes swap_max_bytes work_retry log_dir"
        assert seen.table("processes", columns)[1] == (8812, 31, 1, 97, 2 * GIB, 2.5 * GIB, GIB / 2, None, "/logs/42/")
        assert 844 <= seen.table("processes", "run_s")[1] < 900
        ducc.machines.pop()
        await seen.sees("nodes", "id", ["n1"])
        assert seen.causes == []
    pages = {(each.method, each.path.rpartition("json-format-")[2], *each.query.values()) for each in ducc.requests}
    assert pages == {("GET", "machines"), ("GET", "aaData-jobs"), ("GET", "job-processes", "42")}


@pytest.mark.parametrize(
    ("fault", "link", "words"),
    [
        ((200, b""), "down", "empty answer"),
        ((200, b"<html>"), "down", "as JSON"),
        ((200, {"aaData": [["short"]]}), "down", "22 cells"),
        ((200, {"aaData": [["no data - not master", *[""] * 21]]}), "down", "not master"),
        ((500, b""), "down", "HTTP 500"),
        ((403, b""), "forbidden", "ducc.ws.user.data.access"),
        ((302, b"", ("Location", "/ducc-servlet/elsewhere")), "forbidden", "ducc+https://"),
    ],
)
async def test_a_failure_is_not_an_empty_cluster_and_touches_only_its_part(ducc, fault, link, words):
    async with watching(ducc.url) as seen:
        await seen.sees("jobs", "state", ["running"])
        ducc.faults["aaData-jobs"] = fault
        assert words in await seen.sees_link("jobs", link)
        assert (seen.table("jobs", "state"), seen.cluster.links["nodes"].state) == (["running"], "up")
        ducc.faults, ducc.jobs = {}, []
        await seen.sees("jobs", "state", ["unknown"])
    assert ducc.asked("elsewhere") == []


def test_export_gives_a_jobs_processes_and_says_when_ducc_is_too_old(ducc):
    assert [row["id"] for row in exported(ducc.url, "--view", "processes", "--job", "42")] == ["1", "17"]
    ducc.faults["job-processes"] = (200, b"")
    done = jobtop("export", ducc.url, "--view", "processes", "--job", "42")
    assert (done.returncode, done.stdout, "older than DUCC 2.2.2" in done.stderr) == (1, "", True)


async def test_a_server_that_is_not_there():
    with closed_port() as port:
        async with watching(f"ducc+http://127.0.0.1:{port}") as seen:
            assert "connection refused" in await seen.sees_link("nodes", "down")


@pytest.mark.parametrize(
    "rest", ["", "//", "//h:port", "//[", "//ann@h", "//ann:secret@h", "//h/?a=secret", "//h/\udcff"]
)
def test_a_bad_address_is_refused_without_being_repeated(rest):
    with pytest.raises(BadAddress) as refusal:
        open_source(f"ducc+http:{rest}", SourceOptions())
    assert "secret" not in str(refusal.value)
