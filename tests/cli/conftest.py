import sys
from subprocess import CompletedProcess

import pytest

from jobtop.cli.main import main


@pytest.fixture
def invoke(monkeypatch, capfd):
    """Run a command line in this process, which is quicker than starting the installed command."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["jobtop", *map(str, words)])
        with pytest.raises(SystemExit) as end:
            main()
        return CompletedProcess(words, end.value.code, *capfd.readouterr())

    return run
