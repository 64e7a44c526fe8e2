"""Polls this machine."""

import time
import weakref

from jobtop.errors import BadAddress
from jobtop.protocol.events import Event
from jobtop.sampling.gpus import GpuMonitor, load_pynvml
from jobtop.sources.base import SourceOptions
from jobtop.sources.local.sampling import HostSample, sample_host
from jobtop.sources.local.translator import HostTranslator
from jobtop.sources.plugin_bases import PolledSource

_FIRST_INTERVAL_S = 0.2
"""The time between the first two samples: long enough to measure CPU use, and too short to be noticed."""
_FIRST_GPUS_WAIT_S = 2.5
"""How long the first poll waits for the GPUs. An export ends with it, and an unloaded driver is slow to start."""


class LocalSource(PolledSource):
    """This machine as one node, with a job for each process group."""

    interval_s = 2.0

    def __init__(self, address: str, options: SourceOptions) -> None:
        if address.lower() != "local":
            raise BadAddress("local takes no options")
        super().__init__("local", options)
        self._translator: HostTranslator | None = None
        self._latest: HostSample | None = None
        self._gpus: GpuMonitor | None = None

    def poll(self) -> list[Event]:
        if self._translator is None or self._gpus is None:
            self._translator, self._gpus = HostTranslator(sample_host()), GpuMonitor(load_pynvml)
            weakref.finalize(self, self._gpus.stop)
            time.sleep(_FIRST_INTERVAL_S)
            self._gpus.has_read.wait(_FIRST_GPUS_WAIT_S)
        self._latest = sample_host(self._latest)
        return self._translator.events(self._latest, self._gpus.latest())
