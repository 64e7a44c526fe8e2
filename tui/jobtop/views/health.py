"""Whether what a view shows can be trusted, in words."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from jobtop.model.cluster import Cluster
from jobtop.model.events import SCOPES, Scope
from jobtop.model.fleet import Fleet
from jobtop.views.text import counted, visible
from jobtop.views.units import format_age
from jobtop.views.view import View


class Trouble(NamedTuple):
    """Why one source has nothing current to show."""

    source: str
    kind: Literal["loading", "unreachable", "stale", "forbidden"]
    reason: str | None = None
    age_s: float = 0

    @property
    def label(self) -> str:
        return {"stale": f"stale {format_age(self.age_s)}", "forbidden": "no access"}.get(self.kind, self.kind)

    def __str__(self) -> str:
        return visible(f"{self.source}: {self.label}" + (f": {self.reason}" if self.reason else ""))


def troubles(fleet: Fleet, clusters: Sequence[Cluster], scope: Scope | None) -> list[Trouble]:
    """List what stands in the way of one scope, or with None, of all of them at once."""
    found = []
    for stream in fleet.streams:
        if stream.clusters:
            continue
        if stream.link is None:
            found.append(Trouble(stream.name, "loading"))
        elif stream.link.state != "up":
            kind: Literal["forbidden", "unreachable"] = (
                "forbidden" if stream.link.state == "forbidden" else "unreachable"
            )
            found.append(Trouble(stream.name, kind, stream.link.reason))
    return found + [trouble for cluster in clusters if (trouble := trouble_of(cluster, scope))]


def trouble_of(cluster: Cluster, scope: Scope | None) -> Trouble | None:
    scopes = SCOPES if scope is None else (scope,)
    links = [cluster.links[each] for each in scopes]
    if all(link.state != "up" for link in links):
        link = links[0]
        age_s = max(0, cluster.clock.now - link.since)
        if link.state == "forbidden":
            return Trouble(cluster.name, "forbidden", link.reason, age_s)
        return Trouble(cluster.name, "stale" if cluster.has_data(scope) else "unreachable", link.reason, age_s)
    if cluster.syncing.issuperset(scopes) and cluster.synced.isdisjoint(scopes):
        return Trouble(cluster.name, "loading")
    return None


def omissions(view: View[Any], fleet: Fleet) -> Iterator[str]:
    """Say what a view lacks because of a bound, or because its source does not count it."""
    for cluster in fleet.clusters.values():
        if view.scope in cluster.notes:
            note = visible(cluster.notes[view.scope])
            yield note if len(fleet.clusters) == 1 else f"{visible(cluster.name)}: {note}"
    if view.name in ("exchanges", "latency"):
        if fleet.log.dropped:
            yield f"{counted(fleet.log.dropped, 'older row')} dropped (--keep {fleet.log.keep})"
        if missed := sum(cluster.exchanges.missed for cluster in fleet.clusters.values()):
            yield f"{counted(missed, 'row')} missed (the relay or recording lacks them)"
    kind = {"exchanges": "open exchanges", "states": "nodes", "activity": "nodes"}.get(view.name, view.name)
    if evicted := sum(cluster.evicted.get(kind, 0) for cluster in fleet.clusters.values()):
        yield f"{evicted:,} {kind} evicted (over the limit)"


def cut_recordings(fleet: Fleet) -> Iterator[str]:
    for stream in fleet.streams:
        marks = [cluster.recording for cluster in stream.clusters.values() if cluster.recording]
        if stream.has_ended and any(mark.stage != "end" for mark in marks):
            yield f"{stream.address} is cut short, or is still being recorded; all that it holds is shown"
