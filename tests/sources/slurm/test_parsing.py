"""Parsing Slurm's states, values, listings and log paths, and the job that one record gives."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.errors import SourceError
from jobtop.sources.slurm import field_parsers, gres
from jobtop.sources.slurm.job_ids import numbers_by_name
from jobtop.sources.slurm.jobs import job_event
from jobtop.sources.slurm.logpaths import log_paths
from jobtop.sources.slurm.nodes import node_state
from jobtop.sources.slurm.records import END, SEPARATOR, JobRecord, StepRecord, field_names, parse_listing
from jobtop.text.noderange import fold_names
from tests.events import fold
from tests.sources.slurm.replay import DATA, job_row


def record(*arguments, **fields):
    row = job_row(*arguments, **fields)
    return JobRecord(*(str(row.get(name, "N/A")) for name in field_names(JobRecord)))


@pytest.mark.parametrize("line", (DATA / "node-states.tsv").read_text().splitlines()[1:])
def test_node_states(line):
    text, expected = line.split("\t")
    assert (node_state(text) or "excluded") == (node_state(text.upper()) or "excluded") == expected.replace("-", "_")


@pytest.mark.parametrize(
    ("read", "cases"),
    [
        (
            field_parsers.parse_duration_s,
            {"UNLIMITED": None, "Partition_Limit": None, "3-04:05:06": 273_906, "7:08": 428},
        ),
        (
            field_parsers.parse_duration_s,
            {"1:02:03": 3723, "00:04.250": 4, "213503982334-14:25:51": None, "INVALID": None},
        ),
        (field_parsers.parse_size, {"400M": 400 * 2**20, "1.50G": 3 * 2**29, "57159": 57159, "0": 0, "": None}),
        (field_parsers.parse_exit, {"0": "0", "768": "3", "11": "signal 11", "139": "signal 11", "3:0": "3"}),
        (field_parsers.parse_exit, {"0:11": "signal 11", "139:0": "139", "N/A": None}),
        (gres.gpu_count, {"gpu:l4:4(S:0,1),gpu:t4:2,shard:16": 6, "(null)": None, "gpu:0": 0, "gpu_mem:8": None}),
        (gres.gpu_count, {"gpu:l4:2(IDX:0,3),gpu:t4:0(IDX:N/A),shard:0": 2, "gpu:(null):3(IDX:0-2)": 3}),
        (gres.gpu_count, {"gres:gpu:2": 2, "gres/gpu:a100:3": 3, "gres/gpu": 1, "gres/gpu:a100": 1, "gres/gpu=4": 4}),
        (gres.gpu_count, {"gpu:1g.5gb:7": 7, "gpu:2080:4": 4, "N/A": None}),
        (gres.gpu_count, {"gpu:viz:no_consume:2": 2, "gres/gpu:a100=4,gres/gpumem=9": 4, "gpu:a100:0(IDX:)": 0}),
        (gres.share_count, {"gpu:2,shard:1K(S:0)": 1024, "gres/mps:50": 50, "gres:shard": 1, "gpu:2": 0}),
        (gres.gpus_in_use, {"gpu:1,shard:(null):1(IDX:0),mps:0": 2, "gpu:t4:0(IDX:N/A),mps:t4:0(IDX:N/A)": 0}),
        (gres.gpus_in_use, {"gpu:(null):1(IDX:2),shard:(null):13(3/10,10/10,0/10)": 3, "(null)": 0}),
        (
            field_parsers.parse_node_list,
            {"a,b": ("a", "b"), "": None, "n[3-": None, "gpu[9-10]-ib": ("gpu9-ib", "gpu10-ib")},
        ),
        (field_parsers.parse_node_list, {"r[1-2]n[09-10]": ("r1n09", "r1n10", "r2n09", "r2n10")}),
        (field_parsers.parse_task_ranges, {"4-20:4,31%2": [range(4, 21, 4), range(31, 32)], "1,4,9...": None}),
    ],
)
def test_values(read, cases):
    assert {text: read(text) for text in cases} == cases


def test_each_range_of_nodes_keeps_its_own_padding():
    assert set(field_parsers.parse_node_list("x[001-002,7]")) == {"x001", "x002", "x7"}


@given(st.sets(st.builds("{}{:03}".format, st.sampled_from(["n", "gpu-"]), st.integers(0, 120)), min_size=1))
def test_folded_names_expand_again(names):
    assert set(field_parsers.parse_node_list(fold_names(names))) == names


@given(st.lists(st.text(), max_size=4))
def test_any_name_comes_through_whole(names):
    output = "".join(SEPARATOR.join(["1.0", *"abcde", name]) + END + "\n" for name in names)
    assert [step.name for step in parse_listing(StepRecord, output)] == names


@given(st.lists(st.text(max_size=12) | st.sampled_from(["1", "N/A", "2_[1]", "RUNNING"]), min_size=35, max_size=35))
def test_no_field_can_spoil_a_job(fields):
    fleet = fold(job_event(JobRecord("7", "7", *fields)._replace(nodes="n1")))
    assert fleet.streams[0].accepted == 1


def test_output_that_is_cut_short_or_has_other_fields_is_refused():
    whole = SEPARATOR.join("abcdefg") + END + "\n"
    assert next(parse_listing(StepRecord, "Welcome to the cluster\n" + whole)).id == "a"
    for output in (whole + whole[:20], "x" + SEPARATOR + whole, "error: try later\n"):
        with pytest.raises(SourceError, match="unexpected output"):
            list(parse_listing(StepRecord, output))


def test_only_job_ids_reach_a_command_line():
    names = ["7", "8_3", "9+1", "0", "-u", "1,2", "7 ", "7\n", "٧", "7.batch", "$(id)", "4294967294", "1_[1-3]", ""]
    assert numbers_by_name(names) == {"7": "7", "8_3": "8", "9+1": "9"}


@pytest.mark.parametrize(
    ("id", "stdout", "stderr", "expected"),
    [
        ("7", "/w/slurm-7.out", "/w/slurm-7.out", ["/w/slurm-7.out"]),
        ("2_3", "/w/slurm-7.out", "/w/slurm-7.out", ["/w/slurm-2_3.out"]),
        ("2_3", "slurm-%A_%a.out", "", ["/w/slurm-2_3.out"]),
        ("2_13", "/o/%x-%u-%j-%b", "logs/%4a.%N", ["/o/job-user01-7-3", "/w/logs/0013.n01"]),
        ("7", "%%j-%q-%99j", "/dev/null", ["/w/%j-%q-0000000007"]),
        ("7", "slurm-%j.out", "(null)", ["/w/slurm-7.out"]),
        ("7", "%S-%r.out", "(null)", ["/w/sD8HMASJZD9700-0.out"]),
        ("7", r"a\%j", "", ["/w/a%j"]),
    ],
)
def test_log_paths(id, stdout, stderr, expected):
    job = record(
        id, raw=7, WorkDir="/w", STDOUT=stdout, STDERR=stderr, BatchFlag=1, BatchHost="n01", SLUID="sD8HMASJZD9700"
    )
    assert log_paths(job) == expected
    assert log_paths(job._replace(is_batch="0")) == []


def test_symbols_that_an_older_release_does_not_have_stay_in_the_path():
    assert log_paths(record(7, WorkDir="/w", STDOUT="%S-%r-%j", SLUID="")) == ["/w/%S-%r-7"]


def test_a_path_that_needs_the_node_waits_for_one():
    assert log_paths(record(7, "PENDING", WorkDir="/w", STDOUT="%N.out", STDERR="%j.err")) == ["/w/7.err"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"tres-alloc": "cpu=8,mem=1.50G,gres/gpu=3,gres/gpu:a100=3"}, (3, 3 * 2**29, None)),
        ({"tres-alloc": "cpu=8,mem=2M", "NumNodes": 2, "tres-per-node": "gres:gpu:4"}, (8, None, None)),
        ({"tres-per-job": "gres/gpu:2", "TimeLimit": "365-00:00:00"}, (2, None, None)),
        ({"TimeLimit": "10:00"}, (None, None, 600)),
        ({"TimeLimit": "UNLIMITED", "StartTime": 100, "EndTime": 100 + 365 * 86400}, (None, None, None)),
    ],
)
def test_a_job_s_gpus_and_limits(fields, expected):
    job = job_event(record(7, **fields))
    assert (job.gpus, job.memory_limit_bytes, job.time_limit_s) == expected


def test_a_state_from_a_newer_slurm_is_kept_and_is_no_ending():
    job = job_event(record(7, "MIGRATING"))
    assert (job.state, job.detail) == ("running", "MIGRATING")


@pytest.mark.parametrize(("eligible_day", "start_day", "is_shown"), [(0, 9, True), (0, 360, False), (360, 360, True)])
def test_a_forecast_of_a_year_s_wait_is_none(eligible_day, start_day, is_shown):
    eligible, start = (10**9 + 86400 * day for day in (eligible_day, start_day))
    job = job_event(record(7, "PENDING", SubmitTime=10**9, EligibleTime=eligible, StartTime=start))
    assert job.expected_start == (start if is_shown else None)
