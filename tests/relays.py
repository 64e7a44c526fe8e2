"""Relays that can serve logs, which `jobtop serve` has no option for."""

import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager

from jobtop.model.fleet import Fleet
from jobtop.relay.server import ListenAddress, serve_relay
from jobtop.session import Session
from jobtop.sources.base import Source, SourceOptions
from jobtop.sources.registry import open_source


@asynccontextmanager
async def relay_of(source, *, serves_logs=False, port=0):
    """Run a relay of a source or an address on loopback, in this process, and give its URL."""
    source = source if isinstance(source, Source) else open_source(source, SourceOptions())
    session = Session(Fleet(), [(None, source)], serves_logs=serves_logs)
    async with serve_relay(session, ListenAddress("127.0.0.1", port), None) as bound, session.running():
        yield bound.url


@contextmanager
def serving_process(address, cwd):
    """Run a relay that serves logs in another folder, where a relative path is another file, and give its URL."""
    with subprocess.Popen(
        [sys.executable, "-P", __file__, address], cwd=cwd, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


async def _serve_forever(address):
    async with relay_of(address, serves_logs=True) as url:
        print(url, flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(_serve_forever(sys.argv[1]))
