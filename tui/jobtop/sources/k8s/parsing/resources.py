"""Amounts of CPU, memory and GPUs, from the resource names that Kubernetes and its device plugins use."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from jobtop.sources.k8s.parsing.common import parse_quantity

DRA = "DRA devices"
"""The caveat for devices given by dynamic resource allocation, which no request or allocatable amount counts."""
PARTIAL_GPUS = "a slice or share of a GPU counts as one"
"""The caveat for a count that includes fractions of GPUs."""

_PERCENT_OF_A_GPU = re.compile(r"koordinator\.sh/gpu(-core|-memory-ratio)?|tencent\.com/vcuda-core")
_WHOLE_GPU = re.compile(
    r"""(?!koordinator\.sh/)[^/]+/p?gpu
    | gpu\.intel\.com/(i915|xe|dxg|vfio)
    | amd\.com/spx_nps\d+
    | volcano\.sh/gpu-number
    | hygon\.com/dcu
    | nvidia\.com/(?!GRID_|NVIDIA_|.*(NVSWITCH|AUDIO))[A-Z].*  # Passed through to a virtual machine, by its PCI name.
    """,
    re.VERBOSE,
)
_PARTIAL_GPU = re.compile(
    r"""nvidia\.com/(mig-.+|gpu\.shared|(GRID|NVIDIA)_.+)
    | amd\.com/[cdqt]px_nps\d+
    | [^/]+/(.+-)?[sv]gpu
    | volcano\.sh/vgpu-number
    | hygon\.com/dcunum
    """,
    re.VERBOSE,
)
# A site can give NVIDIA's GPUs any name, but NVIDIA's network cards are in the same domain.
_ABOUT_GPUS = re.compile(r"(?!.*(monitoring|hostdev|mlnx|rdma|sriov|switch))(nvidia\.com/.+|.*(gpu|vcuda).*)", re.I)

_GPU_TYPE_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "gpu.intel.com/product",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
    "karpenter.azure.com/sku-gpu-name",
    "accelerator",
)
"""The labels by which device plugins, clouds and admins name a node's GPUs."""

Amounts = tuple[tuple[str, Decimal], ...]
"""Quantities by resource name, in a form that can be a cache's key."""


class Resources(NamedTuple):
    """What a pod requests or a node has. Whole numbers, so that a long run of additions and removals stays exact."""

    millicores: int = 0
    memory_bytes: int = 0
    milligpus: int = 0

    @property
    def cores(self) -> float:
        return _from_thousandths(self.millicores)

    @property
    def gpus(self) -> float:
        return _from_thousandths(self.milligpus)

    def plus(self, other: "Resources", times: int = 1) -> "Resources":
        """Return these with `other` added `times` times; -1 subtracts it."""
        return Resources(
            self.millicores + times * other.millicores,
            self.memory_bytes + times * other.memory_bytes,
            self.milligpus + times * other.milligpus,
        )


def sum_resources(resources: Iterable[Resources]) -> Resources:
    """Add up each figure. The sum of nothing is all zeros."""
    return Resources(*(sum(column) for column in zip(*resources, strict=True)))


def parse_amounts(texts: Mapping[str, str]) -> dict[str, Decimal]:
    """Parse the quantities of a table such as `requests` or `allocatable`."""
    return {name: parse_quantity(text) for name, text in texts.items()}


@lru_cache(maxsize=1024)
def count_resources(amounts: Amounts) -> tuple[Resources, tuple[str, ...]]:
    """Return the figures, and their caveats: `PARTIAL_GPUS`, or the names of GPU resources that are no count."""
    named = {name: amount for name, amount in amounts if amount}
    partial = [name for name in named if _PARTIAL_GPU.fullmatch(name)]
    gpus = sum(amount for name, amount in named.items() if name in partial or _WHOLE_GPU.fullmatch(name))
    if not gpus:
        # These are other measures of the same GPUs, so they add neither to a count nor to each other.
        percents = (amount for name, amount in named.items() if _PERCENT_OF_A_GPU.fullmatch(name))
        gpus = max(percents, default=Decimal()) / 100
    caveats = [PARTIAL_GPUS] if partial else []
    if not gpus:
        caveats = [name for name in named if _ABOUT_GPUS.fullmatch(name)]
    resources = Resources(round(1000 * named.get("cpu", 0)), round(named.get("memory", 0)), round(1000 * gpus))
    return resources, tuple(caveats)


def gpu_type_in(labels: Mapping[str, str]) -> str | None:
    """Return the type of GPU that a node's labels, or a pod's node selector, name."""
    return next(filter(None, map(labels.get, _GPU_TYPE_LABELS)), None) if labels else None


def describe_caveats(caveats: Iterable[str]) -> str | None:
    """Return the note that goes with GPU figures, if they need one."""
    distinct = set(caveats)
    sentences = []
    if uncounted := sorted(distinct - {PARTIAL_GPUS}):
        sentences.append(f"GPUs leave out {', '.join(uncounted[:5])}{' and more' if uncounted[5:] else ''}")
    if PARTIAL_GPUS in distinct:
        sentences.append(PARTIAL_GPUS)
    return "; ".join(sentences) or None


def _from_thousandths(amount: int) -> float:
    return amount / 1000 if amount % 1000 else amount // 1000
