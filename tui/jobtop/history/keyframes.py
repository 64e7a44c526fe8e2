"""Estimates and reduces the memory of keyframes, the snapshots that the history keeps."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from sys import getsizeof
from types import GenericAlias
from typing import Any

from msgspec import msgpack

from jobtop.model.boundedlog.chunk import Chunk
from jobtop.model.boundedlog.store import RowStore
from jobtop.model.cluster import Cluster
from jobtop.model.compression import compress, decompress
from jobtop.model.exchanges.unpaired import MAX_UNPAIRED, UnpairedEnd
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import CompressedTable, copied_bytes
from jobtop.model.tables import values_not_in
from jobtop.protocol.events import Node

# Typical sizes with the values that they hold. A test compares the sum with what tracemalloc finds.
_VALUES_OF_RECORD_BYTES = 150
_ROW_BYTES = 500
_CHUNK_BYTES = 6000
_ACTIVITY_BYTES = 280
_COMPRESS_IF_CHANGED = 0.1
"""The share of changed nodes above which their table is compressed. Below it, sharing the records costs less."""


def own_bytes(fleet: Fleet) -> int:
    """Estimate the size of the newest keyframe: what it holds whether or not anything changes afterwards."""
    return copied_bytes(fleet) + sum(len(store.tail) for store in _row_stores(fleet)) * _ROW_BYTES


def shrink(older: Fleet, newer: Fleet) -> int:
    """Compress what only the older keyframe holds, chunks apart, and estimate its size.

    From now on it can only be copied, not read.
    """
    size_bytes = sum(_shrink_cluster(cluster, newer.clusters[name]) for name, cluster in older.clusters.items())
    for log in older.registry.logs:
        for store in log.rows.stores:
            store.tail = _compress_table(store.tail, GenericAlias(list, log.schema.row_type), list)
    return size_bytes + copied_bytes(older)


def chunks_only_in(older: Fleet, newer: Fleet) -> list[Chunk[Any]]:
    """Return the chunks of the older keyframe's bounded logs that the newer one does not share."""
    still_used = {id(chunk.columns) for store in _row_stores(newer) for chunk in store.chunks}
    return [chunk for store in _row_stores(older) for chunk in store.chunks if id(chunk.columns) not in still_used]


def compress_chunk(chunk: Chunk[Any]) -> int:
    """Compress a chunk's columns, and return its new size."""
    # In place, since earlier keyframes share the chunk. It reads the same as before.
    columns: Any = chunk.columns
    data = compress(pickle.dumps(columns))
    columns.update({field: _CompressedColumn(data, field) for field in columns})
    return len(data) + _CHUNK_BYTES


def _row_stores(fleet: Fleet) -> Iterator[RowStore[Any]]:
    for log in fleet.registry.logs:
        yield from log.rows.stores


def _shrink_cluster(older: Cluster, newer: Cluster) -> int:
    """Compress a cluster's fast-changing tables, and estimate the size of the records that only it holds."""
    replaced = {kind: table.records_not_in(newer.tables[kind]) for kind, table in older.tables.items()}
    if len(replaced["nodes"]) > _COMPRESS_IF_CHANGED * len(older.nodes):
        older.nodes.by_id = _compress_table([*older.nodes.by_id.values()], list[Node], _by_id)
        del replaced["nodes"]
    unpaired = older.exchanges.unpaired
    if unpaired.indexed:
        unpaired.indexed = _compress_table([*unpaired.indexed.values()], list[UnpairedEnd], _by_id)
    if unpaired.newest:
        unpaired.newest = _compress_table([*unpaired.newest], list[bytes], partial(deque, maxlen=MAX_UNPAIRED))
    passed_s = max(0, int(newer.clock.now - older.clock.now))
    totals = min(len(older.activity.by_second), passed_s) + min(len(older.activity.by_minute), passed_s // 60)
    return (
        sum(sum(map(getsizeof, records)) + len(records) * _VALUES_OF_RECORD_BYTES for records in replaced.values())
        + sum(map(_label_bytes, replaced.values()))
        + len(values_not_in(older.exchanges.open, newer.exchanges.open)) * _ROW_BYTES
        + totals * _ACTIVITY_BYTES
    )


def _label_bytes(records: list[Any]) -> int:
    """Estimate the size of some records' labels. Those that they share count once, and all share the names."""
    distinct = {id(labels): labels for record in records if (labels := getattr(record, "labels", None))}
    return sum(getsizeof(labels) + sum(map(getsizeof, labels.values())) for labels in distinct.values())


def _by_id(records: list[Any]) -> dict[str, Any]:
    return {record.id: record for record in records}


def _compress_table(records: object, kind: Any, rebuild: Callable[[Any], object]) -> Any:
    """Return a placeholder for a container. Its copy is `rebuild` of the records, decoded as `kind`."""
    return _CompressedRecords(compress(msgpack.encode(records)), kind, rebuild)


class _CompressedRecords(CompressedTable):
    def __init__(self, data: bytes, kind: Any, rebuild: Callable[[Any], object]) -> None:
        self.data = data
        self.kind = kind
        self.rebuild = rebuild

    def __sizeof__(self) -> int:
        return len(self.data)

    def copy(self) -> object:
        return self.rebuild(msgpack.decode(decompress(self.data), type=self.kind))


class _CompressedColumn:
    """A proxy for a `PackedColumn`, which decompresses its chunk when it is read."""

    __slots__ = ("_data", "_field")

    def __init__(self, data: bytes, field: str) -> None:
        self._data = data
        self._field = field

    def __getitem__(self, index: int) -> object:
        return _decompress_columns(self._data)[self._field][index]

    def __getattr__(self, method: str) -> object:
        return getattr(_decompress_columns(self._data)[self._field], method)


@lru_cache(maxsize=16)
def _decompress_columns(data: bytes) -> Any:
    return pickle.loads(decompress(data))
