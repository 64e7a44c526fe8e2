"""The simulated cluster."""

import pytest

from jobtop.protocol.events import Exchange
from jobtop.sources.demo.simulation import Simulation
from tests.events import T0, fold, rows, states, values
from tests.servers import exported, jobtop


def test_the_same_seed_gives_the_same_cluster():
    first, again, other = (Simulation(T0, 192, 4, seed).history() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("nodes", [16, 192, 2000])
def test_it_opens_with_a_quarter_of_an_hour_and_something_of_everything(nodes, seed):
    fleet = fold(*Simulation(T0, nodes, 4, seed).history())
    assert fleet.streams[0].rejected == 0
    assert len(fleet.clusters["demo"].activity.by_second) == 901
    assert states(fleet)["total"][0] == nodes
    assert all(peak for _, peak in states(fleet).values())
    assert values(fleet, "exchanges", "name", "is:open is:slow") == ["NodeInventory"]
    assert rows(fleet, "exchanges", "is:slow -is:open")
    assert len(rows(fleet, "phases", "4160")) == 3
    *others, straggler = sorted(values(fleet, "processes", "work_avg_s", "4160 role:worker"))
    assert straggler > 5 * max(others)
    assert values(fleet, "jobs", "reason", "job:4161 state:failed") == ["out of memory"]
    assert len(rows(fleet, "jobs", "state:pending reason:requeued*")) == 1
    kinds = {(row["job"], row["kind"]) for row in rows(fleet, "findings")}
    assert {("4150", "failed"), ("4161", "over_requested"), ("4162", "idle_gpus"), ("4163", "waiting")} <= kinds


def test_the_jobs_hold_what_the_nodes_have_in_use():
    fleet = fold(*Simulation(T0, 192, 4, 1).history())
    for held, used in (("cpus", "cpus_used"), ("gpus", "gpus_used")):
        by_jobs = sum(filter(None, values(fleet, "jobs", held, "state:running")))
        assert by_jobs == sum(filter(None, values(fleet, "nodes", used))) > 0


def test_a_log_grows_and_ends_with_the_cause_of_a_failure():
    simulation = Simulation(T0, 192, 4, 1)
    simulation.history()
    before = simulation.log("4160")
    simulation.advance(T0 + 10)
    assert len(simulation.log("4160").removeprefix(before).splitlines()) == 2
    assert simulation.log("4161").endswith("out of memory\n")
    assert simulation.log("4163") is None


def test_the_sweep_is_explained_from_its_logs():
    groups = exported("demo", "--view", "failures", "--job", "4150")
    assert [(group["count"], group["cause"]) for group in groups] == [(3, "exit 1"), (1, "timed out")]
    assert "CUDA out of memory" in groups[0]["error"]


def test_an_hour_of_it_is_valid_at_the_rate_asked_for():
    simulation = Simulation(T0, 64, 3, 1)
    history = simulation.history()
    later = [event for second in range(1, 3601) for event in simulation.advance(T0 + second)]
    assert fold(*history, *later).streams[0].rejected == 0
    assert sum(isinstance(event, Exchange) and event.id is None for event in later) == 3 * 3600


def test_it_comes_over_a_websocket_and_says_that_it_is_simulated():
    assert exported("demo:nodes=300", "--view", "states")[-1]["count"] == 300
    done = jobtop("export", "prod=demo", "--view", "jobs")
    assert "prod is simulated" in done.stdout
    assert "prod is simulated" in done.stderr
