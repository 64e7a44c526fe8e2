"""DUCC's words for states, in lower case, and the times that it writes without a zone."""

from datetime import datetime, tzinfo

from jobtop.model.events import JobState

JOB_STATES: dict[str, JobState] = {
    **dict.fromkeys(("received", "waitingfordriver", "waitingforservices", "waitingforresources"), "pending"),
    **dict.fromkeys(("assigned", "initializing", "idle", "running", "completing"), "running"),
    "notrunning": "pending",
    "completed": "completed",
}
"""Those of a job, and those of its driver."""
ACTIVE_PROCESS_STATES = frozenset({"starting", "started", "initializing", "running"})
COMPLETE_PROCESS_STATES = frozenset(
    {"launchfailed", "stopped", "failed", "failedinitialization", "initializationtimeout", "killed", "abandoned"}
)
"""Those that DUCC itself calls complete."""
ENDED_PROCESS_STATES = COMPLETE_PROCESS_STATES | {"rejected"}
"""An agent that is stopping rejects a process, which then never starts."""


def none_if_undefined(word: str | None) -> str | None:
    word = (word or "").strip()
    return None if word.lower() in ("", "undefined") else word


def local_time_to_epochs(moment: datetime, zone: tzinfo | None) -> tuple[float, float]:
    """Return a local time as epoch seconds. The two differ in the hour that comes twice when the clocks go back."""
    first, second = (moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return first, max(first, second)
