"""Tells fresh data from data that is stale, or that a source is in the middle of replacing."""

from collections.abc import Sequence

from jobtop.model.cluster import Cluster
from jobtop.protocol.events import Scope
from jobtop.views.health import cluster_problem


class Freshness:
    """Remembers enough of each cluster to say whether some of its scopes can be acted on. None is any scope.

    A link that is up is not enough. After a reconnection the records are old, or gone, until a sync has ended.
    """

    def __init__(self, scopes: Sequence[Scope | None], optional_scope: Scope | None = None) -> None:
        """`optional_scope` counts only in a cluster that has given some of it."""
        self.interrupted: set[str] = set()
        """The clusters that have had an outage, however short. Whoever reads them clears it."""
        self._scopes = scopes
        self._optional_scope = optional_scope
        self._outage_counts: dict[str, int] = {}
        self._ever_synced: dict[str, set[Scope]] = {}
        self._fresh: set[str] = set()

    def is_fresh(self, cluster: Cluster) -> bool:
        """Return whether a cluster's data shows the present. A file's is as fresh as it will ever be."""
        ever_synced = self._ever_synced.setdefault(cluster.name, set())
        ever_synced |= cluster.synced
        scopes = list(self._scopes)
        if self._optional_scope and cluster.has_data(self._optional_scope):
            scopes.append(self._optional_scope)
        counts = cluster.outage_counts
        outage_count = sum(counts[scope] if scope else min(counts.values()) for scope in scopes)
        if self._outage_counts.setdefault(cluster.name, outage_count) != outage_count:
            self._outage_counts[cluster.name] = outage_count
            self.interrupted.add(cluster.name)
            self._fresh.discard(cluster.name)
        is_fresh = cluster.is_from_file or all(self._is_complete(cluster, scope, ever_synced) for scope in scopes)
        if is_fresh:
            self._fresh.add(cluster.name)
        else:
            self._fresh.discard(cluster.name)
        return is_fresh

    def _is_complete(self, cluster: Cluster, scope: Scope | None, ever_synced: set[Scope]) -> bool:
        if cluster_problem(cluster, scope) is not None:
            return False
        if scope is None:
            return bool(cluster.synced) or not (ever_synced or cluster.syncing)
        if scope in cluster.syncing:
            return cluster.name in self._fresh
        return scope in cluster.synced or scope not in ever_synced
