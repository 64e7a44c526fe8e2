"""Parses Slurm's lists of generic resources (GRES), such as `gpu:l4:2(IDX:0,3),shard:3(3/4,0/4)`.

A MIG instance is a `gpu` like any other. `shard` and `mps` are shares of a GPU.
"""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from jobtop.protocol.events import GpuCount
from jobtop.sources.slurm.field_parsers import parse_size

_ENTRY = re.compile(r"(?:[^,(]|\([^()]*\))+")
_GPU_ENTRY = re.compile(r"(?:gres[:/])?(gpu|shard|mps)(?::([^=]*?))??(?:[:=]([0-9]{1,9}K?))?(?:\(([^()]*)\))?")
_SHARE_OF_DEVICE = re.compile(r"([1-9][0-9]{0,8})/([1-9][0-9]{0,8})")


class _Entry(NamedTuple):
    """One resource of a list: a `gpu`, `shard` or `mps`, with its type and amount."""

    name: str
    type: str | None
    amount: int
    devices: str
    """The text in brackets."""


@lru_cache(maxsize=1024)
def _entries(text: str) -> list[_Entry]:
    found = filter(None, map(_GPU_ENTRY.fullmatch, _ENTRY.findall(text)))
    return [_Entry(entry[1], _type_of(entry[2]), parse_size(entry[3] or "1") or 0, entry[4] or "") for entry in found]


def _type_of(text: str | None) -> str | None:
    words = [word for word in (text or "").split(":") if word not in ("", "(null)", "no_consume")]
    return words[0] if words else None


def gpu_count(text: str) -> int | None:
    """Add up the whole GPUs, or return None if the list names none."""
    counts = [entry.amount for entry in _entries(text) if entry.name == "gpu"]
    return sum(counts) if counts else None


def share_count(text: str) -> int:
    """Add up the `shard` and `mps` shares."""
    return sum(entry.amount for entry in _entries(text) if entry.name != "gpu")


def device_fractions(text: str) -> list[float]:
    """Return the fraction that is allocated of each shared GPU. Slurm lists these from 23.11 on."""
    return [int(taken) / int(total) for taken, total in _SHARE_OF_DEVICE.findall(text)]


def gpu_type(text: str) -> str | None:
    """Return the types of the GPUs or shares in a list, joined by commas."""
    return ",".join(sorted({entry.type for entry in _entries(text) if entry.type and entry.amount})) or None


def gpus_in_use(gres_used: str) -> int:
    """Count a node's allocated GPUs. One share is enough, since the GPU can then no longer be allocated whole."""
    return sum(map(_gpus_taken, _entries(gres_used)))


def gpus_by_type(gres: str, gres_used: str) -> tuple[GpuCount, ...]:
    """Count a node's GPUs of each type, and how many of those are allocated.

    Shares need not say which GPU they are of. Those count against every type, so that no GPU passes for free.
    """
    totals: Counter[str | None] = Counter()
    for entry in _entries(gres):
        if entry.name == "gpu" and entry.amount:
            totals[entry.type] += entry.amount
    counts: list[GpuCount] = []
    for name, total in totals.items():
        taken = (entry for entry in _entries(gres_used) if entry.type == name or entry.type not in totals)
        count = GpuCount(gpus=total, gpus_used=min(total, sum(map(_gpus_taken, taken))))
        counts.append(count if name is None else count | {"gpu_type": name})
    return tuple(counts)


def _gpus_taken(entry: _Entry) -> int:
    # Before 23.11, sinfo gives the number of GPUs that have shares taken, and their indexes.
    if entry.name == "gpu" or entry.devices.startswith("IDX"):
        return entry.amount
    return len(device_fractions(entry.devices))
