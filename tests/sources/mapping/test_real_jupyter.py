"""docs/how-to/watch-my-own-stream.md, followed step by step against a real Jupyter server."""

import os
import shutil
from pathlib import Path

import httpx
import pytest

from tests.docs import blocks
from tests.sources.mapping.real_servers import JupyterServer
from tests.terminal import JOBTOP, Terminal


@pytest.fixture
def jupyter():
    with JupyterServer() as server:
        yield server


def work_in(jupyter):
    """Do what the page's reader did, which gives the messages that it shows."""
    kernel = jupyter.ask("POST", "kernels").json()["id"]
    jupyter.ask("PUT", "contents/notes.txt", {"type": "file", "format": "text", "content": "hello"})
    jupyter.ask("DELETE", f"kernels/{kernel}")
    with pytest.raises(httpx.HTTPStatusError):
        jupyter.ask("POST", "kernels", {"name": "missing"})


def missing_lines(example, output):
    return [line for line in example.splitlines() if line != "…" and line not in output]


def test_the_how_to_leads_from_a_token_to_a_named_dashboard(jupyter, tmp_path):
    def page(language):
        found = blocks("how-to/watch-my-own-stream", language)
        return [block.replace(":8888", f":{jupyter.port}") for block in found]

    def shell(command):
        env = {"PATH": f"{Path(JOBTOP).parent}:{os.environ['PATH']}", "HOME": str(tmp_path), "XDG_CONFIG_HOME": ""}
        return Terminal("sh", "-c", command, env=env)

    see, check, open_dashboard, move, open_by_name = page("sh")
    shapes, checked = page("text")
    [program], [config] = page("jq"), page("toml")
    shutil.copy(jupyter.token_file, "jupyter.token")

    with shell(see) as terminal:
        terminal.wait_for("listening")
        work_in(jupyter)
        assert terminal.wait_for_exit() == 0, terminal.text
    assert missing_lines(shapes, Path("jupyter.jq").read_text()) == []

    Path("jupyter.jq").write_text(program)
    with shell(check) as terminal:
        terminal.wait_for("listening")
        work_in(jupyter)
        assert terminal.wait_for_exit() == 0, terminal.text
        assert "0 rejected" in terminal.text
        assert missing_lines(checked, terminal.output.decode()) == []

    with shell(open_dashboard) as terminal:
        terminal.wait_for("no events yet")
        kernel = jupyter.ask("POST", "kernels").json()["id"]
        terminal.wait_for(kernel, "python3", "running", "kernel start")
        jupyter.ask("DELETE", f"kernels/{kernel}")
        terminal.wait_for("completed", "kernel shutdown")
        terminal.type("q")
        assert terminal.wait_for_exit() == 0

    with shell(move) as terminal:
        assert terminal.wait_for_exit() == 0
    Path(".config/jobtop/config.toml").write_text(config)
    with shell(open_by_name) as terminal:
        terminal.wait_for("jupyter ○ no events yet")
        work_in(jupyter)
        terminal.wait_for("file save", "notes.txt", "No such kernel named missing")
        assert jupyter.token.encode() not in terminal.output
