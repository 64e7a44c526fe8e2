import pytest

from tests.sshd import Sshd


@pytest.fixture
def sshd(tmp_path, monkeypatch):
    with Sshd(tmp_path / "sshd") as sshd:
        monkeypatch.setenv("PATH", sshd.env["PATH"])
        yield sshd
