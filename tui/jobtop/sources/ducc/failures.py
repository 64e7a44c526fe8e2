"""Tells a DUCC process that failed from one that was stopped on purpose, which its exit alone does not."""

from jobtop.protocol.events import Process, replace
from jobtop.sources.ducc.states import ENDED_PROCESS_STATES

_FAILURES_TO_START = frozenset({"launchfailed", "failedinitialization", "initializationtimeout"})
_FAILURE_REASONS = _FAILURES_TO_START | {
    "croaked",
    "exceededsharesize",
    "exceededswapthreshold",
    "exceedederrorthreshold",
    "commandlinemissing",
    "exception",
}
"""The reasons, the agent's or the scheduler's, that mean a failure."""
_DELIBERATE_REASONS = frozenset(
    {"voluntary", "forced", "jobcanceled", "jobfailure", "jobcompleted", "servicestopped", "stopped", "canceled"}
    | {"deallocated", "jphasnoactivejob", "administratorinitiated", "userinitiated", "killedbyducc"}
)
"""The reasons for a stop that was wanted: the scheduler's, and then the agent's."""
_SUCCESS = "ExitCode=0"


def with_outcome(process: Process) -> Process:
    """Return a process with `failed` and `cause` set from its state, reasons and exit, none of which may be absent."""
    state = str(process.state).lower()
    if state not in ENDED_PROCESS_STATES:
        return replace(process, failed=False if process.exit else None, cause=None)
    cause = _cause_of(process, state)
    return replace(process, failed=cause is not None, cause=cause)


def _cause_of(process: Process, state: str) -> str | None:
    if state in _FAILURES_TO_START:
        return process.state
    reasons = {str(reason).lower(): reason for reason in (process.reason, process.scheduler_reason) if reason}
    if failures := [reason for word, reason in reasons.items() if word in _FAILURE_REASONS]:
        return failures[0]
    if not _DELIBERATE_REASONS.isdisjoint(reasons):
        return None
    if process.exit and process.exit != _SUCCESS:
        return process.exit
    return process.state if state == "failed" else None
