"""DUCC's names for the states of jobs and processes, and its words for a node and a queue, in lower case."""

from jobtop.protocol.events import JobState

JOB_STATES: dict[str, JobState] = {
    **dict.fromkeys(("received", "waitingfordriver", "waitingforservices", "waitingforresources"), "pending"),
    **dict.fromkeys(("assigned", "initializing", "idle", "running", "completing"), "running"),
    "notrunning": "pending",
    "completed": "completed",
}
"""Our state for each of DUCC's, of a job or of its driver."""
ACTIVE_PROCESS_STATES = frozenset({"starting", "started", "initializing", "running"})
COMPLETE_PROCESS_STATES = frozenset(
    {"launchfailed", "stopped", "failed", "failedinitialization", "initializationtimeout", "killed", "abandoned"}
)
"""Those that DUCC itself calls complete."""
ENDED_PROCESS_STATES = COMPLETE_PROCESS_STATES | {"rejected"}
"""An agent that is stopping rejects a process, which then never starts."""
WORDS = {"node": "machine", "queue": "class"}
