"""How many of a job's tasks have succeeded, and how many have failed for good.

The scheduler's counters overlap: `finished` includes the tasks that failed, and `faulty` those that will be retried.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from jobtop.sources.proactive.client.messages import JobInfo


class TaskProgress(NamedTuple):
    """A job's progress: the tasks that succeeded or were skipped, and those that failed and will not be retried."""

    done: int
    errors: int


def count_tasks(info: JobInfo, statuses: Collection[str]) -> TaskProgress | None:
    """Count from the tasks' statuses if all are known, else from the counters. Return None if those leave it open."""
    total, finished = info.total_number_of_tasks, info.number_of_finished_tasks
    if total is None or finished is None:
        return None
    if len(statuses) >= total:
        tally = Counter(statuses)
        return TaskProgress(tally["FINISHED"] + tally["SKIPPED"], tally["FAULTY"] + tally["FAILED"] + tally["IN_ERROR"])
    faulty, failed = info.number_of_faulty_tasks, info.number_of_failed_tasks
    # The faulty tasks that have finished: at least those that cannot be among the unfinished ones.
    fewest, most = max(0, faulty - (total - finished)), max(0, min(faulty, finished - failed))
    if fewest < most:
        return None
    return TaskProgress(max(0, finished - failed - most), most + failed + info.number_of_in_error_tasks)
