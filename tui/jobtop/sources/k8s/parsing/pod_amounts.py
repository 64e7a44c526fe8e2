"""Adds up the requests and limits of a pod's containers."""

from decimal import Decimal

from jobtop.sources.k8s.parsing.common import Condition, parse_quantity
from jobtop.sources.k8s.parsing.pod_schema import GrantedResources, PodSpec, PodStatus, ResourceRequirements
from jobtop.sources.k8s.parsing.resources import parse_amounts


def effective_requests(spec: PodSpec, status: PodStatus, pending_resize: Condition | None) -> dict[str, Decimal]:
    """Return what the scheduler sets aside for a pod, each resource name on its own."""
    is_infeasible = (pending_resize.reason if pending_resize else status.resize) == "Infeasible"
    granted = {each.name: each for each in status.all_containers}

    def held(needs: ResourceRequirements, grant: GrantedResources | None) -> dict[str, Decimal]:
        if grant is None or grant.resources is None:
            return parse_amounts(needs.requests)
        # A resize holds the larger of the old and the new size, unless it can never be made.
        given = _max_amounts(parse_amounts(grant.resources.requests), parse_amounts(grant.allocated_resources))
        return given if is_infeasible else _max_amounts(given, parse_amounts(needs.requests))

    steady: dict[str, Decimal] = {}
    peak: dict[str, Decimal] = {}
    # Init containers run one at a time, beside the sidecars that came before them.
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            steady = _add_amounts(steady, held(container.resources, granted.get(container.name)))
        else:
            peak = _max_amounts(peak, _add_amounts(steady, held(container.resources, None)))
    for container in spec.containers:
        steady = _add_amounts(steady, held(container.resources, granted.get(container.name)))
    needed = _max_amounts(steady, peak)
    if spec.resources.requests:
        needed |= held(spec.resources, status)
    return _add_amounts(needed, parse_amounts(spec.overhead))


def effective_limit(spec: PodSpec, status: PodStatus, resource: str) -> Decimal | None:
    """Return the most of a resource that a running pod may use, or None if one of its containers has no limit."""
    if own := spec.resources.limits.get(resource):
        return parse_quantity(own)
    # Until a resize is made, the old limit holds.
    enforced = {each.name: each.resources for each in status.all_containers if each.resources}
    sidecars = (each for each in spec.init_containers if each.restart_policy == "Always")
    total = Decimal()
    for container in (*spec.containers, *sidecars):
        limit = enforced.get(container.name, container.resources).limits.get(resource)
        if not limit or not (amount := parse_quantity(limit)):
            return None
        total += amount
    return total


def _add_amounts(first: dict[str, Decimal], second: dict[str, Decimal]) -> dict[str, Decimal]:
    if not (first and second):
        return first | second
    return first | {name: amount + first.get(name, 0) for name, amount in second.items()}


def _max_amounts(first: dict[str, Decimal], second: dict[str, Decimal]) -> dict[str, Decimal]:
    if not (first and second):
        return first | second
    return first | {name: amount for name, amount in second.items() if amount >= first.get(name, 0)}
