"""`make bench`, or `make bench ONLY="keys load"`."""

import compileall
import os
import sys
import sysconfig
import tempfile
from pathlib import Path

import jobtop
from tests.benchmarks.measures import MEASURES

# An installation has its bytecode compiled, whatever PYTHONDONTWRITEBYTECODE says here.
for folder in (Path(jobtop.__file__).parent, sysconfig.get_path("purelib")):
    compileall.compile_dir(folder, quiet=2)

with tempfile.TemporaryDirectory() as home:
    os.environ.update(XDG_CONFIG_HOME=home, XDG_STATE_HOME=home)
    for name in sys.argv[1:] or MEASURES:
        print(name)
        for what, figure in MEASURES[name]():
            print(f"  {what:52}{figure}", flush=True)
