"""Headers, a subprotocol and opening messages, as options and in the config, against real servers."""

import stat
from pathlib import Path

import pytest

from jobtop.net.handshake import Handshake, TextValue
from jobtop.net.redactor import Redactor
from tests.servers import EventServer, eventually, exported, jobtop
from tests.sources.harness import running_source

JOB = {"type": "job", "id": "42", "state": "running"}
KEY, LOGIN = "key-0123456789", "login-0123456789"
OPTIONS = [
    *("--header", "X-Team: ml", "--header", "X-Api-Key: @forge.key", "--subprotocol", "forge.v2"),
    *("--send", "env:LOGIN", "--send", '{"op": "subscribe"}'),
]
CONFIG = """
[sources.forge]
address = "{url}"
subprotocol = "forge.v2"
send = [{{ env = "LOGIN" }}, '{{"op": "subscribe"}}']
headers = {{ X-Team = "ml", X-Api-Key = {{ file = "../../forge.key" }} }}
"""


@pytest.fixture
def forge(config_folder, monkeypatch):
    Path("forge.key").write_bytes(b"\xef\xbb\xbf" + KEY.encode() + b"\r\n")
    monkeypatch.setenv("LOGIN", f'{{"op": "login", "token": "{LOGIN}"}}')
    with EventServer(subprotocols=["forge.v2"]) as server:
        server.greeting = [JOB]
        (config_folder / "config.toml").write_text(CONFIG.format(url=server.url))
        yield server


@pytest.mark.parametrize("is_configured", [True, False])
async def test_the_server_gets_the_headers_the_subprotocol_and_the_messages_in_order(forge, is_configured):
    arguments = ["forge"] if is_configured else [f"{forge.url}/events", *OPTIONS]
    assert [row["id"] for row in exported(*arguments, "--view", "jobs")] == ["42"]
    [request] = forge.requests
    assert (request.headers["X-Team"], request.headers["X-Api-Key"]) == ("ml", KEY)
    await eventually(lambda: forge.received == [{"op": "login", "token": LOGIN}, {"op": "subscribe"}])


async def test_each_reconnection_sends_the_messages_again_with_the_secret_as_it_is_then(server):
    (path := Path("login")).write_text('{"token": "old"}')
    async with running_source(server.url, handshake=Handshake(send=(TextValue(file=path),))):
        await server.wait_for_messages({"token": "old"})
        path.write_text('{"token": "new"}')
        server.drop_clients()
        await server.wait_for_messages({"token": "old"}, {"token": "new"})


def test_a_secret_goes_no_further_even_if_the_server_quotes_it(forge):
    forge.greeting = [JOB | {"reason": f"{KEY} {LOGIN}"}, {"type": "job", "id": "43", "state": KEY}]
    forge.close_code = 1000
    outputs = [
        jobtop("export", "forge", "--view", "jobs", "--format", "json", "--log-file", "log"),
        jobtop("record", "forge", "-o", "saved.jsonl", "--log-file", "log"),
        jobtop("config", *OPTIONS),
    ]
    assert [done.returncode for done in outputs] == [0, 0, 0]
    texts = [*(done.stdout + done.stderr for done in outputs), Path("log").read_text(), Path("saved.jsonl").read_text()]
    assert "[secret] [secret]" in texts[0]
    assert "forge.key" in texts[2]
    assert [text for text in texts if KEY in text or LOGIN in text] == []
    assert stat.S_IMODE(Path("saved.jsonl").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("quoted", "left"),
    [
        (r'"abc/def+gh==" "abc\/def+gh==" "abc/def\u002Bgh\u003d\u003d"', '"[secret]" "[secret]" "[secret]"'),
        ("sid=cookie-one; csrf=cookie-two, or cookie-one", "[secret]; [secret], or [secret]"),
        ("no such login-key", "no such [secret]"),
        ("job.started by alice-smith", "job.started by alice-smith"),
    ],
)
def test_a_secret_is_replaced_however_it_is_quoted_but_what_was_subscribed_to_is_not(quoted, left):
    headers = {"X-Key": "abc/def+gh==", "Cookie": "sid=cookie-one; csrf=cookie-two"}
    subscription = '{"apiKey": "login-key", "routing_key": "job.started", "author": "alice-smith"}'
    handshake = Handshake(
        headers={name: TextValue(text=text) for name, text in headers.items()}, send=(TextValue(text=subscription),)
    )
    assert Redactor(handshake.read_secrets()).redact(quoted.encode()).decode() == left


def test_a_token_that_a_foreign_server_quotes_is_replaced_with_no_map_too(server):
    server.greeting = [{"hello": "long-enough-token"}]
    server.close_code = 1000
    done = jobtop("export", server.url, "--view", "jobs", env={"JOBTOP_TOKEN": "long-enough-token"})
    assert ("[secret]" in done.stderr, "long-enough-token" in done.stderr) == (True, False), done.stderr


def test_a_header_replaces_the_one_in_the_config_and_the_token(forge, monkeypatch):
    monkeypatch.setenv("BASIC", "Basic YW5uOnB3")
    options = ["--header", "x-team:ops", "--header", "authorization: env:BASIC"]
    exported("forge", *options, "--view", "jobs", env={"JOBTOP_TOKEN": "unused"})
    headers = forge.requests[0].headers
    assert (headers.get_all("X-Team"), headers.get_all("Authorization")) == (["ops"], ["Basic YW5uOnB3"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--header", "no colon hunter2"], "expected 'NAME: VALUE'"),
        (["--header", "Authorization: Bearer hunter2"], "shows in ps"),
        (["--header", "Sec-WebSocket-Protocol: x"], "give a subprotocol"),
        (["--header", "X-Key: @two-lines"], "X-Key must be one line"),
        (["--header", "X-Key: @missing"], "cannot read missing"),
        (["--send", "env:UNSET"], "the variable UNSET is not set"),
        (["--subprotocol", "a, b"], "expected one subprotocol"),
        (["ws://127.0.0.2:1", "--send", "@two-lines"], "several hosts"),
        (["exec:TOKEN=hunter2 cat"], "set the variable before jobtop"),
    ],
)
def test_a_mistake_is_exit_2_before_anything_is_sent_and_quotes_no_secret(server, options, message):
    Path("two-lines").write_text("hunter2\nhunter2\n")
    done = jobtop("export", server.url, *options, "--view", "jobs")
    assert (done.returncode, message in done.stderr, "hunter2" in done.stderr) == (2, True, False), done.stderr
    assert server.requests == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('headers = { X-Key = { path = "hunter2" } }', "headers.X-Key: expected text in quotes, { file"),
        ('headers = { "X Key" = "hunter2" }', "a header's name is"),
        ('headers = { "X-Key: hunter2" = "" }', "no colon in a name"),
        ('send = [\n  "{"token": "hunter2=="}",\n]', "at line 4"),
        ('send = [{ op = "hunter2" }]', "sources.a.send: expected text in quotes"),
        ('map = "missing.jq"', "sources.a.map: cannot read"),
    ],
)
def test_a_mistake_in_the_config_names_its_key(config_folder, line, message):
    (config_folder / "config.toml").write_text(f'[sources.a]\naddress = "ws://127.0.0.1:1"\n{line}\n')
    done = jobtop("config")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_a_map_may_be_named_from_the_home_folder_where_no_shell_expands_it(server):
    (Path.home() / "my.jq").write_text(".id = 7")
    server.greeting = [JOB]
    assert [row["id"] for row in exported(server.url, "--map=~/my.jq", "--view", "jobs")] == ["7"]


def test_the_options_are_refused_with_no_websocket():
    done = jobtop("export", "demo", "--send", "hello", "--view", "jobs")
    assert (done.returncode, "are for websockets" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("status", "options", "advice"),
    [
        (400, [], "--subprotocol"),
        (401, [], "--token-file"),
        (403, ["--header", "X-Key: a"], "the value of X-Key"),
        (404, [], "its path"),
        (302, [], "the final address"),
        (502, [], "proxy"),
    ],
)
def test_a_refused_handshake_says_the_status_and_what_to_try(status, options, advice):
    with EventServer(process_request=lambda connection, _: connection.respond(status, "no")) as server:
        done = jobtop("export", server.url, *options, "--view", "jobs")
    assert (done.returncode, f"HTTP {status}" in done.stderr, advice in done.stderr) == (1, True, True), done.stderr


def test_a_login_that_is_refused_after_the_handshake_says_what_to_try(server):
    server.close_code = 1008
    done = jobtop("export", server.url, "--send", "{}", "--view", "jobs")
    assert (done.returncode, "1008" in done.stderr, "--send" in done.stderr) == (1, True, True), done.stderr
