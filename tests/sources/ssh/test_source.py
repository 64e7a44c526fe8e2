"""`ssh://` through a real ssh and sshd, with no terminal."""

import asyncio
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jobtop.cli import readiness
from jobtop.loading.attacher import Attacher
from jobtop.loading.loader import JobLoader
from jobtop.model.fleet import Fleet
from jobtop.protocol.requests import RequestError
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from jobtop.sources.ssh import source as ssh_source
from tests.events import DATA, as_lines, event, exchange, job, small_cluster, synced
from tests.releases.release import FOLDERS, Release
from tests.servers import closed_port, eventually, exported, jobtop, relay
from tests.sources.harness import running_source
from tests.terminal import PATIENCE_S, has_ended


def failure_of(*sources):
    done = jobtop("export", *sources, "--view", "jobs")
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    return line


def write_remote_config(sshd, text):
    (sshd.home / ".config/jobtop").mkdir(parents=True)
    (sshd.home / ".config/jobtop/config.toml").write_text(text)


async def wait_for_failure(harness, words):
    stream = harness.stream
    await eventually(lambda: stream.link and words in (stream.link.reason or ""), lambda: stream.link)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("stream.jsonl", "--view exchanges"),
        ("stream.jsonl", "--view nodes --at 1700000065"),
        ("recording-1.jsonl.gz", "--view activity"),
    ],
)
def test_a_file_gives_the_same_rows_and_warnings_as_it_does_here(sshd, name, options):
    here, there = (
        jobtop("export", f"it={prefix}{DATA / name}", *options.split(), "--format", "json")
        for prefix in ("", "ssh://login/")
    )
    assert (there.returncode, there.stdout, there.stderr) == (0, here.stdout, here.stderr)


@pytest.mark.parametrize("path", ["-a $(b); 'c' *.jsonl", "~/-a $(b); 'c' *.jsonl"])
def test_no_shell_reads_the_source(sshd, path):
    shutil.copy(DATA / "stream.jsonl", sshd.home / path.removeprefix("~/"))
    assert len(exported(f"ssh://login/{path}", "--view", "jobs")) == 2


def test_the_hosts_default_is_read_despite_an_awkward_config_and_noisy_start_up_files(sshd):
    write_remote_config(sshd, f'default_sources = ["{DATA / "stream.jsonl"}"]')
    sshd.add_to_profile("printf 'Welcome\\n[{\"a\\377'; echo quota >&2")
    sshd.configure(
        *("RequestTTY force", "RemoteCommand false", "StdinNull yes", "SessionType none", "ProxyJump none"),
        *("ExitOnForwardFailure yes", f"LocalForward 127.0.0.1:{sshd.port} 127.0.0.1:{sshd.port}"),
    )
    assert len(exported("ssh://login", "--view", "jobs")) == 2


def test_a_command_that_ends_ends_an_export_through_a_jump_host(sshd):
    sshd.configure("Host login", "ProxyJump gate")
    (sshd.home / "events").write_bytes(as_lines(small_cluster()))
    assert len(exported("ssh://login/exec:cat events", "--view", "jobs", "--for", "1h")) == 3
    assert sshd.log.count("Accepted") == 2


def test_the_options_reach_the_source(sshd):
    program = """
from jobtop.cli.main import main
from jobtop.sources.demo.source import DemoSource
from jobtop.protocol.framing import Batch
async def read(self):
    name = f"{self.options.interval_s} {self.options.timezone} {self.requests.watched_jobs}"
    yield Batch([{"type": "job", "id": "7", "name": name}])
DemoSource.read = read
main()
"""
    sshd.install_jobtop(sys.executable, "-c", program)
    [row] = exported("ssh://login/demo", "--view", "jobs", "--job", "7", "--interval", "7s", "--timezone", "+05:30")
    assert row["name"] == "7.0 UTC+05:30 ('7',)"


def test_an_export_says_how_briefly_it_listened_unless_the_host_reads_a_relay(sshd, server):
    server.greeting = [synced(job("1"))]
    assert "listened for only" in jobtop("export", f"ssh://login/{server.url}", "--view", "exchanges").stderr
    with relay(server.url, "--no-auth") as process:
        done = jobtop("export", f"ssh://login/{process.url}", "--view", "exchanges")
    assert (done.returncode, "listened for only" in done.stderr) == (0, False)


async def test_an_export_waits_no_longer_for_a_jobs_processes_than_it_does_here(sshd, server, monkeypatch):
    monkeypatch.setattr(readiness, "LATE_SCOPE_WAIT_S", 3600)
    server.greeting = [[event("source", accepts=["watch"]), *synced(job("1", state="running"))]]
    session = Session(Fleet(), [(None, open_source(f"ssh://login/{server.url}", SourceOptions()))])
    session.watch("--job", ["1"])
    async with asyncio.timeout(PATIENCE_S):
        load, attacher = JobLoader(session, None).load, Attacher(session, [], print)
        await readiness.read_until_ready(session, "processes", None, load, attacher)
    await server.wait_for_messages({"type": "watch", "jobs": ["1"]})


def test_foreign_messages_on_the_host_are_not_taken_for_silence(sshd, server):
    server.greeting = [{"kind": "build"}]
    done = jobtop("export", f"ssh://login/{server.url}", "--view", "jobs")
    assert (done.returncode, "its messages give no valid event; jobtop map" in done.stderr) == (1, True)


def test_a_host_with_no_jobtop_is_told_its_path_in_the_config(sshd, config_folder):
    sshd.jobtop.rename(sshd.home / "elsewhere")
    assert "login has no jobtop; install it there, or give its path" in failure_of("ssh://login")
    (config_folder / "config.toml").write_text(
        f'[sources.lab]\naddress = "ssh://login{DATA}/stream.jsonl"\nsettings = {{ command = "~/elsewhere" }}'
    )
    assert len(exported("lab", "--view", "jobs")) == 2


def test_the_first_release_is_too_old(sshd, tmp_path):
    Release.unpack(FOLDERS[0], tmp_path / "site")
    sshd.install_jobtop("env", f"PYTHONPATH={tmp_path}/site", sys.executable, "-m", "jobtop")
    assert "the jobtop on login is too old" in failure_of("ssh://login")


def test_the_hosts_own_errors_are_passed_on(sshd):
    assert "on login: slrum: no such file; did you mean slurm?" in failure_of("ssh://login/slrum")
    assert "exited with status 3: no queue" in failure_of("ssh://login/exec:sh -c 'echo no queue >&2; exit 3'")
    write_remote_config(sshd, "keep = 'all'")
    assert "config.toml" in failure_of("ssh://login/demo")


def test_sshs_own_errors_are_passed_on(sshd):
    with closed_port() as port:
        assert "Connection refused" in failure_of(f"ssh://login:{port}")
    (sshd.folder / "known_hosts").write_text("")
    assert "ssh does not trust the key of login" in failure_of("ssh://login")
    assert "cannot run ssh" in jobtop("export", "ssh://login", "--view", "jobs", env={"PATH": "/nonexistent"}).stderr


def test_a_failed_login_costs_an_export_only_that_source(sshd):
    sshd.protect_key("sesame")
    done = jobtop("export", "ssh://login", DATA / "stream.jsonl", "--view", "jobs")
    assert (done.returncode, "index[gpu]" in done.stdout) == (1, True)
    assert "login needs you to log in" in done.stderr


def test_a_recording_is_private(sshd):
    assert jobtop("record", f"ssh://login/{DATA}/stream.jsonl", "-o", "copy.jsonl").returncode == 0
    assert Path("copy.jsonl").stat().st_mode & 0o077 == 0
    assert len(exported("copy.jsonl", "--view", "jobs")) == 2


async def test_requests_cross_it_and_a_broken_link_is_mended(sshd, server):
    server.greeting = [[event("source", accepts=["watch", "refresh"]), *synced(job("1"))]]
    async with running_source(f"ssh://login/{server.url}", "1") as harness:
        await harness.wait_for_rows("jobs", "id", ["1"])
        harness.session.refresh()
        await server.wait_for_messages({"type": "watch", "jobs": ["1"]}, {"type": "refresh"})
        assert isinstance(await harness.session.abilities(harness.cluster.name), frozenset)

        first_login = sshd.sessions()
        server.greeting = [[event("source", accepts=["watch"]), *synced(job("2"))]]
        server.received.clear()
        sshd.signal_connections(signal.SIGKILL)
        await eventually(lambda: harness.stream.link.state == "down")
        with pytest.raises(RequestError, match="not connected"):
            await harness.session.abilities(harness.cluster.name)
        await eventually(lambda: "2" in harness.table("jobs", "id") and all(map(has_ended, first_login)))
        await server.wait_for_messages({"type": "watch", "jobs": ["1"]})
        second_login = sshd.sessions()
    await eventually(lambda: all(map(has_ended, second_login)))


async def test_a_silent_link_is_dead(sshd, monkeypatch):
    monkeypatch.setattr(ssh_source, "RECHECK_S", 0.1)
    async with running_source("ssh://login/demo") as harness:
        await eventually(lambda: harness.stream.accepted)
        sshd.signal_connections(signal.SIGSTOP)
        monkeypatch.setattr(ssh_source, "SILENCE_S", 0.5)
        await wait_for_failure(harness, "no answer from login")


async def test_a_viewer_that_falls_behind_catches_up_with_no_new_login(sshd, server):
    program = (
        "from jobtop.relay import broadcast as b; b.MAX_BACKLOG_BYTES = 1; from jobtop.cli.main import main; main()"
    )
    sshd.install_jobtop(sys.executable, "-c", program)
    server.greeting = [synced(job("1"))]
    async with running_source(f"ssh://login/{server.url}") as harness:
        await harness.wait_for_rows("jobs", "id", ["1"])
        server.send(*(exchange(name=f"call{n}") for n in range(5000)), job("2"))
        await eventually(lambda: len(harness.table("jobs", "id")) == 2 and len(harness.fleet.log.rows) >= 5000)
        assert sorted(harness.table("exchanges", "name")) == sorted(f"call{n}" for n in range(5000))
    assert sshd.log.count("Accepted") == 1


@pytest.mark.parametrize("jump", ["none", "gate"])
async def test_a_refused_login_tries_no_password_and_waits_for_a_refresh(sshd, monkeypatch, jump):
    monkeypatch.setattr(ssh_source, "RECHECK_S", 0.01)
    sshd.configure("Host login", f"ProxyJump {jump}")
    keys = sshd.folder / "user.pub"
    keys.rename("key")
    async with running_source("ssh://login/demo") as harness:
        await wait_for_failure(harness, "login needs you to log in")
        await eventually(lambda: "refresh" in harness.session.readers[0].source.requests.accepted)
        await eventually(lambda: "[preauth]" in sshd.log)
        assert (sshd.log.count("[preauth]"), "Failed" in sshd.log) == (1, False)
        Path("key").rename(keys)
        assert harness.session.refresh()
        await eventually(lambda: harness.stream.accepted)


async def test_a_shared_connection_that_the_user_opens_ends_the_wait(sshd, monkeypatch):
    monkeypatch.setattr(ssh_source, "RECHECK_S", 0.05)
    sshd.configure("ControlPath master")
    shutil.copy(sshd.folder / "user", "typed")
    sshd.protect_key("sesame")
    async with running_source("ssh://login/demo") as harness:
        await wait_for_failure(harness, "login needs you to log in")
        with subprocess.Popen(["ssh", "-MN", "-i", "typed", "-o", "BatchMode=yes", "login"]) as master:
            try:
                await eventually(lambda: harness.stream.accepted)
            finally:
                master.terminate()
    assert sshd.log.count("Accepted") == 1
