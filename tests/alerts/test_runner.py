"""Alerts in a real relay, with real commands."""

import asyncio
import sys
from pathlib import Path

import orjson

from jobtop.alerts.runner import AlertRunner
from jobtop.config.alerts import AlertRule
from jobtop.model.fleet import Fleet
from jobtop.sampling.procfs import has_ended
from jobtop.session import Session
from jobtop.views.usage.view import USAGE
from jobtop.views.vocabulary import parse_query
from tests.events import ODD_NAMES, node, synced
from tests.servers import eventually, exported, relay, scraped

APPEND = [
    sys.executable,
    "-S",
    "-c",
    "import os; os.write(os.open('fired', os.O_WRONLY | os.O_APPEND), os.read(0, 9999))",
]


def configure(config_folder, *rules):
    lines = []
    for rule in rules:
        lines.append("[[alerts]]")
        lines += [f"{key} = {orjson.dumps(value).decode()}" for key, value in rule.items()]
    (config_folder / "config.toml").write_text("\n".join(lines))
    Path("fired").touch()


def down(name, run, **fields):
    return {"name": name, "view": "nodes", "filter": "state:down", "run": run, **fields}


def fired():
    return [orjson.loads(line) for line in Path("fired").read_bytes().splitlines()]


def lines_until(process, *texts):
    lines = []
    while not all(any(text in line for line in lines) for text in texts):
        lines.append(process.stderr.readline())
        assert lines[-1], lines
    return lines


async def test_the_command_gets_the_exported_row_once_even_across_a_reconnection(server, config_folder):
    configure(config_folder, down("lost a node", APPEND))
    server.greeting = [synced(node("a", "down", reason=ODD_NAMES[3] + "; touch owned"), node("b", "free"))]
    with relay(server.url, "--no-auth") as served:
        await eventually(fired)
        assert fired() == [{"alert": "lost a node", "row": exported(served.url, "--view", "nodes")[0]}]
        server.greeting = [*server.greeting, node("b", "down")]
        server.drop_clients()
        await eventually(lambda: len(server.requests) == 2)
        lines = lines_until(served, "alert lost a node: b, down")
        await eventually(lambda: len(fired()) == 2)
    assert [each["row"]["id"] for each in fired()] == ["a", "b"]
    assert sum("alert" in line for line in lines) == 2
    assert "\x1b" not in "".join(lines)
    assert not Path("owned").exists()


async def test_an_alert_on_hours_without_since_says_that_it_cannot_fire():
    rule, failures = AlertRule("greedy", USAGE, parse_query("gpu_hours>1")), []
    async with asyncio.timeout(10):
        await AlertRunner(Session(Fleet(), []), [rule], print, failures.append).run()
    assert failures[0].startswith("alert greedy: will never fire: the filter gpu_hours>1 needs --since")


async def test_a_burst_is_bounded_and_the_rest_is_counted(server, config_folder):
    configure(config_folder, down("rack", APPEND))
    server.greeting = [synced(*(node(f"n{number}", "down") for number in range(500)))]
    with relay(server.url, "--no-auth") as served:
        lines = lines_until(served, "alert rack: 490 more rows held back")
        await eventually(lambda: len(fired()) == 10)
        assert scraped(served)["jobtop_alerts_total", "rack", "held_back"] == 490
    assert len(lines) == 11
    assert [each["held_back"] for each in fired() if "held_back" in each] == [490]


async def test_a_command_that_fails_or_hangs_is_reported_and_stalls_nothing(server, config_folder):
    configure(
        config_folder,
        down("for ever", ["sh", "-c", "echo $$ > stuck; exec sleep 600"], timeout="5m"),
        down("hangs", ["sh", "-c", "sleep 600 & echo $! > child; wait"], timeout="1s"),
        down("fails", ["sh", "-c", 'echo "no route$JOBTOP_TOKEN" >&2; exit 7']),
        down("missing", ["./no-such-program", "s3cret"]),
        down("works", APPEND),
    )
    server.greeting = [synced(node("a", "down"))]
    with relay(server.url, env={"JOBTOP_TOKEN": "hunter2"}) as served:
        lines = lines_until(
            served,
            "alert hangs: sh timed out after 1s",
            "alert fails: sh failed with exit 7: no route\n",
            f"alert missing: {config_folder}/no-such-program failed to start: No such file",
        )
        server.send(node("b", "free"))
        await eventually(fired)
        assert len(exported(served.url, "--view", "nodes", env={"JOBTOP_TOKEN": "hunter2"})) == 2
        served.terminate()
        assert served.wait() == 0
    for name in ("stuck", "child"):
        pid = int(Path(name).read_text())
        await eventually(lambda pid=pid: has_ended(pid))
    assert "s3cret" not in "".join(lines)
