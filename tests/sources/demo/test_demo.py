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
