"""The loading of commands."""

import pkgutil
import subprocess
import sys

import pytest

from jobtop.cli import commands
from jobtop.cli.command_loader import COMMANDS

LIST_LOADED_COMMANDS = """
import atexit, sys
from jobtop.cli.main import main
atexit.register(lambda: print(*[name for name in sys.modules if ".cli.commands." in name], file=sys.stderr))
main()
"""


def test_each_module_of_the_commands_folder_is_listed():
    assert {module.name for module in pkgutil.iter_modules(commands.__path__)} == {*COMMANDS, "dashboard"}


@pytest.mark.parametrize("name", [*COMMANDS, "dashboard"])
def test_a_command_imports_no_other_command(name):
    words = [name] if name in COMMANDS else []
    done = subprocess.run([sys.executable, "-c", LIST_LOADED_COMMANDS, *words, "-h"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.split()) == (0, [f"jobtop.cli.commands.{name}"])


def test_run_imports_no_view():
    command = [sys.executable, "-X", "importtime", "-m", "jobtop", "run", "-h"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert ("jobtop.runner" in imports, "jobtop.views" in imports) == (True, False)
