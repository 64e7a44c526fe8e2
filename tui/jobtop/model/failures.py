"""Whether a job or process has failed, and the cause by which its failure is counted."""

from jobtop.protocol.events import Job, Process

FAILED_NODE_STATES = frozenset({"down", "lost"})
UNKNOWN_CAUSE = "failed"


def has_failed(record: Job | Process) -> bool:
    """Return whether a job has failed, or a process: by its source's word, or else by its exit."""
    if isinstance(record, Job):
        return record.state == "failed"
    if record.failed is not None:
        return record.failed
    return record.exit not in (None, "", "0") or (record.state or "").lower() == "failed"


def cause_of(record: Job | Process) -> str:
    """Return a few words for why a job or process failed, which are the same for all that failed alike."""
    if record.cause:
        return record.cause
    # A single word, such as OOMKilled, is a kind of failure. A sentence may well differ for each one.
    own_word = record.detail if isinstance(record, Job) else record.reason
    if own_word and own_word.isidentifier() and own_word.lower() not in (UNKNOWN_CAUSE, "error"):
        return own_word
    if record.exit not in (None, "", "0"):
        return f"exit {record.exit}" if record.exit[-1].isdigit() and " " not in record.exit else record.exit
    return record.reason or UNKNOWN_CAUSE


def may_have_error_line(job: Job) -> bool:
    """Return whether a job's log may add to why it failed, as it does not if the job hit a limit or lost its node."""
    return job.state == "failed" and not (job.exceeded or job.node_failed)
