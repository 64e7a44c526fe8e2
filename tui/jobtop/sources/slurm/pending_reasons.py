"""Tells a real obstacle from ordinary queueing, by the reason that Slurm gives for a pending job."""

import re

# InvalidAccount is left out: with no accounting database, some releases give it to jobs that then start.
_OBSTACLE = re.compile(
    r"DependencyNeverSatisfied|JobHoldMaxRequeue|.* requeued held|BadConstraints|ReservationDeleted"
    r"|InvalidQOS|QOSNotAllowed|AccountNotAllowed|Partition(?:Config|Down|Inactive|NodeLimit|TimeLimit)"
    r"|(?:QOS|Assoc)(?:Max\w+Per(?:Job|Node)|Min)\w*"
)


def is_obstacle(reason: str) -> bool:
    """Return whether a job with this reason cannot start until someone changes something. A hold is deliberate."""
    return _OBSTACLE.fullmatch(reason) is not None
