"""What happens to the sources, in words."""

from collections.abc import Callable

from jobtop.model.fleet import Fleet


class StatusLogger:
    def __init__(self, fleet: Fleet, say: Callable[[str], None]) -> None:
        self._fleet = fleet
        self._say = say
        self._reasons: dict[int, set[str]] = {}
        self._causes: set[tuple[int, str]] = set()

    def log_changes(self) -> None:
        """Say what has not been said yet."""
        for index, stream in enumerate(self._fleet.streams):
            links = [stream.link, *(link for cluster in stream.clusters.values() for link in cluster.links.values())]
            reasons = {link.reason or link.state for link in links if link and link.state != "up"}
            before, self._reasons[index] = self._reasons.get(index, set()), reasons
            for reason in sorted(reasons - before) or ["connected again"] * bool(before and not reasons):
                self._say(f"{stream.name}: {reason}")
            for cause, rejection in stream.rejections.items():
                if (index, cause) not in self._causes:
                    self._causes.add((index, cause))
                    self._say(f"{stream.name}: rejected {rejection}")
            for tag, field in stream.ignored:
                if (index, cause := f"{tag}.{field}") not in self._causes:
                    self._causes.add((index, cause))
                    self._say(f"{stream.name}: ignored {cause}: no such field; jobtop export suggests the right one")
