"""What a kept copy of the model costs, and making it cost less."""

import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from operator import is_not
from sys import getsizeof
from typing import Any

from msgspec import msgpack

from jobtop.history.event_store import deflate, inflate
from jobtop.model.boundedlog.chunk import Chunk
from jobtop.model.boundedlog.store import RowStore
from jobtop.model.cluster import Cluster
from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.model.exchanges.tracker import UnpairedEnd
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import CompressedTable, copied_bytes
from jobtop.protocol.events import Node

# Typical sizes with the values that they hold. A test compares the sum with what tracemalloc finds.
_VALUES_OF_RECORD_BYTES = 150
_ROW_BYTES = 500
_CHUNK_BYTES = 6000
_ACTIVITY_BYTES = 280
_STOWED_IF_CHANGED = 0.1
"""A table of nodes is stowed if this share of it has changed. Otherwise sharing its records costs less."""


def record_count(fleet: Fleet) -> int:
    return sum(
        len(each.nodes.by_id) + len(each.jobs.by_id) + each.jobs.processes.count + each.jobs.phases.count
        for each in fleet.clusters.values()
    )


def own_bytes(fleet: Fleet) -> int:
    """Estimate what a copy holds whether or not anything changes afterwards."""
    return copied_bytes(fleet) + sum(len(shelf.tail) for shelf in _shelves(fleet)) * _ROW_BYTES


def shrink(older: Fleet, newer: Fleet) -> int:
    """Stow what only the older copy holds, chunks apart, and estimate its size. From now on it can only be copied."""
    size_bytes = sum(_shrink_cluster(cluster, newer.clusters[name]) for name, cluster in older.clusters.items())
    for shelf in _shelves(older):
        shelf.tail = _stowed(shelf.tail, list[ExchangeRow], list)
    return size_bytes + copied_bytes(older)


def chunks_only_in(older: Fleet, newer: Fleet) -> list[Chunk]:
    still_used = {id(chunk.columns) for shelf in _shelves(newer) for chunk in shelf.chunks}
    return [chunk for shelf in _shelves(older) for chunk in shelf.chunks if id(chunk.columns) not in still_used]


def _shelves(fleet: Fleet) -> tuple[RowStore, RowStore]:
    return fleet.log.rows.retained, fleet.log.rows.recent


def _shrink_cluster(older: Cluster, newer: Cluster) -> int:
    nodes = _replaced(older.nodes.by_id, newer.nodes.by_id)
    if len(nodes) > _STOWED_IF_CHANGED * len(older.nodes.by_id):
        older.nodes.by_id, nodes = _stowed([*older.nodes.by_id.values()], list[Node], _by_id), []
    if older.exchanges.unpaired:
        older.exchanges.unpaired = _stowed(older.exchanges.unpaired, dict[str, UnpairedEnd], dict)
    records = [*nodes, *_replaced(older.jobs.by_id, newer.jobs.by_id), *_replaced_parts(older, newer)]
    seconds = max(0, min(len(older.activity.by_second), int(newer.clock.now - older.clock.now)))
    return (
        sum(map(getsizeof, records))
        + len(records) * _VALUES_OF_RECORD_BYTES
        + len(_replaced(older.exchanges.open, newer.exchanges.open)) * _ROW_BYTES
        + seconds * _ACTIVITY_BYTES
    )


def _replaced(older: Mapping[Any, object], newer: Mapping[Any, object]) -> list[object]:
    return list(compress(older.values(), map(is_not, older.values(), map(newer.get, older))))


def _replaced_parts(older: Cluster, newer: Cluster) -> Iterator[object]:
    for old, new in ((older.jobs.processes, newer.jobs.processes), (older.jobs.phases, newer.jobs.phases)):
        for job_id, parts in old.by_job.items() if old.version != new.version else ():
            yield from _replaced(parts, new.by_job.get(job_id, {}))


def _by_id(nodes: list[Node]) -> dict[str, Node]:
    return {node.id: node for node in nodes}


def _stowed(records: object, kind: Any, arrange: Callable[[Any], object]) -> Any:
    """Return what stands in for a container, whatever its type."""
    return _StowedRecords(deflate(msgpack.encode(records)), kind, arrange)


@dataclass(frozen=True)
class _StowedRecords(CompressedTable):
    data: bytes
    kind: Any
    arrange: Callable[[Any], object]

    def __sizeof__(self) -> int:
        return len(self.data)

    def copy(self) -> object:
        return self.arrange(msgpack.decode(inflate(self.data), type=self.kind))


def compress_chunk(chunk: Chunk) -> int:
    """Return its new size."""
    # In place, since earlier copies share the chunk. It reads the same as before.
    columns: Any = chunk.columns
    data = deflate(pickle.dumps(columns))
    columns.update({field: _CompressedColumn(data, field) for field in columns})
    return len(data) + _CHUNK_BYTES


class _CompressedColumn:
    """Stands in for a `PackedColumn`."""

    __slots__ = ("_data", "_field")

    def __init__(self, data: bytes, field: str) -> None:
        self._data = data
        self._field = field

    def __getitem__(self, index: int) -> object:
        return _columns_in(self._data)[self._field][index]

    def __getattr__(self, method: str) -> object:
        return getattr(_columns_in(self._data)[self._field], method)


@lru_cache(maxsize=16)
def _columns_in(data: bytes) -> Any:
    return pickle.loads(inflate(data))
