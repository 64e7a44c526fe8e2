from random import Random

import pytest

from jobtop.model.exchanges.slow_thresholds import NEVER_SLOW_S, SlowRules
from jobtop.model.snapshot import snapshot_of
from jobtop.sources.demo.simulation import Simulation
from jobtop.timing.steps import run_steps
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.catalog import VIEWS
from jobtop.views.vocabulary import parse_query
from tests.events import T0, event, exchange, feed, fold, job, link, node, process, rows, tick, values
from tests.servers import exported

GIB = 2**30


def running(**fields):
    return job("42", 0, **{"state": "running", "started": T0, **fields})


def ranks(count, **fields):
    return [process("42", f"p{n}", rank=n, node=f"n{n}", run_started=T0, **fields) for n in range(count)]


def phase(rank, name, start_s, duration_s):
    fields = {"name": name, "started": T0 + start_s, "duration_s": duration_s}
    return event("phase", job="42", process=f"p{rank}", id=f"{name}@{start_s}", **fields)


def calls(rank, *durations_s, **fields):
    fields = {"name": "db.query", "job": "42", "process": f"p{rank}", "node": f"n{rank}", **fields}
    return [exchange(elapsed_s=elapsed_s, **fields) for elapsed_s in durations_s]


def sentences(*events, **options):
    return values(fold(*events, **options), "findings", "finding")


def kinds(*events):
    return values(fold(*events), "findings", "kind")


def test_a_straggler_is_named_by_its_rank_with_its_evidence():
    fleet = fold(running(), *ranks(4, work_done=50, work_avg_s=1), process("42", "p2", work_done=8, work_avg_s=6.2))
    assert rows(fleet, "findings") == [
        {
            "source": "test",
            "job": "42",
            "rank": 1,
            "kind": "straggler",
            "finding": "rank 2 on n2 takes 6.2x the job's median per item: 6.2 s against 1.0 s",
            "evidence": {"ratio": 6.2, "mean_s": 6.2, "median_s": 1, "compared": 4},
            "process": "p2",
            "node": "n2",
            "exchange": None,
            "past": False,
            "time": None,
            "options": None,
        }
    ]


@pytest.mark.parametrize(
    "odd_one",
    [
        {"work_avg_s": 1.9},
        {"work_avg_s": 9, "role": "driver"},
        {"work_avg_s": 9, "role": "step"},
        {"work_avg_s": 9, "work_done": 2},
        {"work_avg_s": 3, "work_max_s": 101},
    ],
)
def test_what_is_no_straggler(odd_one):
    assert sentences(running(), *ranks(4, work_done=50, work_avg_s=1), process("42", "p2", **odd_one)) == []


def test_a_difference_that_costs_no_time_is_no_straggler():
    assert sentences(running(), *ranks(4, work_done=50, work_avg_s=1e-4), process("42", "p2", work_avg_s=1e-3)) == []


def test_one_long_item_among_instant_ones_makes_no_straggler():
    workers = ranks(4, work_done=60, work_avg_s=8e-5)
    assert sentences(running(), *workers, process("42", "p2", work_avg_s=0.011, work_max_s=0.64)) == []


@pytest.mark.parametrize("seed", range(5))
def test_chance_among_many_workers_makes_no_straggler(seed):
    random, workers = Random(seed), []
    for number in range(500):
        items = [random.expovariate(1) for _ in range(10)]
        workers.append(process("42", str(number), work_done=10, work_avg_s=sum(items) / 10, work_max_s=max(items)))
    assert sentences(running(), *workers) == []
    assert kinds(running(), *workers, process("42", "7", work_avg_s=6, work_max_s=15)) == ["straggler"]


def test_only_the_worst_three_stragglers_are_named():
    slow = [process("42", f"p{n}", work_avg_s=3 + n) for n in range(5)]
    found = sentences(running(), *ranks(20, work_done=50, work_avg_s=1), *slow)
    assert [sentence[:6] for sentence in found] == ["rank 4", "rank 3", "rank 2"]
    assert found[-1].endswith("(and 2 more)")


@pytest.mark.parametrize("count", [2, 3, 8])
def test_a_slow_phase_names_its_rank_and_not_those_that_wait_for_it(count):
    solving = [phase(n, "solve", 0, 30 if n == 1 else 10) for n in range(count)]
    waiting = [phase(n, "barrier", *((30, 0.01) if n == 1 else (10, 20))) for n in range(count)]
    assert sentences(running(), *ranks(count), *solving, *waiting, tick(60)) == [
        "rank 1 on n1 takes 3.0x the job's median in solve: 30.0 s against 10.0 s"
    ]


@pytest.mark.parametrize("duration_s", [None, 40])
def test_a_rank_still_in_a_phase_that_the_others_have_left_is_a_straggler(duration_s):
    others = [each for n in (0, 2) for each in (phase(n, "solve", 0, 10), phase(n, "wait", 10, None))]
    [sentence] = sentences(running(), *ranks(3), *others, phase(1, "solve", 0, duration_s), tick(40))
    assert sentence.startswith("rank 1 on n1 takes 4.0x the job's median in solve")


def test_phases_that_cannot_be_compared_make_no_straggler():
    just_begun = [phase(0, "solve", 0, 30), phase(1, "solve", 28, 2), phase(2, "solve", 28, 2)]
    assert sentences(running(), *ranks(3), *just_begun, tick(30)) == []
    detected = [phase(n, "phase 1 (detected)", 0, 30 if n else 1) for n in (0, 0, 1)]
    assert sentences(running(), *ranks(2), *detected, tick(60)) == []
    brief = [each for n in range(3) for each in (phase(n, "load", 0, 1 if n else 5), phase(n, "solve", 5, 3600))]
    assert sentences(running(), *ranks(3), *brief, tick(4000)) == []


def test_a_marked_phase_is_compared_whatever_its_name():
    marked = [phase(n, "save detected faces", 0, 30 if n == 1 else 10) for n in range(3)]
    assert kinds(running(), *ranks(3), *marked, tick(60)) == ["straggler"]


def test_a_phase_that_says_it_was_detected_is_not_compared_whatever_its_name():
    detected = [phase(n, "busy", 0, 30 if n == 1 else 10) | {"detected": True} for n in range(3)]
    assert kinds(running(), *ranks(3), *detected, tick(60)) == []


def test_slow_exchanges_name_their_rank_under_any_name_of_the_job():
    usual = [each for n in (0, 1) for each in calls(n, 0.1, 0.1, 0.1)]
    [sentence] = sentences(running(aliases=["7_1"]), *ranks(3), *usual, *calls(2, 0.5, 0.5, 0.5, job="7_1"))
    assert sentence == "rank 2 on n2 takes 5.0x the job's median per db.query: 500 ms against 100 ms"
    assert sentences(running(), *ranks(3), *usual, *calls(2, 0.1, 0.1, 5)) == []


def test_a_node_is_blamed_for_slow_exchanges_only_beyond_its_share():
    def traffic(rank, slow, quick):
        return calls(rank, *[11] * slow, *[1] * quick, process=None)

    assert sentences(running(), *traffic(1, 13, 7), *traffic(2, 3, 40)) == [
        "n1 has 81% of the slow exchanges: 13 of 16"
    ]
    assert sentences(running(), *traffic(1, 13, 130), *traffic(2, 3, 30)) == []
    assert sentences(running(), *traffic(1, 13, 7)) == []


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"swap_bytes": GIB}, ["rank 0 on n0 is swapping: 1.0G in swap"]),
        ({"swap_bytes": GIB, "page_ins": 0}, []),
        ({"swap_bytes": GIB, "rss_bytes": 50 * GIB}, []),
        ({"swap_bytes": GIB, "run_ended": T0 + 5}, []),
        ({"gc_s": 38}, ["GC takes 38% of the time of rank 0 on n0: 38.0 s"]),
        ({"gc_s": 10}, []),
        ({"stale": True}, ["rank 0 on n0 has stopped reporting"]),
    ],
)
def test_the_findings_about_one_process(fields, expected):
    assert sentences(running(), *ranks(2, rss_bytes=GIB), process("42", "p0", **fields), tick(100)) == expected


def test_the_time_limit():
    limited = running(time_limit_s=3600)
    assert sentences(limited, tick(3200)) == []
    assert sentences(limited, tick(3300)) == ["near its time limit: 5m left of 1h00m"]
    assert sentences(limited, tick(3700)) == ["past its time limit of 1h00m"]
    assert sentences(limited, job("42", 3300, state="completed")) == []
    assert sentences(limited, link("down", 100), tick(3300)) == []


def test_use_is_summed_over_the_steps_or_the_processes_but_never_both():
    limited = running(memory_limit_bytes=10 * GIB, cpus=16)
    step = process("42", "0", role="step", rss_bytes=6 * GIB, cpu_percent=200)
    reported = ranks(2, rss_bytes=3 * GIB, cpu_percent=100)
    assert sentences(limited, step, *reported, tick(100)) == ["using 2.0 of its 16 CPUs (12%)"]
    assert sentences(limited, step, tick(30)) == []
    assert sentences(limited, {**step, "run_ended": T0}, *ranks(3, rss_bytes=3 * GIB, cpu_percent=100), tick(100)) == [
        "near its memory limit: 9.0G of 10.0G in use (90%)"
    ]


def test_cpu_use_that_is_partly_unknown_is_not_called_low():
    idle = ranks(2, cpu_percent=1)
    assert kinds(running(cpus=16), *idle, tick(100)) == ["idle_cpus"]
    assert kinds(running(cpus=16), *idle, process("42", "p9"), tick(100)) == []
    assert kinds(running(cpus=16, nodes=["n0", "n1", "n2"]), *idle, tick(100)) == []
    assert kinds(running(cpus=16) | {"kind": "service"}, *idle, tick(100)) == []


def test_no_progress_counts_from_the_last_item():
    begun = [running(work_total=100), *ranks(2, work_avg_s=1), process("42", "p0", 50, work_done=40)]
    assert sentences(*begun, tick(349)) == []
    assert sentences(*begun, process("42", "p0", 350, work_done=40)) == ["no progress for 5m: 40 of 100 done"]
    assert sentences(*begun, process("42", "p1", 300, work_done=1), tick(350)) == []
    assert sentences(*begun, link("down", 60), tick(900)) == []
    assert sentences(*begun, job("42", work_total=40), tick(900)) == []
    assert sentences(*begun, process("42", "p0", work_max_s=600), tick(900)) == []
    assert sentences(*begun, job("42", work_total=None), phase(0, "merge", 50, None), tick(900)) == []


def test_a_stuck_exchange_and_a_lost_node():
    hung = exchange(0, id="x", life="start", name="Pull", job="42", node="n1", warning="no such image")
    fleet = fold(running(nodes=["n0", "n1"]), node("n1", "lost", reason="no heartbeat"), hung, tick(90))
    assert [(row["rank"], row["finding"], row["exchange"]) for row in rows(fleet, "findings")] == [
        (1, "n1 is lost: no heartbeat", None),
        (2, "no such image; Pull on n1 has been open for 1m", "Pull"),
    ]
    assert kinds(running(), hung, link("down", 1), tick(90)) == []


def test_a_daemon_gets_none_whatever_the_threshold():
    life = exchange(0, id="x", life="start", name="sshd", job="42", process="p0", slow_after_s=NEVER_SLOW_S)
    assert sentences(running(), *ranks(1, cpu_percent=0), life, tick(90 * 86400), slow_rules=SlowRules(1)) == []
    assert exported("local", "--view", "findings", "--slow", "1s") == []


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("nodes", [16, 192, 2000])
def test_in_the_demo_only_the_straggler_s_node_and_the_failing_one_hold_a_job_up(nodes, seed):
    fleet = fold(*Simulation(T0, nodes, 4, seed).history())
    [flaky] = values(fleet, "exchanges", "node", "is:open")
    slowest = max(rows(fleet, "processes", "4160 role:worker"), key=lambda row: row["work_avg_s"])
    top = rows(fleet, "findings", "4160")[0]
    assert (top["kind"], top["process"]) == ("straggler", slowest["id"])
    assert set(
        values(
            fleet, "findings", "node", "-kind:failed,restarting,node_down,waiting,idle_gpus,memory_limit,over_requested"
        )
    ) == {
        flaky,
        slowest["node"],
    }


def test_it_is_exported_filtered_and_sorted():
    found = exported("demo", "--view", "findings", "--job", "4160", "--filter", "-kind:gc", "--sort", "-rank")
    assert (found[0]["kind"], found[-1]["kind"]) == ("swapping", "straggler")


def test_a_job_has_the_same_findings_alone_as_among_all_in_a_long_log():
    noise = [exchange(job=f"other{n % 300}", elapsed_s=1) for n in range(3000)]
    own = [each for _ in range(1500) for rank in range(3) for each in calls(rank, 9 if rank == 2 else 1)]
    fleet = fold(running(), *calls(0, *[500] * 99), *own[:2000], *noise, *own[2000:], *noise)
    assert rows(fleet, "findings", "42") == rows(fleet, "findings")
    assert values(fleet, "findings", "process") == ["p2"]


def test_a_listing_follows_the_clock_and_a_snapshot_keeps_its_moment():
    fleet = fold(running(time_limit_s=100))
    listing, before = listing_of(VIEWS["findings"], parse_query("42"), Sort()), snapshot_of(fleet)
    run_steps(listing.update(fleet))
    assert listing.is_current(fleet)
    feed(fleet.streams[0], tick(95))
    assert not listing.is_current(fleet)
    assert (values(before, "findings", "kind"), values(fleet, "findings", "kind")) == ([], ["time_limit"])


@pytest.mark.parametrize(
    ("fields", "id", "expected"), [({}, "x", ["stuck"]), ({"run_exchange": "x"}, "x", []), ({}, "7:run:0", [])]
)
def test_only_a_jobs_own_run_is_never_stuck(fields, id, expected):
    fleet = fold(
        job("7", 0, state="running", **fields), exchange(0, id=id, life="start", name="run", job="7"), tick(60)
    )
    assert [row["kind"] for row in rows(fleet, "findings")] == expected
