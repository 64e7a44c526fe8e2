"""The commands on a source that gives its finished jobs only when asked."""

import sys
import time
from pathlib import Path

import pytest

from jobtop.plugin import JobHistory, PolledSource


class Archive(PolledSource, JobHistory):
    def poll(self):
        yield {"type": "job", "id": "1", "state": "failed", "log_files": [str(Path("1.log").absolute())]}

    def finished_jobs(self, since, user, ids):
        if since or "2" in ids:
            yield {"type": "job", "id": "2", "name": "sweep", "state": "failed", "ended": time.time() - 600}


@pytest.fixture(autouse=True)
def archive(monkeypatch, home):
    monkeypatch.setattr("jobtop.sources.registry.find_loader", lambda scheme: lambda: Archive)
    Path("1.log").write_text("ValueError: bad shape\n")


@pytest.mark.parametrize(
    ("words", "has_hint"),
    [
        ("jobs --filter state:failed", True),
        ("jobs --filter is:finished", True),
        ("jobs --filter -state:running", True),
        ("jobs --filter exit:3", True),
        ("failures", True),
        ("usage --by account", True),
        ("jobs", False),
        ("jobs --filter state:running", False),
        ("jobs --filter -state:failed", False),
        ("jobs --filter state:failed --since 1h", False),
        ("failures --job 2", False),
    ],
)
def test_export_says_when_history_was_not_asked_for(invoke, words, has_hint):
    done = invoke("export", "archive", "--view", *words.split())
    assert (done.returncode, "add --since 24h" in done.stderr) == (0, has_hint)
    assert ("sweep" in done.stdout) == ("--since" in words)


@pytest.mark.parametrize(
    "words",
    [
        "export --columns id,last_error",
        "export --sort last_error --format json",
        "export --filter last_error:*shape* --format json",
        "wait --job 1 --filter last_error:*shape* --format json --timeout 30s",
    ],
)
def test_error_lines_are_read_when_their_column_is_named(invoke, words):
    assert "ValueError: bad shape" in invoke(*words.split(), "archive", "--view", "jobs").stdout


def test_why_finds_a_name_in_the_history(invoke):
    assert invoke("why", "sweep", "archive").stdout.startswith("Job 2 (sweep) on archive: failed")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_slow_source_is_named_on_a_terminal(invoke, monkeypatch, is_terminal):
    monkeypatch.setattr("jobtop.cli.readiness.SILENT_WAIT_S", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal, raising=False)
    assert ("jobtop: waiting for archive\n" in invoke("why", "1", "archive").stderr) == is_terminal
