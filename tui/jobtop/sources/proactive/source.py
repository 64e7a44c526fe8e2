"""`proactive+https://USER@HOST:PORT`: polls the resource manager, and reads the scheduler beside it."""

import asyncio
import time
from contextlib import aclosing, suppress

from jobtop.errors import BadAddress, SourceError
from jobtop.net.http import parse_site
from jobtop.protocol.events import Event, SourceEvent
from jobtop.protocol.framing import Batch
from jobtop.sources.base import Batches, Source, SourceOptions
from jobtop.sources.merge import merge_batches
from jobtop.sources.polling import WATCH_AND_REFRESH, Poll, run_polls
from jobtop.sources.proactive.client.errors import RestError
from jobtop.sources.proactive.client.messages import NodesPage
from jobtop.sources.proactive.client.rest import RestClient
from jobtop.sources.proactive.scheduler import SchedulerReader
from jobtop.sources.proactive.translation.nodes import NodeMirror
from jobtop.sources.proactive.translation.status import STARTED, ServiceStatus
from jobtop.sources.reconnect import retry_forever
from jobtop.sources.sync_events import full_sync, opening_events

DEFAULT_INTERVAL_S = 2.0
RESYNC_S = 300.0
"""How often all nodes are fetched again. The server may renumber its changes in a way that a client cannot see."""
MAX_PAGES = 5000
_FLOOR_S = 1.0
_WORDS = {"process": "task"}
_FIRST_NODES_WAIT_S = 3
_PORTS = {"http": 8080, "https": 8443}
_ADDRESS_FORM = "proactive+https://USER@HOST:PORT"


class ProActiveSource(Source):
    """Reads one ProActive server. Its nodes and its jobs fail and retry separately."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        site = parse_site(address, _PORTS, _ADDRESS_FORM)
        if not site.user:
            raise BadAddress(f"ProActive needs a user; expected {_ADDRESS_FORM}")
        super().__init__(address, options)
        self.account = f"{site.user}@{site.origin.partition('://')[2]}"
        self._interval_s = options.interval_s or DEFAULT_INTERVAL_S
        self._api = RestClient(site)
        self._nodes = NodeMirror()
        self._status = ServiceStatus()
        self._scheduler = SchedulerReader(self._api, self._nodes, self._status, self.requests, self._interval_s)
        self._nodes_polled = asyncio.Event()
        self._nodes_login = 0
        self._resync_at = 0.0

    async def read(self) -> Batches:
        async with self._api.logged_in(self.options):
            yield Batch.of(opening_events(f"proactive@{self._api.site.host}", accepts=WATCH_AND_REFRESH, words=_WORDS))
            nodes = run_polls([Poll(["nodes"], self._read_nodes, self._interval_s)], self.requests, _FLOOR_S)
            status: str | None = ""
            async with aclosing(merge_batches(nodes, retry_forever(["jobs", "processes"], self._read_jobs))) as batches:
                async for batch in batches:
                    if status != self._status.text:
                        status = self._status.text
                        yield Batch.of([SourceEvent(ts=time.time(), status=status, status_ok=self._status.is_ok)])
                    yield batch

    async def _read_jobs(self) -> Batches:
        # A task names its node in a way that only the table of nodes explains.
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_NODES_WAIT_S):
                await self._nodes_polled.wait()
        try:
            async with aclosing(self._scheduler.read()) as batches:
                async for batch in batches:
                    yield batch
        finally:
            self._status.forget_scheduler()

    async def _read_nodes(self) -> list[Event]:
        rm_status = None
        try:
            await self._fetch_node_changes()
            rm_status = await self._fetch_rm_status()
        finally:
            self._status.rm = rm_status
            self._nodes_polled.set()
        # All in one sync, so that the order of a poll's changes makes no false peak.
        return full_sync(["nodes"], self._nodes.to_events()) if self._nodes.has_changes else []

    async def _fetch_rm_status(self) -> str | None:
        with suppress(RestError):
            return STARTED if await self._api.get("/rm/isactive", bool) else "shutting down"
        return None

    async def _fetch_node_changes(self) -> None:
        """Apply pages of changes to the table of nodes until it is current. After a new login, start from nothing."""
        for _ in range(MAX_PAGES):
            if self._nodes_login != self._api.login_count or time.monotonic() >= self._resync_at:
                self._nodes.reset()
                self._nodes_login, self._resync_at = self._api.login_count, float("inf")
            page = await self._api.get("/rm/monitoring", NodesPage, {"clientCounter": str(self._nodes.counter)})
            # After a new login the server may be a new one, and the counter that was sent would mean nothing to it.
            if self._nodes_login == self._api.login_count and not self._nodes.apply_page(page):
                self._resync_at = min(self._resync_at, time.monotonic() + RESYNC_S)
                return
        raise SourceError(f"the nodes take more than the limit of {MAX_PAGES:,} pages")
