import shutil
from pathlib import Path

import pytest

from tests.releases.release import FOLDERS, Release


@pytest.fixture(scope="session", params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    """The folder of a stored release."""
    return request.param


@pytest.fixture(scope="session")
def released(folder, tmp_path_factory):
    return Release.unpack(folder, tmp_path_factory.mktemp("release"))


@pytest.fixture
def today():
    return Release.installed()


@pytest.fixture(autouse=True)
def beside_the_stored_files(folder, tmp_path, monkeypatch):
    """Work on copies of the release's files, with its theme in the config folder."""
    shutil.copytree(folder, tmp_path / "work", ignore=shutil.ignore_patterns("*.whl"))
    monkeypatch.chdir(tmp_path / "work")
    Path("config/jobtop/themes").mkdir(parents=True)
    shutil.copy("mine.toml", "config/jobtop/themes")
