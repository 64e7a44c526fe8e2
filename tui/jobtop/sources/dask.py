"""A Dask scheduler, through the plugin in `jobtop.dask`. This side needs no Dask."""

from collections.abc import Iterator
from contextlib import aclosing
from urllib.parse import urlsplit

from jobtop.errors import BadAddress, SourceError
from jobtop.net.dask_route import MAX_VIEWERS, ROUTE
from jobtop.protocol.events import Exchange
from jobtop.protocol.framing import Batch
from jobtop.sources.base import Batches, SourceOptions
from jobtop.sources.websocket import WebSocketSource

DASHBOARD_PORT = 8787
_EXPECTED = "expected dask+ws://HOST:DASHBOARD_PORT or dask+wss://HOST:DASHBOARD_PORT"
_MEANING_OF_STATUS = {
    404: "no jobtop plugin: start the scheduler with --preload jobtop.dask, "
    "or run: import jobtop.dask; client.register_plugin(jobtop.dask.JobtopPlugin())",
    429: f"the scheduler already has {MAX_VIEWERS} viewers; share one with jobtop serve",
    500: "the jobtop plugin has stopped; the scheduler's log says why",
}


class DaskSource(WebSocketSource):
    """Reads the plugin's websocket, at the address of the scheduler's dashboard."""

    accepts_map = False
    port_to_check = f"that the port is the dashboard's (usually {DASHBOARD_PORT}), and whether it needs dask+wss"

    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__(_plugin_url(address), options)
        self.address = "dask+" + self.address.removesuffix(ROUTE)
        self._open_ids: set[str] = set()

    async def read(self) -> Batches:
        unconfirmed = set(self._open_ids)
        async with aclosing(super().read()) as batches:
            async for batch in batches:
                lost = list(self._lost_exchanges(batch, unconfirmed))
                yield batch
                if lost:
                    yield Batch.of(lost)

    def _lost_exchanges(self, batch: Batch, unconfirmed: set[str]) -> Iterator[Exchange]:
        """Mark as lost the tasks that were running at the last connection, and that the first sync leaves out."""
        for event in batch.items:
            if not isinstance(event, dict):
                continue
            if event.get("type") == "exchange" and isinstance(exchange_id := event.get("id"), str):
                if event.get("life") == "start":
                    self._open_ids.add(exchange_id)
                else:
                    self._open_ids.discard(exchange_id)
                unconfirmed.discard(exchange_id)
            elif event.get("type") == "sync" and event.get("stage") == "end":
                yield from (Exchange(id=each, life="lost") for each in unconfirmed)
                self._open_ids -= unconfirmed
                unconfirmed.clear()

    def _explain_status(self, status: int, has_token: bool) -> SourceError:
        meaning = _MEANING_OF_STATUS.get(status)
        return SourceError(meaning) if meaning else super()._explain_status(status, has_token)


def _plugin_url(address: str) -> str:
    """Return the URL of the plugin's route under the dashboard's address, which behind a proxy has a path."""
    try:
        url = urlsplit(address[len("dask+") :])
        needs_port = url.port is None and url.scheme == "ws"
    except ValueError:
        raise BadAddress(f"bad Dask address; {_EXPECTED}") from None
    if not url.hostname:
        raise BadAddress(_EXPECTED)
    host = f"{url.netloc.rstrip(':')}:{DASHBOARD_PORT}" if needs_port else url.netloc
    prefix = url.path.rstrip("/").removesuffix("/status").removesuffix(ROUTE)
    return url._replace(netloc=host, path=prefix + ROUTE, fragment="").geturl()
