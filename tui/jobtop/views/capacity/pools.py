"""Adds up nodes into pools, and pools into the `capacity` view's rows.

A node may be in several queues and have several types of GPU, so rows overlap. Pools do not, which lets a total of
any rows count each node once.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jobtop.protocol.events import GpuCount, Node
from jobtop.views.gpu_types import gpus_by_type

_WORKING_STATES = ("free", "busy")


class Amount:
    """The sum of one resource over some nodes, and how much of it is free."""

    __slots__ = ("free", "free_max", "known", "total", "unknown")

    def __init__(self) -> None:
        self.total: float = 0
        self.free: float = 0
        self.free_max: float = 0
        """The most that is free on one node."""
        self.known = self.unknown = 0
        """Of the nodes that have the resource, how many do and do not say what is free."""

    def add(self, total: float | None, used: float | None, *, can_be_given: bool) -> None:
        """Add one node's."""
        if not total:
            return
        self.total += total
        if used is None and can_be_given:
            self.unknown += 1
            return
        self.known += 1
        if can_be_given and (free := total - (used or 0)) > 0:
            self.free += free
            if free > self.free_max:
                self.free_max = free


class Pool:
    """The nodes of one cluster that are in the same queues, and have the same types of GPU."""

    def __init__(self, example: Node) -> None:
        self.queues: Sequence[str | None] = tuple(dict.fromkeys(example.groups or ())) or (None,)
        self.closed_queues = example.closed_groups or ()
        self.nodes = self.nodes_free = 0
        self.cpus, self.memory = Amount(), Amount()
        self.gpus = {each.get("gpu_type"): Amount() for each in gpus_by_type(example)}

    def add(self, node: Node) -> None:
        """Add one node. Nothing can be given out on one that has no CPU or no memory left."""
        is_open = node.state in _WORKING_STATES and not node.locked and node.schedulable is not False
        has_room = is_open and not (
            _is_full(node.cpus, node.cpus_used) or _is_full(node.memory_bytes, node.memory_used_bytes)
        )
        self.nodes += 1
        self.nodes_free += is_open and node.state == "free"
        self.cpus.add(node.cpus, node.cpus_used, can_be_given=has_room)
        self.memory.add(node.memory_bytes, node.memory_used_bytes, can_be_given=has_room)
        counts: Iterable[GpuCount] = gpus_by_type(node) if node.gpus or node.gpus_by_type else ()
        for each in counts:
            self.gpus[each.get("gpu_type")].add(each["gpus"], each.get("gpus_used"), can_be_given=has_room)


def pool_key(node: Node) -> object:
    """Return what the nodes of one pool have in common."""
    types = tuple(each.get("gpu_type") for each in node.gpus_by_type) if node.gpus_by_type else node.gpu_type
    return node.groups, node.closed_groups, types, not node.gpus


class Demand(NamedTuple):
    """What some pending jobs of one cluster ask for."""

    source: str
    queue: str | None
    gpu_type: str | None
    needs_gpus: bool


class Share(NamedTuple):
    """A pool as one row sees it: through one queue, and with one of its types of GPU."""

    pool: Pool
    gpu_type: str | None
    is_open: bool


class CapacityRow(NamedTuple):
    """What one source's nodes have, in one queue and with one type of GPU. A figure is None if no node gives it."""

    source: str
    queue: str | None
    gpu_type: str | None
    nodes: int
    nodes_free: int
    cpus: float | None
    cpus_free: float | None
    gpus: float | None
    gpus_free: float | None
    gpus_free_max: float | None
    memory_free_bytes: float | None
    pending: int | None
    is_partial: bool
    """Whether what is free leaves out nodes that do not say what is in use."""
    shares: Sequence[Share]
    demands: Counter[Demand] | None
    """The pending jobs that could use these nodes. None if the jobs are not known."""


def row_of(
    source: str, queue: str | None, gpu_type: str | None, shares: Sequence[Share], demands: Counter[Demand] | None
) -> CapacityRow:
    """Add up some shares, counting each node and each GPU once."""
    pools, open_pools = {share.pool for share in shares}, {share.pool for share in shares if share.is_open}
    all_gpus = {share.pool.gpus[share.gpu_type] for share in shares}
    open_gpus = {share.pool.gpus[share.gpu_type] for share in shares if share.is_open}
    cpus = _sum((pool.cpus, pool in open_pools) for pool in pools)
    memory = _sum((pool.memory, pool in open_pools) for pool in pools)
    gpus = _sum((amount, amount in open_gpus) for amount in all_gpus)
    # Nodes that give their CPUs, and no GPUs, have none.
    has_gpu_figures = _is_free_known(gpus) or (bool(cpus.total) and not gpus.total)
    return CapacityRow(
        source=source,
        queue=queue,
        gpu_type=gpu_type,
        nodes=sum(pool.nodes for pool in pools),
        nodes_free=sum(pool.nodes_free for pool in open_pools),
        cpus=round(cpus.total, 6) or None,
        cpus_free=round(cpus.free, 6) if _is_free_known(cpus) else None,
        gpus=round(gpus.total, 6) if gpus.total or cpus.total else None,
        gpus_free=round(gpus.free, 6) if has_gpu_figures else None,
        gpus_free_max=round(gpus.free_max, 6) if has_gpu_figures else None,
        memory_free_bytes=memory.free if _is_free_known(memory) else None,
        pending=None if demands is None else demands.total(),
        is_partial=any(each.unknown and each.free for each in (cpus, memory, gpus)),
        shares=shares,
        demands=demands,
    )


def total_of(rows: Sequence[CapacityRow]) -> CapacityRow:
    """Return the total of some rows, in which each node and each pending job counts once."""
    known = [row.demands for row in rows if row.demands is not None]
    demands = Counter({demand: count for each in known for demand, count in each.items()}) if known else None
    return row_of("", None, None, [share for row in rows for share in row.shares], demands)


def _is_full(total: float | None, used: float | None) -> bool:
    return used is not None and total is not None and 0 < total <= used


def _is_free_known(amount: Amount) -> bool:
    """Return whether the free amount says anything. Zero does not, while a node that could add to it is silent."""
    return bool(amount.free or (amount.known and not amount.unknown))


def _sum(amounts: Iterable[tuple[Amount, bool]]) -> Amount:
    """Add up amounts, each with whether it can be reached through a queue that is open."""
    whole = Amount()
    for amount, is_open in amounts:
        whole.total += amount.total
        whole.known += amount.known if is_open else amount.known + amount.unknown
        if is_open:
            whole.free += amount.free
            whole.free_max = max(whole.free_max, amount.free_max)
            whole.unknown += amount.unknown
    return whole
