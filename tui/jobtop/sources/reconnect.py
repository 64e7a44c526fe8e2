"""Reconnecting: when a source, or one scope of it, is read again after its connection ends.

After a connection that lasted over 2 s, the wait is a quarter of a second. After each shorter one, or failed attempt,
it doubles, up to 8 s. Jitter takes up to half off (`timing.backoff`). A file or a pipe is never read again.

A scope is a source's nodes, its jobs or its processes. Some sources read each over a connection of its own.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import Protocol

from msgspec import Struct

from jobtop.errors import SourceError, log_source_fault
from jobtop.protocol.events import Scope
from jobtop.protocol.framing import Batch
from jobtop.sources.base import Batches, Source
from jobtop.sources.sync_events import link_status
from jobtop.timing.backoff import Backoff


class ReconnectPolicy(Struct, frozen=True, kw_only=True):
    """Which ends of a live source's connection are followed by another attempt."""

    after_failure: bool
    after_close: bool


class DisconnectHandler(Protocol):
    """Called when a connection has ended. `error` is None only for a normal end that is also final."""

    def __call__(self, error: SourceError | None, *, is_final: bool) -> None: ...


async def connection_attempts() -> AsyncIterator[None]:
    """Yield for ever, once for each attempt to connect: at once for the first, and after a backoff for the others."""
    backoff = Backoff()
    while True:
        began = time.monotonic()
        yield
        await asyncio.sleep(backoff.reconnect_delay_s(time.monotonic() - began))


async def read_with_reconnects(
    source: Source,
    policy: ReconnectPolicy,
    on_batch: Callable[[Batch], Awaitable[None]],
    on_disconnect: DisconnectHandler,
) -> None:
    """Read a whole source until its final end. `on_batch` may raise `SourceError` to fail the connection."""
    async for _ in connection_attempts():
        try:
            async with aclosing(_with_faults_as_errors(source)) as batches:
                async for batch in batches:
                    await on_batch(batch)
        except SourceError as error:
            is_final = source.is_read_once or not policy.after_failure
            on_disconnect(error, is_final=is_final)
        else:
            is_final = source.is_read_once or not policy.after_close
            on_disconnect(None if is_final else SourceError(source.closed_reason), is_final=is_final)
        if is_final:
            return


async def retry_forever(scope: Sequence[Scope], read: Callable[[], Batches]) -> Batches:
    """Read one scope of a source again whenever it ends, while the other scopes go on.

    A `SourceError` marks only that scope as failing, until the next batch comes.
    """
    is_up = False
    async for _ in connection_attempts():
        try:
            async with aclosing(read()) as batches:
                async for batch in batches:
                    if not is_up:
                        is_up = True
                        yield Batch.of([link_status(scope)])
                    yield batch
        except SourceError as error:
            is_up = False
            yield Batch.of([link_status(scope, error)])


async def _with_faults_as_errors(source: Source) -> Batches:
    """Read one connection, so that a bug in the source's code reaches neither the other sources nor the screen."""
    try:
        async with aclosing(source.read()) as batches:
            async for batch in batches:
                yield batch
    except SourceError:
        raise
    except Exception as error:
        raise log_source_fault(error) from None
