"""Notes on the rows that a view lacks."""

from collections.abc import Callable, Iterator
from typing import Any

from jobtop.model.fleet import Fleet
from jobtop.text.sanitize import sanitize
from jobtop.views.base.view import View


def truncation_notes(view: View[Any], fleet: Fleet) -> Iterator[str]:
    """Say what a view lacks because its source does not count it, or because of a bound."""
    for cluster in fleet.clusters.values():
        if view.scope in cluster.notes:
            note = sanitize(cluster.notes[view.scope])
            yield note if len(fleet.clusters) == 1 else f"{sanitize(cluster.name)}: {note}"
    if view.limit_notes is not None:
        yield from view.limit_notes(fleet)


def eviction_notes(kind: str) -> Callable[[Fleet], Iterator[str]]:
    """Return the `limit_notes` of a view that shows one of the kinds that `Cluster.evicted` counts."""

    def notes(fleet: Fleet) -> Iterator[str]:
        evicted = sum(cluster.evicted.get(kind, 0) for cluster in fleet.clusters.values())
        if evicted:
            yield f"{evicted:,} {kind} evicted (over the limit)"

    return notes
