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
