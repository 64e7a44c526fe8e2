"""A real Dask cluster on loopback."""

import tempfile
from contextlib import ExitStack

import dask
from distributed import Client, LocalCluster

from jobtop.dask import JobtopPlugin
from tests.terminal import PATIENCE_S


class DaskCluster:
    """`with DaskCluster() as dask:` gives `url`, `client` and `cluster`. The scheduler runs in this process.

    `processes=False` keeps the workers here too, which starts in a tenth of the time.
    """

    def __init__(self, workers=2, processes=True, plugin=True, token=None, port=0):
        self._options = {"n_workers": workers, "processes": processes, "dashboard_address": f"127.0.0.1:{port}"}
        self._plugin = JobtopPlugin(token) if plugin else None
        self._stack = ExitStack()

    def __enter__(self):
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            stack.enter_context(dask.config.set({"temporary-directory": folder}))
            self.cluster = stack.enter_context(
                LocalCluster(
                    **self._options,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    protocol="tcp://",
                    worker_dashboard_address="127.0.0.1:0",
                    silence_logs=100,
                )
            )
            self.client = stack.enter_context(Client(self.cluster, timeout=PATIENCE_S))
            if self._plugin:
                self.client.register_plugin(self._plugin)
            self.port = self.cluster.scheduler.http_server.port
            self.url = f"dask+ws://127.0.0.1:{self.port}"
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._stack.close()
