"""The `capacity` view."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from operator import attrgetter

from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.query.terms import Query, Term
from jobtop.text.sanitize import sanitize
from jobtop.text.sorting import natural_key
from jobtop.text.units import format_time
from jobtop.timing.steps import Steps
from jobtop.views.base.columns import NUMBER, SIZE, TEXT, attribute_column
from jobtop.views.base.dependencies import JOB_TABLES, NODE_TABLES, per_cluster
from jobtop.views.base.fields import FilterField
from jobtop.views.base.filters import member_query
from jobtop.views.base.grouping import group_terms
from jobtop.views.base.notes import no_nodes, partial_listing_notes
from jobtop.views.base.standard_listing import matching_slices
from jobtop.views.base.view import Grouping, Selection, View
from jobtop.views.capacity.pools import CapacityRow, Demand, Pool, Share, pool_key, row_of, total_of
from jobtop.views.job_counting import count_of, countable_jobs
from jobtop.views.nodes import NODES

_Place = tuple[str | None, str | None]
"""A row's queue and type of GPU."""
_OWN_FIELDS = (None, "queue", "partition", "group", "gpu_type", "cpus", "gpus")
"""What nodes have too, and is meant for the rows here. None is a bare word."""
_LISTED_JOBS = per_cluster(
    lambda cluster: (cluster.has_data("jobs"), cluster.links["jobs"].state, cluster.only_user, cluster.only_queue)
)


def _rows(selection: Selection) -> Steps[list[CapacityRow]]:
    rows: list[CapacityRow] = []
    for cluster in selection.clusters:
        shares = yield from _shares_by_place(selection, cluster)
        demands = yield from _demands(selection.fleet, cluster)
        by_place = _match_demands(demands, shares, _queues_of(cluster))
        knows_jobs = cluster.has_data("jobs") or cluster.links["jobs"].state == "up"
        for place, own in shares.items():
            rows.append(row_of(cluster.name, *place, own, by_place[place] if knows_jobs else None))
            yield
    return rows


def _shares_by_place(selection: Selection, cluster: Cluster) -> Steps[dict[_Place, list[Share]]]:
    pools: dict[object, Pool] = {}
    nodes = selection._replace(clusters=[cluster]).nodes()
    for entries in matching_slices(NODES, selection.fleet, member_query(CAPACITY, selection.query), nodes):
        for entry in entries:
            key = pool_key(entry.record)
            (pools.get(key) or pools.setdefault(key, Pool(entry.record))).add(entry.record)
        yield
    shares = defaultdict(list)
    for pool in pools.values():
        for queue in pool.queues:
            for gpu_type in pool.gpus:
                shares[queue, gpu_type].append(Share(pool, gpu_type, is_open=queue not in pool.closed_queues))
    return shares


def _queues_of(cluster: Cluster) -> set[str]:
    """Return the groups of all of a cluster's nodes, whatever the filter."""
    return {name for groups in set(map(attrgetter("groups"), cluster.nodes.by_id.values())) for name in groups or ()}


def _demands(fleet: Fleet, cluster: Cluster) -> Steps[Counter[Demand]]:
    """Count the pending jobs that have yet to be given nodes."""
    counts: defaultdict[tuple[str | None, str | None, bool], int] = defaultdict(int)
    for jobs in countable_jobs(Selection(fleet, Query(), [cluster], None), cluster, Query()):
        for job in jobs:
            if job.state == "pending" and not job.nodes:
                counts[job.queue, job.gpu_type, bool(job.gpus or job.gpus_pending)] += count_of(job)
        yield
    return Counter({Demand(cluster.name, *asked): count for asked, count in counts.items()})


def _match_demands(
    demands: Counter[Demand], shares: Mapping[_Place, Sequence[Share]], known_queues: set[str]
) -> defaultdict[_Place, Counter[Demand]]:
    """Give each row the pending jobs that could use it.

    A job whose queue is no group of nodes, such as a namespace, may run anywhere. One that needs no GPU counts with
    the nodes that have none, if its queue has such.
    """
    with_gpus = {place for place, own in shares.items() if any(each.pool.gpus[each.gpu_type].total for each in own)}
    by_place: defaultdict[_Place, Counter[Demand]] = defaultdict(Counter)
    for demand, count in demands.items():
        queues = known_queues.intersection((demand.queue or "").split(","))
        places = [place for place in shares if not queues or place[0] in queues]
        if demand.gpu_type:
            places = [place for place in places if place[1] in demand.gpu_type.split(",")]
        elif demand.needs_gpus:
            places = [place for place in places if place in with_gpus]
        else:
            places = [place for place in places if place[1] is None] or places
        for place in places:
            by_place[place][demand] = count
    return by_place


def _selects_rows(term: Term) -> bool:
    return term.field in _OWN_FIELDS or (term.field == "node" and term.is_comparison)


def _node_terms(row: CapacityRow) -> list[Term]:
    terms = group_terms(("source", "groups", "gpu_type"), (row.source, row.queue, None), None)
    # Not exactly, since a node may have other types too.
    return terms if row.gpu_type is None else [*terms[:-1], Term("gpu_type", tuple(row.gpu_type.split(",")))]


def _depends_on(fleet: Fleet) -> Hashable:
    return NODE_TABLES(fleet), JOB_TABLES(fleet), _LISTED_JOBS(fleet)


def _notes(fleet: Fleet, rows: Sequence[CapacityRow]) -> Iterator[str]:
    if any(row.is_partial for row in rows):
        yield "free leaves out nodes whose use is unknown"
    for cluster in fleet.clusters.values():
        if cluster.has_data("jobs") and (link := cluster.links["jobs"]).state != "up":
            yield sanitize(f"pending is stale for {cluster.name}, since {format_time(link.since, cluster.clock.now)}")
    yield from partial_listing_notes(fleet, "pending counts {}")


CAPACITY: View[CapacityRow] = View(
    "capacity",
    [
        attribute_column("source", "SOURCE", TEXT, 2),
        attribute_column("queue", "QUEUE", TEXT, 1),
        attribute_column("gpu_type", "GPU TYPE", TEXT, 1),
        attribute_column("nodes", "NODES", NUMBER, 4),
        attribute_column("cpus", "CPUS", NUMBER, 6),
        attribute_column("cpus_free", "CPUS FREE", NUMBER, 2),
        attribute_column("gpus", "GPUS", NUMBER, 5),
        attribute_column("gpus_free", "GPUS FREE", NUMBER, 1),
        attribute_column("gpus_free_max", "MAX/NODE", NUMBER, 2),
        attribute_column("memory_free_bytes", "MEM FREE", SIZE, 6),
        attribute_column("pending", "PENDING", NUMBER, 3),
        attribute_column("nodes_free", "NODES FREE", NUMBER, 4),
    ],
    aliases=("free",),
    key=attrgetter("source", "queue", "gpu_type"),
    rows_in_steps=_rows,
    grouping=Grouping(
        NODES,
        member_terms=_node_terms,
        label=lambda row: " ".join(filter(None, (row.queue, row.gpu_type, "nodes"))),
        selects_groups=_selects_rows,
    ),
    total=total_of,
    order=lambda row: "\0".join(
        [str(int(not row.gpus)), *(natural_key(each or "") for each in (row.source, row.queue, row.gpu_type))]
    ),
    depends_on=_depends_on,
    filter_fields=[FilterField("pending", scope="jobs")],
    field_aliases={"partition": "queue", "group": "queue", "on_one": "gpus_free_max"},
    summary="The Free tab: free CPUs, GPUs and memory in each queue",
    keywords="available idle partition sinfo",
    why_empty=no_nodes,
    title="Free",
    row_title="Free capacity",
    noun=("node group", "node groups"),
    notes=_notes,
)
