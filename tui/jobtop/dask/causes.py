"""Says why tasks failed, from the text that the scheduler holds. An exception itself is never unpickled."""

from dataclasses import dataclass

from distributed.scheduler import TaskState

from jobtop.dask.text import json_safe_text
from jobtop.text.redaction import redact

MAX_EXCEPTION_CHARS = 300
MAX_EXCEPTION_TYPES = 50
KILLED_WORKER = "KilledWorker: too many workers died running it"
NO_WORKER = "timed out waiting for a worker"
UNKNOWN_CAUSE = "failed"


def cause_of_task(task: TaskState, allowed_failures: int) -> str:
    """Return why a task failed, without secrets. `allowed_failures` is how many workers may die running one task."""
    if task.exception_text:
        return json_safe_text(redact(task.exception_text, MAX_EXCEPTION_CHARS))
    # The scheduler keeps no text for the exceptions that it makes itself.
    return KILLED_WORKER if task.suspicious > allowed_failures else UNKNOWN_CAUSE


@dataclass(slots=True)
class CauseGroup:
    """The failed tasks of one job that raised the same type of exception."""

    example: str
    count: int = 0
    is_mixed: bool = False
    """Whether any had another text than the example."""


class CauseCounts:
    """Counts a job's failed tasks by the type of their exception."""

    def __init__(self) -> None:
        self._by_type: dict[str, CauseGroup] = {}

    def add(self, cause: str) -> CauseGroup:
        """Count a failure, and return its group, whose count a retry lowers. Past the limit, new types share one."""
        name = cause.partition("(")[0]
        if name not in self._by_type and len(self._by_type) >= MAX_EXCEPTION_TYPES:
            name = ""
        group = self._by_type.get(name)
        if group is None or not group.count:
            group = self._by_type[name] = CauseGroup(cause)
        group.count += 1
        group.is_mixed |= cause != group.example
        return group

    def summary(self) -> str | None:
        """Return an exception of the commonest type, and say if there were others."""
        groups = [group for group in self._by_type.values() if group.count]
        if not groups:
            return None
        commonest = max(groups, key=lambda group: group.count)
        return commonest.example + (" and others" if commonest.is_mixed or len(groups) > 1 else "")
