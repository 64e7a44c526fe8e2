"""`make bench`, or `make bench ONLY="keys load"`."""

import compileall
import os
import sys
import sysconfig
import tempfile
from importlib import import_module
from pathlib import Path

import jobtop

# An installation has its bytecode compiled, whatever PYTHONDONTWRITEBYTECODE says here.
for folder in (Path(jobtop.__file__).parent, sysconfig.get_path("purelib")):
    compileall.compile_dir(folder, quiet=2)

# Each measure_*.py holds a MEASURES table: a name, and a function that yields (what, figure).
modules = (import_module(f"{__package__}.{path.stem}") for path in sorted(Path(__file__).parent.glob("measure_*.py")))
measures = {name: measure for module in modules for name, measure in module.MEASURES.items()}

with tempfile.TemporaryDirectory() as home:
    os.environ.update(dict.fromkeys(("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_STATE_HOME", "XDG_CACHE_HOME"), home))
    os.environ.update(SLURM_CONF=f"{home}/slurm.conf", KUBECONFIG=f"{home}/kubeconfig")
    for name in sys.argv[1:] or measures:
        print(name)
        for what, figure in measures[name]():
            print(f"  {what:52}{figure}", flush=True)
