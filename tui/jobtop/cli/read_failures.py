"""Says why sources could not be read, and when to give up on those that never have been."""

import time
from collections.abc import Iterator
from typing import Any

from jobtop.model.fleet import Fleet
from jobtop.model.stream import Stream
from jobtop.protocol.events import Scope
from jobtop.query.terms import Query
from jobtop.text.suggestions import suggest
from jobtop.views.base.filters import matches_source, required_scopes
from jobtop.views.base.view import View
from jobtop.views.health import cluster_problem, map_advice

LONGER_ADVICE = "; try a longer --for"
GIVE_UP_AFTER_S = 10
"""For how long a source that has never been read may fail."""


def read_failures(fleet: Fleet, view: View[Any], query: Query) -> Iterator[str]:
    """Yield a message for each source that lacks what the view needs. Sources that the filter leaves out may fail."""
    scopes = required_scopes(view, query)
    if not (streams := _selected_streams(fleet, query)):
        yield _no_source_message(fleet)
    for stream in streams:
        if failure := stream_failure(stream):
            yield f"{stream.name}: {failure}"
            continue
        clusters = [cluster for cluster in stream.clusters.values() if matches_source(query, cluster.name)]
        for cluster in clusters:
            for scope in scopes:
                problem = cluster_problem(cluster, scope)
                # A file that ends during an outage has still been read.
                if problem and (problem.kind != "stale" or problem.is_partial or not cluster.is_from_file):
                    yield str(problem)


def _selected_streams(fleet: Fleet, query: Query) -> list[Stream]:
    """Return the streams that carry a source which the filter lets through."""
    return [stream for stream in fleet.streams if any(matches_source(query, name) for name in _source_names(stream))]


def _no_source_message(fleet: Fleet) -> str:
    """Say that a filter leaves no source, and which there are."""
    names = [name for stream in fleet.streams for name in _source_names(stream)]
    return f"the filter leaves no source; {suggest('', names)}"


def _source_names(stream: Stream) -> list[str]:
    return [cluster.name for cluster in stream.clusters.values()] or [stream.name]


def stream_failure(stream: Stream) -> str | None:
    """Return why a stream gave nothing usable or is down, or None if all is well."""
    if stream.link is None:
        return f"no answer in the time given{LONGER_ADVICE}"
    if stream.link.state != "up":
        return stream.link.reason
    if not stream.accepted:
        if stream.unused is not None and not stream.unused.total:
            return "no message came"
        return str(map_advice(stream) or "no valid event; expected jobtop events as JSON Lines or one JSON array")
    return None


class UnreadSources:
    """The sources that have never been read, as after a mistake in an address, and when to give up on them."""

    def __init__(self, fleet: Fleet, query: Query, scope: Scope | None) -> None:
        self._fleet = fleet
        self._query = query
        self._scope = scope
        self._failing_since: float | None = None

    @property
    def failures(self) -> list[str]:
        """Why each source has never been read. It is empty if any has been, or may be about to."""
        if not (streams := _selected_streams(self._fleet, self._query)):
            # A stream goes by its address until it has given its name.
            has_answered = all(stream.link is not None for stream in self._fleet.streams)
            return [_no_source_message(self._fleet)] if has_answered else []
        reasons = [self._why_unread(stream) for stream in streams]
        return list(filter(None, reasons)) if all(reasons) else []

    def is_given_up(self) -> bool:
        """Return whether every source has failed for `GIVE_UP_AFTER_S`, and none has ever been read. Call it often."""
        now = time.monotonic()
        self._failing_since = (self._failing_since or now) if self.failures else None
        return self._failing_since is not None and now - self._failing_since >= GIVE_UP_AFTER_S

    def _why_unread(self, stream: Stream) -> str | None:
        if not stream.accepted:
            # One that is only silent may have nothing to send yet.
            needs_map = stream.unused is not None and stream.unused.total > 0 and not stream.unused.is_mapped
            has_failed = needs_map or (stream.link is not None and stream.link.state != "up")
            return f"{stream.name}: {stream_failure(stream)}" if has_failed else None
        if any(cluster.has_data(self._scope) for cluster in stream.clusters.values()):
            return None
        problems = [cluster_problem(cluster, self._scope) for cluster in stream.clusters.values()]
        is_unread = all(problem and problem.kind in ("unreachable", "forbidden") for problem in problems)
        return str(problems[0]) if problems and is_unread else None
