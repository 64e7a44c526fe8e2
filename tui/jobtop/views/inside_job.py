"""Explains why nothing is known of what runs inside a job, for the views of processes, GPUs and time."""

from collections.abc import Callable

from jobtop.model.jobs.table import end_of, is_running
from jobtop.views.base.view import EmptyReason, Selection
from jobtop.views.base.words import word_for

_RUN_ADVICE = "A program that is started with `jobtop run` reports its own."


def no_samples(summary: str) -> Callable[[Selection], EmptyReason]:
    """Return the `why_empty` of a view that attaching to a job, or `jobtop run`, would fill."""
    return lambda selection: _explain(summary, selection)


def no_processes(selection: Selection) -> EmptyReason:
    """Return the `why_empty` of the processes, in the sources' own word for them."""
    return _explain(f"No {word_for('process', selection.clusters).plural} reported.", selection)


def _explain(summary: str, selection: Selection) -> EmptyReason:
    attachable = [each for each in selection.clusters if each.can_attach]
    if selection.job_ids is None:
        advice = "On a running job's screen, {attach} attaches to see inside it." if attachable else _RUN_ADVICE
        return EmptyReason(summary, advice=advice)
    jobs = list(selection.jobs())
    if jobs and all(job.record.state == "pending" for job in jobs):
        return EmptyReason(summary, "The job has not started.", "{notify} tells you when it does.")
    if jobs and all(end_of(job.record) is not None for job in jobs):
        return EmptyReason(summary, "The job has ended.", _RUN_ADVICE)
    if any(job.record.id in job.cluster.attached for job in jobs):
        return EmptyReason(summary, "The job is attached, and its samplers have sent none.")
    if any(is_running(job.record) and job.cluster in attachable for job in jobs):
        return EmptyReason(summary, advice="{attach} attaches to the job, to see inside it.")
    return EmptyReason(summary, advice=_RUN_ADVICE)
