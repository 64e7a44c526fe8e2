"""Logs what happens to the sources: failures, recoveries and bad events."""

from collections.abc import Callable

from jobtop.model.fleet import Fleet
from jobtop.model.stream import Stream


class StatusLogger:
    """Writes one line for each change of a link, and for each new cause of rejected events or ignored fields."""

    def __init__(self, fleet: Fleet, log: Callable[[str], None]) -> None:
        self._fleet = fleet
        self._log = log
        self._link_failures: dict[Stream, set[str]] = {}
        self._logged_causes: set[tuple[Stream, str]] = set()

    def log_changes(self) -> None:
        """Log what is new since the last call."""
        for stream in self._fleet.streams:
            self._log_links(stream)
            self._log_bad_events(stream)

    def _log_links(self, stream: Stream) -> None:
        links = [stream.link, *(link for cluster in stream.clusters.values() for link in cluster.links.values())]
        failures = {link.reason or link.state for link in links if link and link.state != "up"}
        before = self._link_failures.get(stream, set())
        self._link_failures[stream] = failures
        for reason in sorted(failures - before):
            self._log(f"{stream.name}: {reason}")
        if before and not failures:
            self._log(f"{stream.name}: connected again")

    def _log_bad_events(self, stream: Stream) -> None:
        for cause, rejection in stream.rejections.items():
            if (stream, cause) not in self._logged_causes:
                self._logged_causes.add((stream, cause))
                self._log(f"{stream.name}: rejected {rejection}")
        for tag, field in stream.ignored:
            cause = f"{tag}.{field}"
            if (stream, cause) not in self._logged_causes:
                self._logged_causes.add((stream, cause))
                self._log(f"{stream.name}: ignored {cause}: no such field; jobtop export suggests the right one")
