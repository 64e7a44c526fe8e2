"""What metrics-server measured of each pod."""

from typing import NamedTuple

from msgspec import convert

from jobtop.sources.k8s.parsing.common import ApiStruct, Metadata, parse_quantity


class _ResourceUsage(ApiStruct, frozen=True):
    cpu: str
    memory: str


class _ContainerMetrics(ApiStruct, frozen=True):
    usage: _ResourceUsage


class _PodMetrics(ApiStruct, frozen=True):
    metadata: Metadata
    containers: tuple[_ContainerMetrics, ...] | None = None


class PodUsage(NamedTuple):
    cpu_percent: float | None = None
    memory_bytes: int | None = None


UsageByPod = dict[tuple[str, str], PodUsage]
"""By namespace and pod name."""


def parse_pod_metrics(raw: object) -> UsageByPod:
    pod = convert(raw, _PodMetrics)
    if not pod.containers:
        return {}
    cores = sum(parse_quantity(container.usage.cpu) for container in pod.containers)
    memory_bytes = sum(parse_quantity(container.usage.memory) for container in pod.containers)
    return {(pod.metadata.namespace, pod.metadata.name): PodUsage(round(float(100 * cores), 1), int(memory_bytes))}
