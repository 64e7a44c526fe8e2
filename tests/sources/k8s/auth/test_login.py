"""Finding the cluster and the credentials. Nothing here connects to a server that is listening."""

import asyncio
import base64
import os
import shlex
import sys
import time
from pathlib import Path

import httpx
import psutil
import pytest

from jobtop.errors import SourceError
from jobtop.sources.k8s.apiserver.proxies import find_proxy
from jobtop.sources.k8s.auth import login
from jobtop.sources.k8s.auth.kubeconfig import KubeconfigError, find_target
from jobtop.sources.k8s.auth.login import Login
from tests.servers import closed_port, eventually, jobtop
from tests.sources.k8s.control_plane import write_kubeconfig
from tests.terminal import JOBTOP, Terminal, has_ended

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
    target = find_target(place)
    assert (target.context, target.namespace) == (context, namespace)


def test_a_kubeconfig_in_the_home_of_no_user_is_only_missing(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "~no-such-user/config")
    with pytest.raises(KubeconfigError, match="no kubeconfig in"):
        find_target("")


async def test_files_as_windows_saves_them(kubeconfig):
    path = kubeconfig({"tokenFile": "token"})
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    Path("token").write_bytes(b"\xef\xbb\xbfabc\r\n\r\n")
    assert (await Login("").get_access()).credentials.authorization == "Bearer abc"


def test_yaml_and_json_as_kubectl_reads_them(kubeconfig, url):
    path = kubeconfig({})
    path.write_text(path.read_text().replace("  ", "\t"))
    assert find_target("").server == url
    path.write_text(
        f"""
        current-context: 2026-01-01
        preferences: {{}}
        users: null
        contexts: [{{name: 2026-01-01, context: {{cluster: c, user: "", namespace: null}}}}]
        clusters:
        - {{name: faulty, cluster: {{server: 1}}}}
        - {{name: c, cluster: {{server: "{url}/", of-a-later-version: 1}}}}
        \n---\n"""
    )
    assert (find_target("").context, find_target("").server) == ("2026-01-01", url)


@pytest.mark.parametrize(
    ("place", "old", "new", "cause"),
    [
        ("tset", "", "", "no context called 'tset'; use k8s:CONTEXT/NAMESPACE, where CONTEXT is one of: test"),
        ("test/a b", "", "", "'a b' cannot be a namespace"),
        ("", '"current-context": "test",', "", "no current context"),
        ("", '"user": "test"', '"user": "tset"', "no user called 'tset'"),
        ("", '"SECRET"', '"SECRET" :: [', "line 17"),
        ("", '"SECRET"', '["SECRET"]', "Expected `str`, got `array` - at `..token`"),
        ("", "SECRET", "SECRET\\u0007", "printable ASCII"),
        ("", "https://", "https://ann:SECRET@", "should look like https://HOST:PORT"),
        ("", '"server"', '"proxy-url": "ftp://SECRET@127.0.0.1:1", "server"', "proxy-url should begin"),
        ("", '"server"', '"certificate-authority": "lost.crt", "server"', "lost.crt"),
    ],
)
def test_a_faulty_kubeconfig_is_explained_without_its_secrets(kubeconfig, place, old, new, cause):
    path = kubeconfig({"token": "SECRET"})
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(KubeconfigError, match=cause) as refusal:
        Login(place).log_in_interactively()
    assert "SECRET" not in str(refusal.value)


async def test_inside_a_pod_its_account_is_used_unless_kubeconfig_is_set(url, tmp_path, monkeypatch):
    for name, text in {"token": "abc", "ca.crt": "-----BEGIN", "namespace": "lab\n"}.items():
        Path(name).write_text(text)
    monkeypatch.setattr("jobtop.sources.k8s.auth.kubeconfig.SERVICE_ACCOUNT", tmp_path)
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", url.rpartition(":")[2])
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(KubeconfigError, match="no kubeconfig in"):
        find_target("")
    monkeypatch.setenv("KUBECONFIG", "")
    target, credentials, ca_pem, _ = await Login("").get_access()
    assert (target.server, target.namespace) == (url, "lab")
    assert (credentials.authorization, ca_pem) == ("Bearer abc", "-----BEGIN")


@pytest.mark.parametrize(
    ("user", "cause"),
    [(plugin("", "./not-installed"), "not-installed"), (plugin("echo log in first >&2; exit 3"), "3. log in first")],
)
def test_a_plugin_that_fails_is_named_and_does_not_fall_back_to_anonymous_access(kubeconfig, user, cause):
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


def test_a_plugin_that_never_asks_gets_no_terminal(kubeconfig):
    user = plugin(f"test -t 0; echo $? $KUBERNETES_EXEC_INFO > seen; echo '{ANSWER}'")
    user["exec"]["interactiveMode"] = "Never"
    kubeconfig(user)
    with Terminal(JOBTOP, "k8s") as terminal:
        terminal.wait_for("Jobs")
    seen = Path("seen").read_text()
    assert (seen[0], '"interactive":false' in seen) == ("1", True)


async def test_a_plugin_may_leave_a_browser_running(kubeconfig):
    kubeconfig(plugin(f"sleep 100 > /dev/null & echo $! > pid; echo '{ANSWER}'"))
    try:
        assert (await Login("").get_access()).credentials.authorization == "Bearer t"
    finally:
        psutil.Process(int(Path("pid").read_text())).kill()


async def test_a_plugin_that_hangs_times_out_and_is_killed(kubeconfig, monkeypatch):
    kubeconfig(plugin("echo $$ > new; mv new pid; exec sleep 100"))
    asking = asyncio.create_task(Login("").get_access())
    await eventually(Path("pid").exists)
    process = psutil.Process(int(Path("pid").read_text()))
    asking.cancel()
    monkeypatch.setattr("jobtop.sources.k8s.auth.exec_plugin.TIMEOUT_S", 0.01)
    with pytest.raises(SourceError, match="gave nothing in"):
        await Login("").get_access()
    await eventually(lambda: has_ended(process))


async def test_a_plugin_that_prints_without_end_is_stopped(kubeconfig):
    kubeconfig(plugin("exec yes"))
    with pytest.raises(SourceError, match="plugin failed: it printed more than the limit of 16 MiB"):
        await Login("").get_access()


async def test_renewal_keeps_to_the_first_context_and_is_throttled(kubeconfig, url, monkeypatch):
    monkeypatch.setattr(login, "RENEW_AFTER_S", 1000)
    path, session = kubeconfig({"token": "old"}), Login("")
    first = await session.get_access()
    kubeconfig({"token": "new"})
    monkeypatch.setenv("KUBECONFIG", f"{write_kubeconfig('other', url, {'token': 'other'}, context='other')}:{path}")
    second = await session.get_access(refused=first)
    assert (second.target.context, second.credentials.authorization) == ("test", "Bearer new")
    assert await session.get_access(refused=second) is second


async def test_a_kubeconfig_that_breaks_or_names_another_server_changes_nothing(kubeconfig, url, monkeypatch):
    monkeypatch.setattr(login, "RENEW_AFTER_S", 0)
    path, session = kubeconfig({"token": "old"}), Login("")
    access = await session.get_access()
    for text in (path.read_text().replace(url, url + "/other").replace("old", "new"), "["):
        path.write_text(text)
        access = await session.get_access(refused=access)
        assert (access.target.server, access.credentials.authorization) == (url, "Bearer old")


async def test_a_token_file_is_read_again_without_waiting_for_a_refusal(kubeconfig, monkeypatch):
    monkeypatch.setattr("jobtop.sources.k8s.auth.credentials.REREAD_FILES_S", 0)
    kubeconfig({"tokenFile": "token"})
    session = Login("")
    for token in ("first", "second"):
        Path("token").write_text(token)
        assert (await session.get_access()).credentials.authorization == f"Bearer {token}"


def oidc_user(url, expires_in_s, refresh_token):
    claims = base64.urlsafe_b64encode(b'{"exp": %d}' % (time.time() + expires_in_s)).decode().rstrip("=")
    config = {"idp-issuer-url": url, "client-id": "k", "id-token": f"e30.{claims}.x", "refresh-token": refresh_token}
    return {"auth-provider": {"name": "oidc", "config": config}}


@pytest.mark.parametrize(
    ("kubectl", "cause"),
    [("/bin/cp renewed $KUBECONFIG", None), ("exit 1", "log in again"), (None, "is not on PATH")],
    ids=["renews", "fails", "missing"],
)
async def test_only_kubectl_spends_an_oidc_refresh_token(kubeconfig, url, tmp_path, monkeypatch, kubectl, cause):
    monkeypatch.setattr(login, "RENEW_AFTER_S", 0)
    monkeypatch.setenv("PATH", str(tmp_path))
    renewed = oidc_user(url, 3600, "second")
    write_kubeconfig("renewed", url, renewed)
    path, session = kubeconfig(oidc_user(url, -60, "first")), Login("")
    before = path.read_text()
    if kubectl:
        Path("kubectl").write_text(f'#!/bin/sh\necho "$@" >> runs\n{kubectl}\n')
        Path("kubectl").chmod(0o700)
    for _ in range(2):
        if cause:
            with pytest.raises(SourceError, match=f"auth-provider oidc has expired.*{cause}"):
                await session.get_access()
            assert path.read_text() == before
        else:
            credentials = (await session.get_access()).credentials
            assert credentials.authorization == "Bearer " + renewed["auth-provider"]["config"]["id-token"]
    if kubectl:
        assert Path("runs").read_text() == "--context=test --request-timeout=30s get --raw=/version\n"


@pytest.mark.parametrize(
    ("server", "no_proxy", "is_proxied"),
    [
        ("https://api.example.invalid", "", True),
        ("http://api.example.invalid", "", False),
        ("https://127.0.0.1:6443", "", False),
        ("https://localhost", "", False),
        ("https://api.example.invalid", "*", False),
        ("https://api.example.invalid", "other.invalid, Example.invalid", False),
        ("https://api.example.invalid", ".example.invalid:443", False),
        ("https://api.example.invalid", "example.invalid:6443,ample.invalid,.api.example.invalid", True),
        ("https://192.0.2.7:6443", "192.0.2.0/24", False),
        ("https://192.0.2.7:6443", "198.51.100.0/24,2.7", True),
        ("https://[2001:db8::1]", "2001:db8::/32", False),
    ],
)
def test_the_environments_proxy_follows_gos_rules(monkeypatch, server, no_proxy, is_proxied):
    monkeypatch.setattr(os, "environ", {"https_proxy": "127.0.0.1:1", "NO_PROXY": no_proxy})
    assert find_proxy(httpx.URL(server), "") == ("http://127.0.0.1:1" if is_proxied else None)


@pytest.mark.parametrize(
    ("modules", "uv", "command"),
    [
        (["pip"], "/bin/uv", "{0} -m pip install 'pyyaml>=6'"),
        ([], "/bin/uv", "uv pip install --python {0} 'pyyaml>=6'"),
        ([], None, "{0} -m ensurepip && {0} -m pip install 'pyyaml>=6'"),
    ],
)
def test_a_missing_extra_gives_the_command_for_this_environment(kubeconfig, monkeypatch, modules, uv, command):
    monkeypatch.setattr("jobtop.sources.k8s.auth.kubeconfig.find_spec", lambda name: name in modules or None)
    monkeypatch.setattr("shutil.which", lambda _: uv)
    kubeconfig({})
    with pytest.raises(SourceError) as error:
        Login("").log_in_interactively()
    assert str(error.value).endswith("install it with: " + command.format(shlex.quote(sys.executable)))
