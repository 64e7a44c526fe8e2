import gc
import os
import time

import pytest
from hypothesis import HealthCheck, settings

from tests.nvml_stub import NvmlStub
from tests.servers import EventServer, reserved_port

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# As the command does. With Python's default, collecting takes a seventh of the time of the tests that run in process.
gc.set_threshold(100_000, 20, 100)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Shut out the user's and the site's settings, tokens and clusters."""
    for name in [name for name in os.environ if name.startswith(("JOBTOP_", "TEXTUAL"))] + ["NO_COLOR"]:
        monkeypatch.delenv(name, raising=False)
    for name in ("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_STATE_HOME", "XDG_CACHE_HOME", "SLURM_CONF", "KUBECONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def config_folder(tmp_path):
    folder = tmp_path / "xdg_config_home" / "jobtop"
    (folder / "themes").mkdir(parents=True)
    return folder


@pytest.fixture
def site_folder(tmp_path):
    folder = tmp_path / "xdg_config_dirs" / "jobtop"
    folder.mkdir(parents=True)
    return folder


@pytest.fixture
def server():
    with EventServer() as server:
        yield server


@pytest.fixture
def free_port():
    with reserved_port() as port:
        yield port


@pytest.fixture
def nvml(tmp_path):
    return NvmlStub(tmp_path / "nvml")
