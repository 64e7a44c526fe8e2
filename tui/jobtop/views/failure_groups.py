"""The `failures` view: an array's failed tasks, grouped by how they failed."""

import re
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from jobtop.model.cluster import Cluster
from jobtop.model.failures import cause_of, has_failed, may_have_error_line
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Job
from jobtop.text.plurals import pluralize
from jobtop.text.sorting import natural_key
from jobtop.views.base.columns import NAMES, NODE_NAMES, NUMBER, TEXT, Column, attribute_column
from jobtop.views.base.dependencies import JOB_TABLES
from jobtop.views.base.view import EmptyReason, Selection, View
from jobtop.views.syntax import syntax_of

_NUMBER = re.compile(r"(?:0x[0-9a-f]+|[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?)(?: ?[kmgt]i?b)?", re.IGNORECASE)


class FailureGroup(NamedTuple):
    """The tasks of one array that failed alike."""

    source: str
    job: str
    cause: str
    exit: str | None
    error: str | None
    """The first task's last error line. It is empty if the logs have none, and None if they were not read."""
    nodes: tuple[str, ...] | None
    tasks: tuple[str, ...]
    options: str | None
    """What submits these tasks again."""
    lacks_logs: bool
    has_varied_errors: bool
    """Whether the tasks' error lines differ in their numbers, so that `error` is only an example."""


def groups_of(cluster: Cluster, job: Job) -> list[FailureGroup]:
    """Return the groups of a job's failed tasks, the largest first."""
    return group_failures(cluster, job.id, [task for task in cluster.jobs.tasks_of(job.id) if has_failed(task)])


def group_failures(cluster: Cluster, job_id: str, failed: Sequence[Job]) -> list[FailureGroup]:
    """Group failed jobs by cause, exit and error line, and by node where that is to blame. The largest is first.

    Error lines that differ only in their numbers, such as sizes and task ids, are the same error.
    """
    members: dict[object, list[Job]] = {}
    for task in sorted(failed, key=lambda task: (len(task.id), task.id)):
        error = task.last_error and _NUMBER.sub("0", task.last_error)
        failed_nodes = task.nodes if task.node_failed and task.nodes else None
        members.setdefault((cause_of(task), task.exit, error, failed_nodes), []).append(task)
    groups = [
        FailureGroup(
            source=cluster.name,
            job=job_id,
            cause=cause_of(tasks[0]),
            exit=tasks[0].exit,
            error=tasks[0].last_error,
            nodes=tuple(sorted({node for task in tasks for node in task.nodes or ()})) or None,
            tasks=tuple(task.id for task in tasks),
            options=syntax_of(cluster).task_option(task.id for task in tasks),
            lacks_logs=tasks[0].last_error is None and may_have_error_line(tasks[0]),
            has_varied_errors=any(task.last_error != tasks[0].last_error for task in tasks),
        )
        for tasks in members.values()
    ]
    return sorted(groups, key=lambda group: -len(group.tasks))


def _describe_error(group: FailureGroup) -> str:
    return f'like "{group.error}"' if group.has_varied_errors else group.error or ""


def _rows(selection: Selection) -> Iterator[FailureGroup]:
    for cluster in selection.clusters:
        for job in selection.jobs_of(cluster):
            if cluster.jobs.has_tasks(job.id):
                yield from groups_of(cluster, job)


def _notes(fleet: Fleet, groups: Sequence[FailureGroup]) -> Iterator[str]:
    if count := sum(len(group.tasks) for group in groups if group.lacks_logs):
        yield f"no log was read for {pluralize(count, 'task')}"


FAILURES: View[FailureGroup] = View(
    "failures",
    [
        attribute_column("source", "SOURCE", TEXT, 2),
        attribute_column("job", "JOB", TEXT, 1),
        Column("count", "TASKS", NUMBER, lambda group: len(group.tasks), 1),
        attribute_column("cause", "CAUSE", TEXT, 1),
        attribute_column("exit", "EXIT"),
        attribute_column("nodes", "NODES", NODE_NAMES, 3),
        Column("options", "RESUBMIT", TEXT, attrgetter("options"), 2),
        Column("error", "LAST ERROR", TEXT, attrgetter("error"), 1, describe=_describe_error, is_reason=True),
        Column("ids", "IDS", NAMES, attrgetter("tasks")),
    ],
    key=lambda group: (group.source, group.tasks[0]),
    rows=_rows,
    order=lambda group: f"{natural_key(group.job)}\0{group.source}\0{10**9 - len(group.tasks):09}",
    depends_on=JOB_TABLES,
    scope="jobs",
    notes=_notes,
    summary="Each array's failed tasks, grouped by cause",
    needs_error_lines=True,
    keywords="error resubmit retry",
    why_empty=lambda selection: EmptyReason(
        "No array has failed tasks.", advice="In Jobs, {filter} `is:failed` lists the other failed jobs."
    ),
    row_title="Failed tasks",
    noun=("cause", "causes"),
)
