"""Describes what is wrong with a source, and so why a view may be empty or out of date."""

import shlex
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Literal, NamedTuple

from msgspec import Struct

from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.stream import Stream
from jobtop.protocol.events import EVENT_TYPES, RELAY_FIELDS, SCOPES, Scope
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_age

_NOTICEABLE_SKEW_S = 5
_USUAL_MEANINGS = {
    **dict.fromkeys(("status", "state", "result", "outcome"), ("state", "life")),
    **dict.fromkeys(("time", "timestamp"), ("ts",)),
    **dict.fromkeys(("duration", "duration_ms", "duration_s", "latency", "latency_ms"), ("elapsed_s", "duration_s")),
    **dict.fromkeys(("host", "hostname"), ("node", "nodes")),
    **dict.fromkeys(("message", "msg", "error"), ("details", "reason")),
}
"""Names that people often write for a field, and that are not spelt like it."""


class SourceProblem(Struct, frozen=True):
    """Why one source has nothing current to show."""

    source: str
    kind: Literal["loading", "unreachable", "stale", "forbidden"]
    reason: str | None = None
    age_s: float = 0
    is_partial: bool = False
    """Whether the source broke off before it had listed everything once."""
    is_connecting: bool = False
    """Whether a source that is loading has yet to answer at all."""

    @property
    def label(self) -> str:
        """The problem in a word or two, such as `stale 5m`."""
        if self.is_connecting:
            return "connecting"
        if self.is_partial:
            return f"partial, stale {format_age(self.age_s)}" if self.age_s else "partial"
        return {"stale": f"stale {format_age(self.age_s)}", "forbidden": "no access"}.get(self.kind, self.kind)

    def __str__(self) -> str:
        return sanitize(f"{self.source}: {self.label}" + (f": {self.reason}" if self.reason else ""))


class MapAdvice(NamedTuple):
    """Why a stream's messages show nothing, and what to do. The texts are not sanitized yet."""

    problem: str
    example: str
    """The start of the first message."""
    next_step: str
    """It ends with a command."""

    def __str__(self) -> str:
        return f"{self.problem}. The first is {self.example}. {self.next_step}"


def map_advice(stream: Stream) -> MapAdvice | None:
    """Return advice if a stream has sent messages, and either they are foreign or its map makes nothing of them."""
    unused = stream.unused
    if unused is None or unused.total == unused.ticks:
        return None
    messages = pluralize(unused.total, "message")
    command = _map_command(stream.address)
    if not unused.is_mapped:
        problem = f"no valid event in {messages}: they need a map to become jobtop's events"
        return MapAdvice(problem, unused.example, f"To write one, with the same options: {command}")
    if rejection := next(iter(stream.rejections.values()), None):
        problem = f"the map gave no valid event for {messages}: {rejection.cause}"
    elif stream.skipped:
        problem = f"the map gave only events of an unknown type for {messages}"
    else:
        problem = f"the map gave no event for {messages}{'' if stream.has_ended else ' so far'}"
    return MapAdvice(problem, unused.example, f"To see why, with the same options: {command}")


def _map_command(address: str) -> str:
    """Return the command for a source. An ellipsis stands for what its address leaves out."""
    if address == "stdin":
        return "… | jobtop map -"
    return f"jobtop map {shlex.quote(f'{address} …' if address.startswith('exec:') else address)}"


def source_problems(fleet: Fleet, clusters: Sequence[Cluster], scope: Scope | None) -> list[SourceProblem]:
    """List the problems of streams that have no cluster yet, then these clusters' problems with a scope."""
    found = []
    for stream in fleet.streams:
        if stream.clusters:
            continue
        if stream.link is None:
            found.append(SourceProblem(stream.name, "loading", is_connecting=True))
        elif stream.link.state == "forbidden":
            found.append(SourceProblem(stream.name, "forbidden", stream.link.reason))
        elif stream.link.state != "up":
            found.append(SourceProblem(stream.name, "unreachable", stream.link.reason))
    return found + [problem for cluster in clusters if (problem := cluster_problem(cluster, scope))]


def cluster_problem(cluster: Cluster, scope: Scope | None) -> SourceProblem | None:
    """Return why a cluster has nothing current of one scope, if so. With None, that must hold for every scope."""
    scopes = SCOPES if scope is None else (scope,)
    links = [cluster.links[each] for each in scopes]
    if all(link.state != "up" for link in links):
        link = links[0]
        age_s = max(0, cluster.clock.now - link.since)
        if link.state == "forbidden":
            return SourceProblem(cluster.name, "forbidden", link.reason, age_s)
        if not cluster.has_data(scope):
            return SourceProblem(cluster.name, "unreachable", link.reason, age_s)
        return SourceProblem(cluster.name, "stale", link.reason, age_s, is_partial=cluster.partial.issuperset(scopes))
    if cluster.syncing.issuperset(scopes) and cluster.synced.isdisjoint(scopes):
        return SourceProblem(cluster.name, "loading")
    if cluster.partial.issuperset(scopes):
        return SourceProblem(
            cluster.name, "stale", "the source broke off before it had listed everything", is_partial=True
        )
    return None


def poll_age_s(cluster: Cluster) -> float | None:
    """Return the age of the older of a cluster's polled nodes and jobs, or None if it polls neither.

    Processes are left out, because a source may poll them only while someone looks. So is a scope that has failed.
    """
    scopes: tuple[Scope, ...] = ("nodes", "jobs")
    moments = [
        cluster.polled_at[each] for each in scopes if each in cluster.polled_at and cluster.links[each].state == "up"
    ]
    return max(0, cluster.clock.now - min(moments)) if moments else None


def poll_age_notes(clusters: Sequence[Cluster]) -> Iterator[str]:
    """Say how long before the moment shown each polled source had last been read."""
    for cluster in clusters:
        if (age_s := poll_age_s(cluster)) is not None and age_s >= 1:
            yield sanitize(f"{cluster.name} was polled {format_age(age_s)} earlier")


def clock_skew(cluster: Cluster) -> str | None:
    """Say how far a live source's clock is from this machine's, if that is far enough to notice."""
    skew_s = cluster.clock.skew_s
    is_running = cluster.clock.check.is_trusted and not cluster.is_from_file
    if not is_running or abs(skew_s) < _NOTICEABLE_SKEW_S:
        return None
    return f"clock {format_age(round(abs(skew_s)))} {'ahead' if skew_s > 0 else 'behind'}"


def clock_warnings(cluster: Cluster) -> Iterator[str]:
    """Say how a source's clock disagrees with others, or did."""
    if skew := clock_skew(cluster):
        yield f"{skew}, by this machine's; ages are counted on the source's own"
    if (warning := cluster.clock_warning) is not None:
        yield f"{warning.text} ({format_age(max(0, cluster.clock.now - warning.moment))} ago)"


def ignored_field_warnings(stream: Stream) -> Iterator[str]:
    """Name each unknown field that a stream's events had, with the one that was probably meant."""
    for (tag, field), times in sorted(stream.ignored.items()):
        yield f"{tag}.{field} in {pluralize(times, 'event')}: {unknown_field_reason(tag, field)}"


def unknown_field_reason(tag: str, field: str) -> str:
    """Say that an event of type `tag` has no such field, and which one was probably meant."""
    if field in EVENT_TYPES[tag].__struct_fields__:
        return "its value is of the wrong type; see `jobtop schema`"
    fields = [name for name in EVENT_TYPES[tag].__struct_fields__ if name not in RELAY_FIELDS]
    usual = [name for name in _USUAL_MEANINGS.get(field.lower(), ()) if name in fields]
    nearest = usual or get_close_matches(field.lower(), fields, n=1)
    return "no such field" + (f"; did you mean {nearest[0]}?" if nearest else "")


def cut_recording_warnings(fleet: Fleet) -> Iterator[str]:
    """Warn of each recording that lacks its end."""
    for stream in fleet.streams:
        if stream.truncated_recordings():
            yield f"{stream.address} is cut short, or is still being recorded; all that it holds is shown"
