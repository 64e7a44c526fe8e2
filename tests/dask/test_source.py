"""The viewer's side, which needs no Dask."""

import subprocess
import sys

import pytest

from jobtop.errors import BadAddress
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from tests.events import node, synced
from tests.servers import exported

WITHOUT_DASK = "import sys; sys.modules.update(dask=None, distributed=None, tornado=None)\n"


@pytest.mark.parametrize(
    ("path", "asked"),
    [
        ("", "/jobtop"),
        ("/", "/jobtop"),
        ("/status", "/jobtop"),
        ("/jobtop", "/jobtop"),
        ("/proxy/8787/status?key=1", "/proxy/8787/jobtop?key=1"),
        ("/eventstream#", "/eventstream/jobtop"),
    ],
)
def test_whatever_page_is_named_it_asks_only_for_the_plugin(server, path, asked):
    server.greeting = [synced(node("a", "free"))]
    [row] = exported(f"dask+{server.url}{path}", "--view", "nodes")
    assert [request.path for request in server.requests] == [asked]
    assert row["source"] == f"dask+{server.url}{asked.partition('/jobtop')[0]}"


def test_the_port_is_the_dashboards_by_default():
    assert open_source("DASK+WS://head", SourceOptions()).endpoint == "head:8787"
    assert open_source("dask+wss://head", SourceOptions()).endpoint == "head:443"


@pytest.mark.parametrize("address", ["dask+ws", "dask+ws://", "dask+ws://h:port", "dask+ws://[", "dask+ws://u:p@h"])
def test_a_bad_address_is_refused(address):
    with pytest.raises(BadAddress):
        open_source(address, SourceOptions())


def test_without_dask_the_viewer_works_and_the_plugin_says_what_to_install(server):
    def run(program, *arguments):
        command = [sys.executable, "-c", WITHOUT_DASK + program, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=90)

    server.greeting = [synced(node("worker-one", "free"))]
    done = run("from jobtop.cli.main import main; main()", "export", f"dask+{server.url}", "--view", "nodes")
    assert (done.returncode, "worker-one" in done.stdout) == (0, True)
    assert run("import jobtop.dask").stderr.endswith(" -m pip install distributed\n")
