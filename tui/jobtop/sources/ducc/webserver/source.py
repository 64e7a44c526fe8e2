"""Polls DUCC's web server. It asks only for pages that list things: others extend a job's lease, or control it."""

import time
from contextlib import aclosing
from functools import partial
from itertools import islice
from typing import Any

import httpx
from msgspec import Struct

from jobtop.errors import BadAddress, SourceError
from jobtop.net.http import decode_json, fetch, http_client, parse_site
from jobtop.net.tls import tls_context
from jobtop.protocol.events import FINISHED_JOB_STATES, Event, Job, Process
from jobtop.protocol.framing import Batch
from jobtop.sources.base import Batches, Source, SourceOptions
from jobtop.sources.ducc.field_parsers import is_ducc_id
from jobtop.sources.ducc.states import WORDS
from jobtop.sources.ducc.webserver.jobs import job_events
from jobtop.sources.ducc.webserver.machines import counts_shares, node_from_list_entry, nodes_in_table
from jobtop.sources.ducc.webserver.processes import process_event
from jobtop.sources.polling import WATCH_AND_REFRESH, Poll, run_polls
from jobtop.sources.sync_events import full_sync, opening_events

DEFAULT_INTERVAL_S = 5.0
MAX_JOBS = 4096
"""The most that the server will list. By default it lists 16."""
RECENT_JOBS = 16
"""How many jobs a poll asks for beyond those that were live."""
_FLOOR_S = 1.0
_PORTS = {"http": 42133, "https": 42155}


class _TablePage(Struct, rename={"rows": "aaData"}):
    rows: list[list[Any]]


class _ProcessesPage(Struct):
    processes: list[dict[str, Any]]
    log_directory: str | None = None


class DuccWebSource(Source):
    """DUCC's machines and jobs, and the processes of the watched jobs, from its web server."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        self._site = parse_site(address, _PORTS, "ducc+http://HOST:PORT")
        if self._site.user:
            raise BadAddress("DUCC's pages need no login; expected ducc+http://HOST:PORT")
        super().__init__(address, options)
        self._live_jobs: set[str] | None = None
        """None until the jobs have been listed."""
        self._ends: dict[str, float | None] = {}
        """When each finished job ended."""
        self._processes: dict[tuple[str, str], Process] = {}

    async def read(self) -> Batches:
        tls = tls_context(self.options.ca_file) if self._site.is_secure else None
        interval_s = self.options.interval_s or DEFAULT_INTERVAL_S
        async with http_client(self._site.origin + self._site.path.removesuffix("/ducc-servlet"), tls) as client:
            polls = [
                Poll(["nodes"], partial(self._read_machines, client), interval_s),
                Poll(["jobs"], partial(self._read_jobs, client), interval_s),
                Poll(["processes"], partial(self._read_processes, client), interval_s, reads_watched_jobs=True),
            ]
            yield Batch.of(opening_events(f"ducc@{self._site.host}", accepts=WATCH_AND_REFRESH, words=WORDS))
            async with aclosing(run_polls(polls, self.requests, _FLOOR_S)) as batches:
                async for batch in batches:
                    yield batch

    async def _read_machines(self, client: httpx.AsyncClient) -> list[Event]:
        table = decode_json(await _fetch_page(client, "aaData-machines"), _TablePage, "DUCC's machines").rows
        if not counts_shares(table):
            return full_sync(["nodes"], nodes_in_table(table))
        machines = decode_json(await _fetch_page(client, "machines"), list[dict[str, Any]], "DUCC's machines")
        return full_sync(["nodes"], map(node_from_list_entry, machines))

    async def _read_jobs(self, client: httpx.AsyncClient) -> list[Event]:
        """List all jobs once, and then as few as will do: the server runs `du` for each that has a failed item."""
        limit = MAX_JOBS if self._live_jobs is None else min(len(self._live_jobs) + RECENT_JOBS, MAX_JOBS)
        while True:
            body = await _fetch_page(client, "aaData-jobs", headers={"Cookie": f"DUCCjobsmax={limit}"})
            jobs = job_events(decode_json(body, _TablePage, "DUCC's jobs").rows, self.options.timezone)
            if len(jobs) < limit or limit == MAX_JOBS or self._holds_all_changes(jobs):
                break
            limit = min(4 * limit, MAX_JOBS)
        self._live_jobs = {job.id for job in jobs if job.state not in FINISHED_JOB_STATES}
        ends = {job.id: job.ended for job in jobs if job.state in FINISHED_JOB_STATES}
        # The newest come first, and the oldest are forgotten.
        self._ends = dict(islice((ends | self._ends).items(), MAX_JOBS))
        return full_sync(["jobs"], jobs)

    def _holds_all_changes(self, jobs: list[Job]) -> bool:
        """Return whether a short list has every job that may have changed.

        The server lists live jobs first and then the highest ids, so an old job that ends moves far down.
        """
        return jobs[-1].id in self._ends and {job.id for job in jobs}.issuperset(self._live_jobs or ())

    async def _read_processes(self, client: httpx.AsyncClient) -> list[Event]:
        processes: dict[tuple[str, str], Process] = {}
        for job in filter(is_ducc_id, self.requests.watched_jobs):
            body = await _fetch_page(client, "job-processes", ", or it is older than DUCC 2.2.2", params={"id": job})
            page = decode_json(body, _ProcessesPage, "DUCC's processes")
            log_dir = f"{page.log_directory.rstrip('/').removesuffix('/' + job)}/{job}/" if page.log_directory else None
            until = self._ends.get(job) or round(time.time())
            for row in page.processes:
                key = (job, str(row.get("process_number")))
                processes[key] = process_event(row, job, log_dir, until, self._processes.get(key))
        self._processes = processes
        return full_sync(["processes"], processes.values())


async def _fetch_page(client: httpx.AsyncClient, name: str, other_cause: str = "", **details: Any) -> bytes:
    """Return a page's body, or raise `SourceError`. `other_cause` is added to the message for an empty one."""
    response = await fetch(client, "GET", f"/ducc-servlet/json-format-{name}", **details)
    # DUCC's own redirection is a script, in a page with status 200.
    if 300 <= response.status < 400 or (response.body.startswith(b"<html>") and b"Redirecting to" in response.body):
        raise SourceError("the web server redirects this page; try ducc+https://, usually on port 42155", "forbidden")
    if response.status in (401, 403):
        raise SourceError(f"refused (HTTP {response.status}); see ducc.ws.user.data.access", "forbidden")
    if response.status != 200:
        raise SourceError(f"the server answered HTTP {response.status}; check that this is DUCC's web server")
    if not response.body.strip():
        raise SourceError(f"the web server sent an empty answer, which means that it failed{other_cause}")
    return response.body
