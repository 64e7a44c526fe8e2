"""Says when a pod asks for more than any node has. The scheduler's words are the same as for nodes that are full."""

from collections.abc import Iterable

from jobtop.protocol.events import Wait
from jobtop.sources.k8s.parsing.pods import PodRecord
from jobtop.sources.k8s.parsing.resources import Resources
from jobtop.text.units import format_number, format_size

_ADVICE = "Ask for less, unless a larger node can be added, as by an autoscaler"


def oversize_wait(pods: Iterable[PodRecord], most: Resources | None) -> Wait | None:
    """Explain the wait of the first pod that is too large. `most` is the most of each resource on any one node."""
    if most is None:
        return None
    for pod in (pod for pod in pods if pod.node is None and pod.is_blocked):
        asked = pod.requests
        for noun, amount, largest, format_amount in (
            ("GPUs", asked.gpus, most.gpus, format_number),
            ("CPUs", asked.cores, most.cores, format_number),
            ("memory", asked.memory_bytes, most.memory_bytes, format_size),
        ):
            if amount > largest:
                figures = f"{format_amount(amount)}, against {format_amount(largest)} at most"
                return Wait(explanation=f"a pod asks for more {noun} than any node now has: {figures}", advice=_ADVICE)
    return None
