"""Runs a source in a session, for tests that wait for what it shows."""

from contextlib import asynccontextmanager

from jobtop.model.fleet import Fleet
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from tests.events import rows
from tests.servers import eventually


class SourceHarness:
    """A running session with one source, and ways to read its tables and wait for them."""

    def __init__(self, session):
        self.session = session
        self.fleet = session.fleet
        self.stream = session.readers[0].stream

    @property
    def cluster(self):
        return self.stream.clusters[None]

    @property
    def causes(self):
        """The messages of the events that were rejected."""
        return list(map(str, self.stream.rejections.values()))

    def table(self, view, columns, query=""):
        """Return a view's rows as tuples of the columns, which are separated by spaces; or one column's values."""
        names = columns.split()
        found = [tuple(row[name] for name in names) for row in rows(self.fleet, view, query)]
        return [row[0] for row in found] if len(names) == 1 else found

    async def wait_for_rows(self, view, columns, expected, query=""):
        """Wait until `table` gives exactly the expected rows."""

        def describe():
            return self.table(view, columns, query)[:20], self.causes, [c.links for c in self.fleet.clusters.values()]

        await eventually(lambda: self.table(view, columns, query) == expected, describe)

    async def wait_for_link(self, scope, state):
        """Wait until a scope's link has a state, and return its reason."""
        await eventually(lambda: self.stream.clusters and self.cluster.links[scope].state == state)
        return self.cluster.links[scope].reason


@asynccontextmanager
async def running_source(address, *jobs, **options):
    """Run the source at an address, watching the jobs. `options` are those of `SourceOptions`."""
    session = Session(Fleet(), [(None, open_source(str(address), SourceOptions(**{"interval_s": 0.02} | options)))])
    session.watch("test", jobs)
    async with session.running():
        yield SourceHarness(session)


async def read_to_end(path, **options):
    """Read a file to its end, and return the harness."""
    async with running_source(path, **options) as harness:
        await eventually(lambda: harness.stream.has_ended)
    return harness
