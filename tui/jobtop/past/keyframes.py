"""What a kept copy of the model costs, and making it cost less."""

import pickle
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import zstandard

from jobtop.model.fleet import Fleet
from jobtop.model.rows import Chunk

# Measured with tracemalloc. Records are shared between copies until they change.
_TABLE_ENTRY_BYTES = 50
_RECORD_BYTES = 300
_ROW_BYTES = 450
_CHUNK_BYTES = 6000
_ACTIVITY_BYTES = 300


def record_count(fleet: Fleet) -> int:
    return sum(count for count, _ in _tables(fleet))


def own_bytes(fleet: Fleet) -> int:
    """Estimate what a copy holds whether or not anything changes afterwards."""
    rows = fleet.log.rows
    open_rows = sum(len(cluster.exchanges.open) for cluster in fleet.clusters.values())
    loose_rows = len(rows.recent.tail) + len(rows.rescued.tail) + open_rows
    return record_count(fleet) * _TABLE_ENTRY_BYTES + loose_rows * _ROW_BYTES


def shrink(older: Fleet, newer: Fleet) -> int:
    """Compress the part of the log that only the older copy holds. Estimate all that it alone holds."""
    size_bytes = own_bytes(older)
    for (count, version), (_, new_version) in zip(_tables(older), _tables(newer), strict=False):
        size_bytes += min(count, new_version - version) * _RECORD_BYTES
    for name, cluster in older.clusters.items():
        passed_s = int(newer.clusters[name].clock.now - cluster.clock.now)
        size_bytes += max(0, min(len(cluster.activity.by_second), passed_s)) * _ACTIVITY_BYTES
    still_used = {id(chunk.columns) for chunk in _chunks(newer)}
    return size_bytes + sum(_compress(chunk) for chunk in _chunks(older) if id(chunk.columns) not in still_used)


def _tables(fleet: Fleet) -> Iterator[tuple[int, int]]:
    for cluster in fleet.clusters.values():
        yield from ((len(table.by_id), table.version) for table in (cluster.nodes, cluster.jobs))
        yield from ((parts.count, parts.version) for parts in (cluster.jobs.processes, cluster.jobs.phases))


def _chunks(fleet: Fleet) -> list[Chunk]:
    return [*fleet.log.rows.rescued._chunks, *fleet.log.rows.recent._chunks]


def _compress(chunk: Chunk) -> int:
    # In place, since earlier copies share the chunk. It reads the same as before.
    columns: Any = chunk.columns
    data = bytes(memoryview(zstandard.compress(pickle.dumps(columns), 1)))
    columns.update({field: _CompressedColumn(data, field) for field in columns})
    return len(data) + _CHUNK_BYTES + len(chunk.loose) * _ROW_BYTES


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
    return pickle.loads(zstandard.decompress(data))
