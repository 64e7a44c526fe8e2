"""Runs the Kubernetes source into a model."""

from contextlib import asynccontextmanager

from jobtop.model.fleet import Fleet
from jobtop.protocol.requests import ReadLog
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from tests.events import every_view, rows
from tests.servers import eventually


class KubernetesHarness:
    """Reads the model that the source fills, and waits for conditions on it."""

    def __init__(self, session):
        self.fleet, self._session = session.fleet, session

    @property
    def cluster(self):
        [cluster] = self.fleet.clusters.values()
        return cluster

    def watch(self, *names):
        self._session.watch(self, names)

    async def read_log(self, job, pod, log="main", **fields):
        return await self._session.ask(self.cluster.name, ReadLog(job=job, process=pod, log=log, rows=3, **fields))

    @property
    def links(self):
        return {scope: link.state for each in self.fleet.clusters.values() for scope, link in each.links.items()}

    def reason(self, scope):
        return self.cluster.links[scope].reason

    @property
    def failure(self):
        """Why the whole source is down, or else its nodes."""
        links = [self.fleet.streams[0].link, *(each.links["nodes"] for each in self.fleet.clusters.values())]
        return next((link.reason for link in links if link and link.state == "down"), None)

    def find(self, view, **fields):
        return [row for row in rows(self.fleet, view) if fields.items() <= row.items()]

    async def until(self, condition):
        await eventually(
            condition, lambda: f"{[c.links for c in self.fleet.clusters.values()]} {every_view(self.fleet)}"
        )

    async def wait_for_rows(self, view, **fields):
        await self.until(lambda: self.find(view, **fields))
        return self.find(view, **fields)[0]


@asynccontextmanager
async def watching(address="k8s", fleet=None, **options):
    """Run the source for the length of the block, and yield its harness."""
    session = Session(fleet or Fleet(), [(None, open_source(address, SourceOptions(**options)))])
    async with session.running():
        yield KubernetesHarness(session)
