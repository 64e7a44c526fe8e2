"""The kinds of source that are found without a search of the installed packages."""

import subprocess
import sys

import pytest

from jobtop.sources.entry_points import COMMON_KINDS, source_kinds


@pytest.mark.parametrize("scheme", COMMON_KINDS)
def test_a_common_kind_is_its_entry_point_and_loads_without_a_search(scheme):
    assert COMMON_KINDS[scheme] == source_kinds()[scheme].value
    program = f"""
import sys
from jobtop.sources.entry_points import find_loader, source_kinds
find_loader({scheme!r})()
print("importlib.metadata" in sys.modules, {scheme!r} in source_kinds().names)"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["False", "True"], done.stderr
