"""The loading of commands."""

import os
import pkgutil
import subprocess
import sys

import pytest

from jobtop.cli import commands
from jobtop.cli.command_loader import COMMANDS, load_command

LIST_LOADED_COMMANDS = """
import atexit, sys
from jobtop.cli.main import main
atexit.register(lambda: print(*[name for name in sys.modules if ".cli.commands." in name], file=sys.stderr))
main()
"""


def test_each_module_of_the_commands_folder_is_listed():
    assert {module.name for module in pkgutil.iter_modules(commands.__path__)} == {*COMMANDS, "dashboard"}


@pytest.mark.parametrize("name", [*(name for name in COMMANDS if name != "run"), "dashboard"])
def test_a_command_imports_no_other_command(name):
    words = [name] if name in COMMANDS else []
    done = subprocess.run([sys.executable, "-c", LIST_LOADED_COMMANDS, *words, "-h"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.split()) == (0, [f"jobtop.cli.commands.{name}"])


@pytest.mark.parametrize("options", [[], ["-o", "run.jsonl.gz"], ["--to", "ws+unix://no-relay"]])
def test_while_its_command_runs_run_holds_none_of_the_large_modules(options):
    program = """
import signal, sys, threading
from jobtop.cli.main import main

def list_modules():
    with open("started") as pipe:
        pipe.read()
    print(*sys.modules, file=sys.stderr, flush=True)
    open("listed", "w").close()

signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
threading.Thread(target=list_modules, daemon=True).start()
main()"""
    os.mkfifo("started")
    script = "sleep 0.3; : > started; until [ -e listed ]; do sleep 0.05; done"
    done = subprocess.run([sys.executable, "-c", program, "run", *options, "sh", "-c", script], capture_output=True)
    modules = set(done.stderr.decode().splitlines()[0].split())
    large = {"click", "msgspec", "orjson", "websockets", "ssl", "hashlib", "logging", "inspect", "tempfile", "pynvml"}
    assert (done.returncode, "jobtop.runner.monitor" in modules, modules & large) == (0, True, set())


@pytest.mark.parametrize("how", ["folder", "variable", "--config", "--config="])
def test_a_configured_source_keeps_the_name_of_a_later_command(how, config_folder, monkeypatch):
    path = config_folder / ("config.toml" if how == "folder" else "other.toml")
    words = {"--config": ["--config", str(path)], "--config=": [f"--config={path}"]}.get(how, [])
    if how == "variable":
        monkeypatch.setenv("JOBTOP_CONFIG", str(path))
    path.write_text('[sources]\nsite = "demo"')
    assert load_command(["map", *words])[0] == "jobtop map"
    path.write_text('[sources]\nmap = "demo"\nexport = "demo"')
    assert load_command(["map", *words])[::2] == ("jobtop", ["map", *words])
    assert load_command(["export", *words])[0] == "jobtop export"
