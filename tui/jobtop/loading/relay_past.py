"""Fetches spans of the past from the relays that a session reads."""

import asyncio
import weakref
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial

from jobtop.history.history import FILE_BUDGET_BYTES, FleetHistory
from jobtop.history.playback import FetchedSpan
from jobtop.model.fleet import Fleet
from jobtop.model.stream import NewerProtocol, Stream
from jobtop.protocol.framing import Batch, parse_line
from jobtop.protocol.requests import DescribePast, PastExtent, ReadPast, RequestError
from jobtop.session import Session
from jobtop.timing.pacing import Pacer

PREVIEW_ROWS = 2000
EXTRA_EVENTS = 6000
_DESCRIBE_EVERY_S = 60
_RETRY_S = 5
_INFLATED_BYTES = 2**16
_GZIP_WBITS = 31
_NO_PAST = "it has no past that goes back this far"


class RelayPasts:
    """The pasts of a session's relays, as one. A fetched span is a history of its own, with the session's sources."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._extents: dict[Stream, PastExtent] = {}

    @property
    def start(self) -> float | None:
        """The earliest moment that any relay has, or None if none is known to have a past."""
        return min((extent.start for extent in self._extents.values()), default=None)

    @property
    def end(self) -> float | None:
        """The latest moment that any had when it was last asked."""
        return max((extent.end for extent in self._extents.values()), default=None)

    def has_past(self, stream: Stream) -> bool:
        """Return whether a source is known to be a relay with a past."""
        return stream in self._extents

    def fills_gap_in(self, fleet: Fleet) -> bool:
        """Return whether a link is down in a model, and every source is a relay with a past."""
        is_down = any(all(link.state != "up" for link in each.links.values()) for each in fleet.clusters.values())
        return is_down and len(self._extents) == len(self._session.readers)

    async def describe(self) -> bool:
        """Ask each relay how far back it goes, and return whether all gave an answer."""
        return all(await asyncio.gather(*map(self._describe, self._relays())))

    async def run(self, on_overview: Callable[[Fleet], object]) -> None:
        """Keep `start` up to date. Pass on the activity of any relay's earlier runs, once."""
        with_overview: set[Stream] = set()
        while True:
            is_complete = await self.describe()
            restarted = {stream for stream, extent in self._extents.items() if extent.has_earlier_runs}
            if restarted - with_overview:
                with suppress(RequestError):
                    on_overview((await self._fetch(ReadPast(is_overview=True))).live)
                    with_overview = restarted
            count = len(self._relays())
            await self._session.until(
                partial(self._relay_count_differs, count),
                _DESCRIBE_EVERY_S if is_complete else _RETRY_S,
                is_urgent=False,
            )

    async def around(self, moment: float) -> FetchedSpan:
        """Return enough to show a moment and to step about, or raise `RequestError`."""
        request = ReadPast(start=moment, end=moment, extra_events=EXTRA_EVENTS, max_rows=PREVIEW_ROWS)
        spans: list[tuple[float, float]] = []
        history = await self._fetch(request, spans.append)
        starts, ends = zip(*spans or [(moment, moment)], strict=True)
        return FetchedSpan(history, min(moment, max(starts)), max(moment, min(ends)))

    async def between(
        self, start: float, end: float, *, job: str | None = None, max_rows: int | None = None
    ) -> FleetHistory:
        """Return a span, or raise `RequestError`."""
        # Among several relays, the job need not be known to each.
        job = job if len(self._extents) == 1 else None
        history = await self._fetch(ReadPast(start=max(0, start), end=end, job=job, max_rows=max_rows))
        if not history.is_complete:
            raise RequestError("too_large", "that span is too long to fetch at once; take it in pieces")
        return history

    def _relay_count_differs(self, relay_count: int) -> bool:
        return len(self._relays()) != relay_count

    def _relays(self) -> list[Stream]:
        streams = (stream for stream in self._session.fleet.streams if stream.is_live and not stream.has_ended)
        return [stream for stream in streams if any(cluster.first_relays for cluster in stream.clusters.values())]

    async def _describe(self, stream: Stream) -> bool:
        try:
            self._extents[stream] = await self._session.ask(_first_cluster_name(stream), DescribePast())
        except RequestError as error:
            if error.code != "not_supported":
                return False
            self._extents.pop(stream, None)
        return True

    async def _fetch(
        self, request: ReadPast, on_span: Callable[[tuple[float, float]], object] = lambda span: None
    ) -> FleetHistory:
        live, wall = self._session.fleet, self._session.now()
        fleet = Fleet(live.log.keep, live.slow_rules, live.baseline, live.since)
        for live_stream in live.streams:
            name = live_stream.name if list(live_stream.clusters) == [None] else live_stream.given_name
            fleet.add_stream(live_stream.address, name, is_live=live_stream.is_live)
        history = FleetHistory(fleet, FILE_BUDGET_BYTES)
        for live_stream, stream in zip(live.streams, fleet.streams, strict=True):
            # Weakly, or a span that is dropped would wait for the garbage collector.
            stream.listener = partial(FleetHistory.append, weakref.proxy(history))
            extent = self._extents.get(live_stream)
            if extent and (extent.has_earlier_runs if request.is_overview else extent.start <= request.end):
                on_span(await self._read_into(history, stream, live_stream, request, wall))
            else:
                stream.set_link("down", _NO_PAST, wall)
            stream.end(wall)
        return history

    async def _read_into(
        self, history: FleetHistory, stream: Stream, live_stream: Stream, request: ReadPast, wall: float
    ) -> tuple[float, float]:
        """Apply a relay's incident file to the stand-in for `live_stream`, and return the span that it holds."""
        is_from_file = all(cluster.is_from_file for cluster in live_stream.clusters.values())
        pacer, start = Pacer(), 0.0
        async for lines in self._lines(_first_cluster_name(live_stream), request):
            batch, opened = Batch([event for line in lines for event in parse_line(line)]), 0
            for count, event in enumerate(batch.items, 1):
                if type(event) is dict:
                    if "from_file" in event:
                        event["from_file"] = is_from_file
                    elif event.get("type") == "recording" and event.get("stage") == "begin":
                        opened = count
            if opened:
                _apply(stream, batch.part(0, opened), wall)
                history.add_keyframe()
                start = _time_of(stream)
            _apply(stream, batch.part(opened, len(batch.items)), wall)
            await pacer.maybe_yield()
        return start, _time_of(stream)

    async def _lines(self, cluster_name: str, request: ReadPast) -> AsyncIterator[list[bytes]]:
        from jobtop.sources.files.lines import LineSplitter

        splitter, decompressor = LineSplitter(), zlib.decompressobj(_GZIP_WBITS)
        page = await self._session.ask(cluster_name, request)
        try:
            while True:
                data = page.data
                while not decompressor.eof and (block := decompressor.decompress(data, _INFLATED_BYTES)):
                    data = decompressor.unconsumed_tail
                    yield [line for line in splitter.feed(block) if line]
                if page.cursor is None:
                    break
                page = await self._session.ask(cluster_name, ReadPast(cursor=page.cursor))
        except zlib.error as error:
            raise RequestError("invalid", f"the relay's past is not as expected: {error}") from None
        if not decompressor.eof:
            raise RequestError("invalid", "the relay's past came cut short")


def _first_cluster_name(stream: Stream) -> str:
    return next(iter(stream.clusters.values())).name


def _time_of(stream: Stream) -> float:
    return max((cluster.clock.now for cluster in stream.clusters.values()), default=0)


def _apply(stream: Stream, batch: Batch, wall: float) -> None:
    try:
        stream.apply_batch(batch, wall)
    except NewerProtocol as error:
        raise RequestError("invalid", str(error)) from None
