"""The source that polls DUCC's web server, against a fake of it."""

from zoneinfo import ZoneInfo

import pytest

from jobtop.errors import BadAddress
from jobtop.sources.base import SourceOptions
from jobtop.sources.ducc.webserver import source
from jobtop.sources.ducc.webserver.jobs import job_events
from jobtop.sources.ducc.webserver.processes import process_event
from jobtop.sources.registry import open_source
from tests.servers import closed_port, eventually, exported, jobtop
from tests.sources.ducc.fake_webserver import REDIRECT, RELEASES, DuccServer, Machine, job_row, process_row
from tests.sources.harness import running_source

GIB = 2**30
ACCEPTED = 1394010900


@pytest.fixture
def ducc(monkeypatch):
    monkeypatch.setattr(source, "_FLOOR_S", 0)
    with DuccServer() as server:
        yield server


@pytest.mark.parametrize("release", RELEASES)
async def test_a_machine_is_busy_only_if_something_is_allocated_on_it(ducc, release):
    ducc.release = release
    ducc.machines = [
        Machine("a"),
        Machine("b", shares=2, swap=2, aliens=1),
        Machine("c", "down"),
        Machine("d", "defined"),
    ]
    async with running_source(ducc.url) as harness:
        await harness.wait_for_rows("nodes", "state", ["free", "busy", "down", "down"])
        reasons = [None, "stray processes: 1; 2G of swap in use", None, "configured, but not reporting"]
        assert harness.table("nodes", "reason") == reasons
        assert harness.table("nodes", "memory_bytes")[:2] == [63 * GIB, 63 * GIB]
        used = [0, 30 * GIB, None, None] if release >= "2.1" else [None] * 4
        assert harness.table("nodes", "memory_used_bytes") == used
        ducc.machines = []
        await harness.wait_for_rows("nodes", "id", [])
        assert (harness.causes, harness.cluster.links["nodes"].state) == ([], "up")


async def test_a_machine_says_why_it_is_down_and_a_quiesced_one_is_locked(ducc):
    ducc.machines = [Machine("a", "down", reason="responsive:false"), Machine("b", is_quiesced=True)]
    async with running_source(ducc.url) as harness:
        await harness.wait_for_rows("nodes", "reason locked", [("responsive:false", False), ("quiesced", True)])


@pytest.mark.parametrize(
    ("rows", "words"), [([["no data - not master", *[""] * 12]], "not master"), ([["Total"], ["up"]], "not known")]
)
async def test_a_backup_head_node_or_a_new_layout_is_not_a_cluster_without_machines(ducc, rows, words):
    ducc.faults["aaData-machines"] = (200, {"aaData": rows})
    async with running_source(ducc.url) as harness:
        assert words in await harness.wait_for_link("nodes", "down")


@pytest.mark.parametrize(
    ("state", "reason", "expected"),
    [
        ("WaitingForResources", "", ("pending", None, None)),
        ("Running", "Undefined", ("running", ACCEPTED, None)),
        ("Completed", "EndOfJob", ("completed", ACCEPTED, ACCEPTED + 93784)),
        ("Completed", "CanceledByUser", ("cancelled", ACCEPTED, ACCEPTED + 93784)),
        ("Completed", "DriverProcessFailed", ("failed", ACCEPTED, ACCEPTED + 93784)),
        ("Completed", "Lost", ("failed", ACCEPTED, ACCEPTED + 93784)),
        ("Hibernating", "", (None, ACCEPTED, None)),
    ],
)
def test_a_jobs_state_and_times(state, reason, expected):
    [job] = job_events([job_row(1, state, reason, duration="1:02:03:04")], None)
    assert (job.state, job.started, job.ended, job.detail) == (*expected, state)


def test_what_a_user_typed_is_kept_and_words_are_not_numbers():
    [job] = job_events([job_row(1, description="a<b && <i>c</i> &amp;", total="unknown")], ZoneInfo("Asia/Tokyo"))
    assert (job.name, job.work_total, job.submitted) == ("a<b && <i>c</i> &amp;", None, ACCEPTED - 9 * 3600)


def test_the_debug_mark_is_not_part_of_the_class_and_no_description_is_no_name():
    [job] = job_events([job_row(1, description="none", is_debugged=True)], None)
    assert (job.queue, job.name) == ("normal", None)


def test_a_rejected_process_has_ended_and_has_no_log():
    row = process_row(5, agent_state="Rejected", pid="", time_init="00", time_run="00")
    first = process_event(row, "42", None, ACCEPTED, None)
    assert (first.run_started, first.run_ended, first.log_files) == (None, ACCEPTED, None)
    assert process_event(row, "42", None, ACCEPTED + 60, first) == first


def test_a_process_that_no_agent_has_reported_has_not_begun_to_run():
    found = process_event(process_row(5, agent_state="", time_init="00", time_run="00"), "42", None, ACCEPTED, None)
    assert (found.run_started, found.run_ended) == (None, None)


def test_a_finished_process_has_peaks_and_times_that_hold_still():
    row = process_row(5, agent_state="Stopped", exit="ExitCode=0", swap="1.0")
    first = process_event(row, "42", None, ACCEPTED, None)
    figures = [first.rss_bytes, first.rss_max_bytes, first.swap_bytes, first.swap_max_bytes, first.cpu_percent]
    assert figures == [None, 2 * GIB, None, GIB, 93]
    assert (first.run_ended - first.run_started, first.init_ended - first.init_started) == (845, 31)
    assert process_event(row, "42", None, ACCEPTED + 60, first) == first


def test_a_process_that_is_initializing_has_not_begun_to_run():
    found = process_event(process_row(5, agent_state="Initializing", time_run="00"), "42", None, ACCEPTED, None)
    assert (found.init_started, found.init_ended, found.run_started) == (ACCEPTED - 31, None, None)


async def test_machines_jobs_past_the_sixteenth_and_the_open_jobs_processes(ducc):
    ducc.jobs = [job_row(id) for id in range(60, 20, -1)]
    async with running_source(ducc.url) as harness:
        await harness.wait_for_rows("nodes", "id state", [("n1", "free"), ("n3", "busy")])
        await harness.wait_for_rows("jobs", "id", list(map(str, range(21, 61))))
        assert harness.table("jobs", "user queue work_total progress errors", "job:42") == [
            ("ann", "normal", 1000, 212, 1)
        ]
        assert ducc.requests_to("job-processes") == []
        harness.session.watch("screen", ["42", "../proxy-job-status"])
        await harness.wait_for_rows("processes", "id role", [("1", "driver"), ("17", "worker")])
        columns = "pid init_s gc_s cpu_percent rss_bytes rss_max_bytes swap_max_bytes work_retry log_dir"
        assert harness.table("processes", columns)[1] == (
            8812,
            31,
            1,
            97,
            2 * GIB,
            2.5 * GIB,
            GIB / 2,
            None,
            "/logs/42/",
        )
        assert 844 <= harness.table("processes", "run_s")[1] < 900
        ducc.machines.pop()
        await harness.wait_for_rows("nodes", "id", ["n1"])
        assert harness.causes == []
    pages = {(each.method, each.path.rpartition("json-format-")[2], *each.query.values()) for each in ducc.requests}
    assert pages == {("GET", "aaData-machines"), ("GET", "aaData-jobs"), ("GET", "job-processes", "42")}


async def test_the_long_list_of_jobs_is_read_once_and_the_short_one_misses_nothing(ducc):
    def completed(ids):
        return [job_row(id, "Completed", "EndOfJob") for id in ids]

    ducc.jobs = [job_row(1), *completed(range(2, 301))]
    async with running_source(ducc.url) as harness:
        await eventually(lambda: len(ducc.jobs_listed) > 3)
        assert (ducc.jobs_listed[0], max(ducc.jobs_listed[1:])) == (300, 17)
        assert len(harness.table("jobs", "id")) == 300

        # Between two polls, more jobs begin than the short list holds; then more begin and end.
        ducc.jobs = [*ducc.jobs, *map(job_row, range(301, 331))]
        await eventually(lambda: len(harness.table("jobs", "id")) == 330)
        ducc.jobs = [*ducc.jobs, *completed(range(331, 371))]
        await eventually(lambda: len(harness.table("jobs", "id")) == 370)
        assert max(ducc.jobs_listed[1:]) < 300

        # The oldest job goes to the far end of the list when it ends.
        ducc.jobs = [*completed([1]), *ducc.jobs[1:]]
        await harness.wait_for_rows("jobs", "state", ["completed"], "job:1")


@pytest.mark.parametrize(
    ("fault", "link", "words"),
    [
        ((200, b""), "down", "empty answer"),
        ((200, b"<html>"), "down", "as JSON"),
        ((200, {"aaData": [["short"]]}), "down", "22 cells"),
        ((200, {"aaData": [["no data - not master", *[""] * 21]]}), "down", "not master"),
        ((500, b""), "down", "HTTP 500"),
        ((403, b""), "forbidden", "ducc.ws.user.data.access"),
        ((200, REDIRECT), "forbidden", "ducc+https://"),
        ((302, b"", ("Location", "/ducc-servlet/elsewhere")), "forbidden", "ducc+https://"),
    ],
)
async def test_a_failure_is_not_an_empty_cluster_and_touches_only_its_scope(ducc, fault, link, words):
    async with running_source(ducc.url) as harness:
        await harness.wait_for_rows("jobs", "state", ["running"])
        ducc.faults["aaData-jobs"] = fault
        assert words in await harness.wait_for_link("jobs", link)
        assert (harness.table("jobs", "state"), harness.cluster.links["nodes"].state) == (["running"], "up")
        ducc.faults, ducc.jobs = {}, []
        await harness.wait_for_rows("jobs", "state", ["unknown"])
    assert ducc.requests_to("elsewhere") == []


def test_export_gives_a_jobs_processes_and_says_when_ducc_is_too_old(ducc):
    assert [row["id"] for row in exported(ducc.url, "--view", "processes", "--job", "42")] == ["1", "17"]
    ducc.faults["job-processes"] = (200, b"")
    done = jobtop("export", ducc.url, "--view", "processes", "--job", "42")
    assert (done.returncode, done.stdout, "older than DUCC 2.2.2" in done.stderr) == (1, "", True)


async def test_a_server_that_is_not_there():
    with closed_port() as port:
        async with running_source(f"ducc+http://127.0.0.1:{port}") as harness:
            assert "connection refused" in await harness.wait_for_link("nodes", "down")


@pytest.mark.parametrize(
    "rest", ["", "//", "//h:port", "//[", "//ann@h", "//ann:secret@h", "//h/?a=secret", "//h/\udcff"]
)
def test_a_bad_address_is_refused_without_being_repeated(rest):
    with pytest.raises(BadAddress) as refusal:
        open_source(f"ducc+http:{rest}", SourceOptions())
    assert "secret" not in str(refusal.value)
