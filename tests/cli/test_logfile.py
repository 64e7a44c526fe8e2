"""`--log-file`."""

import re
from pathlib import Path

from tests.events import node, synced
from tests.servers import eventually, jobtop
from tests.terminal import JOBTOP, Terminal


async def test_the_log_file_is_private_and_has_the_problems_but_no_token(server):
    server.greeting, log = [[*synced(node("n", "busy")), node("m", "\x1b[31m")]], Path("log")
    with Terminal(JOBTOP, server.url, "--log-file", log, env={"JOBTOP_TOKEN": "sesame"}) as terminal:
        terminal.wait_for("1 rejected")
        server.close_code = 1011
        server.drop_clients()
        await eventually(lambda: terminal.read() or re.search("connection was lost|closed the", log.read_text()))
        terminal.type("q")
        assert terminal.wait_for_exit() == 0
    text = log.read_text()
    assert all(part in text for part in ("jobtop started", "node.state: expected one of", "ended with status 0"))
    assert ("sesame" in text, "\x1b" in text, log.stat().st_mode & 0o777) == (False, False, 0o600)


def test_a_log_file_that_cannot_be_written_is_refused():
    done = jobtop("export", "demo", "--view", "jobs", "--log-file", "no/such/log")
    assert (done.returncode, "cannot write no/such/log" in done.stderr) == (2, True)
