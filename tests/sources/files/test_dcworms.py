import gzip
import json
from pathlib import Path

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.export.build import build_table
from jobtop.export.catalog import FORMATS
from jobtop.protocol.framing import BOM
from jobtop.sources.files.dcworms import read_profile
from jobtop.views.base.sorting import Sort
from jobtop.views.catalog import VIEWS
from jobtop.views.vocabulary import parse_query
from tests.events import as_lines, event, fold, job, rows, small_cluster
from tests.servers import exported, jobtop
from tests.sources.harness import read_to_end

TEXT = Path(__file__).with_name("profile.json").read_bytes()
PROFILE = orjson.loads(TEXT)
PHASES = VIEWS["phases"]
EXPECTED = [
    {
        "job": "solver",
        "id": "1",
        "duration_s": 45,
        "threads": 8,
        "ref_node": "i7-node",
        "ref_cores": 4,
        "metrics": {"RefFreq": 2.4, "PM_CPU_Usage": 0.77, "PM_Power": 65.5},
    },
    {
        "job": "solver",
        "id": "2",
        "duration_s": 0.5,
        "ref_node": "i7-node",
        "ref_cores": 4,
        "metrics": {"PM_Memory_RSS": 512, "PM_Cache_Misses": 9},
    },
]


def filled(fleet):
    return [{k: v for k, v in row.items() if v is not None and k != "source"} for row in rows(fleet, "phases")]


async def read(content):
    Path("any.name").write_bytes(content if isinstance(content, bytes) else orjson.dumps(content))
    return await read_to_end("any.name")


def folded(profile):
    return fold(*(item for batch in read_profile(profile, "unnamed") for item in batch.items))


def written(fleet, query="", sort=Sort()):  # noqa: B008 (immutable)
    return orjson.loads("".join(FORMATS["dcworms"](build_table(fleet, PHASES, parse_query(query), sort, "dcworms"))))


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(TEXT, id="as it is"),
        pytest.param(orjson.dumps(PROFILE, option=orjson.OPT_SORT_KEYS), id="one line, phases first"),
        pytest.param(BOM + b"\r\n" + TEXT.replace(b"\n", b"\r\n\r\n"), id="BOM, CRLF, blank lines"),
        pytest.param(gzip.compress(json.dumps(PROFILE, indent="\t").encode()), id="tabs, gzip"),
        pytest.param(
            TEXT.replace(b"taskId", b"TASKID").replace(b"Duration", b"duration").replace(b"PM_CPU", b"pm_cpu"),
            id="case",
        ),
        pytest.param(TEXT.replace(b": 45", b': "45"').replace(b": 0.77", b': " 0.77"'), id="quoted numbers"),
    ],
)
async def test_a_profile_is_a_job_with_phases_and_figures_of_unknown_unit_keep_their_names(content):
    seen = await read(content)
    assert (filled(seen.fleet), seen.causes) == (EXPECTED, [])
    assert seen.table("jobs", "id name state") == [("solver", "solver", None)]


def test_a_figure_is_ours_only_in_our_unit():
    units = {"pm_power": "w", "PM_Memory_RSS": "MB", "Duration": "min"}
    [phase] = filled(folded({"units": units, "phases": [{"Duration": 2, "PM_Power": 60, "PM_Memory_RSS": 5}]}))
    assert phase == {"job": "unnamed", "id": "1", "power_w": 60, "metrics": {"Duration": 2, "PM_Memory_RSS": 5}}


async def test_a_bad_figure_is_named_and_loses_nothing_else():
    phases = [{"Duration": -1, "PM_Power": "6,5", "RefCores": 2}, 7, {"Duration": 1, "DURATION": 2}, {"Duration": 3}]
    seen = await read({"taskId": 7, "phases": phases})
    assert filled(seen.fleet) == [{"job": "7", "id": "1", "ref_cores": 2}, {"job": "7", "id": "4", "duration_s": 3}]
    assert seen.causes == [
        "phase 1: Duration: expected a number such as 1.5, not negative",
        "phase 1: PM_Power: expected a number such as 1.5",
        "phase 2: expected an object",
        "phase 3: DURATION is given twice, in different case",
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [(TEXT[:-9], "expected JSON"), (b'{"phases": 3}', "to be a list"), (gzip.compress(TEXT)[:-4], "cut short")],
)
async def test_a_broken_profile_is_a_failure_with_its_cause(content, words):
    assert words in (await read(content)).stream.link.reason


async def test_a_profile_without_phases_is_still_a_job():
    assert (await read({"taskId": "idle", "phases": None})).table("jobs", "id") == ["idle"]


def test_what_we_write_fills_the_fields_states_their_units_and_keeps_the_order_of_time():
    profile = written(fold(*small_cluster()), "job:42", Sort(PHASES.column("duration_s"), True))
    first, second = profile["phases"]
    assert (profile["taskId"], first["Duration"], first["PM_Memory_RSS"]) == ("train", 20, 2**30)
    assert (second["PM_CPU_Usage"], profile["units"]["PM_CPU_Usage"]) == (750, "percent of one core")
    assert "PM_CPU_Usage" not in first


def test_a_figure_of_unknown_unit_is_written_back_with_none():
    profile = written(folded(PROFILE))
    assert (profile["phases"][0]["PM_CPU_Usage"], "PM_CPU_Usage" in profile["units"]) == (0.77, False)


FIGURE = st.integers(0, 2**40) | st.floats(0, 1e12)
FIGURES = [column.id for column in PHASES.columns if column.unit.parse and not column.is_derived]
METRIC_NAMES = st.sampled_from(["PM_CPU_Usage", "pm_cpu_usage", "Duration", "RefFreq", "name", "metrics", "loss"])
PHASE = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(FIGURES, FIGURE),
        **dict.fromkeys(("name", "process", "ref_node"), st.text(min_size=1, max_size=5)),
        "started": st.floats(0, 2e9),
        "metrics": st.dictionaries(METRIC_NAMES, st.none() | st.integers(-5, 5), min_size=1),
    },
)


@given(st.lists(PHASE, min_size=1, max_size=4))
def test_any_phases_read_back_whole(phases):
    fleet = fold(job("42", name="a"), *(event("phase", job="42", id=f"p{n}", **each) for n, each in enumerate(phases)))
    assert filled(folded(written(fleet))) == filled(fleet)


def test_the_command_writes_a_profile_that_it_reads_from_a_pipe():
    Path("run.jsonl").write_bytes(as_lines(small_cluster()))
    profile = jobtop("export", "run.jsonl", "--view", "phases", "--job", "42", "--format", "dcworms").stdout
    assert exported("x=-", "--view", "phases", input=profile) == exported("x=run.jsonl", "--view", "phases")
