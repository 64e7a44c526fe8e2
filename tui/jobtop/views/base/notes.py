"""Notes on the rows that a view lacks."""

from collections.abc import Callable, Iterator
from typing import Any

from jobtop.model.fleet import Fleet
from jobtop.text.sanitize import sanitize
from jobtop.views.base.view import View
from jobtop.views.base.words import own_word


def truncation_notes(view: View[Any], fleet: Fleet) -> Iterator[str]:
    """Say what a view lacks because its source does not count it, or because of a bound."""
    for cluster in fleet.clusters.values():
        if view.scope in cluster.notes:
            note = sanitize(cluster.notes[view.scope])
            yield note if len(fleet.clusters) == 1 else f"{sanitize(cluster.name)}: {note}"
    if view.limit_notes is not None:
        yield from view.limit_notes(fleet)


def partial_listing_notes(fleet: Fleet, template: str) -> Iterator[str]:
    """Say of each source that lists only some of the jobs which those are, in the template's braces."""
    for cluster in fleet.clusters.values():
        whose = f"only {cluster.only_user}'s own jobs" if cluster.only_user else "only the jobs"
        where = f" in the {own_word('queue', cluster)} {cluster.only_queue}" if cluster.only_queue else ""
        if cluster.only_user or cluster.only_queue:
            note = template.format(whose + where)
            yield sanitize(note if len(fleet.clusters) == 1 else f"{cluster.name}: {note}")


def eviction_notes(kind: str) -> Callable[[Fleet], Iterator[str]]:
    """Return the `limit_notes` of a view that shows one of the kinds that `Cluster.evicted` counts."""

    def notes(fleet: Fleet) -> Iterator[str]:
        evicted = sum(cluster.evicted.get(kind, 0) for cluster in fleet.clusters.values())
        if evicted:
            yield f"{evicted:,} {kind} evicted (over the limit)"

    return notes
