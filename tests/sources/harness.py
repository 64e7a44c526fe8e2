"""What the stand-ins for DUCC and ProActive share, and how their tests run a source."""

from contextlib import asynccontextmanager

from jobtop.model.fleet import Fleet
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from tests.events import rows
from tests.servers import eventually


class SourceHarness:
    def __init__(self, session):
        self.session = session
        self.fleet = session.fleet
        self.stream = session.readers[0].stream

    @property
    def cluster(self):
        return self.stream.clusters[None]

    @property
    def causes(self):
        return list(map(str, self.stream.rejections.values()))

    def table(self, view, columns, query=""):
        names = columns.split()
        found = [tuple(row[name] for name in names) for row in rows(self.fleet, view, query)]
        return [row[0] for row in found] if len(names) == 1 else found

    async def wait_for_rows(self, view, columns, expected, query=""):
        def describe():
            return self.table(view, columns, query)[:20], self.causes, [c.links for c in self.fleet.clusters.values()]

        await eventually(lambda: self.table(view, columns, query) == expected, describe)

    async def wait_for_link(self, scope, state):
        await eventually(lambda: self.stream.clusters and self.cluster.links[scope].state == state)
        return self.cluster.links[scope].reason


@asynccontextmanager
async def running_source(address, *jobs, **options):
    session = Session(Fleet(), [(None, open_source(str(address), SourceOptions(**{"interval_s": 0.02} | options)))])
    session.watch("test", jobs)
    async with session.running():
        yield SourceHarness(session)


async def read_to_end(path, **options):
    async with running_source(path, **options) as watcher:
        await eventually(lambda: watcher.stream.has_ended)
    return watcher
