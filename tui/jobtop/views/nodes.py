"""The `nodes` view."""

from jobtop.model.boundedlog.masks import Match
from jobtop.model.exchanges.tracker import seconds_between
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Node, replace
from jobtop.query.matchers import match_among, match_field, state_test
from jobtop.query.terms import Term
from jobtop.text.sorting import natural_key
from jobtop.views.base.columns import AGE, FLAG, NAMES, NUMBER, SIZE, SOURCE, TEXT, TIME, Column, Entry, record_column
from jobtop.views.base.dependencies import JOB_AND_PROCESS_TABLES, NODE_TABLES
from jobtop.views.base.fields import (
    condition_field,
    job_field,
    node_field,
    node_state_words,
    nodes_running,
    state_field,
)
from jobtop.views.base.labels import labels_column
from jobtop.views.base.notes import eviction_notes, no_nodes
from jobtop.views.base.view import Selection, View
from jobtop.views.gpu_types import GPU_TYPE_FIELD, node_gpu_type


def _time_in_state_s(entry: Entry[Node]) -> float | None:
    node = entry.record
    since = node.seen_changed if node.since is None else node.since
    return None if since is None else seconds_between(since, entry.cluster.clock.now)


def _compile_state(term: Term, fleet: Fleet) -> Match | None:
    """Match the node states that a term names, by jobtop's word or by a source's own."""
    is_named = state_test(term)
    states = [state for word, state in node_state_words(term, fleet).items() if is_named(word)]
    return match_among("state", states) if states else None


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
        record_column("reason", "REASON", TEXT, 1, is_reason=True),
        labels_column(lambda entry: entry.record.labels),
        Column("gpu_type", "GPU TYPE", TEXT, node_gpu_type, 5, is_recorded=True),
        record_column("schedulable", "SCHEDULABLE", FLAG, 5),
        record_column("closed_groups", "CLOSED GROUPS", NAMES, 6),
    ],
    key=lambda entry: (entry.cluster.name, entry.record.id),
    rows=Selection.nodes,
    has_lazy_rows=True,
    order=lambda entry: f"{entry.cluster.name}\0{natural_key(entry.record.id)}",
    depends_on=NODE_TABLES,
    scope="nodes",
    filter_fields=[
        # Which nodes a job runs on is known only from the job and its processes.
        replace(job_field("id", nodes_running), depends_on=JOB_AND_PROCESS_TABLES, scope="jobs"),
        node_field("id"),
        state_field(_compile_state),
        GPU_TYPE_FIELD,
        condition_field({"locked": match_field("locked", bool)}),
    ],
    field_aliases={"group": "groups", "partition": "groups"},
    labels_from="node",
    summary="Each node, with its state, reason, CPUs, GPUs and memory",
    keywords="host machine worker sinfo drain",
    why_empty=no_nodes,
    row_title="Node",
    noun=("node", "nodes"),
    limit_notes=eviction_notes("nodes"),
)
