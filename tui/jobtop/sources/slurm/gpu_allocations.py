"""Finds out how many GPUs each started job was given.

squeue lists an allocation's GPUs only at a site that accounts for them, and a request does not show them: `--exclusive`
takes all of a node's, and `--ntasks-per-gpu` is in none of squeue's fields. So `scontrol --details` is asked, once for
each run of a job.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jobtop.errors import SourceError
from jobtop.sources.polling import Budget
from jobtop.sources.slurm import commands
from jobtop.sources.slurm.client import SlurmClient
from jobtop.sources.slurm.field_parsers import parse_node_list
from jobtop.sources.slurm.gres import device_fractions, gpu_count, gpu_type, share_count
from jobtop.sources.slurm.jobs import requested_gpus, start_time
from jobtop.sources.slurm.records import JobRecord
from jobtop.timing.pacing import Pacer

_ACCOUNTED = "gres/gpu="
_DETAIL_LINE = re.compile(
    r"^(?:JobId=(?P<id>[0-9]+) | +JOB_GRES=(?P<total>\S*)$| +Nodes=(?P<nodes>\S+) CPU_IDs=.* GRES=(?P<gres>\S*)$)",
    re.MULTILINE,
)

_RunKey = tuple[str, str, str]
"""What identifies an allocation. A requeue or a resize makes a new one."""


class _HeldGpus(NamedTuple):
    """The GPUs that a job was given. A share counts as its fraction of one."""

    gpus: float
    type: str | None


@dataclass
class _JobGres:
    """What scontrol printed of one job's generic resources."""

    totals: list[str] = field(default_factory=list)
    by_nodes: list[tuple[str, str]] = field(default_factory=list)


class GpuAllocations:
    """Looks up and caches the GPUs that the jobs of one listing were given."""

    def __init__(self, client: SlurmClient, budget: Budget) -> None:
        self.failure: SourceError | None = None
        """Why some jobs of the last listing could not be looked up."""
        self.has_been_needed = False
        """Whether any job has ever needed a lookup, so that the budget should leave room for one."""
        self._client = client
        self._budget = budget
        self._pacer = Pacer()
        self._gres_by_node: Mapping[str, str] = {}
        self._site_accounts_gpus = False
        self._held: dict[_RunKey, _HeldGpus | None] = {}
        """The GPUs of each started job of the last listing, or None where squeue's own figure is used."""

    async def fill_in(
        self,
        records: Sequence[JobRecord],
        gres_by_node: Mapping[str, str],
        *,
        is_partial: bool = False,
        allocations: str | None = None,
    ) -> list[JobRecord]:
        """Return the records with `held_gpus` filled in. `gres_by_node` has the nodes that have GPUs.

        With `is_partial`, other jobs are remembered too. `allocations` is used in place of running scontrol.
        """
        if gres_by_node.keys() - self._gres_by_node.keys():
            # More nodes have GPUs than were known, so a job that seemed to need no lookup may need one.
            self._held = {key: held for key, held in self._held.items() if held is not None}
        self._gres_by_node = gres_by_node
        self._site_accounts_gpus = self._site_accounts_gpus or any(_ACCOUNTED in job.resources for job in records)
        before, self._held = self._held, (self._held if is_partial else {})
        unknown = []
        for job in records:
            await self._pacer.maybe_yield()
            if (key := _run_key(job)) in before:
                self._held[key] = before[key]
            elif start_time(job) is not None:
                if self._needs_lookup(job):
                    unknown.append(job)
                else:
                    self._held[key] = None
        self.failure = None
        if unknown:
            self.has_been_needed = True
            try:
                await self._look_up(unknown, allocations)
            except SourceError as error:
                self.failure = error
        filled = []
        for job in records:
            await self._pacer.maybe_yield()
            held = self._held.get(_run_key(job))
            filled.append(job if held is None else job._replace(held_gpus=held.gpus, held_gpu_type=held.type))
        return filled

    def _needs_lookup(self, job: JobRecord) -> bool:
        """Return whether a job may hold GPUs, or shares of one, that squeue does not list."""
        if _ACCOUNTED in job.resources:
            return False
        if share_count(",".join((job.per_job, job.per_node, job.per_socket, job.per_task))):
            return True
        if self._site_accounts_gpus:
            return False
        return bool(requested_gpus(job)) or self._first_gres(job) is not None

    def _first_gres(self, job: JobRecord) -> str | None:
        """Return the resources of the first of the job's nodes that has GPUs."""
        names = parse_node_list(job.nodes) if self._gres_by_node else None
        return next((self._gres_by_node[name] for name in names or () if name in self._gres_by_node), None)

    async def _look_up(self, jobs: Sequence[JobRecord], output: str | None) -> None:
        command = commands.allocations(jobs)
        if output is None and self._budget.spare >= command.requests:
            output = (await self._client.run(command, self._budget)).stdout
        elif not output:
            raise SourceError("scontrol has not been asked yet")
        details = await self._parse(output)
        for job in jobs:
            await self._pacer.maybe_yield()
            own = details[job.raw_id]
            # scontrol prints names and comments as they are, so a line break in one can pass for more lines or jobs.
            is_unambiguous = len(own.totals) == 1 and "\n" not in job.name
            gpus = self._count(job, own) if is_unambiguous else None
            self._held[_run_key(job)] = None if gpus is None else _HeldGpus(gpus, gpu_type(own.totals[0]))

    async def _parse(self, output: str) -> defaultdict[str, _JobGres]:
        details: defaultdict[str, _JobGres] = defaultdict(_JobGres)
        current = _JobGres()
        for line in _DETAIL_LINE.finditer(output):
            await self._pacer.maybe_yield()
            if line["id"]:
                current = details[line["id"]]
            elif line["nodes"]:
                current.by_nodes.append((line["nodes"], line["gres"]))
            else:
                current.totals.append(line["total"])
        return details

    def _count(self, job: JobRecord, details: _JobGres) -> float | None:
        """Count whole GPUs, or else shares as the fraction of a GPU that they are."""
        [total] = details.totals
        gpus, shares = gpu_count(total), share_count(total)
        # In 20.11 an exclusive job is given its GPUs, and their shares too.
        if gpus or not shares:
            return gpus
        exact = sum(len(parse_node_list(nodes) or ()) * sum(device_fractions(gres)) for nodes, gres in details.by_nodes)
        if exact:
            return round(exact, 4)
        node_gres = self._first_gres(job) or ""
        node_gpus, node_shares = gpu_count(node_gres) or 0, share_count(node_gres)
        return round(shares * node_gpus / node_shares, 4) if node_shares else None


def _run_key(job: JobRecord) -> _RunKey:
    return job.raw_id, job.started, job.resources
