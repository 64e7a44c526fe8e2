import pytest

from tests.sources.slurm.replay import VERSIONS, Replay


@pytest.fixture
def site(monkeypatch):
    """A replayed cluster with nothing in it."""
    replay = Replay(monkeypatch)
    yield replay
    replay.close()


@pytest.fixture(params=VERSIONS)
def capture(request, monkeypatch):
    replay = Replay(monkeypatch, request.param)
    replay.version = request.param
    yield replay
    replay.close()


@pytest.fixture
def slurm(cluster, home, monkeypatch):
    """The real cluster that a test module's own `cluster` fixture starts, as the one that jobtop reads."""
    monkeypatch.setenv("SLURM_CONF", cluster.env["SLURM_CONF"])
    return cluster
