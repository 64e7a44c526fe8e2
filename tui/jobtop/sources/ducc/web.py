"""Polls DUCC's web server. It asks for three pages only: others extend a job's lease, or control it."""

import time
from contextlib import aclosing
from functools import partial
from typing import Any

import httpx
from msgspec import Struct

from jobtop.model.framing import RawEvent
from jobtop.sources.base import BadAddress, Source, SourceError, SourceOptions
from jobtop.sources.ducc.pages import jobs_of, node_of, process_of
from jobtop.sources.ducc.process_file import is_number
from jobtop.sources.http import decoded, fetch, http_client, parse_site
from jobtop.sources.network import tls_context
from jobtop.sources.parts import Batches, opening, synced
from jobtop.sources.polling import ACCEPTS, Poll, polled

DEFAULT_INTERVAL_S = 5.0
MAX_JOBS = 4096
"""The most that the server will list. Unless told otherwise, it lists 16."""
_FLOOR_S = 1.0
_PORTS = {"http": 42133, "https": 42155}


class _JobsPage(Struct, rename={"rows": "aaData"}):
    rows: list[list[Any]]


class _ProcessesPage(Struct):
    processes: list[dict[str, Any]]
    log_directory: str | None = None


class DuccWebSource(Source):
    def __init__(self, address: str, options: SourceOptions) -> None:
        self._site = parse_site(address, _PORTS, "ducc+http://HOST:PORT")
        if self._site.user:
            raise BadAddress("DUCC's pages need no login; expected ducc+http://HOST:PORT")
        super().__init__(address, options)
        self._ends: dict[str, float | None] = {}
        self._processes: dict[tuple[str, object], RawEvent] = {}

    async def read(self) -> Batches:
        tls = tls_context(self.options.ca_file) if self._site.is_secure else None
        interval_s = self.options.interval_s or DEFAULT_INTERVAL_S
        async with http_client(self._site.origin + self._site.path.removesuffix("/ducc-servlet"), tls) as client:
            polls = [
                Poll(["nodes"], partial(self._read_machines, client), interval_s),
                Poll(["jobs"], partial(self._read_jobs, client), interval_s),
                Poll(["processes"], partial(self._read_processes, client), interval_s, is_of_watched=True),
            ]
            yield opening(f"ducc@{self._site.host}", ACCEPTS)
            async with aclosing(polled(polls, self.requests, _FLOOR_S)) as batches:
                async for batch in batches:
                    yield batch

    async def _read_machines(self, client: httpx.AsyncClient) -> list[RawEvent]:
        machines = decoded(await _page(client, "machines"), list[dict[str, Any]], "DUCC's machines")
        return synced(["nodes"], map(node_of, machines))

    async def _read_jobs(self, client: httpx.AsyncClient) -> list[RawEvent]:
        body = await _page(client, "aaData-jobs", headers={"Cookie": f"DUCCjobsmax={MAX_JOBS}"})
        jobs = jobs_of(decoded(body, _JobsPage, "DUCC's jobs").rows, self.options.timezone)
        self._ends = {job["id"]: job["ended"] for job in jobs}
        return synced(["jobs"], jobs)

    async def _read_processes(self, client: httpx.AsyncClient) -> list[RawEvent]:
        processes: dict[tuple[str, object], RawEvent] = {}
        for job in filter(is_number, self.requests.jobs):
            body = await _page(client, "job-processes", ", or it is older than DUCC 2.2.2", params={"id": job})
            page = decoded(body, _ProcessesPage, "DUCC's processes")
            log_dir = f"{page.log_directory.rstrip('/').removesuffix('/' + job)}/{job}/" if page.log_directory else None
            until = self._ends.get(job) or round(time.time())
            for row in page.processes:
                key = (job, str(row.get("process_number")))
                processes[key] = process_of(row, job, log_dir, until, self._processes.get(key, {}))
        self._processes = processes
        return synced(["processes"], processes.values())


async def _page(client: httpx.AsyncClient, name: str, other_cause: str = "", **details: Any) -> bytes:
    answer = await fetch(client, "GET", f"/ducc-servlet/json-format-{name}", **details)
    if 300 <= answer.status < 400:
        raise SourceError("the web server redirects this page; try ducc+https://, usually on port 42155", "forbidden")
    if answer.status in (401, 403):
        raise SourceError(f"refused (HTTP {answer.status}); see ducc.ws.user.data.access", "forbidden")
    if answer.status != 200:
        raise SourceError(f"the server answered HTTP {answer.status}; check that this is DUCC's web server")
    if not answer.body.strip():
        raise SourceError(f"the web server sent an empty answer, which means that it failed{other_cause}")
    return answer.body
