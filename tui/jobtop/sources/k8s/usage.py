"""What metrics-server measured of each pod."""

from typing import NamedTuple

from msgspec import convert

from jobtop.sources.k8s.objects import Metadata, Shape, quantity


class _Amounts(Shape, frozen=True):
    cpu: str
    memory: str


class _Container(Shape, frozen=True):
    usage: _Amounts


class _PodMetrics(Shape, frozen=True):
    metadata: Metadata
    containers: tuple[_Container, ...] | None = None


class Usage(NamedTuple):
    cpu_percent: float | None = None
    memory_bytes: int | None = None


Usages = dict[tuple[str, str], Usage]
"""By namespace and pod name."""


def read_usage(raw: object) -> Usages:
    pod = convert(raw, _PodMetrics)
    if not pod.containers:
        return {}
    cores = sum(quantity(container.usage.cpu) for container in pod.containers)
    memory_bytes = sum(quantity(container.usage.memory) for container in pod.containers)
    return {(pod.metadata.namespace, pod.metadata.name): Usage(round(float(100 * cores), 1), int(memory_bytes))}
