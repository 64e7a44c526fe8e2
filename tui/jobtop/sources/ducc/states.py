"""DUCC's words for states, in lower case, and the times that it writes without a zone."""

from jobtop.protocol.events import JobState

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
