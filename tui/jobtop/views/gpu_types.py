"""The `gpu_type` of nodes and jobs. One that has several types has their names joined by commas."""

from jobtop.model.boundedlog.masks import Match
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import GpuCount, Job, Node
from jobtop.query.matchers import match_field, text_test
from jobtop.query.terms import EXACTLY, Term
from jobtop.views.base.columns import Entry
from jobtop.views.base.dependencies import per_cluster
from jobtop.views.base.fields import FilterField

NODE_GPU_TYPES = per_cluster(lambda cluster: cluster.nodes.gpu_types_version)


def gpus_by_type(node: Node) -> tuple[GpuCount, ...]:
    """Return a node's GPUs, with an item for each type. A node that has none gives one item, of no GPUs."""
    if node.gpus_by_type:
        return node.gpus_by_type
    count = GpuCount(gpus=node.gpus or 0)
    if node.gpus and node.gpu_type:
        count["gpu_type"] = node.gpu_type
    if node.gpus_used is not None:
        count["gpus_used"] = node.gpus_used
    return (count,)


def node_gpu_type(entry: Entry[Node]) -> str | None:
    """Return the types of a node's GPUs."""
    node = entry.record
    if not node.gpus_by_type:
        return node.gpu_type if node.gpus and node.gpu_type else None
    return ",".join(sorted({each["gpu_type"] for each in node.gpus_by_type if "gpu_type" in each})) or None


def job_gpu_type(entry: Entry[Job]) -> str | None:
    """Return the type that a job's source gives, else that of its nodes if they all have the same one."""
    job, nodes = entry.record, entry.cluster.nodes.by_id
    if job.gpu_type or not job.gpus:
        return job.gpu_type
    own_nodes = filter(None, map(nodes.get, job.nodes or ()))
    types = {each.get("gpu_type") for node in own_nodes for each in gpus_by_type(node) if each["gpus"]}
    return types.pop() if len(types) == 1 else None


def _compile(term: Term, fleet: Fleet) -> Match:
    test = text_test(term)
    return match_field("gpu_type", test if term.operator == EXACTLY else lambda types: test(types.split(",")))


def _known_types(fleet: Fleet) -> set[str]:
    nodes = (node for cluster in fleet.clusters.values() for node in cluster.nodes.by_id.values() if node.gpus)
    return {each.get("gpu_type", "") for node in nodes for each in gpus_by_type(node)}


GPU_TYPE_FIELD = FilterField("gpu_type", _compile, completions=lambda fleet: sorted(_known_types(fleet)))
