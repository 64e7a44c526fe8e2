"""The `nodes` view."""

from collections.abc import Iterable, Iterator
from itertools import repeat

from jobtop.model.cluster import Cluster
from jobtop.model.exchanges.tracker import seconds_between
from jobtop.protocol.events import Node
from jobtop.text.sorting import natural_key
from jobtop.views.base.columns import AGE, FLAG, NAMES, NUMBER, SIZE, SOURCE, TEXT, TIME, Column, Entry, record_column
from jobtop.views.base.view import Selection, View


def nodes_running(cluster: Cluster, job_ids: Iterable[str]) -> set[str]:
    jobs = cluster.jobs
    return {node for job_id in job_ids if job_id in jobs.by_id for node in jobs.nodes_of(jobs.by_id[job_id])}


def _time_in_state_s(entry: Entry[Node]) -> float | None:
    node = entry.record
    since = node.seen_changed if node.since is None else node.since
    return None if since is None else seconds_between(since, entry.cluster.clock.now)


def _rows(focus: Selection) -> Iterator[Entry[Node]]:
    for cluster in focus.clusters:
        yield from map(Entry, repeat(cluster), list(cluster.nodes.by_id.values()))


NODES: View[Entry[Node]] = View(
    "nodes",
    [
        SOURCE,
        record_column("id", "NODE", TEXT, 1),
        record_column("state", "STATE", TEXT, 1),
        Column("for_s", "FOR", AGE, _time_in_state_s, 2, is_derived=True),
        record_column("since", "SINCE", TIME),
        record_column("detail", "DETAIL", TEXT, 3),
        record_column("groups", "GROUPS", NAMES, 4),
        record_column("locked", "LOCKED", FLAG, 4),
        record_column("cpus_used", "CPUS USED", NUMBER, 3),
        record_column("cpus", "CPUS", NUMBER, 3),
        record_column("gpus_used", "GPUS USED", NUMBER, 5),
        record_column("gpus", "GPUS", NUMBER, 5),
        record_column("memory_used_bytes", "MEM USED", SIZE, 6),
        record_column("memory_bytes", "MEMORY", SIZE, 6),
        record_column("reason", "REASON", TEXT, 1),
    ],
    scope="nodes",
    key=lambda entry: (entry.cluster.name, entry.record.id),
    rows=_rows,
    order=lambda entry: f"{entry.cluster.name}\0{natural_key(entry.record.id)}",
    version=lambda cluster: cluster.nodes.version,
    field_aliases={"group": "groups", "partition": "groups"},
)
