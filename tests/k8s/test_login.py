"""Finding the cluster and the credentials. Nothing here connects to a server that is listening."""

import asyncio
import os
import shlex
import sys
from pathlib import Path

import psutil
import pytest
from kubernetes.config import incluster_config

from jobtop.sources.base import SourceError
from jobtop.sources.k8s import login
from jobtop.sources.k8s.kubeconfig import Refusal, find_access
from jobtop.sources.k8s.login import Login
from tests.k8s.cluster import write_kubeconfig
from tests.servers import closed_port, eventually, jobtop
from tests.terminal import JOBTOP, Terminal

EKS = "arn:aws:eks:eu-west-1:1:cluster/prod"
ANSWER = '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "t"}}'


@pytest.fixture
def url():
    with closed_port() as port:
        yield f"https://127.0.0.1:{port}"


@pytest.fixture
def kubeconfig(home, url):
    return lambda user, **details: Path(write_kubeconfig(os.environ["KUBECONFIG"], url, user, **details))


def plugin(script, command="sh"):
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command, "args": ["-c", script]}}


@pytest.mark.parametrize(
    ("place", "context", "namespace"),
    [
        ("", "first", "lab"),
        ("*", "first", "*"),
        ("/Other", "first", "other"),
        ("first/", "first", "lab"),
        (EKS, EKS, "default"),
        (f"{EKS}/*", EKS, "*"),
    ],
)
def test_addresses_among_several_files_as_kubectl_merges_them(url, monkeypatch, place, context, namespace):
    Path("empty").touch()
    write_kubeconfig("a", url, {}, "lab", "first")
    write_kubeconfig("b", url, {}, None, EKS)
    monkeypatch.setenv("KUBECONFIG", "missing:empty:a::b")
    access = find_access(place)
    assert (access.context, access.namespace) == (context, namespace)


def test_files_as_windows_saves_them(kubeconfig):
    path = kubeconfig({"tokenFile": "token"})
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    Path("token").write_bytes(b"\xef\xbb\xbfabc\r\n\r\n")
    assert find_access("").authorization == "Bearer abc"


@pytest.mark.parametrize(
    ("place", "old", "new", "cause"),
    [
        ("tset", "", "", "no context called 'tset'; use k8s:CONTEXT/NAMESPACE, where CONTEXT is one of: test"),
        ("test/a b", "", "", "'a b' cannot be a namespace"),
        ("", '"current-context": "test",', "", "no current context"),
        ("", '"user": {', '"usr": {', "Expected key user"),
        ("", '"SECRET"', '"SECRET" :: [', "line 17"),
        ("", "SECRET", "SECRET\\u0007", "printable ASCII"),
        ("", "https://", "https://ann:SECRET@", "should look like https://HOST:PORT"),
        ("", '"server"', '"proxy-url": "socks5://SECRET@127.0.0.1:1", "server"', "proxy-url is not supported"),
        ("", '"server"', '"certificate-authority": "lost.crt", "server"', "lost.crt"),
    ],
)
def test_a_faulty_kubeconfig_is_explained_without_its_secrets(kubeconfig, place, old, new, cause):
    path = kubeconfig({"token": "SECRET"})
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(Refusal, match=cause) as refusal:
        find_access(place)
    assert "SECRET" not in str(refusal.value)


def test_inside_a_pod_its_account_is_used_unless_kubeconfig_is_set(url, tmp_path, monkeypatch):
    for name, text in {"token": "abc", "ca.crt": "pem", "namespace": "lab\n"}.items():
        Path(name).write_text(text)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(tmp_path / "ca.crt"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", url.rpartition(":")[2])
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(Refusal, match="no kubeconfig in"):
        find_access("")
    monkeypatch.setenv("KUBECONFIG", "")
    access = find_access("")
    assert (access.server, access.namespace, access.authorization, access.ca_pem) == (url, "lab", "bearer abc", "pem")


@pytest.mark.parametrize(
    ("user", "cause"),
    [(plugin("", "./not-installed"), "not-installed"), (plugin("echo log in first >&2; exit 3"), "3. log in first")],
)
def test_a_plugin_that_fails_is_named_and_not_taken_for_anonymous_access(kubeconfig, user, cause):
    kubeconfig(user)
    done = jobtop("export", "k8s", "--view", "jobs")
    [line] = done.stderr.splitlines()
    assert (done.returncode, "credential plugin failed" in line, cause in line) == (1, True, True)


def test_a_plugin_may_ask_the_user_before_the_dashboard_starts(kubeconfig):
    kubeconfig(plugin(f"printf 'Code: ' >&2; read code; test $code = 42 && echo '{ANSWER}'"))
    with Terminal(JOBTOP, "k8s") as terminal:
        terminal.wait_for("Code:")
        terminal.type("42\n")
        terminal.wait_for("Jobs", "connection refused")


async def test_a_plugin_that_hangs_is_given_up_on_and_ended(kubeconfig, monkeypatch):
    kubeconfig(plugin("echo $$ > new; mv new pid; exec sleep 100"))
    asking = asyncio.create_task(Login("").access())
    await eventually(Path("pid").exists)
    pid = int(Path("pid").read_text())
    asking.cancel()
    monkeypatch.setattr(login, "LOGIN_TIMEOUT_S", 0.01)
    with pytest.raises(SourceError, match="gave nothing in"):
        await Login("").access()
    await eventually(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)


async def test_renewal_keeps_to_the_first_context_and_is_throttled(kubeconfig, url, monkeypatch):
    monkeypatch.setattr(login, "RENEW_AFTER_S", 1000)
    path, session = kubeconfig({"token": "old"}), Login("")
    first = await session.access()
    kubeconfig({"token": "new"})
    monkeypatch.setenv("KUBECONFIG", f"{write_kubeconfig('other', url, {'token': 'other'}, context='other')}:{path}")
    second = await session.access(refused=first)
    assert (second.context, second.authorization) == ("test", "Bearer new")
    assert await session.access(refused=second) is second


@pytest.mark.parametrize(
    ("modules", "uv", "command"),
    [
        (["pip"], "/bin/uv", "{0} -m pip install 'kubernetes>=31'"),
        ([], "/bin/uv", "uv pip install --python {0} 'kubernetes>=31'"),
        ([], None, "{0} -m ensurepip && {0} -m pip install 'kubernetes>=31'"),
    ],
)
def test_a_missing_extra_gives_the_command_for_this_environment(monkeypatch, modules, uv, command):
    monkeypatch.setattr(login, "find_spec", lambda name: name in modules or None)
    monkeypatch.setattr(login.shutil, "which", lambda _: uv)
    with pytest.raises(SourceError) as error:
        Login("").with_terminal()
    assert str(error.value).endswith("install it with: " + command.format(shlex.quote(sys.executable)))
