"""Parses Slurm's lists of generic resources (GRES), such as `gpu:l4:2(IDX:0,3),shard:3(3/4,0/4)`.

A MIG instance is a `gpu` like any other. `shard` and `mps` are shares of a GPU.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from jobtop.sources.slurm.field_parsers import parse_size

_ENTRY = re.compile(r"(?:[^,(]|\([^()]*\))+")
_GPU_ENTRY = re.compile(r"(?:gres[:/])?(gpu|shard|mps)(?::[^=]*?)??(?:[:=]([0-9]{1,9}K?))?(?:\(([^()]*)\))?")
_SHARE_OF_DEVICE = re.compile(r"([1-9][0-9]{0,8})/([1-9][0-9]{0,8})")


class _Entry(NamedTuple):
    name: str
    amount: int
    devices: str
    """The text in brackets."""


@lru_cache(maxsize=1024)
def _entries(text: str) -> list[_Entry]:
    found = filter(None, map(_GPU_ENTRY.fullmatch, _ENTRY.findall(text)))
    return [_Entry(entry[1], parse_size(entry[2] or "1") or 0, entry[3] or "") for entry in found]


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


def gpus_in_use(gres_used: str) -> int:
    """Count a node's allocated GPUs. One share is enough, since the GPU can then no longer be allocated whole."""
    # Before 23.11, sinfo gives the number of GPUs that have shares taken, and their indexes.
    shared = [entry.amount for entry in _entries(gres_used) if entry.name != "gpu" and entry.devices.startswith("IDX")]
    return (gpu_count(gres_used) or 0) + sum(shared) + len(device_fractions(gres_used))
