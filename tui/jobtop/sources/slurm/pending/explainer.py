"""Explains the waits of the watched jobs and of the user's own, with the look-ups that each one's reason calls for."""

import pwd
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from jobtop.protocol.events import Wait
from jobtop.sources.slurm import commands
from jobtop.sources.slurm.accounting.store import RecordedJobs
from jobtop.sources.slurm.field_parsers import parse_int
from jobtop.sources.slurm.jobs import job_state, plain_wait, typed_id
from jobtop.sources.slurm.pending.dependencies import DependencyTracer, dependency_ids
from jobtop.sources.slurm.pending.limits import Limit, Limits, exceeded_by_request, full_limit
from jobtop.sources.slurm.pending.lookups import Allowance, Lookups
from jobtop.sources.slurm.pending.order import PRIORITY_FACTORS, PendingOrder, describe_position, parse_priority_factors
from jobtop.sources.slurm.pending.partitions import (
    Settings,
    format_zoned_time,
    maintenance_in_the_way,
    over_partition_limit,
    parse_by_name,
)
from jobtop.sources.slurm.pending_reasons import QUEUED_REASONS, is_limit
from jobtop.sources.slurm.records import UNSET, JobRecord, PendingRecord, parse_listing
from jobtop.sources.slurm.site_config import SiteConfig, parse_config

MAX_EXPLAINED = 200
"""How many watched jobs get look-ups, and as many of the user's own. Others have only the meaning of their reason."""
WATCHED_USE_AGE_S = 30
OWN_USE_AGE_S = 120
"""How old the use of a limit may be before it is read again: for a watched job, and for any other."""
ORDER_AGE_S = 60
RESERVATIONS_AGE_S = 60
SETTINGS_AGE_S = 600
CONFIG_AGE_S = 86400
_DEPENDENCY_LOOKUPS = 3


class Explainer:
    """Works out a `Wait` for pending jobs. A watched job gets every look-up; another, only those for a named limit."""

    def __init__(self, lookups: Lookups, recorded: RecordedJobs) -> None:
        self.forgotten: set[str] = set()
        """The jobs that watched ones depend on, and that only the database can know."""
        self._lookups = lookups
        self._recorded = recorded
        self._by_name: dict[str, list[JobRecord]] = {}
        self._site_order: PendingOrder | None = None
        self._waits: dict[str, Wait] = {}

    async def explain(
        self,
        records: Collection[JobRecord],
        watched: Collection[str],
        user: str,
        read_pending: Callable[[], Sequence[PendingRecord]] | None,
        *,
        for_watched: Allowance | None,
        for_own: Allowance | None,
    ) -> dict[str, Wait]:
        """Return waits by record id. `read_pending` gives everyone's pending jobs, if the last listing had them.

        The allowances are for the watched jobs and for the user's own. With none, only earlier answers are used.
        """
        pending = [job for job in records if (watched or job.user == user) and job_state(job) == "pending"]
        own_jobs = (job for job in pending if job.user == user)
        numbers = {name.partition("_")[0] for name in watched}
        watched_jobs = (job for job in pending if job.has_id_in(watched) or (job.is_range and job.array_id in numbers))
        chosen = {job.id: job for job in islice(watched_jobs, MAX_EXPLAINED)}
        watched_ids = set(chosen)
        chosen |= {job.id: job for job in islice(own_jobs, MAX_EXPLAINED)}
        needs_order = any(job.reason in QUEUED_REASONS for job in chosen.values())
        self._site_order = PendingOrder(read_pending()) if read_pending and needs_order else None
        self._waits, self._by_name, self.forgotten = {}, {}, set()
        for job in chosen.values():
            is_watched = job.id in watched_ids
            allowance = for_watched if is_watched else for_own
            self._waits[job.id] = await self._own_wait(job, allowance, is_watched=is_watched)
        dependent = [job for job in chosen.values() if job.reason.startswith("Dependency") or dependency_ids(job)]
        if owners := {job.user for job in dependent}:
            self._by_name = _index(job for job in records if job.user in owners)
        for job in dependent:
            wait = await self._dependency_wait(job, for_watched if job.id in watched_ids else None)
            if wait and _is_dependency_the_cause(job, wait, self._waits[job.id]):
                self._waits[job.id] = self._waits[job.id] | wait
        self._by_name = {}
        return self._waits

    async def _own_wait(self, job: JobRecord, allowance: Allowance | None, *, is_watched: bool) -> Wait:
        wait = plain_wait(job)
        if job.reason == "DependencyNeverSatisfied":
            return wait
        # The main budget has next to nothing to spare.
        if is_watched or is_limit(job.reason):
            max_age_s = WATCHED_USE_AGE_S if is_watched else OWN_USE_AGE_S
            limits = await self._limits(job, allowance, max_age_s)
            if never := await self._ruled_out(job, limits, allowance, is_watched=is_watched):
                return wait | never
            if limits and is_limit(job.reason) and not wait.get("never_starts"):
                partition = job.partition.partition(",")[0]
                if full := full_limit(job, _limits_in(limits, job, partition, await self._partitions(None))):
                    return wait | {"explanation": full}
        if job.reason in QUEUED_REASONS:
            return wait | await self._explain_position(job, allowance if is_watched else None)
        if job.reason == "BeginTime" and (begins := parse_int(job.eligible)) and job.restarts == "0":
            return wait | {"explanation": f"it may not start before {format_zoned_time(begins)}"}
        if "maintenance" in job.reason and is_watched:
            return await self._maintenance(job, allowance) or wait
        return wait

    async def site_config(self, allowance: Allowance | None) -> SiteConfig:
        """Return the cluster's settings, or the defaults if they are not known and cannot be looked up now."""
        return await self._lookups.get(commands.CLUSTER_CONFIG, parse_config, CONFIG_AGE_S, allowance) or SiteConfig()

    async def _partitions(self, allowance: Allowance | None) -> dict[str, Settings] | None:
        return await self._lookups.get(commands.PARTITIONS, parse_by_name, SETTINGS_AGE_S, allowance)

    async def _limits(self, job: JobRecord, allowance: Allowance | None, max_age_s: float) -> Limits | None:
        """Return the limits, unless the site may have set them without enforcing them."""
        if not is_limit(job.reason):
            if job.qos in UNSET or not (await self.site_config(allowance)).enforces_limits:
                return None
            max_age_s = SETTINGS_AGE_S
        return await self._lookups.get(commands.limits(job.user), Limits, max_age_s, allowance)

    async def _ruled_out(
        self, job: JobRecord, limits: Limits | None, allowance: Allowance | None, *, is_watched: bool
    ) -> Wait | None:
        """Return why a job's request fits none of its partitions, if so. Slurm names only the first obstacle."""
        names = job.partition.split(",")
        if not is_watched and not (limits and exceeded_by_request(job, _limits_in(limits, job, names[0], None))):
            return None
        if (partitions := await self._partitions(allowance)) is None:
            return None
        causes = []
        for name in names:
            cause = limits and exceeded_by_request(job, _limits_in(limits, job, name, partitions))
            cause = cause or await self._over_partition(job, name, partitions, allowance)
            if not cause:
                return None
            causes.append(cause)
        return causes[0]

    async def _over_partition(
        self, job: JobRecord, name: str, partitions: dict[str, Settings], allowance: Allowance | None
    ) -> Wait | None:
        if (found := over_partition_limit(job, name, partitions.get(name, {}))) is None:
            return None
        wait, flag = found
        if not flag or job.reason.startswith("Partition") or job.qos in UNSET:
            return wait
        flags = await self._lookups.get(commands.QOS_FLAGS, _parse_flags, SETTINGS_AGE_S, allowance)
        return wait if flags is not None and flag not in flags.get(job.qos, flag) else None

    async def _explain_position(self, job: JobRecord, allowance: Allowance | None) -> Wait:
        order = self._site_order or await self._lookups.get(
            commands.pending_jobs(job.partition), _parse_order, ORDER_AGE_S, allowance
        )
        position = order and order.position_of(job.raw_id)
        config = await self.site_config(allowance)
        # With PrivateData, the jobs that are ahead may be hidden.
        if not position or config.hides_jobs:
            return Wait()
        if not (position.is_front_seen or (position.ahead and config.cluster_name)):
            return Wait()
        factors = None
        if position.ahead and config.has_priority_factors and parse_int(position.ahead.priority) != position.priority:
            command = commands.priorities((job.raw_id, position.ahead.raw_id), PRIORITY_FACTORS)
            factors = await self._lookups.get(command, parse_priority_factors, ORDER_AGE_S, allowance)
        return Wait(explanation=describe_position(job.raw_id, position, factors))

    async def _maintenance(self, job: JobRecord, allowance: Allowance | None) -> Wait | None:
        reservations = await self._lookups.get(commands.RESERVATIONS, parse_by_name, RESERVATIONS_AGE_S, allowance)
        partitions = await self._partitions(allowance)
        if reservations is None or partitions is None:
            return None
        return maintenance_in_the_way(job, typed_id(job), reservations, partitions, time.time())

    async def _dependency_wait(self, job: JobRecord, allowance: Allowance | None) -> Wait | None:
        """Follow a job's dependencies, and list on the way those that are another user's."""
        asked: set[str] = set()
        for remaining in range(_DEPENDENCY_LOOKUPS, -1, -1):
            tracer = DependencyTracer(self._find, lambda other: self._waits.get(other.id) or plain_wait(other))
            wait = tracer.explain(job)
            numbers = set(sorted({name.partition("_")[0] for name in tracer.unknown} - asked)[:MAX_EXPLAINED])
            if not (numbers and remaining and allowance):
                break
            asked |= numbers
            found = await self._lookups.get(commands.jobs(numbers), _parse_jobs, WATCHED_USE_AGE_S, allowance)
            self._by_name |= _index(found or ())
        if allowance:
            self.forgotten |= {name.partition("_")[0] for name in tracer.unknown}
        return wait

    def _find(self, job_id: str) -> Sequence[JobRecord]:
        number = job_id.partition("_")[0]
        recorded = [job.record for job in self._recorded.of(number) if job.is_final and job.record.has_id_in([job_id])]
        return [*self._by_name.get(job_id, ()), *recorded] or self._by_name.get(f"{number}_", [])


def _is_dependency_the_cause(job: JobRecord, of_dependency: Wait, own: Wait) -> bool:
    """Return whether a job's dependency explains its wait best, as one that can never be met always does."""
    if of_dependency.get("never_starts"):
        return True
    return job.reason == "DependencyNeverSatisfied" or (job.reason == "Dependency" and not own.get("never_starts"))


def _index(records: Iterable[JobRecord]) -> dict[str, list[JobRecord]]:
    """Group records by each id that a dependency may use. An array's unstarted tasks are also under `NUMBER_`."""
    index: dict[str, list[JobRecord]] = defaultdict(list)
    for job in records:
        for name in {f"{job.array_id}_" if job.is_range else job.id, job.raw_id, job.array_id, job.het_id}:
            index[name].append(job)
    return dict(index)


def _limits_in(limits: Limits, job: JobRecord, partition: str, partitions: dict[str, Settings] | None) -> list[Limit]:
    return limits.of(job, _uid_of(job.user), partition, (partitions or {}).get(partition, {}).get("QoS"))


@lru_cache(maxsize=64)
def _uid_of(user: str) -> int | None:
    with suppress(KeyError, ValueError):
        return pwd.getpwnam(user).pw_uid
    return parse_int(user)


def _parse_jobs(output: str) -> list[JobRecord]:
    return list(parse_listing(JobRecord, output))


def _parse_order(output: str) -> PendingOrder:
    return PendingOrder(parse_listing(PendingRecord, output))


def _parse_flags(output: str) -> dict[str, str]:
    rows = (line.partition("|") for line in output.splitlines())
    return {qos: flags for qos, _, flags in rows}
