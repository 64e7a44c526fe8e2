"""The jobs that totals are made of, so that an array counts once for each task, and never as itself too."""

from collections.abc import Iterator
from itertools import repeat

from jobtop.model.boundedlog.masks import ObjectBlock, apply_mask
from jobtop.model.cluster import Cluster
from jobtop.protocol.events import Job, replace
from jobtop.query.terms import Query
from jobtop.timing.steps import in_slices
from jobtop.views.base.columns import Entry
from jobtop.views.base.filters import compile_filter
from jobtop.views.base.view import Selection
from jobtop.views.jobs import JOBS


def countable_jobs(selection: Selection, cluster: Cluster, query: Query) -> Iterator[list[Job]]:
    """Yield a cluster's jobs that pass a filter, a few at a time, without the parents of others.

    An array's unlisted tasks come as one pending job, which stands for `count_of` them.
    """
    parents, match = cluster.jobs.parent_ids, compile_filter(JOBS, selection.fleet, query)
    for some in in_slices(selection.jobs_of(cluster)):
        jobs = [job for job in some if job.unlisted_tasks is None]
        arrays = [job for job in some if job.unlisted_tasks is not None] if len(jobs) < len(some) else []
        if parents:
            jobs = [job for job in jobs if job.id not in parents or job.parent == job.id]
        jobs += [_unlisted_tasks_of(array) for array in arrays if count_of(array) and array.seen_finished is None]
        if match is not None:
            entries = list(map(Entry, repeat(cluster), jobs))
            jobs = list(apply_mask(jobs, match(ObjectBlock(entries, JOBS.getter))))
        yield jobs


def count_of(job: Job) -> int:
    """Return how many jobs one of the `countable_jobs` stands for."""
    return 1 if job.unlisted_tasks is None else job.unlisted_tasks["count"]


def _unlisted_tasks_of(array: Job) -> Job:
    tasks = array.unlisted_tasks or {"count": 0}
    return replace(
        array,
        state="pending",
        started=None,
        nodes=None,
        completing_since=None,
        cpus=tasks["count"] * tasks.get("cpus", 0),
        gpus=tasks["count"] * tasks.get("gpus", 0),
        cpus_pending=None,
        gpus_pending=None,
    )
