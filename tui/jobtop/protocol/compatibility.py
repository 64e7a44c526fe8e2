"""Reads fields that older producers did not send, by the wording that they used instead.

This is the only general code that knows any source's own words. In each case the field decides, if it is there.
"""

from jobtop.protocol.events import Job, Phase


def is_status_ok(status: str | None, status_ok: bool | None) -> bool:
    """Whether a source's status means that all is well. Without `status_ok`, only "started" or no status does."""
    if status_ok is not None:
        return status_ok
    return not status or status.lower() == "started"


def is_detected_phase(phase: Phase) -> bool:
    """Whether a stored phase was inferred from resource use. `jobtop run` 0.1 marked that only in the name."""
    if phase.detected is not None:
        return phase.detected
    return "(detected)" in (phase.name or "")


def is_own_run(job: Job, exchange_id: str | None, exchange_name: str | None) -> bool:
    """Whether an exchange is a stored job's own run. Early Slurm sources marked that only by its name and id."""
    if job.run_exchange is not None:
        return exchange_id == job.run_exchange
    return exchange_name == "run" and (exchange_id or "").rstrip("0123456789") == f"{job.id}:run:"
