"""What a view or a filter field can depend on: versions of the model's tables, and its clocks."""

from collections.abc import Callable, Hashable

from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet

Dependency = Callable[[Fleet], Hashable]
"""Returns a value that changes whenever some of the model does. It runs at every redraw, so it must be cheap."""


def per_cluster(version_of: Callable[[Cluster], Hashable]) -> Dependency:
    """Depend on the same thing in every cluster."""
    return lambda fleet: tuple([version_of(cluster) for cluster in fleet.clusters.values()])


def any_change(fleet: Fleet) -> Hashable:
    """Depend on the whole model, and on its clocks."""
    return fleet.version, fleet.log.dropped, *(cluster.clock.now for cluster in fleet.clusters.values())


NODE_TABLES = per_cluster(lambda cluster: cluster.nodes.version)
NODE_TABLES_AND_CLOCKS = per_cluster(lambda cluster: (cluster.nodes.version, cluster.clock.now))
JOB_TABLES = per_cluster(lambda cluster: cluster.jobs.version)
PROCESS_TABLES = per_cluster(lambda cluster: cluster.jobs.processes.version)
JOB_AND_PROCESS_TABLES = per_cluster(lambda cluster: (cluster.jobs.version, cluster.jobs.processes.version))
WHOLE_SECONDS = per_cluster(lambda cluster: int(cluster.clock.now))
