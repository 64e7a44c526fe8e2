"""Turns sinfo's records into nodes, and their changes into exchanges."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from jobtop.protocol.events import Exchange, Node, NodeState
from jobtop.sources.slurm.field_parsers import MIB, parse_int
from jobtop.sources.slurm.gres import gpu_count, gpu_type, gpus_by_type, gpus_in_use
from jobtop.sources.slurm.records import NodeRecord

_ROUTINE_STATES = frozenset({"free", "busy"})
"""A change between these is the scheduler at work, and gets no exchange."""
_HAS_REASON = frozenset({"down", "drain", "fail", "error"})
"""The states and flags that come with a reason. Any other reason is left over from before the node was resumed."""
_UNSCHEDULABLE_FLAGS = frozenset({"planned", "blocked", "maintenance", "perfctrs"})
"""The flags of a node that is in order, and that Slurm keeps for a job that is due or for something else."""
_CLOSED_PARTITION_STATES = ("down", "drain", "inact", "inactive")
_SHORT_STATES = {
    "completing": "idle+completing",
    "drained": "idle+drain",
    "draining": "allocated+drain",
    "fail": "idle+fail",
    "failing": "allocated+fail",
    "maint": "idle+maintenance",
    "perfctrs": "idle+perfctrs",
    "reboot": "idle+reboot_requested",
    "reserved": "idle+reserved",
}
_SHORT_FLAGS = {
    "*": "not_responding",
    "~": "powered_down",
    "#": "powering_up",
    "%": "powering_down",
    "$": "maintenance",
    "@": "reboot_requested",
    "+": "completing",
}


def complete_state(record: NodeRecord) -> str:
    """Return `base+flag+flag`. Slurm 20.11 has only the short form, a word with at most one sign after it."""
    if record.state:
        return record.state
    word = record.short_state.rstrip("".join(_SHORT_FLAGS))
    flags = [_SHORT_FLAGS[sign] for sign in record.short_state[len(word) :]]
    return "+".join([_SHORT_STATES.get(word, word), *flags])


@lru_cache(maxsize=1024)
def node_state(text: str) -> NodeState | None:
    """Return our state for Slurm's `base+flag+flag`, or None for a node that does not exist yet.

    A node that is booting is `configuring` if a job waits for it, and otherwise `deploying`. `to_be_removed`, shown as
    draining, is one that takes no new jobs: it is finishing its last ones, or is about to reboot or power down.

    The order of the tests matters: a booting node does not respond, and a rebooting one is down.
    """
    base, *rest = text.lower().split("+")
    flags = set(rest)
    is_allocated = base in ("allocated", "mixed")
    is_working = is_allocated or "completing" in flags
    is_closed = bool(flags & {"drain", "fail", "maintenance"})
    is_broken = base in ("down", "error") or "invalid_reg" in flags
    is_leaving = bool(flags & {"power_down", "reboot_requested"})
    is_booting = "reboot_issued" in flags or (base != "down" and bool(flags & {"powering_up", "power_up"}))
    if base == "future":
        return None
    if is_booting or (is_allocated and "powered_down" in flags):
        return "configuring" if is_allocated else "deploying"
    if "powered_down" in flags:
        return "down" if is_broken or is_closed else "asleep"
    if "powering_down" in flags:
        return "to_be_removed"
    if ("not_responding" in flags or base == "unknown") and (is_working or "drain" not in flags):
        return "lost"
    if is_broken:
        return "down"
    if is_working:
        return "to_be_removed" if is_leaving or flags & {"drain", "fail"} else "busy"
    if is_closed:
        return "down"
    if is_leaving:
        return "to_be_removed"
    return "free" if base == "idle" else "down"


def _node_event(record: NodeRecord, state: NodeState, is_open_by_partition: dict[str, bool]) -> Node:
    words = complete_state(record).lower().split("+")
    detail = record.state
    if not detail:
        detail = record.short_state
    elif state == "to_be_removed":
        detail = f"draining ({detail})"
    elif state == "down" and words[0] == "idle" and "drain" in words:
        detail = f"drained ({detail})"
    has_reason = record.reason != "none" and not _HAS_REASON.isdisjoint(words)
    gpus, memory_mib, used_mib = gpu_count(record.gres), parse_int(record.memory_mib), parse_int(record.memory_used_mib)
    # 1 is the default, where the site has not configured its memory.
    knows_memory = memory_mib is not None and memory_mib > 1
    partitions = sorted(is_open_by_partition)
    by_type = gpus_by_type(record.gres, record.gres_used) if gpus else ()
    return Node(
        id=record.name,
        state=state,
        detail=detail,
        since=parse_int(record.reason_set) if has_reason else None,
        reason=record.reason if has_reason else None,
        groups=tuple(partitions),
        locked=True if "reserved" in words else None,
        cpus=parse_int(record.cpus.rpartition("/")[2]),
        cpus_used=parse_int(record.cpus.partition("/")[0]),
        gpus=gpus,
        gpus_used=None if gpus is None else min(gpus, gpus_in_use(record.gres_used)),
        memory_bytes=memory_mib * MIB if memory_mib and knows_memory else None,
        memory_used_bytes=used_mib * MIB if used_mib is not None and knows_memory else None,
        gpu_type=gpu_type(record.gres) if gpus else None,
        gpus_by_type=by_type if len(by_type) > 1 else None,
        schedulable=None if _UNSCHEDULABLE_FLAGS.isdisjoint(words) else False,
        closed_groups=tuple(name for name in partitions if not is_open_by_partition[name]) or None,
    )


class NodeTracker:
    """Turns each listing of sinfo into events, and remembers the nodes' states to report changes."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[NodeState, str | None]] = {}
        """Each node's state, and Slurm's word for it."""
        self.gres_by_node: dict[str, str] = {}
        """The generic resources of the nodes that have GPUs."""

    def is_down(self, name: str) -> bool:
        """Return whether a node is known to be down, with Slurm's reason. One that is only lost has none yet."""
        state, detail = self._known.get(name, (None, None))
        return state == "down" or (detail or "").startswith("down")

    def events(self, records: Sequence[NodeRecord], now: float) -> Iterator[Node | Exchange]:
        """Yield every node, and an exchange for each change of state that is not routine."""
        self.gres_by_node = {record.name: record.gres for record in records if gpu_count(record.gres)}
        before, self._known = self._known, {}
        for node in _node_events(records):
            self._known[node.id] = node.state, node.detail
            yield node
            old_state, old_detail = before.get(node.id) or self._known[node.id]
            if old_state != node.state and not {old_state, node.state} <= _ROUTINE_STATES:
                is_out = node.state in ("down", "lost")
                yield Exchange(
                    ts=now,
                    name="node change",
                    node=node.id,
                    warning=(node.reason or node.state) if is_out else node.reason,
                    details=f"{node.detail}, was {old_detail}",
                )


def _node_events(records: Sequence[NodeRecord]) -> Iterator[Node]:
    """Yield each node once, with all its partitions."""
    partitions: dict[str, dict[str, bool]] = {}
    first_records: dict[str, NodeRecord] = {}
    for record in records:
        is_open = record.partition_state not in _CLOSED_PARTITION_STATES
        partitions.setdefault(record.name, {})[record.partition] = is_open
        first_records.setdefault(record.name, record)
    for name, record in first_records.items():
        if state := node_state(complete_state(record)):
            yield _node_event(record, state, partitions[name])
