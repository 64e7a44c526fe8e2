"""Putting off an import."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("use", ["tools.heavy.VALUE", "__import__('tools.heavy').heavy.VALUE"])
def test_the_module_loads_only_when_it_is_used(use):
    Path("tools").mkdir()
    Path("tools/heavy.py").write_text("print('loaded'); VALUE = 1")
    program = f"""
import tools
from jobtop.deferred_import import defer_import
with defer_import("tools.heavy", KNOWN=2):
    import tools.heavy
    from tools.heavy import KNOWN
print(KNOWN)
print({use})"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["2", "loaded", "1"], done.stderr
