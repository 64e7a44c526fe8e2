"""Relays that run in the test's own process."""

from contextlib import asynccontextmanager

from jobtop.model.fleet import Fleet
from jobtop.relay.server import IngestOptions, ListenAddress, serve_relay
from jobtop.session import Session
from jobtop.sources.base import Source, SourceOptions
from jobtop.sources.registry import open_source


@asynccontextmanager
async def relay_of(source, *, serves_logs=False, is_shared=True, port=0):
    """Run a relay of a source or an address on loopback, in this process, and give its URL."""
    source = source if isinstance(source, Source) else open_source(source, SourceOptions())
    session = Session(Fleet(), [(None, source)], serves_logs=serves_logs, is_shared=is_shared)
    async with (
        serve_relay(session, ListenAddress("127.0.0.1", port), None, ingest=IngestOptions(None)) as bound,
        session.running(),
    ):
        yield bound.url
