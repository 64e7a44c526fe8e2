"""Whether what a view shows can be trusted, in words."""

from collections.abc import Iterator
from typing import Any

from jobtop.model.fleet import Fleet
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.views.base.view import View


def truncation_notes(view: View[Any], fleet: Fleet) -> Iterator[str]:
    """Say what a view lacks because of a bound, or because its source does not count it."""
    for cluster in fleet.clusters.values():
        if view.scope in cluster.notes:
            note = sanitize(cluster.notes[view.scope])
            yield note if len(fleet.clusters) == 1 else f"{sanitize(cluster.name)}: {note}"
    if view.name in ("exchanges", "latency"):
        if fleet.log.dropped:
            yield f"{pluralize(fleet.log.dropped, 'older row')} dropped (--keep {fleet.log.keep})"
        if missed := sum(cluster.exchanges.missed for cluster in fleet.clusters.values()):
            yield f"{pluralize(missed, 'row')} missed (the relay or recording lacks them)"
    kind = {"exchanges": "open exchanges", "states": "nodes", "activity": "nodes"}.get(view.name, view.name)
    if evicted := sum(cluster.evicted.get(kind, 0) for cluster in fleet.clusters.values()):
        yield f"{evicted:,} {kind} evicted (over the limit)"
