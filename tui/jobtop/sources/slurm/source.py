"""The Slurm source: joins the polls and the samples of attached jobs into one stream, and answers requests."""

import shutil
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, closing, contextmanager

from jobtop.errors import BadAddress, SourceError
from jobtop.protocol.events import SourceEvent, Sync
from jobtop.protocol.framing import Batch, to_raw
from jobtop.protocol.requests import Attach, Detach, Loaded, LoadJobs, ReadScript, RequestError
from jobtop.sampling.users import own_user_name
from jobtop.sources.base import Source, SourceOptions
from jobtop.sources.merge import merge_batches
from jobtop.sources.polling import WATCH_AND_REFRESH, run_polls
from jobtop.sources.request_handlers import handles
from jobtop.sources.slurm import commands
from jobtop.sources.slurm.client import EarlyCommand
from jobtop.sources.slurm.environment import chosen_cluster, cluster_note
from jobtop.sources.slurm.poller import SlurmPoller
from jobtop.sources.sync_events import opening_events

REFRESH_FLOOR_S = 5.0
_END_OF_PROCESS_SYNC = to_raw(Sync(stage="end", scope=("processes",)))


class SlurmSource(Source):
    """A Slurm cluster's nodes, the user's or everyone's jobs, and the steps of the watched jobs."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        if address.lower() not in ("slurm", "slurm:all"):
            raise BadAddress("expected slurm for your own jobs, or slurm:all for everyone's")
        super().__init__(address.lower(), options)
        self._poller: SlurmPoller | None = None
        self._early_listing: EarlyCommand | None = None

    def check(self) -> None:
        if shutil.which("squeue") is None:
            raise SourceError("squeue is not on the PATH; run this on a login node, or load the site's Slurm module")

    @contextmanager
    def head_start(self) -> Iterator[None]:
        self._early_listing = EarlyCommand(commands.ALL_JOBS if self.address == "slurm:all" else commands.OWN_JOBS)
        with closing(self._early_listing.task):
            yield

    async def read(self) -> AsyncGenerator[Batch, None]:
        lists_all_users = self.address == "slurm:all"
        early, self._early_listing = self._early_listing, None
        poller = self._poller = SlurmPoller(
            self.requests, self.options.interval_s, early, lists_all_users=lists_all_users
        )
        description = SourceEvent(
            state_names={"to_be_removed": "draining"},
            leads_with="allocation",
            opens_on="changes",
            words={"queue": "partition", "process": "step"},
            only_user=None if lists_all_users else own_user_name(),
            system="slurm",
            context=chosen_cluster(),
            attached=(),
            scope=("nodes", "jobs"),
            note=cluster_note(),
        )
        yield Batch.of([*opening_events(accepts=WATCH_AND_REFRESH), description])
        # The samples do not wait for a poll, which a hung controller can hold up for long.
        inputs = [self._poll(poller), poller.attachments.batches()]
        if early:
            inputs.append(poller.preview_jobs(early))
        async with aclosing(merge_batches(*inputs)) as batches:
            async for batch in batches:
                if batch.items and batch.items[-1] == _END_OF_PROCESS_SYNC:
                    # Only now, or the sync could undo a sample that came while the poll ran.
                    sampled = map(to_raw, poller.attachments.live_rows())
                    batch = Batch([*batch.items[:-1], *sampled, _END_OF_PROCESS_SYNC], batch.unit, batch.positions)
                yield batch

    async def _poll(self, poller: SlurmPoller) -> AsyncGenerator[Batch, None]:
        async with aclosing(run_polls(poller.polls, self.requests, REFRESH_FLOOR_S)) as batches:
            async for batch in batches:
                yield Batch([*map(to_raw, poller.drain_side_events()), *batch.items], batch.unit, batch.positions)

    @handles(LoadJobs)
    async def load_jobs(self, request: LoadJobs) -> Loaded:
        """Add finished jobs from the accounting database, and explain the waits of pending ones."""
        return await self._started_poller().loader.load(request)

    @handles(ReadScript)
    async def read_script(self, request: ReadScript) -> str:
        """Return a job's script, from the controller or else from the database."""
        return await self._started_poller().read_script(request.job)

    @handles(Attach)
    async def attach(self, request: Attach) -> Loaded:
        """Add a step of samplers to one of the user's own jobs."""
        return await self._started_poller().attachments.attach(request.job)

    @handles(Detach)
    async def detach(self, request: Detach) -> None:
        """End that step."""
        await self._started_poller().attachments.detach(request.job)

    def _started_poller(self) -> SlurmPoller:
        if self._poller is None:
            raise RequestError("unavailable", "Slurm has not been read yet")
        return self._poller
