"""What `wait` and `export --follow` share: a session that outlasts outages, and knowing when to give up on it."""

import time
from typing import TypeVar

from jobtop.cli.context import CommandContext, check_source
from jobtop.cli.output import print_message
from jobtop.cli.readiness import no_source_message, selected_streams, stream_failure
from jobtop.model.fleet import Fleet
from jobtop.model.stream import Stream
from jobtop.protocol.events import Scope
from jobtop.query.terms import Query
from jobtop.session import Session
from jobtop.sources.open_file import PipeSource
from jobtop.timing.throttle import Throttle
from jobtop.views.health import cluster_problem

T = TypeVar("T")
PATIENCE_S = 10
"""For how long a source that has never been read may fail, and a job may be missing or have no outcome."""
POLL_S = 0.1
WAIT_THROTTLE = Throttle(10, longest_s=30, shortest_s=POLL_S)
CANNOT_KNOW = 1
ENDED_OTHERWISE = 3
TIMED_OUT = 124


def open_live_session(context: CommandContext) -> Session:
    """Return a session that connects again after a failure, and ends with a normal close or the end of a file."""
    sources = context.open_sources(reads_stdin=True, follows_files=True, reopens_after_close=False)
    for _, source in sources:
        if isinstance(source, PipeSource):
            source.follow()
        if len(sources) == 1 and not source.connects_in_check:
            check_source(source)
    return Session(context.build_fleet(), sources, reopens_after_close=False, log=print_message)


def has_ended(session: Session) -> bool:
    """Return whether no more will come from any source."""
    return all(reader.stream.has_ended for reader in session.readers)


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
        if not (streams := selected_streams(self._fleet, self._query)):
            # A stream goes by its address until it has given its name.
            has_answered = all(stream.link is not None for stream in self._fleet.streams)
            return [no_source_message(self._fleet)] if has_answered else []
        reasons = [self._why_unread(stream) for stream in streams]
        return list(filter(None, reasons)) if all(reasons) else []

    def is_given_up(self) -> bool:
        """Return whether every source has failed for `PATIENCE_S`, and none has ever been read. Call it often."""
        now = time.monotonic()
        self._failing_since = (self._failing_since or now) if self.failures else None
        return self._failing_since is not None and now - self._failing_since >= PATIENCE_S

    def _why_unread(self, stream: Stream) -> str | None:
        if not stream.accepted:
            # One that is only silent may have nothing to tell yet.
            is_foreign = stream.unused is not None and stream.unused.total > 0 and not stream.unused.is_mapped
            has_failed = is_foreign or (stream.link is not None and stream.link.state != "up")
            return f"{stream.name}: {stream_failure(stream)}" if has_failed else None
        if any(cluster.has_data(self._scope) for cluster in stream.clusters.values()):
            return None
        problems = [cluster_problem(cluster, self._scope) for cluster in stream.clusters.values()]
        is_unread = all(problem and problem.kind in ("unreachable", "forbidden") for problem in problems)
        return str(problems[0]) if problems and is_unread else None
