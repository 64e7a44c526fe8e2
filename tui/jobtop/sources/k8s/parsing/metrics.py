"""Parses metrics-server's measurements of pods."""

from typing import NamedTuple

from jobtop.sources.k8s.parsing.common import ApiStruct, Metadata, parse_quantity, read_struct


class _ResourceUsage(ApiStruct, frozen=True):
    cpu: str
    memory: str


class _ContainerMetrics(ApiStruct, frozen=True):
    usage: _ResourceUsage


class _PodMetrics(ApiStruct, frozen=True):
    metadata: Metadata
    containers: tuple[_ContainerMetrics, ...] | None = None


class PodUsage(NamedTuple):
    """The CPU and memory that a pod's containers use together. None where it is not measured."""

    cpu_percent: float | None = None
    memory_bytes: int | None = None


UsageByPod = dict[tuple[str, str], PodUsage]
"""By namespace and pod name."""


def parse_pod_metrics(raw: object) -> UsageByPod:
    """Return one PodMetrics object as a table of at most one entry, or raise `ValueError`."""
    pod = read_struct(raw, _PodMetrics)
    if not pod.containers:
        return {}
    cores = sum(parse_quantity(container.usage.cpu) for container in pod.containers)
    memory_bytes = sum(parse_quantity(container.usage.memory) for container in pod.containers)
    return {(pod.metadata.namespace, pod.metadata.name): PodUsage(round(float(100 * cores), 1), int(memory_bytes))}
