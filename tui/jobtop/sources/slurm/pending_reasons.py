"""What the reason that Slurm gives for a pending job means, and what its user can do."""

import re
from functools import lru_cache

from jobtop.protocol.events import Wait

QUEUED_REASONS = ("Priority", "Resources")
"""The reasons of a job that only waits for its turn."""
_DELETED = "ReservationDeleted|Reservation .* was deleted"
_INVALID = "ReservationInvalid|Reservation .* is invalid"
# InvalidAccount is left out: with no accounting database, some releases give it to jobs that then start.
# So are the sentences that bar a job from one partition, which it may show while it queues in another.
_OBSTACLE = re.compile(
    rf"DependencyNeverSatisfied|JobHoldMaxRequeue|.* requeued held|BadConstraints|{_DELETED}|{_INVALID}"
    r"|InvalidQOS|QOSNotAllowed|AccountNotAllowed|Partition(?:Config|Down|Inactive|NodeLimit|TimeLimit)"
    r"|(?:QOS|Assoc)(?:Max\w+Per(?:Job|Node)|Min)\w*"
)
_IN_EVERY_PARTITION = re.compile(f"DependencyNeverSatisfied|InvalidQOS|{_DELETED}|{_INVALID}")
_LIMIT = re.compile(r"(?:QOS|Assoc)(?:Max|Min|Grp)\w+|Max\w+PerAccount\w*")
_OTHER_PARTITION = "Ask for less, or use another partition"
_RELEASE = "Release it: scontrol release {id}"


def _waits(explanation: str, advice: str) -> Wait:
    return Wait(explanation=explanation, advice=advice)


def _never(explanation: str, advice: str) -> Wait:
    return Wait(explanation=explanation, advice=advice, never_starts=True)


def _held(explanation: str, advice: str) -> Wait:
    return Wait(explanation=explanation, advice=advice, is_held=True)


_MEANINGS = {
    "None|": _waits("not looked at by the scheduler yet", "Wait"),
    "Priority": _waits("other jobs are ahead of it", "Wait, ask for less time to fit a gap, or name more partitions"),
    "Resources": _waits("what it needs is in use", "Wait, or ask for less"),
    "Dependency": _waits("waits for another job", "Wait for that job"),
    "DependencyNeverSatisfied": _never(
        "its dependency has failed", "Cancel it, or clear that: scontrol update job={id} dependency="
    ),
    "BeginTime": _waits("its start time has not come", "Wait, or: scontrol update job={id} starttime=now"),
    "JobHeldUser": _held("held by its owner", _RELEASE),
    "JobHeldAdmin": _held("held by an administrator", "Ask the site why"),
    "JobHoldMaxRequeue|.* requeued held": _held("held after it failed to start", f"{_RELEASE}, and tell the site"),
    "job requeued in (held|special exit) state": _held("requeued and held", _RELEASE),
    "JobArrayTaskLimit": _waits(
        "as many of its tasks run as it allows", "Wait, or raise that: scontrol update job={id} arraytaskthrottle=N"
    ),
    r"QOSMax\w+Per(Job|Node)\w*": _never("it asks for more than its QOS allows a job", "Ask for less, or change QOS"),
    r"AssocMax\w+Per(Job|Node)\w*": _never("it asks for more than its account allows a job", "Ask for less"),
    r"QOSMin\w+": _never("it asks for less than its QOS requires", "Ask for more, or change QOS"),
    r"\w+Run(Minutes|Mins)\w*": _waits("running jobs have booked all the time allowed", "Wait, or use shorter limits"),
    r"(QOS|Assoc)Grp\w*(Minutes|Wall)\w*": _waits("the budget of time is spent", "Ask the site for more"),
    r"QOSMax\w+PerUser\w*|AssocMaxJobsLimit": _waits("your running jobs fill your limit", "Wait for one to end"),
    r"(QOS|Assoc)Grp\w+|(QOS)?Max\w+PerAccount\w*": _waits(
        "the group's limit is full", "Wait for the group's jobs, or use another account or QOS"
    ),
    "PartitionNodeLimit": _never("its partition cannot give it that number of nodes", _OTHER_PARTITION),
    "PartitionTimeLimit": _never("it asks for more time than its partition allows", _OTHER_PARTITION),
    "PartitionConfig": _never("it does not fit its partition", _OTHER_PARTITION),
    "BadConstraints": _never("no nodes match what it asks for", "Change its constraints or its partition"),
    "PartitionDown|PartitionInactive": _waits("its partition is closed", "Use another partition, or ask the site"),
    "ReqNodeNotAvail, Reserved for maintenance": _waits(
        "it would run into a maintenance window", "Ask for less time, so that it ends before the window"
    ),
    "ReqNodeNotAvail.*|Nodes required for job are DOWN.*|NodeDown": _waits(
        "nodes that it needs are out of service, full or kept for others", "Wait, or do not ask for particular nodes"
    ),
    "Reservation": _waits("its reservation has not begun, or is full", "Wait"),
    _DELETED: _never("its reservation has been deleted", "Submit it again"),
    _INVALID: _never("its reservation is no longer valid", "Submit it again"),
    "Licenses": _waits("no licence that it needs is free", "Wait"),
    "InvalidAccount": _waits("Slurm has not accepted its account", "If this lasts, use another account"),
    "AccountNotAllowed|Job's account not (permitted|known).*": _never(
        "its account may not use its partition", "Use another account or partition"
    ),
    "Job's QOS not (permitted|known).*": _never("its QOS may not use its partition", "Use another QOS or partition"),
    "uid [0-9]+ not in group permitted.*": _never(
        "its owner is in no group that may use its partition", "Use another partition, or ask the site"
    ),
    "InvalidQOS|QOSNotAllowed": _never("it may not use its QOS there", "Use another QOS or partition"),
    "Cleaning|Prolog": _waits("its nodes are being prepared", "Wait"),
}
"""By a pattern for the whole reason. The first that matches counts."""


def is_obstacle(reason: str) -> bool:
    """Return whether a job with this reason cannot start until someone changes something. A hold is deliberate."""
    return _OBSTACLE.fullmatch(reason) is not None


def is_limit(reason: str) -> bool:
    """Return whether a reason names a limit of a QOS or an account."""
    return _LIMIT.fullmatch(reason) is not None


def meaning_of(reason: str, job_id: str, partitions: str) -> Wait:
    """Explain a reason with no look-up."""
    wait = _meaning(reason).copy()
    wait["advice"] = wait["advice"].format(id=job_id)
    if "," in partitions and not _IN_EVERY_PARTITION.fullmatch(reason):
        # The reason is that of one partition, and the job may fit another.
        wait.pop("never_starts", None)
    return wait


@lru_cache(maxsize=256)
def _meaning(reason: str) -> Wait:
    known = (wait for pattern, wait in _MEANINGS.items() if re.fullmatch(pattern, reason))
    return next(known, _waits(f"Slurm's reason is {reason[:200]}", "Look the reason up in man squeue"))
