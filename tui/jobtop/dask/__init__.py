"""The Dask scheduler plugin: `dask scheduler --preload jobtop.dask`, or `client.register_plugin(JobtopPlugin())`."""

import shlex
import sys
from importlib.util import find_spec

if find_spec("distributed") is None:
    raise ModuleNotFoundError(
        f"jobtop.dask needs Dask: {shlex.quote(sys.executable)} -m pip install distributed", name="distributed"
    )

from jobtop.dask.plugin import JobtopPlugin, dask_setup

__all__ = ["JobtopPlugin", "dask_setup"]
